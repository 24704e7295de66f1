//! Pools with a cap. The simulation itself fails if one ever passes it.

use super::*;

#[test]
fn at_the_cap_a_lease_waits_for_as_long_as_it_takes() {
    let mut sim = Sim::new(Policy::pooled().cap(2));
    let [holder, _, waiter] = [0, 1, 2].map(|stream| sim.ask(on(stream)));
    sim.pass(2 * PATIENCE);
    sim.end(holder);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(0)));
}

#[test]
fn a_lease_that_cannot_wait_gives_up_at_the_cap_and_only_there() {
    let mut sim = Sim::new(Policy::pooled().cap(3));
    sim.touch([1]);
    assert_eq!([(); 4].map(|()| sim.outcome(on(0).at_once())), [Has(1), Has(2), Has(0), GaveUp]);
}

#[test]
fn leases_that_can_only_end_together_pass_keep_but_not_the_cap() {
    let mut sim = Sim::new(Policy::pooled().keep(1).cap(3));
    let leases = [0; 4].map(|stream| sim.ask(on(stream)));
    sim.pass(seconds(1));
    assert_eq!(sim.statuses(leases), [Has(0), Has(1), Has(2), Waits]);
}

#[test]
fn a_library_whose_handles_take_no_memory_waits_at_its_cap_for_any_handle() {
    let mut sim = Sim::sharing(Policy::pooled().cap(2), Sharing::new().device_memory(0));
    let leases = [0; 3].map(|stream| sim.ask(on(stream)));
    assert_eq!(sim.statuses(leases), [Has(0), Has(1), Waits]);
    sim.end(leases[1]);
    assert_eq!((sim.settle(leases[2]), sim.status(leases[2])), (WAKE_UP, Has(1)));
}

#[test]
fn a_thread_that_holds_a_lease_takes_a_free_handle_or_waits() {
    let mut sim = Sim::new(Policy::pooled().cap(2));
    sim.touch([0, 1]);
    let leases = [(); 3].map(|()| sim.ask(on(0).nested()));
    assert_eq!(sim.statuses(leases), [Has(0), Has(1), Waits]);
    sim.end(leases[1]);
    assert_eq!((sim.settle(leases[2]), sim.status(leases[2])), (WAKE_UP, Has(1)));
}

#[test]
fn it_gives_up_at_once_if_it_holds_every_handle_itself() {
    let mut sim = Sim::new(Policy::pooled().cap(2));
    let outer = sim.hold(on(0));
    assert_eq!([(); 2].map(|()| sim.outcome(on(0).by_thread_of(outer))), [Has(1), GaveUp]);
}

#[test]
fn it_gives_up_after_a_minute_in_which_no_lease_has_ended() {
    let mut sim = Sim::new(Policy::shared());
    let [holder, first, second] = [(); 3].map(|()| sim.ask(on(0).nested()));
    sim.pass(seconds(59));
    sim.end(holder);
    assert!((seconds(60)..=seconds(60) + 2 * WINDOW).contains(&sim.settle(second)));
    assert_eq!(sim.statuses([first, second]), [Has(0), GaveUp]);
}

#[test]
fn with_a_timeout_it_waits_that_out_instead() {
    let mut sim = Sim::new(Policy::shared());
    sim.hold(on(0));
    let waiter = sim.ask(on(0).nested().within(2 * PATIENCE));
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (2 * PATIENCE, GaveUp));
}

#[test]
fn of_two_threads_that_each_hold_what_the_other_wants_one_gives_up_and_the_other_goes_on() {
    let mut sim = Sim::new(Policy::shared());
    let outer = [0, 1].map(|library| sim.hold(on(0).of_library(library)));
    let first = sim.ask(on(0).of_library(1).by_thread_of(outer[0]));
    sim.pass(millis(1));
    let second = sim.ask(on(0).of_library(0).by_thread_of(outer[1]));
    sim.settle(first);
    sim.end(outer[0]);
    sim.settle(second);
    assert_eq!(sim.statuses([first, second]), [GaveUp, Has(0)]);
}

#[test]
fn a_higher_cap_wakes_a_waiter_at_once() {
    let mut sim = Sim::new(Policy::shared());
    let [_, waiter] = [(); 2].map(|()| sim.ask(on(0).nested()));
    sim.change_policy(Policy::pooled().cap(2));
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(1)));
}

#[test]
fn under_a_lower_cap_the_handles_that_come_back_first_serve_nobody() {
    let mut sim = Sim::new(Policy::pooled().cap(4));
    let holders = [0, 1, 2].map(|stream| sim.hold(on(stream)));
    sim.touch([3]);
    sim.change_policy(Policy::shared());
    let waiters = [3, 0].map(|stream| sim.ask(on(stream)));
    holders[..2].iter().for_each(|&holder| sim.end(holder));
    sim.pass(seconds(1));
    assert_eq!(sim.statuses(waiters), [Waits; 2]);
    sim.end(holders[2]);
    sim.pass(seconds(1));
    assert_eq!((sim.statuses(waiters), sim.trim()), ([Has(2), Waits], vec![3, 0, 1]));
}
