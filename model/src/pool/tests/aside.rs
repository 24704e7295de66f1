//! Handles that are set aside for a graph.

use super::*;
use crate::Aside::{self, ForItsStream, ForNobody, WhileItsStreamLives};
use std::sync::Arc;

/// Has a lease on `stream` set its handle aside, and returns the graph.
fn capture(sim: &mut Sim, stream: usize, aside: Aside) -> Arc<()> {
    let lease = sim.hold(on(stream));
    let graph = sim.set_aside(lease, aside);
    sim.end(lease);
    graph
}

#[test]
fn only_the_leases_that_are_named_get_the_handle_and_it_takes_no_place_under_the_cap() {
    for (aside, own) in [(ForNobody, 1), (ForItsStream, 0), (WhileItsStreamLives, 0)] {
        let mut sim = Sim::new(Policy::shared());
        // The next lease is warm, so its slot is not frozen already.
        sim.touch([0]);
        let _graph = capture(&mut sim, 0, aside);
        assert_eq!(sim.touch([0, 1, 0, 1]), [own, 1, own, 1]);
        assert_eq!(sim.size(), 1);
    }
}

#[test]
fn the_end_of_its_stream_frees_only_a_handle_that_was_set_aside_for_that_long() {
    for end in [Sim::drop_stream, Sim::stream_done] {
        for (aside, next) in [(ForNobody, 1), (ForItsStream, 1), (WhileItsStreamLives, 0)] {
            let mut sim = Sim::pooled();
            let _graph = capture(&mut sim, 0, aside);
            end(&mut sim, 0);
            assert_eq!(sim.touch([0]), [next]);
        }
    }
}

#[test]
fn a_handle_that_is_no_longer_needed_takes_the_place_of_a_create() {
    let mut sim = Sim::pooled();
    drop([0, 1].map(|stream| capture(&mut sim, stream, ForNobody)));
    assert_eq!(sim.touch([2]), [0]);
    sim.warm_up(3, 1);
    assert_eq!((sim.touch([3]), sim.creates.len()), (vec![1], 2));
}

#[test]
fn from_then_on_it_counts_towards_the_cap() {
    let mut sim = Sim::new(Policy::shared());
    drop(capture(&mut sim, 0, ForNobody));
    let leases = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(seconds(1));
    assert_eq!(sim.statuses(leases), [Has(0), Waits]);
}

#[test]
fn it_does_not_rejoin_a_pool_that_is_at_its_cap() {
    let mut sim = Sim::new(Policy::shared());
    let graph = capture(&mut sim, 0, ForItsStream);
    sim.hold(on(1));
    drop(graph);
    assert_eq!(sim.outcome(on(0).at_once()), GaveUp);
}

#[test]
fn a_trim_spares_a_handle_while_it_is_needed() {
    let mut sim = Sim::pooled();
    let graph = capture(&mut sim, 0, ForItsStream);
    sim.touch([1]);
    assert_eq!((sim.pool().has_unneeded_aside(), sim.trim()), (false, vec![1]));
    drop(graph);
    assert_eq!((sim.pool().has_unneeded_aside(), sim.trim()), (true, vec![0]));
}

#[test]
fn a_waiter_is_woken_when_the_handle_that_it_waits_for_leaves() {
    for (stream, handle) in [(0, 0), (1, 1)] {
        let mut sim = Sim::new(Policy::shared());
        let [holder, waiter] = [0, stream].map(|stream| sim.ask(on(stream)));
        let _graph = sim.set_aside(holder, ForItsStream);
        sim.end(holder);
        assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(handle)));
    }
}

#[test]
fn a_stream_that_keeps_taking_its_handle_back_starves_no_waiter() {
    let mut sim = Sim::new(Policy::shared());
    let [holder, waiter] = [0, 1].map(|stream| sim.ask(on(stream)));
    let _graph = sim.set_aside(holder, ForItsStream);
    sim.end(holder);
    assert_eq!(sim.outcome(on(0)), Has(0));
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(1)));
}

#[test]
fn on_a_full_device_that_waiter_goes_on_waiting_for_its_streams_handle() {
    let mut sim = Sim::new(Policy::shared());
    sim.room = Room::full_at(1);
    let [holder, waiter] = [0, 0].map(|stream| sim.ask(on(stream)));
    let _graph = sim.set_aside(holder, ForItsStream);
    sim.pass(seconds(1));
    sim.end(holder);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(0)));
}

#[test]
fn while_its_stream_leases_it_again_it_pushes_no_other_handle_out_of_the_cap() {
    let mut sim = Sim::pooled();
    let _graph = capture(&mut sim, 0, ForItsStream);
    sim.change_policy(Policy::shared());
    let [ordinary, _] = [1, 0].map(|stream| sim.hold(on(stream)));
    sim.end(ordinary);
    assert_eq!(sim.outcome(on(1).at_once()), Has(1));
}

#[test]
fn a_waiter_whose_handle_leaves_gets_another_at_once_although_the_pool_has_others() {
    let mut sim = Sim::pooled();
    let [_, holder, waiter] = [1, 0, 0].map(|stream| sim.ask(on(stream)));
    let _graph = sim.set_aside(holder, ForNobody);
    sim.end(holder);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(2)));
}

#[test]
fn one_that_takes_the_place_of_a_create_counts_as_a_handle_that_has_come_back() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let graph = capture(&mut sim, 0, ForNobody);
    let [_, first, second] = [0; 3].map(|stream| sim.ask(on(stream)));
    drop(graph);
    assert_eq!((sim.settle(first), sim.status(first)), (2 * WINDOW, Has(0)));
    assert!(sim.settle(second) >= 2 * WINDOW);
}

#[test]
fn an_owned_lease_does_not_get_it_even_on_its_stream() {
    let mut sim = Sim::pooled();
    let _graph = capture(&mut sim, 0, ForItsStream);
    assert_eq!([on(0).owned(), on(0)].map(|request| sim.outcome(request)), [Has(1), Has(0)]);
}
