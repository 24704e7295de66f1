//! When a pool with no cap creates another handle (Bounded and Progress).

use leasehold_loom_tests::{Gpu, MINUTE, Model, declare, note_if_waited};
use leasehold_model::control::{
    advance_clock, await_waits, fire_timeouts, has_waited, note, oversleep,
};
use leasehold_model::{Error, Policy, Sharing};
use std::time::Duration;

/// More windows than any rule waits for, but for the minute.
const WINDOWS: usize = 4;

/// Main leases on `stream` while the clock stands still, and the one handle is about to come back.
fn share_against_a_release(policy: Policy, stream: usize) {
    Model::exhaustive().reaches("main", "has waited").check(move || {
        let gpu = Gpu::open(policy);
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(stream).unwrap());
        note_if_waited();
        holder.join();
        gpu.has_created(1);
        gpu.close();
    });
}

#[test]
fn lease_at_keep_against_a_release() {
    share_against_a_release(Policy::pooled().keep(1), 1);
}

#[test]
fn lease_on_the_same_stream_against_a_release() {
    share_against_a_release(Policy::pooled(), 0);
}

#[test]
fn nobody_waits_for_a_handle_that_takes_no_memory() {
    Model::exhaustive().check(|| {
        declare(Sharing::new().device_memory(0));
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(0).unwrap());
        assert!(!has_waited("main"), "broke Progress: a lease waited for a handle that is free");
        holder.join();
        gpu.close();
    });
}

/// The first handle stays in use, and there is room for one more.
#[test]
fn leases_out_of_time_stop_at_twice_keep() {
    Model::exhaustive().reaches("main", "is refused").reaches("other", "is refused").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.holder("holder", 0);
        let ask = |gpu: &Gpu| {
            assert!(matches!(gpu.try_lease(0), Ok(_) | Err(Error::Exhausted { .. })));
            assert!(gpu.checker.tally().created <= 2, "broke Bounded: a pool passed twice keep");
        };
        let other = gpu.spawn("other", ask);
        ask(&gpu);
        other.join();
        holder.release();
        gpu.close();
    });
}

fn stall_against_a_release(policy: Policy) {
    Model::exhaustive().reaches("waiter", "create returns").reaches("main", "it shared").check(
        move || {
            let gpu = Gpu::open(policy);
            let lease = gpu.lease(0).unwrap();
            fire_timeouts("waiter", WINDOWS);
            let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(0).unwrap()));
            drop(lease);
            waiter.join();
            if gpu.checker.tally().created == 1 {
                note("it shared");
            }
            gpu.close();
        },
    );
}

#[test]
fn stall_below_keep_against_a_release() {
    stall_against_a_release(Policy::pooled());
}

#[test]
fn stall_at_keep_against_a_release() {
    stall_against_a_release(Policy::pooled().keep(1));
}

/// Each thread keeps its lease until the next has been served.
#[test]
fn leases_that_can_only_end_together() {
    Model::exhaustive().reaches("first", "times out").reaches("second", "times out").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let lease = gpu.lease(0).unwrap();
        fire_timeouts("first", WINDOWS);
        fire_timeouts("second", WINDOWS);
        let first = gpu.spawn("first", |gpu| {
            let _lease = gpu.lease(0).unwrap();
            gpu.spawn("second", |gpu| drop(gpu.lease(0).unwrap())).join();
        });
        first.join();
        gpu.has_created(3);
        drop(lease);
        gpu.close();
    });
}

/// The second waiter has queued for long, but a lease ended only one window ago.
#[test]
fn end_of_a_lease_puts_off_growth_past_keep() {
    Model::exhaustive().reaches("second", "times out").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let lease = gpu.lease(0).unwrap();
        fire_timeouts("second", 1);
        let waiters = ["first", "second"]
            .map(|name| gpu.spawn_queued(name, |gpu| drop(gpu.lease(0).unwrap())));
        advance_clock(Duration::from_secs(1));
        drop(lease);
        waiters.into_iter().for_each(|waiter| waiter.join());
        gpu.has_created(1);
        gpu.close();
    });
}

/// Main stalls and creates. The second lease stalls too, for as long as that create lasts.
#[test]
fn one_create_at_a_time() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.holder("holder", 0);
        fire_timeouts("main", WINDOWS);
        fire_timeouts("second", WINDOWS);
        let (lease, second) = gpu.lease_slowly(0, |gpu| {
            let second = gpu.spawn("second", |gpu| {
                drop(gpu.lease(0).unwrap());
                // The holder's handle and main's, whose lease is the only one that can end.
                let is_mains = gpu.checker.tally().created == 2 && gpu.context.stats().leased == 1;
                assert!(is_mains, "broke Bounded: waiting led to two creates at once");
            });
            await_waits("second", WINDOWS + 1);
            second
        });
        drop(lease.unwrap());
        second.join();
        holder.release();
        gpu.close();
    });
}

/// The create does not return until the waiter has been served.
#[test]
fn stuck_create_against_a_waiter() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        oversleep("waiter", MINUTE);
        let (lease, ()) = gpu.lease_slowly(0, |gpu| {
            gpu.spawn("waiter", |gpu| drop(gpu.lease(0).unwrap())).join();
        });
        drop(lease.unwrap());
        gpu.close();
    });
}
