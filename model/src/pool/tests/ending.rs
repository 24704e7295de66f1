//! What a trim and a close do to a pool.

use super::*;
use crate::Aside::ForNobody;

#[test]
fn a_trim_takes_the_idle_handles_and_their_streams_start_afresh() {
    let mut sim = Sim::pooled();
    sim.touch(0..3);
    sim.hold(on(1));
    assert_eq!((sim.trim(), sim.lanes()), (vec![0, 2], vec![vec![1]]));
    assert_eq!(sim.touch([2, 0]), [3, 4]);
}

#[test]
fn a_floor_keeps_the_oldest_and_counts_leased_handles_but_not_those_that_are_owned_or_unborn() {
    for (floor, ended) in [(5, &[][..]), (4, &[]), (3, &[2]), (2, &[1, 2]), (0, &[0, 1, 2])] {
        let mut sim = Sim::pooled();
        sim.touch(0..5);
        sim.hold(on(3));
        sim.hold(on(4).owned());
        sim.create_time = seconds(1);
        assert_eq!(sim.outcome(on(5)), Creates);
        assert_eq!(sim.trim_to(floor), ended, "with a floor of {floor}");
    }
}

/// The drop of a pool tells from this count whether another thread is destroying a handle.
#[test]
fn every_slot_counts_as_filled_but_one_whose_create_has_not_returned() {
    let mut sim = Sim::pooled();
    let [aside, ..] = [on(0), on(1), on(2).owned()].map(|request| sim.hold(request));
    let _graph = sim.set_aside(aside, ForNobody);
    sim.end(aside);
    sim.create_time = seconds(1);
    assert_eq!(sim.outcome(on(3)), Creates);
    assert_eq!((sim.pool().filled(), sim.pool().slots().count()), (3, 4));
}

#[test]
fn a_close_wakes_every_waiter_and_takes_back_its_promises() {
    let mut sim = Sim::pooled();
    let [holder, _, second, _, other] = [0, 0, 0, 1, 1].map(|stream| sim.ask(on(stream)));
    sim.pass(HAND_OFF);
    sim.end(holder);
    sim.pool().dismiss_waiters();
    assert_eq!((sim.pool().has_waiters(), &sim.pool().woken[..]), (false, &[second, other][..]));
    assert_eq!(sim.trim(), [0]);
}

#[test]
fn a_close_ends_the_handles_that_a_graph_needs_whether_they_are_idle_or_leased() {
    let mut sim = Sim::pooled();
    let leases = [0, 1].map(|stream| sim.hold(on(stream)));
    let _graphs = leases.map(|lease| sim.set_aside(lease, ForNobody));
    sim.end(leases[0]);
    sim.pool().forget_needs();
    sim.end(leases[1]);
    assert_eq!(sim.trim(), [1, 0]);
}
