//! A pool grows with need, and not with the number of threads that arrive (Bounded).

use crate::rig::*;
use std::collections::BTreeSet;
use std::thread::sleep;

#[test]
fn a_burst_of_threads_shares_few_handles() {
    for own_streams in [false, true] {
        let rig = Rig::pooled();
        rig.checker.on_call(|call| {
            if call == Call::Create {
                sleep(millis(1));
            }
        });
        rig.crowd(200, move |rig, all| {
            let stream = if own_streams { Queue::new() } else { MAIN };
            let lease = rig.lease(&stream).unwrap();
            sleep(millis(1));
            drop(lease);
            all.wait();
        });
        let stats = rig.gpu.stats();
        assert!(stats.created <= 32, "{stats:?}");
        rig.finish();
    }
}

#[test]
fn leases_that_can_only_end_together_are_all_served() {
    let rig = Rig::pooled();
    let handles = rig.crowd(64, |rig, all| {
        let lease = rig.lease(&MAIN).unwrap();
        all.wait();
        number(&lease)
    });
    assert_eq!(BTreeSet::from_iter(handles), (0..64).collect());
    assert_eq!(rig.counts(), [64, 0, 0, 64, 0]);
    rig.finish();
}

#[test]
fn a_patient_lease_grows_a_full_pool_only_after_a_stall() {
    let rig = Rig::new(Policy::pooled().keep(1));
    let holder = rig.holder();
    let (handle, took) = timed(|| rig.touch(&MAIN));
    assert_eq!((handle, rig.gpu.stats().waits), (1, 1));
    assert!(took >= millis(32), "{took:?}");
    holder.end();
    rig.finish();
}

#[test]
fn a_lease_that_may_not_wait_grows_a_full_pool_without_queueing() {
    let rig = Rig::new(Policy::pooled().keep(1));
    let holder = rig.holder();
    let leases = [rig.try_lease(&MAIN).unwrap(), rig.lease(&MAIN).unwrap()];
    assert_eq!((leases.each_ref().map(number), rig.gpu.stats().waits), ([1, 2], 0));
    drop(leases);
    holder.end();
    rig.finish();
}

#[test]
fn the_peak_is_of_one_moment_and_outlasts_a_trim() {
    let rig = Rig::pooled();
    rig.warm_up(&MAIN, 3).unwrap();
    drop(rig.solver());
    assert_eq!(rig.gpu.trim_of::<Blas>(), 3);
    drop([rig.solver().unwrap(), rig.solver().unwrap()]);
    rig.touch(&MAIN);
    let stats = [rig.gpu.stats_of::<Blas>(), rig.gpu.stats_of::<Solver>(), rig.gpu.stats()];
    assert_eq!(stats.map(|it| (it.peak, it.idle)), [(3, 1), (2, 2), (4, 3)]);
    rig.finish();
}

#[test]
fn waits_and_rebinds_are_counted_for_their_library() {
    let rig = Rig::new(Policy::shared());
    let other = Queue::new();
    assert_eq!([&MAIN, &MAIN, &other, &other, &MAIN].map(|stream| rig.touch(stream)), [0; 5]);
    drop(rig.solver());
    let holder = rig.holder();
    let waiters = [(); 3].map(|()| rig.waiter(|lease| drop(lease.unwrap())));
    holder.end();
    waiters.into_iter().for_each(Task::join);
    let stats = [rig.gpu.stats_of::<Blas>(), rig.gpu.stats_of::<Solver>(), rig.gpu.stats()];
    assert_eq!(stats.map(|it| (it.waits, it.rebinds)), [(3, 2), (0, 0), (3, 2)]);
    rig.finish();
}
