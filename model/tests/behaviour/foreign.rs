//! What a caller in another language needs: libraries known only at run time, contexts that a vendor
//! call finds, and streams whose end is announced.

use crate::rig::*;
use leasehold_model::{Backend, Prepare, Request, StreamId};

/// Each key is a library, and each handle counts its prepares.
enum Described {}

impl Backend for Described {
    const NAME: &'static str = "described";
    const LENDS_BARE_HANDLES: bool = true;
    type Native = Checker<Device>;
    type Key = &'static str;
    type Handle = u32;
    type Stream = Queue;

    fn library_of(name: &&'static str) -> (u128, &'static str) {
        (name.len() as u128, name)
    }

    fn create(_: &Self::Native, _: &Self::Key) -> Result<u32, Failure<&'static str>> {
        Ok(0)
    }

    fn prepare(
        _: &Self::Native,
        prepares: &mut u32,
        _: &Queue,
        _: Prepare,
    ) -> Result<(), Failure<&'static str>> {
        *prepares += 1;
        Ok(())
    }

    fn destroy(_: &Self::Native, _: u32) -> Result<(), Failure<&'static str>> {
        Ok(())
    }
}

#[test]
fn each_library_of_a_backend_has_its_own_policy_counts_and_name() {
    let gpu = Rig::pooled().gpu;
    let config = Config::<Described>::new().for_library_of(&"one").policy(Policy::shared());
    gpu.configure_with(config).unwrap();
    let lease = |name| gpu.try_lease::<Described>(&name, &MAIN);
    let held = ["one", "other", "other"].map(|name| lease(name).unwrap());
    assert_eq!(lease("one").err(), Some(Error::Exhausted { library: "one" }));
    drop(held);
    assert_eq!(gpu.trim_of_library::<Described>(&"other", 0, 0), 2);
    let idle = ["one", "other"].map(|name| gpu.stats_of_library::<Described>(&name, 0).idle);
    assert_eq!(idle, [1, 0]);
}

#[test]
fn a_backend_that_says_nothing_of_memory_always_has_room() {
    let checker = Rig::pooled().checker;
    assert!(Described::has_room(&checker, usize::MAX, usize::MAX));
    assert!(!Described::explain_out_of_memory(&checker, &mut Failure::Injected, &|| 0));
}

#[test]
fn a_bare_handle_is_prepared_for_every_lease() {
    let gpu = Rig::pooled().gpu;
    let prepares = [(); 3].map(|()| *gpu.lease::<Described>(&"one", &MAIN).unwrap().handle());
    assert_eq!(prepares, [1, 2, 3]);
}

#[test]
fn a_located_lease_comes_from_the_context_that_was_found() {
    let (first, key) = (Rig::pooled(), "one");
    let second = first.neighbour();
    let [here, there] = [FIRST_LIFE.address, 0x2000];
    // Says whether the lease had to open the context.
    let lease = |guess, found: Result<usize, _>| {
        let (rig, mut opened) = (if found == Ok(here) { &first } else { &second }, false);
        let open = || {
            opened = true;
            Ok(rig.gpu.clone())
        };
        let request = Request::<Described>::new(&key, &MAIN);
        let _lease = request.lease_located(&first.table, guess, || found, open)?;
        assert_eq!(rig.gpu.stats().leased, 1);
        Ok(opened)
    };
    assert_eq!(lease(here, Ok(here)), Ok(true));
    assert_eq!(lease(here, Ok(here)), Ok(false));
    assert_eq!(lease(here, Ok(there)), Ok(true));
    assert_eq!(lease(here, Err(Failure::Injected)), Err(INJECTED));
    assert_eq!(lease(0, Err(Failure::Injected)), Err(INJECTED));
    assert_eq!([&first, &second].map(|rig| rig.gpu.stats().idle), [1, 1]);
    assert_eq!(first.table.contexts().unwrap().len(), 2);
}

#[test]
fn a_finished_stream_leaves_its_handle_to_the_next() {
    let rig = Rig::pooled();
    assert_eq!([1, 2].map(|address| rig.touch(&Queue::Raw(address))), [0, 1]);
    rig.gpu.stream_done(StreamId::Unpinned(2));
    assert_eq!([3, 4].map(|address| rig.touch(&Queue::Raw(address))), [1, 2]);
    // A new stream at a finished one's address is in use again.
    rig.gpu.stream_done(StreamId::Unpinned(1));
    assert_eq!([1, 5].map(|address| rig.touch(&Queue::Raw(address))), [0, 3]);
    rig.finish();
}

#[test]
fn a_shutdown_is_no_exit() {
    let rig = Rig::pooled();
    rig.table.shutdown().unwrap();
    assert!(!rig.table.is_exiting() && !rig.table.is_forked());
    rig.spawn(|rig| rig.table.exit_by_itself()).join();
    assert!(rig.table.is_exiting());
    rig.table.after_fork();
    assert!(rig.table.is_forked());
}

#[test]
fn a_context_that_is_found_dead_is_abandoned() {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    assert!(rig.gpu.check_alive());
    rig.device().is_alive_panics.store(true, SeqCst);
    assert!(!rig.gpu.check_alive());
    assert_eq!(rig.lease(&MAIN).err(), Some(Error::Closed));
}
