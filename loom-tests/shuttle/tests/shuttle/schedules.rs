//! Plays the scenarios. Each test names the situations that its schedules must reach.

use crate::lease::MINUTE;
use crate::platform::Library;
use crate::queue::Queue;
use crate::record::Log;
use crate::runner::{explore, reach};
use crate::scenarios::*;
use crate::user::Op::*;
use crate::world::Declared::{LikeCublas, NoMemory};
use crate::world::PolicyKind::{Capped, PerThread, Pooled};
use crate::world::{Clock, Context, Memory, Scenario, play};
use crate::{paths, pool};
use leasehold_model::control;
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
    check(CHURN, 2_800, &expected);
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
    check(THREAD_EXIT, 6_300, &expected);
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
    check(CLOSE, 5_600, &expected);
}

#[test]
fn abandon_races_everything() {
    check(ABANDON, 4_200, &["salvage", "destroy", "closed", "reopened"]);
}

#[test]
fn a_new_context_takes_a_dead_ones_address() {
    check(RESET, 2_800, &["salvage", "Closed", "reopened"]);
}

#[test]
fn shutdown_closes_every_context() {
    check(SHUTDOWN, 3_500, &["ShutDown", "callback", "release"]);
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
    check(EXIT_GATE, 5_600, &expected);
}

/// Plays a scenario that has one pool, and holds its log against `checks`.
fn check_pool(
    scenario: Scenario,
    schedules: usize,
    expected: &[&str],
    checks: &'static [fn(&Log)],
) {
    explore(schedules, expected, move || {
        let log = &play(scenario, true)[0];
        paths::note(log);
        checks.iter().for_each(|check| check(log));
    });
}

#[test]
fn running_threads_overtake_and_waiters_keep_their_order() {
    let policies = &[Capped { cap: 1 }, Capped { cap: 2 }, Pooled { keep: 2 }];
    let expected = [
        "served before seven others",
        "a warm lease overtook a waiter",
        "a cold lease overtook a waiter",
        "handed to the first waiter",
    ];
    check_pool(Scenario { policies, ..STALLS }, 1_400, &expected, &[pool::check_order]);
}

#[test]
fn waiters_race_trims_warm_ups_and_failed_creates() {
    let ops = &[(6, Lease), (1, TryLease), (3, WarmUp), (3, Trim)];
    let expected = ["trimmed", "warmed up", "Exhausted", "waited again after a create"];
    check_pool(Scenario { streams: 4, ops, ..WAITERS }, 2_100, &expected, &[]);
}

#[test]
fn lanes_help_each_other_and_grow_by_the_rules() {
    let expected = [
        "borrowed in a stall",
        "handed to a stalled lane",
        "handed to a nested lease",
        "took over an unused handle",
        "made a handle for nested leases",
        "reused a handle for nested leases",
        "grew to keep",
        "grew to twice keep",
        "grew for a thread that holds all",
        "grew after a stall",
        "Exhausted with no cap",
        "WouldDeadlock after a minute",
    ];
    check_pool(LANES, 1_400, &expected, &[pool::check_growth, pool::check_waits]);
}

#[test]
fn pools_stay_bounded_with_one_stream() {
    check_pool(BOUNDED, 700, &["grew after a stall"], &[pool::check_growth]);
}

#[test]
fn pools_stay_bounded_with_many_streams() {
    let scenario = Scenario { streams: 4, check: |context| context.native().bounded(2), ..BOUNDED };
    check_pool(scenario, 700, &["grew after a stall"], &[pool::check_growth]);
}

#[test]
fn one_stream_loses_no_wake_up() {
    check_pool(QUEUE, 1_400, &["served before seven others"], &[pool::check_order]);
}

#[test]
fn streams_share_a_full_pool_and_lose_no_wake_up() {
    check_pool(Scenario { streams: 6, ..QUEUE }, 1_400, &["room", "waited"], &[]);
}

#[test]
fn no_lease_waits_for_a_handle_that_takes_no_memory() {
    let check = |context: &Context| assert_eq!(context.stats().waits, 0, "a lease waited");
    let scenario = Scenario { streams: 4, declarations: &[NoMemory], nests: true, check, ..QUEUE };
    self::check(scenario, 700, &["lease"]);
}

#[test]
fn without_room_all_streams_share_one_handle_for_a_minute() {
    fn check(context: &Context) {
        if context.stats().created > 1 {
            assert!(control::elapsed() >= MINUTE, "used the reserve");
        } else {
            reach("kept the reserve");
        }
    }
    let scenario = Scenario { streams: 4, memory: Memory::NoRoom, check, ..STALLS };
    check_pool(scenario, 700, &["kept the reserve", "waited again after a create"], &[]);
}

#[test]
fn leases_that_can_only_end_together_are_all_served() {
    let scenario = Scenario { streams: 4, together: true, steps: 1, ..STALLS };
    check_pool(scenario, 700, &["grew after a stall"], &[pool::check_growth]);
}

#[test]
fn without_room_they_are_served_after_a_minute() {
    let check = |_: &Context| assert!(control::elapsed() >= MINUTE, "used the reserve");
    let memory = Memory::NoRoom;
    let scenario = Scenario { streams: 4, together: true, steps: 1, memory, check, ..STALLS };
    self::check(scenario, 200, &["no room"]);
}

#[test]
fn no_waiter_outstays_its_timeout() {
    let expected = ["timed out", "timed out while holding", "waited while holding"];
    check_pool(TIMEOUTS, 1_400, &expected, &[pool::check_waits]);
}

#[test]
fn leases_make_way_only_for_a_create_that_starves() {
    check_pool(SLOW_CREATES, 700, &["paused", "timed out"], &[pool::check_waits]);
}

#[test]
fn the_end_of_a_create_or_a_close_ends_a_pause() {
    // With the clock stopped, nothing would end a deadlock of nested leases.
    let scenario = Scenario {
        declarations: &[LikeCublas],
        ops: &[(24, Lease), (2, Trim), (1, Close)],
        nests: false,
        clock: Clock::StopsInCreate,
        mischief: false,
        ..SLOW_CREATES
    };
    check_pool(scenario, 1_400, &["paused", "closed"], &[pool::check_waits]);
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
        nests: false,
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

#[test]
fn own_pools_are_dropped_beside_leases_and_closes() {
    let expected = [
        "unused pool dropped",
        "pool dropped without waiting",
        "pool dropped during a close",
        "pool's drop waited for a destroy",
        "create outlasts its pool",
        "destroy during its pool's drop",
        "destroy after its pool's drop",
        "trimmed to a floor",
        "switched per_thread",
        "PolicyFixed",
    ];
    check(OWN_POOLS, 1_400, &expected);
}

#[test]
fn a_pools_drop_races_thread_exits_and_a_close() {
    let ops = &[(16, Lease), (2, MakePool), (3, DropPool), (1, Close)];
    let expected = [
        "an exit hook destroyed a dropped pool's handle",
        "pool dropped during a close",
        "pool's drop waited for a destroy",
    ];
    check(Scenario { libraries: 1, ops, ..THREAD_EXIT }, 1_400, &expected);
}

#[test]
fn own_pools_are_dropped_beside_an_abandon_and_the_exit_gate() {
    let expected = ["gate drained", "salvage", "abandon", "hook", "evicted", "unused pool dropped"];
    check(OWN_POOLS_AT_EXIT, 700, &expected);
}

#[test]
fn a_cap_and_a_setup_change_in_use() {
    let expected = [
        "leases beyond an earlier cap",
        "lease beside handles beyond a lowered cap",
        "lease with a later setup",
        "BeyondCap",
    ];
    check(CAPS, 1_400, &expected);
}

#[test]
fn new_caps_owned_leases_and_dropped_pools_lose_no_wake_up() {
    let ops = &[(16, Lease), (3, OwnedLease), (4, ChangePolicy), (1, MakePool), (1, DropPool)];
    let scenario = Scenario { ops, nests: false, clock: Clock::Stopped, mischief: false, ..CAPS };
    check(scenario, 700, &["lease beside handles beyond a lowered cap", "owned lease", "Closed"]);
}

#[test]
fn a_trim_keeps_its_floor() {
    let (policies, ops) = (&[Pooled { keep: 4 }], &[(2, Lease), (1, TrimTo)]);
    let scenario = Scenario { streams: 4, policies, ops, steps: 1, ..WAITERS };
    check_pool(scenario, 700, &["trimmed to a floor"], &[pool::check_floor]);
}

#[test]
fn leases_end_on_other_threads() {
    let expected = [
        "owned lease",
        "released on another thread",
        "a lease outlived its first thread",
        "a thread learnt of a release",
        "a thread's end gave a lease back",
        "stale ticket",
        "Exhausted behind owned leases",
        "closed",
    ];
    check(TICKETS, 1_400, &expected);
}

#[test]
fn tickets_race_a_pools_drop_an_abandon_and_the_exit_gate() {
    let expected = ["gate drained", "salvage", "abandon", "destroy after its pool's drop"];
    check(TICKETS_AT_EXIT, 700, &expected);
}

#[test]
fn with_no_cap_an_owned_lease_never_waits() {
    let check = |context: &Context| assert_eq!(context.stats().waits, 0, "a lease waited");
    let (policies, ops) = (&[Pooled { keep: 1 }, PerThread], &[(1, OwnedLease)]);
    self::check(Scenario { policies, ops, check, ..QUEUE }, 200, &["owned lease"]);
}
