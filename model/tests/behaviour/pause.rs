//! Leases make way for a slow create, but never for long (Progress).

use crate::rig::*;
use std::sync::atomic::AtomicU64;
use std::thread::sleep;

/// Runs `work` beside a warm handle, and a create that is overdue and does not return.
fn beside_a_stuck_create(work: impl FnOnce(&Rig)) {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    let stop = rig.stall(Call::Create);
    let creator = rig.spawn(|rig| rig.solver().map(drop));
    stop.reached();
    sleep(millis(3));
    work(&rig);
    drop(stop);
    assert_eq!(creator.join(), Ok(()));
    rig.finish();
}

#[test]
fn a_create_that_needs_a_quiet_millisecond_gets_one() {
    // The count is odd while this thread is asking for a lease. Only then does quiet count, so that
    // the system's scheduler can hardly stand in for the pause.
    let (rig, steps) = (Rig::pooled(), Arc::new(AtomicU64::new(0)));
    rig.touch(&MAIN);
    let seen = Arc::clone(&steps);
    rig.during(Call::Create, move |_| {
        until(|| {
            let before = seen.load(SeqCst);
            sleep(millis(1));
            before % 2 == 1 && seen.load(SeqCst) == before
        });
    });
    let creator = rig.spawn(|rig| rig.solver().map(drop));
    let key = Key::of(0);
    while rig.checker.tally().created < 2 {
        assert!(steps.fetch_add(1, SeqCst) < 10_000, "the create starved");
        let _lease = rig.gpu.lease::<Blas>(&key, &MAIN).unwrap();
        steps.fetch_add(1, SeqCst);
        sleep(millis(1));
    }
    assert_eq!(creator.join(), Ok(()));
    rig.finish();
}

#[test]
fn a_warm_lease_pauses_for_an_overdue_create() {
    beside_a_stuck_create(|rig| {
        let (handle, took) = timed(|| rig.touch(&MAIN));
        assert!(handle == 0 && took >= millis(10), "{handle} after {took:?}");
    });
}

#[test]
fn a_create_that_never_returns_delays_few_leases() {
    beside_a_stuck_create(|rig| {
        // If each of these paused, they would take twice as long as the test allows.
        let start = Instant::now();
        for _ in 0..2_000 {
            rig.touch(&MAIN);
            assert!(start.elapsed() < millis(10_000));
        }
    });
}

#[test]
fn a_lease_that_may_not_wait_neither_pauses_nor_takes_the_lock() {
    beside_a_stuck_create(|rig| {
        let worker = rig.spawn(|rig| {
            drop(rig.try_lease(&MAIN).unwrap());
            let locker = rig.locker();
            drop(rig.try_lease(&MAIN).unwrap());
            locker.end();
        });
        worker.join();
    });
}
