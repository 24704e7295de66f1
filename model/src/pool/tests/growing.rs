//! When waiting leads to another handle (guarantee Bounded).

use super::*;
use crate::pool::growth::Period;
use std::time::Instant;

/// The least and the greatest time between two creates, from the create with this number on.
fn gaps(sim: &Sim, from: usize) -> (Duration, Duration) {
    let gaps = || sim.creates[from..].windows(2).map(|pair| pair[1].1 - pair[0].1);
    (gaps().min().unwrap(), gaps().max().unwrap())
}

#[test]
fn a_window_in_which_the_driver_was_the_limit_adds_nothing() {
    // These are the launches of a fast host and of a slow one.
    for launch in [micros(14), micros(32)] {
        let mut sim = Sim::pooled();
        Crowd::on_one_stream(4).launching(launch).run(&mut sim, 4 * WINDOW);
        assert_eq!(sim.size(), 1);
    }
}

/// The size of a pool after windows in which these numbers of leases have ended, while others waited.
fn size_after(counts: &[u32]) -> usize {
    let mut sim = Sim::pooled();
    let leases = [0; 16].map(|stream| sim.ask(on(stream)));
    for (&lease, count) in leases.iter().zip(counts) {
        sim.add_warm_leases(lease, count - 1);
        sim.end(lease);
        sim.pass(WINDOW);
    }
    sim.size()
}

#[test]
fn that_is_one_with_500_leases_for_each_handle() {
    assert_eq!([[499], [500]].map(|counts| size_after(&counts)), [2, 1]);
    assert_eq!([[400, 999], [400, 1_000]].map(|counts| size_after(&counts)), [3, 2]);
}

#[test]
fn a_window_in_which_few_leases_ended_adds_one_optional_handle() {
    let mut sim = Sim::pooled();
    Crowd::on_one_stream(8).holding(millis(1)).run(&mut sim, WINDOW + WINDOW / 2);
    assert_eq!(sim.needs(), [Need::LastResort, Need::Optional]);
    assert!(gaps(&sim, 0).0 >= WINDOW);
}

#[test]
fn long_leases_add_handles_only_up_to_keep() {
    let mut sim = Sim::new(Policy::pooled().keep(3));
    Crowd::on_one_stream(8).holding(millis(5)).run(&mut sim, 20 * WINDOW);
    assert_eq!(sim.size(), 3);
}

#[test]
fn a_handle_that_did_not_raise_the_count_is_the_last() {
    let mut sim = Sim::pooled();
    for _ in 0..3 {
        Crowd::on_one_stream(8).launching(millis(1)).run(&mut sim, 20 * WINDOW);
        assert_eq!(sim.size(), 2);
        sim.pass(2 * WINDOW);
    }
}

#[test]
fn it_must_raise_the_count_by_half_of_its_share_unless_that_has_halved() {
    assert_eq!([49, 50, 149, 150].map(|second| size_after(&[100, second])), [3, 2, 2, 3]);
    assert_eq!([249, 250].map(|third| size_after(&[100, 200, third])), [3, 4]);
}

#[test]
fn a_new_handle_is_judged_by_the_window_that_follows_its_create() {
    let mut sim = Sim::pooled();
    sim.touch([0]);
    sim.create_time = millis(5);
    Crowd::on_one_stream(8).holding(millis(1)).run(&mut sim, 6 * WINDOW);
    let (least, greatest) = gaps(&sim, 1);
    assert!(least >= WINDOW + millis(5) && greatest < WINDOW + millis(6), "{least:?} {greatest:?}");
}

#[test]
fn all_lanes_together_add_one_handle_in_a_window() {
    let mut sim = Sim::pooled();
    Crowd::on([0, 1, 2].repeat(4)).holding(millis(1)).run(&mut sim, 8 * WINDOW);
    assert!(gaps(&sim, 2).0 >= WINDOW);
}

#[test]
fn a_window_begins_anew_once_its_breaks_are_more_than_eight_times_as_long() {
    let began = Instant::now();
    let mut period = Period::new(began);
    assert!(period.count_break(began, began));
    let [first, second, third] = [3 * WINDOW, 8 * WINDOW, 9 * WINDOW].map(|it| began + it);
    assert!(!period.count_break(began, first) && !period.count_break(first, second));
    assert!(period.count_break(third, third + micros(1)));
    assert_eq!(period.end(), third + micros(1) + WINDOW);
}

#[test]
fn a_pool_that_has_stopped_growing_grows_again_under_another_load() {
    let mut sim = Sim::pooled();
    Crowd::on_one_stream(8).launching(micros(200)).run(&mut sim, 6 * WINDOW);
    assert!(sim.size() <= 3);
    Crowd::on_one_stream(8).holding(millis(2)).run(&mut sim, 20 * WINDOW);
    assert_eq!(sim.size(), 8);
}

#[test]
fn threads_that_wait_only_now_and_then_add_nothing() {
    let mut sim = Sim::pooled();
    for _ in 0..100 {
        Crowd::on_one_stream(2).holding(millis(1)).run(&mut sim, micros(1));
        sim.pass(millis(10));
    }
    assert_eq!((sim.size(), sim.longest_wait), (1, millis(1) + WAKE_UP));
}

#[test]
fn bursts_of_long_leases_add_handles_although_each_is_shorter_than_a_window() {
    let mut sim = Sim::pooled();
    for _ in 0..40 {
        Crowd::on_one_stream(8).holding(millis(3)).run(&mut sim, micros(1));
        sim.pass(millis(20));
    }
    assert!(sim.size() >= 4, "{} handles", sim.size());
}

#[test]
fn a_handle_that_ended_the_waiting_does_not_stop_a_later_load_from_getting_more() {
    let mut sim = Sim::pooled();
    Crowd::on_one_stream(2).holding(millis(2)).run(&mut sim, 10 * WINDOW);
    Crowd::on_one_stream(16).holding(micros(4500)).run(&mut sim, 30 * WINDOW);
    assert!(sim.size() >= 8, "{} handles", sim.size());
}

#[test]
fn threads_that_rest_between_long_leases_get_fewer_handles_than_there_are_threads() {
    let mut sim = Sim::pooled();
    Crowd::on_one_stream(16).holding(millis(1)).resting(millis(3)).run(&mut sim, 40 * WINDOW);
    assert!((4..=6).contains(&sim.size()), "{} handles", sim.size());
}

#[test]
fn a_window_in_which_no_lease_ended_adds_one_handle() {
    let mut sim = Sim::pooled();
    let [_, first, second] = [0; 3].map(|stream| sim.ask(on(stream)));
    assert_eq!(sim.settle(first), WINDOW);
    assert_eq!(sim.statuses([first, second]), [Has(1), Waits]);
}

#[test]
fn past_keep_it_takes_two_such_windows() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let [_, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (2 * WINDOW, Has(1)));
    assert_eq!(sim.needs(), [Need::LastResort, Need::Required]);
}

#[test]
fn growth_never_speeds_up_and_never_stops_while_no_lease_ends() {
    for streams in [1, 100] {
        let mut sim = Sim::pooled();
        let leases: Vec<_> = (0..100).map(|it| sim.ask(on(it % streams))).collect();
        let at_first = sim.size();
        leases.into_iter().for_each(|lease| _ = sim.settle(lease));
        let (least, greatest) = gaps(&sim, at_first);
        assert!(least >= WINDOW && greatest <= 2 * WINDOW, "{least:?} to {greatest:?}");
        assert_eq!(sim.size(), 100);
    }
}

/// Has `count` leases end together once all have a handle, while one more waits. Says how long that took.
fn meet(sim: &mut Sim, count: usize) -> Duration {
    let leases: Vec<_> = (0..count).map(|_| sim.ask(on(0))).collect();
    let bystander = sim.ask(on(0));
    let took = leases.iter().map(|&lease| sim.settle(lease)).sum();
    leases.into_iter().for_each(|lease| sim.end(lease));
    sim.settle(bystander);
    sim.end(bystander);
    took
}

#[test]
fn once_leases_have_been_seen_to_be_long_it_takes_longer_than_they_do() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    Crowd::on_one_stream(16).holding(millis(300)).run(&mut sim, millis(1));
    let size = sim.size();
    assert!((millis(300)..=millis(700)).contains(&meet(&mut sim, size + 1)));
}

#[test]
fn it_is_quick_again_once_leases_have_had_to_end_together() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    Crowd::on_one_stream(16).holding(millis(300)).run(&mut sim, millis(1));
    let size = sim.size();
    let leases = Vec::from_iter((0..=size).map(|_| sim.ask(on(0))));
    sim.settle(leases[size]);
    leases.into_iter().for_each(|lease| sim.end(lease));
    assert!(meet(&mut sim, size + 2) <= 4 * WINDOW);
}

#[test]
fn a_long_lease_on_the_new_handle_does_not_show_that_the_others_were_only_long() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let [_, newest] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(seconds(1));
    let [_, second] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.end(newest);
    assert!(sim.settle(second) <= 4 * WINDOW);
}

#[test]
fn leases_that_did_end_together_do_not_make_it_take_ever_longer() {
    let mut sim = Sim::new(Policy::pooled().keep(1));
    let took = Vec::from_iter((2..16).map(|count| meet(&mut sim, count)));
    assert!(took.iter().all(|&took| took <= 4 * WINDOW), "{took:?}");
}

#[test]
fn waiting_adds_no_handle_while_one_is_being_created() {
    let mut sim = Sim::pooled();
    sim.hold(on(0));
    sim.create_time = seconds(1);
    let waiters = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.pass(30 * WINDOW);
    assert_eq!(sim.statuses(waiters), [Creates, Waits]);
}

#[test]
fn a_create_that_has_not_returned_after_a_second_is_passed_over() {
    let mut sim = Sim::pooled();
    sim.create_time = 10 * PATIENCE;
    let [creator, waiter] = [0; 2].map(|stream| sim.ask(on(stream)));
    sim.create_time = Duration::ZERO;
    assert!((seconds(1)..=seconds(1) + 2 * WINDOW).contains(&sim.settle(waiter)));
    assert_eq!(sim.statuses([creator, waiter]), [Creates, Has(1)]);
}

#[test]
fn a_handle_that_has_been_idle_for_a_window_is_taken_over_before_one_is_created() {
    let mut sim = Sim::pooled();
    sim.touch([0, 1]);
    let tally = Crowd::on_one_stream(2).holding(millis(1)).run(&mut sim, 6 * WINDOW);
    assert_eq!((tally.streams.len(), sim.size()), (2, 2));
}

/// The size of a pool of 8 handles after two streams have used one of them, in bursts with a `rest` between.
/// Of the other handles `held` are in use all the time, and the rest now and then.
fn size_after_sharing(held: usize, rest: Duration) -> usize {
    let mut sim = Sim::pooled();
    assert_eq!(sim.touch(0..16)[8], 0);
    (1..=held).for_each(|stream| _ = sim.hold(on(stream)));
    for _ in 0..8 {
        Crowd::on([0, 8]).launching(micros(30)).run(&mut sim, WINDOW / 3);
        sim.touch(held + 1..8);
        sim.pass(rest);
    }
    assert_eq!(spread(&sim.touch([0, 8])).0, sim.size() - 7);
    sim.size()
}

#[test]
fn two_streams_that_keep_waiting_for_each_other_get_a_new_handle_if_most_are_idle_but_none_unused()
{
    assert_eq!([0, 2, 3].map(|held| size_after_sharing(held, Duration::ZERO)), [9, 9, 8]);
}

#[test]
fn two_that_wait_for_only_half_of_the_time_do_not() {
    assert_eq!(size_after_sharing(0, WINDOW / 3), 8);
}

#[test]
fn a_lease_whose_own_handle_does_not_come_back_takes_another_streams_before_passing_keep() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    let [_, other, waiter] = [0, 1, 0].map(|stream| sim.ask(on(stream)));
    sim.pass(WINDOW + WINDOW / 2);
    sim.end(other);
    assert_eq!((sim.settle(waiter), sim.status(waiter)), (WAKE_UP, Has(1)));
}

#[test]
fn a_handle_that_is_held_for_ever_adds_nothing_while_another_keeps_coming_back() {
    let mut sim = Sim::new(Policy::pooled().keep(2));
    sim.hold(on(0));
    let tally = Crowd::on([0, 0, 1, 1]).holding(millis(1)).run(&mut sim, 10 * WINDOW);
    assert_eq!(sim.size(), 2);
    assert!(tally.leases.iter().all(|&leases| leases > 10), "{:?}", tally.leases);
}
