//! Leases make way for a slow create of a library that declares that it can starve (Progress).

use crate::rig::*;

/// Leases pause from this long after such a create has begun, for at least as long again.
const PAUSE: Duration = millis(4);

/// Runs `work` beside a warm handle and a create that does not return. It is given a time before the
/// create began.
fn beside_a_stuck_create(create: fn(&Rig) -> Outcome, work: impl FnOnce(&Rig, Instant)) {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    let (stop, before) = (rig.stall(Call::Create), Instant::now());
    let creator = rig.spawn(create);
    stop.reached();
    work(&rig, before);
    drop(stop);
    assert_eq!(creator.join(), Ok(()));
    rig.finish();
}

fn starving(rig: &Rig) -> Outcome {
    rig.solver().map(drop)
}

/// Checks that `lease` needs no lock once it is warm. One that may have to pause does.
fn assert_lock_free(rig: &Rig, lease: fn(&Rig)) {
    let worker = rig.spawn(move |rig| {
        lease(rig);
        let locker = rig.locker();
        lease(rig);
        locker.end();
    });
    worker.join();
}

#[test]
fn a_warm_lease_pauses_for_a_slow_create_but_not_until_it_returns() {
    // A round in which this thread runs late passes whatever the lease does, so there are several.
    for _ in 0..10 {
        beside_a_stuck_create(starving, |rig, before| {
            std::thread::sleep(PAUSE);
            assert_eq!(rig.touch(&MAIN), 0);
            assert!(before.elapsed() >= 2 * PAUSE);
        });
    }
}

#[test]
fn no_lease_pauses_for_a_library_that_does_not_declare_it() {
    let create = |rig: &Rig| rig.lease_keyed(&Key::of(1), &MAIN).map(drop);
    beside_a_stuck_create(create, |rig, _| assert_lock_free(rig, |rig| _ = rig.touch(&MAIN)));
}

#[test]
fn no_lease_pauses_once_the_create_has_returned_or_failed() {
    for fails in [false, true] {
        let rig = Rig::pooled();
        rig.touch(&MAIN);
        rig.device().full.store(fails, SeqCst);
        assert_eq!(starving(&rig).is_err(), fails);
        assert_lock_free(&rig, |rig| _ = rig.touch(&MAIN));
        rig.finish();
    }
}

#[test]
fn a_lease_that_is_nested_or_may_not_wait_does_not_pause() {
    beside_a_stuck_create(starving, |rig, _| {
        assert_lock_free(rig, |rig| drop(rig.try_lease(&MAIN).unwrap()));
        assert_lock_free(rig, |rig| {
            let other = Rig::pooled();
            let _outer = other.lease(&MAIN).unwrap();
            rig.touch(&MAIN);
        });
    });
}
