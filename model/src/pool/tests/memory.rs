//! When device memory is short, leases share the handles that exist.

use super::*;

const ONLY_THE_RESERVE: Room = Room { at_all: 8, ..Room::full_at(1) };
const NOT_PLENTY: Room = Room { optional: 1, ..Room::PLENTY };

fn with_room(room: Room) -> Sim {
    let mut sim = Sim::pooled();
    sim.room = room;
    sim
}

#[test]
fn a_first_handle_may_use_the_reserve_and_further_streams_handles_are_optional() {
    let mut sim = Sim::pooled();
    sim.touch(0..32);
    assert_eq!(sim.needs()[0], Need::LastResort);
    assert_eq!(sim.needs()[1..], [Need::Optional; 15]);
}

#[test]
fn a_stream_whose_create_comes_to_nothing_shares_a_handle() {
    assert_eq!(with_room(NOT_PLENTY).touch(0..5), [0; 5]);
}

#[test]
fn optional_creates_are_then_left_out_for_a_window() {
    let mut sim = with_room(NOT_PLENTY);
    sim.touch(0..2);
    sim.room = Room::PLENTY;
    assert_eq!(sim.touch([2]), [0]);
    sim.pass(WINDOW);
    assert_eq!(sim.touch([3]), [1]);
}

#[test]
fn streams_that_had_to_share_part_once_there_is_room_and_they_wait_for_each_other() {
    let (mut sim, crowd) = (with_room(NOT_PLENTY), Crowd::on([0, 1]).launching(micros(30)));
    crowd.run(&mut sim, 2 * WINDOW);
    assert_eq!(sim.size(), 1);
    sim.room = Room::PLENTY;
    crowd.run(&mut sim, 3 * WINDOW);
    assert_eq!(spread(&sim.touch([0, 1])), (2, 1));
}

#[test]
fn leases_that_can_only_end_together_get_handles_although_memory_is_not_plentiful() {
    let mut sim = with_room(NOT_PLENTY);
    let leases = [0; 4].map(|stream| sim.ask(on(stream)));
    sim.pass(8 * WINDOW);
    assert_eq!(sim.statuses(leases), [Has(0), Has(1), Has(2), Has(3)]);
}

#[test]
fn with_no_memory_leases_wait_for_a_busy_handle_and_are_served_in_order() {
    for room in [ONLY_THE_RESERVE, Room::full_at(1)] {
        let mut sim = with_room(room);
        for lease in [0, 0, 1, 0, 2].map(|stream| sim.ask(on(stream))) {
            sim.pass(millis(1_500));
            assert_eq!((sim.status(lease), sim.size()), (Has(0), 1));
            sim.end(lease);
        }
    }
}

#[test]
fn a_waiter_gets_a_new_handle_once_there_is_room_again() {
    let mut sim = with_room(Room::full_at(1));
    let [_, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(seconds(1));
    sim.room = Room::PLENTY;
    assert!(sim.settle(waiter) <= WINDOW);
    assert_eq!(sim.status(waiter), Has(1));
}

#[test]
fn after_a_minute_in_which_no_lease_has_ended_a_waiter_breaks_the_reserve_or_fails() {
    for (room, outcome) in [(ONLY_THE_RESERVE, Has(1)), (Room::full_at(1), GaveUp)] {
        let mut sim = with_room(room);
        let [_, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
        assert!((seconds(60)..=seconds(60) + 2 * WINDOW).contains(&sim.settle(waiter)));
        assert_eq!(sim.status(waiter), outcome);
    }
}

#[test]
fn that_is_one_minute_for_all_waiters_and_not_a_minute_each() {
    let mut sim = with_room(Room::full_at(1));
    sim.hold(on(0));
    let waiters = [0; 20].map(|stream| sim.ask(on(stream)));
    sim.pass(PATIENCE + seconds(1));
    assert_eq!(sim.statuses(waiters), [GaveUp; 20]);
}

#[test]
fn the_minute_begins_again_when_a_lease_ends() {
    let mut sim = with_room(Room::full_at(1));
    let [holder, first, second] = [0; 3].map(|stream| sim.ask(on(stream)));
    sim.pass(PATIENCE - seconds(1));
    sim.end(holder);
    assert!(sim.settle(second) >= PATIENCE);
    assert_eq!(sim.statuses([first, second]), [Has(0), GaveUp]);
}

#[test]
fn if_no_other_thread_holds_a_handle_there_is_no_minute() {
    assert_eq!(with_room(Room::full_at(0)).outcome(on(0)), GaveUp);
    for (room, outcome) in [(ONLY_THE_RESERVE, Has(1)), (Room::full_at(1), GaveUp)] {
        let mut sim = with_room(room);
        let outer = sim.hold(on(0));
        assert_eq!(sim.outcome(on(0).by_thread_of(outer)), outcome);
    }
}

#[test]
fn a_lease_that_cannot_wait_leaves_the_reserve_and_gives_up() {
    let mut sim = with_room(ONLY_THE_RESERVE);
    sim.hold(on(0));
    assert_eq!(sim.outcome(on(0).at_once()), GaveUp);
}

#[test]
fn a_lease_that_a_hook_has_made_room_for_creates_at_once() {
    let mut sim = with_room(ONLY_THE_RESERVE);
    sim.hold(on(0));
    assert_eq!(sim.outcome(on(0).retried()), Has(1));
}

#[test]
fn a_waiter_that_is_passed_during_each_of_its_creates_stops_creating_after_a_minute() {
    let mut sim = with_room(Room::full_at(1));
    let mut holder = sim.hold(on(0));
    sim.failure_time = millis(5);
    let (waiter, mut held_since) = (sim.ask(on(0)), sim.now);
    while sim.status(waiter) != Has(0) {
        assert!(sim.now < PATIENCE + seconds(2), "the waiter starves");
        sim.pass(millis(1));
        if sim.status(waiter) == Creates {
            sim.end(holder);
            (holder, held_since) = (sim.hold(on(0)), sim.now);
        } else if sim.now == held_since + seconds(1) {
            sim.end(holder);
            sim.settle(waiter);
        }
    }
    assert!(sim.now >= PATIENCE);
}

#[test]
fn a_waiter_does_not_wait_for_ever_on_newcomers_whose_creates_fail() {
    let mut sim = Sim::new(Policy::shared());
    (sim.room, sim.failure_time) = (Room::full_at(0), millis(5));
    let [mut newcomer, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    while sim.next_settled(PATIENCE + seconds(1)).expect("the waiter starves") == newcomer {
        newcomer = sim.ask(on(0));
    }
    assert_eq!(sim.status(waiter), GaveUp);
    assert!(sim.now >= PATIENCE);
}

/// The first waiter gets its stream's handle after ten seconds, and sets it aside. That leaves the second only the
/// other handle to hope for, and it may not take one that is kept for nested leases.
#[test]
fn after_a_minute_of_refused_creates_a_waiter_that_no_handle_will_serve_breaks_the_reserve() {
    for (keep, other, after) in [(1, on(0).nested(), seconds(50)), (2, on(1), seconds(60))] {
        let mut sim = Sim::new(Policy::pooled().keep(keep));
        sim.room = Room { at_all: 8, ..Room::full_at(2) };
        let [holder, _, first, second] = [on(0), other, on(0), on(0)].map(|it| sim.ask(it));
        sim.pass(seconds(10));
        sim.end(holder);
        sim.settle(first);
        let _graph = sim.set_aside(first, crate::Aside::ForNobody);
        let took = sim.settle(second);
        assert!((after - WINDOW..=after + 2 * WINDOW).contains(&took), "{took:?}");
        assert_eq!(sim.status(second), Has(2));
    }
}
