//! Leases that cannot wait, or whose time is up.

use super::*;

#[test]
fn a_lease_that_cannot_wait_creates_up_to_twice_keep_and_then_gives_up() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    let outcomes = [(); 5].map(|()| sim.outcome(on(0).at_once()));
    assert_eq!(outcomes, [Has(0), Has(1), Has(2), Has(3), GaveUp]);
    assert_eq!(sim.needs()[1..], [Need::Optional, Need::Required, Need::Required]);
}

#[test]
fn a_cap_takes_the_place_of_twice_keep() {
    let mut sim = Sim::new(Policy::pooled().keep(1).cap(3));
    assert_eq!([(); 4].map(|()| sim.outcome(on(0).at_once())), [Has(0), Has(1), Has(2), GaveUp]);
}

#[test]
fn it_takes_another_streams_handle_only_once_the_pool_is_at_keep() {
    let mut sim = Sim::new(Policy::pooled().keep(3));
    sim.touch([0, 1]);
    assert_eq!([(); 4].map(|()| sim.outcome(on(0).at_once())), [Has(0), Has(2), Has(1), Has(3)]);
}

#[test]
fn a_lease_with_a_timeout_waits_until_its_time_is_up_and_then_does_the_same() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    sim.hold(on(0));
    let leases = [(); 2].map(|()| sim.ask(on(0).within(millis(5))));
    assert_eq!(leases.map(|lease| sim.settle(lease)), [millis(5), Duration::ZERO]);
    assert_eq!(sim.statuses(leases), [Has(1), GaveUp]);
}

#[test]
fn it_does_not_pass_twice_keep_even_if_its_time_runs_out_just_as_the_pool_would_grow() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    sim.hold(on(0));
    sim.hold(on(0).at_once());
    let waiter = sim.ask(on(0).within(2 * WINDOW));
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (2 * WINDOW, GaveUp));
}

#[test]
fn it_takes_a_handle_that_comes_back_in_time() {
    let mut sim = Sim::pooled();
    let (holder, waiter) = (sim.hold(on(0)), sim.ask(on(0).within(millis(5))));
    sim.pass(millis(4));
    sim.end(holder);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(0)));
}

#[test]
fn it_takes_a_handle_that_was_handed_to_it_just_as_its_time_ran_out() {
    let mut sim = Sim::new(Policy::shared());
    let (holder, waiter) = (sim.hold(on(0)), sim.ask(on(0).within(millis(5))));
    sim.pass(millis(5) - micros(1));
    sim.end(holder);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (micros(1), Has(0)));
}

#[test]
fn a_waiter_that_gives_up_strands_nobody_wherever_it_stood() {
    for place in 0..3 {
        let mut sim = Sim::new(Policy::shared());
        let mut holder = sim.hold(on(0));
        let request = |at| if at == place { on(0).within(millis(5)) } else { on(0) };
        let mut waiters = Vec::from([0, 1, 2].map(|at| sim.ask(request(at))));
        sim.pass(millis(5));
        assert_eq!(sim.status(waiters.remove(place)), GaveUp);
        for waiter in waiters {
            sim.end(std::mem::replace(&mut holder, waiter));
            assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(0)));
        }
    }
}
