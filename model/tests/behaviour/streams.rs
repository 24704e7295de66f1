//! Which handle a stream gets, and when it is prepared (Clean, Bounded).

use crate::rig::*;
use std::sync::Mutex;

fn streams(count: usize) -> Vec<Queue> {
    (0..count).map(|_| Queue::new()).collect()
}

fn touch_all(rig: &Rig, streams: &[Queue]) -> Vec<u32> {
    streams.iter().map(|stream| rig.touch(stream)).collect()
}

#[test]
fn eight_streams_keep_a_handle_each_on_any_thread() {
    let (rig, streams) = (Rig::pooled(), streams(8));
    let numbers: Vec<u32> = (0..8).collect();
    assert_eq!(touch_all(&rig, &streams), numbers);
    rig.events();
    assert_eq!(touch_all(&rig, &streams), numbers);
    let same = streams.clone();
    assert_eq!(rig.spawn(move |rig| touch_all(rig, &same)).join(), numbers);
    assert_eq!(rig.events(), []);
    assert_eq!(rig.touch(&MAIN), 0);
    rig.finish();
}

#[test]
fn threads_with_a_stream_each_end_up_two_to_a_handle() {
    for (threads, handles) in [(16, 8), (32, 16)] {
        // The threads take turns, since a stream that has waited for long may move.
        let (rig, turn) = (Rig::pooled(), Mutex::new(()));
        let mut homes = rig.crowd(threads, move |rig, all| {
            let rounds = [(); 4].map(|()| {
                let handle = turn.lock().map(|_turn| rig.touch(&Queue::PerThread)).unwrap();
                all.wait();
                handle
            });
            assert_eq!(rounds, [rounds[0]; 4]);
            rounds[0]
        });
        homes.sort_unstable();
        assert_eq!(homes, Vec::from_iter((0..handles).flat_map(|handle| [handle; 2])));
        rig.finish();
    }
}

#[test]
fn streams_beyond_keep_take_the_handles_round_robin() {
    let rig = Rig::new(Policy::pooled().keep(3));
    assert_eq!(touch_all(&rig, &streams(10)), [0, 1, 2, 0, 1, 2, 0, 1, 2, 0]);
    rig.checker.bounded(3);
    rig.finish();
}

#[test]
fn keep_zero_and_a_low_cap_both_rebind_rather_than_create() {
    for policy in [Policy::pooled().keep(0), Policy::pooled().keep(8).cap(1)] {
        let rig = Rig::new(policy);
        assert_eq!(touch_all(&rig, &streams(3)), [0; 3]);
        rig.finish();
    }
}

#[test]
fn a_high_keep_gives_that_many_streams_a_handle_each() {
    let (rig, streams) = (Rig::new(Policy::pooled().keep(100)), streams(100));
    for _ in 0..2 {
        assert_eq!(touch_all(&rig, &streams), (0..100).collect::<Vec<_>>());
    }
    assert_eq!(rig.checker.tally().prepared, 100);
    rig.finish();
}

#[test]
fn a_dead_streams_handle_is_rebound_before_another_is_created() {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    for _ in 0..20 {
        assert_eq!(rig.touch(&Queue::new()), 1);
    }
    assert_eq!(rig.checker.tally().prepared, 21);
    rig.finish();
}

#[test]
fn a_streams_own_handle_comes_before_a_dead_streams() {
    let (rig, dead) = (Rig::pooled(), Queue::new());
    assert_eq!([rig.touch(&dead), rig.touch(&MAIN)], [0, 1]);
    drop(dead);
    assert_eq!(rig.spawn(|rig| rig.touch(&MAIN)).join(), 1);
    rig.finish();
}

#[test]
fn an_idle_handle_does_not_keep_its_stream_alive() {
    let (rig, stream) = (Rig::pooled(), Arc::new(0));
    rig.touch(&Queue::Created(Arc::clone(&stream)));
    assert_eq!(Arc::strong_count(&stream), 1);
}

#[test]
fn a_thread_rebinds_a_cached_handle_that_another_stream_has_used() {
    let (rig, streams) = (Rig::new(Policy::pooled().keep(2)), streams(2));
    touch_all(&rig, &streams);
    assert_eq!(rig.spawn(|rig| rig.touch(&MAIN)).join(), 0);
    rig.events();
    assert_eq!([rig.touch(&streams[0]), rig.touch(&MAIN)], [0, 0]);
    assert_eq!(rig.events(), [Rebind(0), Rebind(0)]);
    rig.finish();
}

#[test]
fn a_raw_stream_keeps_its_handle_but_is_bound_for_every_lease() {
    let rig = Rig::pooled();
    assert_eq!([0, 8, 0].map(|address| rig.touch(&Queue::Raw(address))), [0, 1, 0]);
    assert_eq!(rig.events(), [Create(0), Rebind(0), Create(1), Rebind(1), Rebind(0)]);
    assert_eq!(rig.touch(&MAIN), 2);
    rig.finish();
}

#[test]
fn the_per_thread_stream_differs_on_each_thread_and_ends_with_it() {
    let rig = Rig::pooled();
    let sleeper = rig.park(|rig| [rig.touch(&Queue::PerThread), rig.touch(&Queue::PerThread)]);
    assert_eq!(rig.events(), [Create(0), Rebind(0)]);
    for _ in 0..2 {
        assert_eq!(rig.spawn(|rig| rig.touch(&Queue::PerThread)).join(), 1);
    }
    assert_eq!(rig.events(), [Create(1), Rebind(1), Rebind(1)]);
    sleeper.end();
    rig.finish();
}

#[test]
fn a_dirty_handle_is_rebound_and_reset_once_by_its_next_lease() {
    let rig = Rig::new(Policy::shared());
    rig.lease(&MAIN).unwrap().mark_dirty();
    assert_eq!(rig.events(), [Create(0), Rebind(0)]);
    rig.touch(&MAIN);
    rig.lease(&MAIN).unwrap().mark_dirty();
    assert_eq!(rig.events(), [Rebind(0), Reset(0)]);
    rig.spawn(|rig| rig.touch(&Queue::new())).join();
    assert_eq!(rig.events(), [Rebind(0), Reset(0)]);
    rig.finish();
}

#[test]
fn a_dead_streams_handle_counts_for_one_warm_up_only() {
    let (rig, streams) = (Rig::pooled(), streams(2));
    rig.touch(&Queue::new());
    streams.iter().for_each(|stream| rig.warm_up(stream, 1).unwrap());
    assert_eq!(rig.events(), [Create(0), Rebind(0), Rebind(0), Create(1), Rebind(1)]);
    assert_eq!((touch_all(&rig, &streams), rig.events()), (vec![0, 1], vec![]));
    rig.finish();
}
