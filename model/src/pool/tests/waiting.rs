//! Who is served next (guarantee Progress).

use super::*;

#[test]
fn a_lease_that_ends_wakes_the_first_waiter() {
    let mut sim = Sim::pooled();
    let [holder, first, second] = [0; 3].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    assert_eq!(sim.settle(first), WAKE_UP);
    assert_eq!(sim.statuses([first, second]), [Has(0), Waits]);
}

#[test]
fn those_who_wait_for_one_handle_are_served_in_order() {
    for hold in [Duration::ZERO, 2 * HAND_OFF] {
        let mut sim = Sim::new(Policy::shared());
        for lease in [0, 0, 1, 2, 1, 0, 3].map(|stream| sim.ask(on(stream))) {
            sim.pass(WAKE_UP + hold);
            assert_eq!(sim.status(lease), Has(0));
            sim.end(lease);
        }
    }
}

#[test]
fn a_running_thread_may_take_an_idle_handle_although_others_wait() {
    let mut sim = Sim::pooled();
    let [holder, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    let warm = sim.hold(on(0).by_thread_of(holder));
    sim.end(warm);
    let cold = sim.hold(on(0));
    sim.pass(WAKE_UP);
    assert_eq!(sim.statuses([cold, waiter]), [Has(0), Waits]);
}

#[test]
fn a_waiter_that_has_been_overtaken_is_not_woken_again_but_soon_looks_for_itself() {
    let mut sim = Sim::pooled();
    let [holder, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    let runner = sim.hold(on(0));
    sim.pass(WAKE_UP);
    sim.end(runner);
    let took = sim.settle(waiter);
    assert!(WAKE_UP < took && took < HAND_OFF / 2, "{took:?}");
}

#[test]
fn a_waiter_that_has_been_first_for_long_enough_is_handed_the_handle() {
    let mut sim = Sim::pooled();
    let [holder, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(HAND_OFF);
    sim.end(holder);
    let (warm, cold) = (sim.ask(on(0).by_thread_of(holder)), sim.ask(on(0)));
    sim.pass(WAKE_UP);
    assert_eq!(sim.statuses([waiter, warm, cold]), [Has(0), Waits, Waits]);
}

#[test]
fn nothing_takes_a_handle_that_has_been_handed_over() {
    let mut sim = Sim::new(Policy::shared());
    let [holder, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(HAND_OFF);
    sim.end(holder);
    assert_eq!([sim.outcome(on(0).at_once()), sim.outcome(on(1).nested())], [GaveUp, Waits]);
    assert_eq!(sim.trim(), []);
    sim.pass(WAKE_UP);
    assert_eq!(sim.status(waiter), Has(0));
}

#[test]
fn the_time_counts_from_when_a_waiter_became_first() {
    let mut sim = Sim::pooled();
    let [holder, first, second] = [0; 3].map(|stream| sim.ask(on(stream)));
    sim.pass(10 * HAND_OFF);
    sim.end(holder);
    sim.settle(first);
    sim.end(first);
    let runner = sim.ask(on(0));
    assert_eq!(sim.statuses([runner, second]), [Has(0), Waits]);
}

#[test]
fn a_long_queue_hands_off_sooner() {
    for (length, runner) in [(3, Has(0)), (64, Waits)] {
        let mut sim = Sim::pooled();
        let leases = Vec::from_iter((0..length).map(|_| sim.ask(on(0))));
        sim.end(leases[0]);
        sim.settle(leases[1]);
        sim.pass(HAND_OFF / 2);
        sim.end(leases[1]);
        assert_eq!(sim.outcome(on(0)), runner);
    }
}

#[test]
fn a_thread_that_never_stops_leasing_starves_nobody() {
    let mut sim = Sim::pooled();
    let [mut runner, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    while sim.status(runner) == Has(0) {
        assert!(sim.now <= HAND_OFF + WAKE_UP + micros(7), "the waiter is still overtaken");
        sim.pass(micros(7));
        sim.end(runner);
        runner = sim.ask(on(0).by_thread_of(runner));
    }
    assert_eq!(sim.settle(waiter), WAKE_UP.min(sim.now));
}

#[test]
fn of_the_first_waiters_of_two_queues_the_older_is_handed_the_handle() {
    for requests in [[on(0), on(0).nested()], [on(0).nested(), on(0)]] {
        let mut sim = Sim::new(Policy::shared());
        let holder = sim.hold(on(0));
        let waiters = requests.map(|request| sim.ask(request));
        sim.pass(HAND_OFF);
        sim.end(holder);
        sim.pass(WAKE_UP);
        assert_eq!(sim.statuses(waiters), [Has(0), Waits]);
    }
}

#[test]
fn the_younger_is_handed_the_next_handle_although_the_older_has_not_yet_woken() {
    let mut sim = Sim::new(Policy::pooled().cap(2));
    let [first, second, older, younger] =
        [on(0), on(1), on(0).nested(), on(1)].map(|request| sim.ask(request));
    sim.pass(HAND_OFF);
    sim.end(first);
    sim.end(second);
    let runner = sim.ask(on(1).by_thread_of(second));
    sim.pass(WAKE_UP);
    assert_eq!(sim.statuses([older, younger, runner]), [Has(0), Has(1), Waits]);
}

#[test]
fn two_handles_that_come_back_together_serve_two_waiters() {
    for wait in [Duration::ZERO, HAND_OFF] {
        let mut sim = Sim::new(Policy::pooled().cap(2));
        let holders = [(); 2].map(|()| sim.hold(on(0).at_once()));
        let waiters = [0; 3].map(|stream| sim.ask(on(stream)));
        sim.pass(wait);
        holders.into_iter().for_each(|holder| sim.end(holder));
        sim.pass(2 * WAKE_UP);
        assert_eq!(sim.statuses(waiters), [Has(0), Has(1), Waits]);
    }
}

#[test]
fn a_waiter_holds_up_only_those_who_want_the_same_handle() {
    let mut sim = Sim::pooled();
    let handles = sim.touch(0..32);
    let [_, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(2 * HAND_OFF);
    for stream in (0..32).filter(|&stream| handles[stream] != 0) {
        assert_eq!(sim.touch([stream]), [handles[stream]]);
    }
    assert_eq!(sim.status(waiter), Waits);
}

#[test]
fn a_lease_does_not_wait_behind_a_stream_that_has_only_borrowed_its_handle() {
    let mut sim = Sim::new(Policy::pooled().keep(4));
    sim.touch(0..8);
    let [_, borrower] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(WINDOW / 2);
    assert_eq!(sim.touch([1, 2, 3]), [1, 2, 3]);
    sim.settle(borrower);
    assert_eq!([sim.status(borrower), sim.outcome(on(1))], [Has(1), Has(2)]);
    // The handle of stream 2 has gone to a stream that is not stalled, and so will come back.
    assert_eq!(sim.outcome(on(2)), Waits);
}

#[test]
fn a_trim_spares_a_handle_that_a_waiter_has_been_woken_for() {
    let mut sim = Sim::pooled();
    let [holder, waiter, other] = [0, 0, 1].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    sim.end(other);
    assert_eq!(sim.trim(), [1]);
    sim.pass(WAKE_UP);
    assert_eq!(sim.status(waiter), Has(0));
}

#[test]
fn a_lease_waits_for_a_handle_that_is_being_created_for_its_stream() {
    let mut sim = Sim::pooled();
    sim.create_time = seconds(1);
    let [creator, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(30 * WINDOW);
    assert_eq!(sim.statuses([creator, waiter]), [Creates, Waits]);
    sim.settle(creator);
    sim.end(creator);
    sim.settle(waiter);
    assert_eq!((sim.status(waiter), sim.size()), (Has(0), 1));
}

#[test]
fn a_waiter_that_wakes_for_nothing_overtakes_nobody() {
    let mut sim = Sim::pooled();
    let [holder, first, second] = [0; 3].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    sim.wake_for_nothing(second);
    sim.settle(first);
    assert_eq!(sim.statuses([first, second]), [Has(0), Waits]);
}

#[test]
fn a_new_stream_may_overtake_too() {
    let mut sim = Sim::new(Policy::shared());
    let [holder, _] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    assert_eq!(sim.outcome(on(1)), Has(0));
}

#[test]
fn a_waiter_is_woken_for_the_handle_of_a_stream_that_is_done() {
    let mut sim = Sim::pooled();
    sim.touch([0, 1]);
    let [_, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.stream_done(1);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(1)));
}

#[test]
fn a_nap_ends_with_the_time_for_overtaking_and_the_waiter_then_sleeps() {
    let mut sim = Sim::pooled();
    let [holder, _] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.end(holder);
    sim.hold(on(0));
    sim.pass(HAND_OFF);
    let locks = sim.locks;
    sim.pass(WINDOW / 2);
    assert_eq!(sim.locks, locks);
}
