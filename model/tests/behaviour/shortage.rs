//! When device memory is short, leases share the handles that exist.

use crate::rig::*;

#[test]
fn a_stream_that_had_to_share_gets_its_own_handle_after_the_back_off() {
    for fails in [false, true] {
        let (rig, other) = (Rig::pooled(), Queue::new());
        let short = if fails { &rig.device().full } else { &rig.device().no_room };
        rig.touch(&MAIN);
        short.store(true, SeqCst);
        let ((), took) = timed(|| {
            assert_eq!(rig.touch(&other), 0);
            short.store(false, SeqCst);
            until(|| {
                std::thread::sleep(millis(20));
                rig.touch(&MAIN) != rig.touch(&other)
            });
        });
        assert!(took >= millis(1_000), "{took:?}");
        assert_eq!(rig.counts(), [2, 0, 0, 2, 0]);
        assert_eq!(rig.gpu.stats().last_error, fails.then_some(OUT_OF_MEMORY));
        rig.finish();
    }
}

#[test]
fn a_create_that_is_needed_may_use_the_reserve() {
    let rig = Rig::pooled();
    rig.device().no_room.store(true, SeqCst);
    let holder = rig.holder();
    let leases = [rig.lease(&MAIN).unwrap(), rig.lease(&MAIN).unwrap()];
    assert_eq!(leases.map(|lease| number(&lease)), [1, 2]);
    holder.end();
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
fn after_a_failed_create_a_lease_takes_the_handle_that_comes_back() {
    let (rig, holder) = exhausted();
    let waiter = rig.spawn(|rig| rig.touch(&MAIN));
    until(|| rig.gpu.stats().waits == 1);
    holder.end();
    assert_eq!((waiter.join(), rig.gpu.stats().last_error), (0, Some(OUT_OF_MEMORY)));
    rig.finish();
}

#[test]
fn failing_leases_give_up_after_a_second_and_not_a_second_each() {
    for count in [1, 20] {
        let (rig, holder) = exhausted();
        let (errors, took) = timed(|| rig.crowd(count, |rig, _| rig.lease(&MAIN).unwrap_err()));
        assert_eq!(errors, vec![OUT_OF_MEMORY; count]);
        assert!((millis(1_000)..millis(10_000)).contains(&took), "{took:?}");
        holder.end();
        rig.finish();
    }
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
