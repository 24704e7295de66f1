//! Leases that belong to no thread, and may last as long as the program.

use super::*;

#[test]
fn they_never_wait_however_many_there_are() {
    let mut sim = Sim::pooled();
    assert!((0..100).all(|handle| sim.outcome(on(0).owned()) == Has(handle)));
}

#[test]
fn beside_them_streams_get_as_many_handles_as_they_would_alone() {
    let mut sim = Sim::pooled();
    (100..140).for_each(|stream| _ = sim.hold(on(stream).owned()));
    assert_eq!(spread(&sim.touch(0..8)), (8, 1));
    assert_eq!((sim.touch(8..64).len(), sim.size()), (56, 40 + 16));
}

#[test]
fn a_stream_whose_handle_one_takes_gets_another_at_once() {
    let mut sim = Sim::pooled();
    sim.touch([0]);
    assert_eq!([on(0).owned(), on(0)].map(|request| sim.outcome(request)), [Has(0), Has(1)]);
}

#[test]
fn a_handle_that_comes_back_serves_any_stream() {
    let mut sim = Sim::pooled();
    let owned = sim.hold(on(0).owned());
    sim.end(owned);
    assert_eq!(sim.touch([1]), [0]);
}

#[test]
fn they_count_towards_a_cap_and_a_waiter_gets_one_that_comes_back() {
    let mut sim = Sim::new(Policy::pooled().cap(2));
    let [owned, _, waiter] = [on(0).owned(), on(1).owned(), on(2)].map(|request| sim.ask(request));
    sim.pass(seconds(59));
    sim.end(owned);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(0)));
}

#[test]
fn if_they_fill_the_cap_a_lease_gives_up_after_a_minute() {
    for request in [on(1), on(1).nested(), on(1).owned()] {
        let mut sim = Sim::new(Policy::shared());
        sim.hold(on(0).owned());
        let waiter = sim.ask(request);
        assert!((PATIENCE..=PATIENCE + 2 * WINDOW).contains(&sim.settle(waiter)));
        assert_eq!(sim.status(waiter), GaveUp);
    }
}
