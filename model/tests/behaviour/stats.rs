//! The counts that a server would export.

use crate::rig::*;
use leasehold_model::{Backend, Sharing};

struct Takes<const BYTES: usize>;

impl<const BYTES: usize> Backend for Takes<BYTES> {
    const NAME: &'static str = "takes";
    type Native = ();
    type Key = ();
    type Handle = ();
    type Stream = ();

    fn sharing((): &()) -> Sharing {
        Sharing::new().device_memory(BYTES)
    }

    fn create((): &(), (): &()) -> Result<(), <() as leasehold_model::Native>::Error> {
        Ok(())
    }

    fn destroy((): &(), (): ()) -> Result<(), <() as leasehold_model::Native>::Error> {
        Ok(())
    }
}

#[test]
fn device_bytes_follow_the_handles_that_exist() {
    let gpu = Table::new().open(FIRST_LIFE, (), Ownership::Owned, ()).unwrap();
    gpu.warm_up::<Takes<100>>(&(), &(), 3).unwrap();
    let _held = gpu.lease::<Takes<7>>(&(), &()).unwrap();
    assert_eq!([gpu.stats_of::<Takes<100>>().device_bytes, gpu.stats().device_bytes], [300, 307]);
    gpu.trim();
    assert_eq!(gpu.stats().device_bytes, 7);
}

#[test]
fn wait_time_is_that_of_leases_in_a_queue() {
    let rig = Rig::new(Policy::shared());
    let holder = rig.holder();
    rig.try_lease(&MAIN).unwrap_err();
    assert_eq!(rig.gpu.stats().wait_time, Duration::ZERO);
    let ((), whole) = timed(|| {
        let waiter = rig.waiter(|lease| drop(lease.unwrap()));
        until(|| rig.gpu.stats().waits == 1);
        std::thread::sleep(millis(5));
        holder.end();
        waiter.join();
    });
    assert!((millis(5)..=whole).contains(&rig.gpu.stats().wait_time));
    rig.finish();
}
