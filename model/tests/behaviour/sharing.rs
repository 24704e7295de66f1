//! With more streams than handles, each stream goes back to its handle, and they are spread evenly.

use crate::rig::*;
use std::collections::BTreeMap;
use std::sync::Mutex;

fn streams(count: usize) -> Vec<Queue> {
    (0..count).map(|_| Queue::new()).collect()
}

/// The handle of each stream in turn.
fn round(rig: &Rig, streams: &[Queue]) -> Vec<u32> {
    streams.iter().map(|stream| rig.touch(stream)).collect()
}

/// The number of handles, and the fewest and the most streams on one.
fn spread(handles: &[u32]) -> (usize, usize, usize) {
    let mut loads = BTreeMap::<u32, usize>::new();
    handles.iter().for_each(|&handle| *loads.entry(handle).or_default() += 1);
    (loads.len(), *loads.values().min().unwrap(), *loads.values().max().unwrap())
}

/// Checks that the streams keep their `homes`, in another order and on another thread too.
#[track_caller]
fn assert_settled(rig: &Rig, streams: &[Queue], homes: &[u32]) {
    assert_eq!(round(rig, streams), homes);
    let backwards: Vec<_> = streams.iter().rev().cloned().collect();
    let mut found = rig.spawn(move |rig| round(rig, &backwards)).join();
    found.reverse();
    assert_eq!(found, homes);
}

#[test]
fn streams_beyond_keep_are_spread_evenly_and_stay_put_before_and_after_a_trim() {
    for count in [17, 32, 100] {
        let (rig, streams) = (Rig::pooled(), streams(count));
        for _ in 0..2 {
            let homes = round(&rig, &streams);
            assert_eq!(spread(&homes), (16, count / 16, count.div_ceil(16)));
            assert_settled(&rig, &streams, &homes);
            assert_eq!(rig.gpu.trim(), 16);
        }
        rig.finish();
    }
}

#[test]
fn new_streams_take_the_seats_of_dead_ones() {
    let (rig, mut streams) = (Rig::pooled(), streams(32));
    let before = round(&rig, &streams);
    streams[3..11].fill_with(Queue::new);
    let homes = round(&rig, &streams);
    assert_eq!(spread(&homes), (16, 2, 2));
    assert_eq!((&homes[..3], &homes[11..]), (&before[..3], &before[11..]));
    assert_settled(&rig, &streams, &homes);
    rig.finish();
}

#[test]
fn streams_spread_out_over_the_handles_that_dead_ones_have_left() {
    let (rig, all) = (Rig::pooled(), streams(32));
    let homes = round(&rig, &all);
    let left: Vec<_> = all.into_iter().zip(homes).filter(|it| it.1 < 8).map(|it| it.0).collect();
    round(&rig, &left);
    let homes = round(&rig, &left);
    assert_eq!(spread(&homes), (16, 1, 1));
    assert_settled(&rig, &left, &homes);
    rig.finish();
}

#[test]
fn a_crowded_handle_gives_up_streams_once_others_have_room() {
    let (rig, all) = (Rig::new(Policy::pooled().keep(2)), streams(6));
    let homes = round(&rig, &all);
    // Three streams are left on the first handle, and one on the second.
    let left = all.into_iter().zip(homes).enumerate().filter(|(at, it)| it.1 == 0 || *at == 1);
    let left: Vec<_> = left.map(|(_, it)| it.0).collect();
    round(&rig, &left);
    let homes = round(&rig, &left);
    assert_eq!(spread(&homes), (2, 2, 2));
    assert_settled(&rig, &left, &homes);
    rig.finish();
}

#[test]
fn a_handle_remembers_its_latest_raw_streams_and_forgets_the_rest() {
    let rig = Rig::new(Policy::pooled().keep(2));
    let streams: Vec<_> = (0..300).map(Queue::Raw).collect();
    let homes = round(&rig, &streams);
    assert_eq!(spread(&homes), (2, 150, 150));
    assert_settled(&rig, &streams[172..], &homes[172..]);
    // These all had one handle, and are dealt out afresh.
    let forgotten: Vec<_> = streams[..40].iter().step_by(2).cloned().collect();
    assert_eq!(spread(&round(&rig, &forgotten)), (2, 10, 10));
    rig.finish();
}

#[test]
fn threads_with_a_stream_each_end_up_two_to_a_handle() {
    let (rig, turn) = (Rig::pooled(), Mutex::new(()));
    let homes = rig.crowd(32, move |rig, all| {
        let stream = Queue::new();
        let in_turn = || {
            let handle = turn.lock().map(|_turn| rig.touch(&stream)).unwrap();
            all.wait();
            handle
        };
        in_turn();
        for _ in 0..50 {
            let _lease = rig.lease(&stream).unwrap();
            std::thread::yield_now();
        }
        all.wait();
        // A stream that has waited too long for its handle borrows another, until that is claimed.
        in_turn();
        in_turn()
    });
    let (handles, _, most) = spread(&homes);
    assert!(handles >= 16 && most <= 2, "{homes:?}");
    rig.finish();
}

#[test]
fn a_stream_waits_a_little_for_its_handle_before_it_is_a_third_on_another() {
    let rig = Rig::new(Policy::pooled().keep(2));
    let streams = [MAIN, Queue::new(), Queue::new(), Queue::new()];
    assert_eq!(round(&rig, &streams), [0, 1, 0, 1]);
    let holder = rig.holder();
    let (handle, took) = timed(|| rig.touch(&streams[2]));
    assert!(handle == 1 && took >= millis(10), "{handle} after {took:?}");
    holder.end();
    round(&rig, &streams);
    assert_settled(&rig, &streams, &[0, 1, 0, 1]);
    rig.finish();
}
