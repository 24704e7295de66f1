//! Which handle a lease gets.

use super::*;

#[test]
fn one_stream_needs_one_handle() {
    let mut sim = Sim::pooled();
    assert_eq!(sim.touch([0; 20]), [0; 20]);
    sim.hold(on(0));
    assert_eq!(sim.outcome(on(0)), Waits);
    assert_eq!(sim.size(), 1);
}

#[test]
fn the_first_8_streams_have_a_handle_each() {
    assert_eq!(Sim::pooled().touch(0..8), [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn later_streams_join_a_handle_and_one_is_added_only_when_all_have_two() {
    for (streams, handles) in [(9, 8), (16, 8), (17, 9), (18, 9), (19, 10), (32, 16)] {
        assert_eq!(spread(&Sim::pooled().touch(0..streams)), (handles, 2), "{streams} streams");
    }
}

#[test]
fn streams_alone_never_take_a_pool_past_keep() {
    let mut sim = Sim::pooled();
    assert_eq!(spread(&sim.touch(0..320)), (16, 20));
}

#[test]
fn a_keep_that_is_set_gives_that_many_streams_a_handle_each() {
    for keep in [1, 3, 20] {
        let mut sim = Sim::new(Policy::pooled().keep(keep));
        assert_eq!(spread(&sim.touch(0..keep)), (keep, 1));
        assert_eq!(spread(&sim.touch(0..2 * keep)), (keep, 2));
        assert_eq!(spread(&sim.touch(0..3 * keep)).0, keep);
    }
}

#[test]
fn a_stream_goes_back_to_its_handle_in_any_order() {
    let mut sim = Sim::pooled();
    let mut handles = sim.touch(0..32);
    assert_eq!(sim.touch(0..32), handles);
    handles.reverse();
    assert_eq!(sim.touch((0..32).rev()), handles);
}

#[test]
fn a_stream_waits_for_its_own_handle_although_another_is_idle() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    assert_eq!(sim.touch(0..4), [0, 1, 0, 1]);
    sim.hold(on(0));
    assert_eq!([sim.outcome(on(0)), sim.outcome(on(2))], [Waits, Waits]);
}

#[test]
fn a_new_stream_joins_an_idle_handle_rather_than_a_busy_one() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    sim.hold(on(0));
    assert_eq!(sim.touch([1, 2]), [1, 1]);
}

#[test]
fn among_busy_handles_it_joins_the_one_that_fewest_wait_for() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    let [_, holder, _, new] = [0, 1, 0, 2].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    assert_eq!((sim.settle(new), sim.status(new)), (WAKE_UP, Has(1)));
}

#[test]
fn a_new_stream_waits_for_a_handle_with_room_rather_than_be_a_third() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    assert_eq!(sim.touch(0..3), [0, 1, 0]);
    let holder = sim.hold(on(1));
    let fourth = sim.ask(on(3));
    sim.end(holder);
    sim.settle(fourth);
    assert_eq!(sim.status(fourth), Has(1));
}

#[test]
fn a_stream_that_finds_no_place_takes_the_one_that_has_been_unused_longest() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    assert_eq!(sim.touch(0..4), [0, 1, 0, 1]);
    // Stream 1 has been unused longest. It loses its place, and its partner stays.
    assert_eq!(sim.touch([0, 2, 3]), [0, 0, 1]);
    assert_eq!(sim.touch([4, 3, 4, 1]), [1, 1, 1, 0]);
}

#[test]
fn a_stream_whose_leases_are_all_warm_does_not_count_as_unused() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    sim.touch([0, 1]);
    let cold = sim.hold(on(2));
    sim.end(cold);
    sim.touch([3, 1]);
    let warm = sim.hold(on(2).by_thread_of(cold));
    sim.end(warm);
    assert_eq!(sim.touch([0, 4]), [0, 1]);
}

#[test]
fn a_new_stream_takes_the_handle_of_a_dead_one_before_another_is_created() {
    let mut sim = Sim::pooled();
    sim.touch(0..3);
    sim.drop_stream(1);
    assert_eq!(sim.touch([3, 4]), [1, 3]);
}

#[test]
fn a_new_stream_takes_the_place_of_a_dead_one() {
    let mut sim = Sim::pooled();
    let handles = sim.touch(0..32);
    sim.drop_stream(21);
    assert_eq!(sim.touch([32]), [handles[21]]);
}

#[test]
fn a_stream_that_is_said_to_be_done_counts_as_dead() {
    let mut sim = Sim::pooled();
    sim.touch(0..3);
    sim.stream_done(1);
    assert_eq!(sim.touch([3, 1]), [1, 3]);
}

#[test]
fn a_new_stream_takes_a_handle_from_a_stream_that_has_two() {
    let mut sim = Sim::pooled();
    let leases = [sim.hold(on(0)), sim.hold(on(0).at_once())];
    leases.into_iter().for_each(|lease| sim.end(lease));
    assert_eq!(sim.touch([1, 0, 2]), [0, 1, 2]);
}

#[test]
fn a_library_says_how_many_streams_a_handle_bears() {
    for (bears, streams, handles) in [(1, 16, 16), (4, 32, 8), (4, 33, 9), (4, 64, 16)] {
        let mut sim = Sim::sharing(Policy::pooled(), Sharing::new().streams(bears));
        assert_eq!(spread(&sim.touch(0..streams)), (handles, bears));
    }
}

#[test]
fn a_library_that_bears_any_number_of_streams_stops_at_8_handles_or_at_a_keep_that_is_set() {
    for (policy, handles) in [(Policy::pooled(), 8), (Policy::pooled().keep(12), 12)] {
        let mut sim = Sim::sharing(policy, Sharing::new().streams(usize::MAX));
        assert_eq!(spread(&sim.touch(0..1_200)), (handles, 1_200 / handles));
        Crowd::on(0..64).holding(millis(1)).run(&mut sim, 4 * WINDOW);
        assert_eq!(sim.size(), handles);
    }
}

#[test]
fn a_library_whose_handles_take_no_memory_takes_any_idle_handle_or_creates() {
    for streams in [1, 64] {
        let mut sim = Sim::sharing(Policy::pooled(), Sharing::new().device_memory(0));
        for first in [0, 100] {
            let leases: Vec<_> = (0..64).map(|it| sim.hold(on(first + it % streams))).collect();
            leases.into_iter().for_each(|lease| sim.end(lease));
            assert_eq!(sim.size(), 64);
        }
    }
}

#[test]
fn a_stream_moves_to_the_lane_whose_handle_it_borrows_only_if_its_own_is_stalled() {
    let lanes = [on(0).at_once(), on(0)].map(|request| {
        let mut sim = Sim::new(Policy::pooled().keep(2).cap(2));
        let [_, other, _] = [on(0), on(1), on(0).within(WINDOW + HAND_OFF)].map(|it| sim.ask(it));
        sim.pass(if request.timeout.is_some() { HAND_OFF } else { 2 * WINDOW });
        sim.end(other);
        assert_eq!(sim.outcome(request), Has(1));
        sim.lanes()
    });
    assert_eq!(lanes, [vec![vec![0], vec![1]], vec![vec![], vec![0, 1]]]);
}

#[test]
fn a_thread_takes_no_lock_for_its_handle_unless_a_waiter_sleeps_for_that() {
    let mut sim = Sim::pooled();
    let [mut last, _, _] = [0, 1, 1].map(|stream| sim.ask(on(stream)));
    sim.end(last);
    let locks = sim.locks;
    for _ in 0..3 {
        last = sim.hold(on(0).by_thread_of(last));
        sim.end(last);
    }
    assert_eq!(sim.locks, locks);
}
