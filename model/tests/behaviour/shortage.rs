//! When device memory is short, leases share the handles that exist.

use crate::rig::*;

#[test]
fn a_stream_shares_a_handle_while_memory_is_short_and_later_ones_get_their_own() {
    for fails in [false, true] {
        let rig = Rig::pooled();
        let short = if fails { &rig.device().full } else { &rig.device().no_room };
        rig.touch(&MAIN);
        short.store(true, SeqCst);
        assert_eq!(rig.touch(&Queue::new()), 0);
        short.store(false, SeqCst);
        until(|| rig.touch(&Queue::new()) == 1);
        assert_eq!(rig.counts(), [2, 0, 0, 2, 0]);
        assert_eq!(rig.gpu.stats().last_error, fails.then_some(OUT_OF_MEMORY));
        rig.finish();
    }
}

#[test]
fn a_lease_uses_the_reserve_only_if_no_other_thread_holds_a_handle() {
    let rig = Rig::pooled();
    rig.device().no_room.store(true, SeqCst);
    let holder = rig.holder();
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Exhausted { library: "blas" });
    holder.end();
    let leases = [rig.lease(&MAIN).unwrap(), rig.lease(&MAIN).unwrap()];
    assert_eq!(leases.map(|lease| number(&lease)), [0, 1]);
    rig.finish();
}

/// A pool whose only handle is held, and whose creates fail.
fn exhausted() -> (Rig, Parked) {
    let rig = Rig::pooled();
    let holder = rig.holder();
    rig.device().full.store(true, SeqCst);
    (rig, holder)
}

#[test]
fn after_failed_creates_all_leases_are_served_by_the_handle_that_comes_back() {
    let (rig, holder) = exhausted();
    let waiters = [(); 15].map(|()| rig.spawn(|rig| rig.touch(&MAIN)));
    until(|| rig.gpu.stats().waits == 15 && rig.gpu.stats().last_error == Some(OUT_OF_MEMORY));
    holder.end();
    assert_eq!(waiters.map(Task::join), [0; 15]);
    rig.finish();
}

#[test]
fn a_waiter_creates_once_there_is_room_again() {
    let (rig, holder) = exhausted();
    let waiter = rig.spawn(|rig| rig.touch(&MAIN));
    until(|| rig.gpu.stats().last_error == Some(OUT_OF_MEMORY));
    rig.device().full.store(false, SeqCst);
    assert_eq!(waiter.join(), 1);
    holder.end();
    rig.finish();
}

#[test]
fn a_lease_that_may_not_wait_or_has_no_handle_to_wait_for_fails_without_queueing() {
    let (rig, holder) = exhausted();
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), OUT_OF_MEMORY);
    assert_eq!(rig.solver().unwrap_err(), OUT_OF_MEMORY);
    holder.end();
    let lease = rig.lease(&MAIN).unwrap();
    assert_eq!(rig.lease(&MAIN).unwrap_err(), OUT_OF_MEMORY);
    assert_eq!(rig.gpu.stats().waits, 0);
    drop(lease);
    rig.finish();
}

#[test]
fn a_timeout_after_a_failed_create_reports_the_failure() {
    let (rig, holder) = exhausted();
    assert_eq!(rig.lease_within(millis(5)).unwrap_err(), OUT_OF_MEMORY);
    holder.end();
    rig.finish();
}
