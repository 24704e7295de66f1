//! When a platform is asked to ready a thread.

use crate::rig::*;
use leasehold_model::{Backend, Native};
use std::cell::Cell;

thread_local!(static COLD_ENTRIES: Cell<u32> = const { Cell::new(0) });

/// A platform whose `enter` works only on a thread that `enter_cold` has seen. It is apart
/// from `Device`, which must keep the default `enter_cold` for the last test here.
struct Picky;

impl Native for Picky {
    type Error = &'static str;

    fn release(&self) -> Result<(), &'static str> {
        Ok(())
    }

    fn enter(&self) -> Result<(), &'static str> {
        if COLD_ENTRIES.get() > 0 { Ok(()) } else { Err("a stranger") }
    }

    fn enter_cold(&self) -> Result<(), &'static str> {
        COLD_ENTRIES.set(COLD_ENTRIES.get() + 1);
        Ok(())
    }
}

struct Plain;

impl Backend for Plain {
    const NAME: &'static str = "plain";
    type Native = Picky;
    type Key = ();
    type Handle = ();
    type Stream = Queue;

    fn create(native: &Picky, (): &()) -> Result<(), &'static str> {
        native.enter()
    }

    fn destroy(_: &Picky, (): ()) -> Result<(), &'static str> {
        Ok(())
    }
}

#[test]
fn enter_cold_comes_first_on_each_thread_and_never_in_a_warm_lease() {
    type Library = Checked<Plain>;
    let gpu = Table::new().open(FIRST_LIFE, Checker::new(Picky), Ownership::Owned, ()).unwrap();
    for _creates_then_reuses in 0..2 {
        let gpu = gpu.clone();
        let thread = std::thread::spawn(move || {
            drop(gpu.lease::<Library>(&(), &MAIN).unwrap());
            let cold_entries = COLD_ENTRIES.get();
            drop(gpu.lease::<Library>(&(), &MAIN).unwrap());
            assert_eq!(COLD_ENTRIES.get(), cold_entries);
        });
        thread.join().unwrap();
    }
    assert_eq!(gpu.stats().created, 1);
}

#[test]
fn enter_cold_comes_first_in_a_warm_up_that_creates_nothing() {
    let gpu = Table::new().open(FIRST_LIFE, Picky, Ownership::Owned, ()).unwrap();
    drop(gpu.lease::<Plain>(&(), &Queue::new()).unwrap());
    let warm_up = || gpu.warm_up::<Plain>(&(), &MAIN, 1);
    assert_eq!(std::thread::scope(|scope| scope.spawn(warm_up).join().unwrap()), Ok(()));
    assert_eq!(gpu.stats().created, 1);
}

#[test]
fn call_at_once_does_not_enter_again_but_sees_an_abandon() {
    let gpu = Table::new().open(FIRST_LIFE, Picky, Ownership::Owned, ()).unwrap();
    let lease = gpu.lease::<Plain>(&(), &MAIN).unwrap();
    COLD_ENTRIES.set(0);
    assert_eq!(lease.call(|_| 7), Err(Error::Vendor("a stranger")));
    assert_eq!(lease.call_at_once(|_| 7), Ok(7));
    gpu.abandon();
    assert_eq!(lease.call_at_once(|_| 7), Err(Error::Closed));
}

#[test]
fn by_default_no_create_begins_on_a_thread_that_cannot_enter() {
    let rig = Rig::pooled();
    rig.device().enter_fails.store(true, SeqCst);
    assert_eq!(rig.warm_up(&MAIN, 1), Err(Error::Vendor(Failure::Inner("cannot enter"))));
    assert_eq!(rig.events(), []);
}
