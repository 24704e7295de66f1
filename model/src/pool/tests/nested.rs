//! Leases by a thread that already holds one.

use super::*;

#[test]
fn a_nested_lease_creates_up_to_twice_keep_and_then_waits() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    let outcomes = [(); 5].map(|()| sim.outcome(on(0).nested()));
    assert_eq!(outcomes, [Has(0), Has(1), Has(2), Has(3), Waits]);
}

#[test]
fn it_takes_any_idle_handle_before_it_passes_keep() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    sim.touch([0, 1]);
    assert_eq!([(); 3].map(|()| sim.outcome(on(0).nested())), [Has(0), Has(1), Has(2)]);
}

#[test]
fn while_it_waits_any_handle_that_comes_back_serves_it() {
    for handle in 0..4 {
        let mut sim = Sim::new(Policy::pooled().keep(2));
        let holders = [0, 1, 2, 3].map(|stream| sim.hold(on(stream).nested()));
        let waiter = sim.ask(on(0).nested());
        sim.end(holders[handle]);
        assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(handle)));
    }
}

#[test]
fn if_none_comes_back_it_passes_twice_keep() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let [.., waiter] = [(); 3].map(|()| sim.ask(on(0).nested()));
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (2 * WINDOW, Has(2)));
}

#[test]
fn a_thread_that_holds_every_handle_creates_at_once_however_many_there_are() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let outer = sim.hold(on(0));
    for handle in 1..10 {
        assert_eq!(sim.outcome(on(0).by_thread_of(outer)), Has(handle));
    }
}

#[test]
fn a_handle_that_a_nested_lease_made_past_keep_is_kept_for_nested_leases() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let [_, inner] = [on(0), on(0).nested()].map(|request| sim.hold(request));
    sim.end(inner);
    assert_eq!(sim.outcome(on(0).by_thread_of(inner)), Waits);
    assert_eq!(sim.outcome(on(0).nested()), Has(1));
}

#[test]
fn a_lease_that_cannot_wait_may_still_take_such_a_handle() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let [_, inner] = [on(0), on(0).nested()].map(|request| sim.hold(request));
    sim.end(inner);
    assert_eq!(sim.outcome(on(0).at_once()), Has(1));
}

#[test]
fn such_a_handle_serves_anyone_once_it_is_the_only_one() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let [outer, inner] = [on(0), on(0).nested()].map(|request| sim.hold(request));
    sim.end(outer);
    assert_eq!(sim.trim(), [0]);
    let waiter = sim.ask(on(0));
    sim.end(inner);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(1)));
}
