//! A pool grows with need, and not with the number of threads that arrive (Bounded).

use crate::rig::*;
use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread::sleep;

#[test]
fn a_burst_of_threads_passes_keep_by_at_most_a_handle_in_32_ms() {
    for own_streams in [false, true] {
        let rig = Rig::pooled();
        let burst = move |rig: &Rig, all: &Barrier| {
            let stream = if own_streams { Queue::new() } else { MAIN };
            let lease = rig.lease(&stream).unwrap();
            sleep(millis(1));
            drop(lease);
            all.wait();
        };
        let (_, took) = timed(|| rig.crowd(200, burst));
        let created = rig.gpu.stats().created;
        assert!(u128::from(created) <= 16 + took.as_millis() / 32, "{created} in {took:?}");
        rig.finish();
    }
}

#[test]
fn leases_that_can_only_end_together_are_all_served_and_do_not_wait_the_second_time() {
    let rig = Rig::new(Policy::pooled().keep(2));
    let waits = [(); 2].map(|()| {
        let handles = rig.crowd(8, |rig, all| {
            let lease = rig.lease(&MAIN).unwrap();
            all.wait();
            number(&lease)
        });
        assert_eq!(BTreeSet::from_iter(handles), (0..8).collect());
        rig.gpu.stats().waits
    });
    assert_eq!(waits, [7, 7]);
    rig.finish();
}

#[test]
fn a_patient_lease_grows_a_full_pool_only_after_a_stall() {
    let rig = Rig::new(Policy::pooled().keep(1));
    let holder = rig.holder();
    let (handle, took) = timed(|| rig.touch(&MAIN));
    assert_eq!((handle, rig.gpu.stats().waits), (1, 1));
    assert!(took >= millis(64), "{took:?}");
    holder.end();
    rig.finish();
}

#[test]
fn leases_that_are_nested_or_may_not_wait_grow_a_pool_to_twice_keep_without_queueing() {
    let rig = Rig::new(Policy::pooled().keep(2));
    let holder = rig.holder();
    let leases = [rig.try_lease(&MAIN), rig.lease(&MAIN), rig.lease(&MAIN)].map(Result::unwrap);
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Exhausted { library: "blas" });
    assert_eq!((leases.each_ref().map(number), rig.gpu.stats().waits), ([1, 2, 3], 0));
    drop(leases);
    holder.end();
    rig.finish();
}

#[test]
fn a_warm_lease_takes_a_handle_that_is_kept_for_nested_leases_only_if_it_is_nested() {
    let rig = Rig::new(Policy::pooled().keep(1));
    let (holder, outer) = (rig.holder(), rig.solver().unwrap());
    assert_eq!([rig.touch(&MAIN), rig.touch(&MAIN)], [2, 2]);
    drop(outer);
    holder.end();
    assert_eq!(rig.touch(&MAIN), 0);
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
