//! Plays the scenarios. Each test names the situations that its schedules must reach.

use crate::platform::Library;
use crate::pool;
use crate::queue::Queue;
use crate::runner::{explore, reach};
use crate::scenarios::*;
use crate::user::Op::*;
use crate::world::Sharing::{Capped, Pooled};
use crate::world::{Clock, Context, Memory, Scenario, play};
use leasehold_model::testing::Checked;

fn check(scenario: Scenario, schedules: usize, expected: &[&str]) {
    explore(schedules, expected, move || drop(play(scenario, false)));
}

#[test]
fn leases_race_trims_and_warm_ups() {
    let expected = [
        "trimmed",
        "warmed up",
        "BeyondCap",
        "Exhausted",
        "WouldDeadlock",
        "injected error",
        "injected panic",
        "re-entered",
    ];
    check(CHURN, 4_900, &expected);
}

#[test]
fn thread_exit_races_close() {
    let expected = [
        "destroy",
        "destroy in the exit hook",
        "destroy after the exit hook",
        "lease after the exit hook",
        "closed",
    ];
    check(THREAD_EXIT, 8_400, &expected);
}

#[test]
fn contexts_close_and_reopen() {
    let expected = [
        "closed",
        "Closed",
        "TimedOut",
        "create outlasts the start of a close",
        "callback",
        "callback removed",
        "release",
        "reopened",
        "AlreadyOpen",
    ];
    check(CLOSE, 7_700, &expected);
}

#[test]
fn abandon_races_everything() {
    check(ABANDON, 5_600, &["salvage", "destroy", "closed", "reopened"]);
}

#[test]
fn a_new_context_takes_a_dead_ones_address() {
    check(RESET, 3_500, &["salvage", "Closed", "reopened"]);
}

#[test]
fn shutdown_closes_every_context() {
    check(SHUTDOWN, 4_900, &["ShutDown", "callback", "release"]);
}

#[test]
fn no_vendor_call_follows_the_exit_gate() {
    let expected = [
        "gate drained",
        "gate drained from inside a lease or call",
        "gate timed out",
        "close met the gate",
        "abandon",
    ];
    check(EXIT_GATE, 7_000, &expected);
}

#[test]
fn waiters_are_served_in_order() {
    let expected = ["served", "served before seven others", "Exhausted", "trimmed"];
    explore(4_200, &expected, || play(WAITERS, true).iter().for_each(pool::check_order));
}

#[test]
fn waiters_of_many_streams_keep_their_order_beside_trims_and_warm_ups() {
    let scenario = Scenario {
        streams: 4,
        policies: &[Capped { cap: 3 }],
        ops: &[(3, Lease), (5, WarmUp), (3, Trim)],
        nests: false,
        mischief: false,
        ..WAITERS
    };
    explore(1_400, &["served", "trimmed", "warmed up beside a waiter"], move || {
        let log = &play(scenario, true)[0];
        pool::check_order(log);
        pool::check_warm_ups(log, 3);
    });
}

#[test]
fn pools_stay_bounded_with_one_stream() {
    explore(2_100, &["grew past keep"], || pool::check_growth(&play(BOUNDED, true)[0], 0));
}

#[test]
fn pools_stay_bounded_with_many_streams() {
    let scenario = Scenario { streams: 4, check: |context| context.native().bounded(2), ..BOUNDED };
    explore(2_100, &["grew past keep"], move || pool::check_growth(&play(scenario, true)[0], 2));
}

#[test]
fn the_default_policy_queues_in_order_and_loses_no_wake_up() {
    let expected = ["served", "served before seven others", "took a spare handle"];
    explore(1_400, &expected, || pool::check_order(&play(QUEUE, true)[0]));
}

#[test]
fn streams_share_a_full_pool_and_lose_no_wake_up() {
    let scenario = Scenario { streams: 6, ..QUEUE };
    explore(1_400, &["room", "served"], move || pool::check_order(&play(scenario, true)[0]));
}

#[test]
fn below_keep_the_end_of_each_create_lets_a_waiter_begin_the_next() {
    let policies = &[Pooled { keep: 32 }];
    let scenario = Scenario { policies, together: true, steps: 1, check: |_| (), ..QUEUE };
    explore(700, &["served"], move || pool::check_order(&play(scenario, true)[0]));
}

#[test]
fn without_room_all_streams_share_one_handle() {
    let one = |context: &Context| assert_eq!(context.stats().created, 1, "used the reserve");
    check(Scenario { streams: 4, memory: Memory::NoRoom, check: one, ..QUEUE }, 700, &["no room"]);
}

#[test]
fn a_pool_grows_past_keep_only_when_it_stalls() {
    let scenario = Scenario { streams: 4, ..STALLS };
    explore(700, &["grew after a stall"], move || pool::check_stalls(&play(scenario, true)[0], 2));
}

#[test]
fn leases_that_can_only_end_together_are_all_served() {
    let scenario = Scenario { together: true, steps: 1, ..STALLS };
    explore(700, &["grew after a stall", "grew faster in a long stall", "served"], move || {
        let log = &play(scenario, true)[0];
        pool::check_stalls(log, 2);
        pool::check_order(log);
    });
}

#[test]
fn waiters_that_time_out_leave_the_rest_in_order() {
    let expected = [
        "served",
        "timed out",
        "timed out while holding",
        "waited while holding",
        "left from the front",
        "left from behind",
        "passed the queue",
    ];
    explore(2_100, &expected, || {
        let log = &play(TIMEOUTS, true)[0];
        pool::check_order(log);
        pool::check_waits(log);
    });
}

#[test]
fn leases_make_way_for_a_slow_create() {
    explore(1_400, &["paused", "timed out"], || pool::check_waits(&play(SLOW_CREATES, true)[0]));
}

#[test]
fn the_end_of_a_create_or_a_close_ends_a_pause() {
    let scenario = Scenario {
        ops: &[(24, Lease), (2, Trim), (1, Close)],
        clock: Clock::StopsInCreate,
        mischief: false,
        ..SLOW_CREATES
    };
    explore(1_400, &["paused", "closed"], move || pool::check_waits(&play(scenario, true)[0]));
}

#[test]
fn hooks_run_on_a_full_device() {
    let expected = [
        "no room",
        "out of memory",
        "out of memory beside an idle handle",
        "hook trimmed",
        "hook re-entered",
        "hook panicked",
        "trimmed one library",
    ];
    check(FULL_DEVICE, 1_400, &expected);
}

#[test]
fn evictions_race_leases() {
    check(EVICTION, 1_400, &["evicted", "configured", "re-entered", "trimmed one library"]);
}

#[test]
fn a_new_key_brings_a_library_back_within_max_keys() {
    fn lease_a_new_key(context: &Context) {
        if context.stats().idle > 2 {
            reach("beyond max_keys");
        }
        drop(context.lease::<Checked<Library<0>>>(&usize::MAX, &Queue::Default).unwrap());
        assert!(context.stats().idle <= 2, "broke Bounded: more keys than max_keys");
    }
    let scenario = Scenario {
        libraries: 1,
        policies: &[Capped { cap: 1 }],
        ops: &[(1, Lease)],
        clock: Clock::Stopped,
        mischief: false,
        check: lease_a_new_key,
        ..EVICTION
    };
    check(scenario, 700, &["evicted", "beyond max_keys"]);
}

#[test]
fn defaults_race_opens_and_each_other() {
    check(DEFAULTS, 1_400, &["own configuration", "racing defaults agree", "reopened"]);
}

#[test]
fn no_vendor_call_follows_the_drop_of_a_watched_context() {
    let expected = [
        "owner dropped",
        "owner outlives its user",
        "parent set",
        "salvage",
        "destroy",
        "callback",
    ];
    check(WATCHED, 2_100, &expected);
}

#[test]
fn nothing_is_salvaged_after_the_exit_gate() {
    check(ALL_AT_EXIT, 2_100, &["gate drained", "salvage", "abandon", "hook", "evicted"]);
}
