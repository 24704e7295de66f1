//! When a pool with no cap creates another handle (Bounded and Progress).

use leasehold_loom_tests::{Blas, Gpu, Key, Model, Queue, note_if_waited};
use leasehold_model::Policy;
use leasehold_model::control::{advance_clock, elapsed, fire_timeouts, note};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

/// While the clock stands still, a pool at `keep` shares the handles that it has.
#[test]
fn lease_at_keep_against_a_release() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(1).unwrap());
        note_if_waited();
        holder.join();
        gpu.has_created(1);
        gpu.close();
    });
}

/// No lease ends before the second is served, so only the end of the create can wake it.
#[test]
fn one_creator_at_a_time() {
    Model::exhaustive().reaches("second", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.holder("holder", 0);
        let (lease, second) = gpu.lease_slowly(0, |gpu| {
            let second = gpu.spawn("second", |gpu| {
                drop(gpu.lease(0).unwrap());
                note_if_waited();
            });
            // A lock, so that loom tries the second lease on both sides of this point.
            gpu.context.stats();
            gpu.has_created(1);
            second
        });
        second.join();
        gpu.has_created(3);
        drop(lease.unwrap());
        holder.release();
        gpu.close();
    });
}

/// The end of the create must wake the waiter. The warm-up's release would too, but later.
#[test]
fn a_warm_ups_create_against_a_waiter() {
    Model::exhaustive().reaches("waiter", "create returns").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let (holder, waiter) = (gpu.holder("holder", 0), Rc::new(Cell::new(None)));
        let (captured, started) = (gpu.clone(), Rc::clone(&waiter));
        gpu.device().during_next_create(move || {
            started.set(Some(captured.spawn_queued("waiter", |gpu| drop(gpu.lease(0).unwrap()))));
        });
        gpu.context.warm_up::<Blas>(&Key(0), &Queue(0), 2).unwrap();
        waiter.take().expect("the warm-up made no create").join();
        holder.release();
        gpu.close();
    });
}

/// Each thread keeps its lease until the next has been served.
#[test]
fn leases_that_can_only_end_together() {
    Model::exhaustive().reaches("first", "times out").reaches("second", "times out").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let lease = gpu.lease(0).unwrap();
        fire_timeouts("first", 1);
        fire_timeouts("second", 2);
        let first = gpu.spawn_queued("first", |gpu| {
            let _lease = gpu.lease(0).unwrap();
            assert!(elapsed() > Duration::ZERO, "broke Bounded: a lease did not wait for a stall");
            gpu.spawn("second", |gpu| drop(gpu.lease(0).unwrap())).join();
        });
        first.join();
        gpu.has_created(3);
        drop(lease);
        gpu.close();
    });
}

#[test]
fn stall_against_a_release() {
    Model::exhaustive().reaches("waiter", "create returns").reaches("main", "it shared").check(
        || {
            let gpu = Gpu::open(Policy::pooled().keep(1));
            let lease = gpu.lease(0).unwrap();
            fire_timeouts("waiter", 1);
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

/// The second waiter has queued for long, but a lease has just ended, so the pool is not stalled.
#[test]
fn end_of_a_lease_resets_the_stall() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let lease = gpu.lease(0).unwrap();
        let waiters = ["first", "second"]
            .map(|name| gpu.spawn_queued(name, |gpu| drop(gpu.lease(0).unwrap())));
        advance_clock(Duration::from_secs(1));
        drop(lease);
        waiters.into_iter().for_each(|waiter| waiter.join());
        gpu.has_created(1);
        gpu.close();
    });
}

/// The lease that a stall has made room for ends with nobody waiting. That too ends the stall.
#[test]
fn end_of_a_lease_resets_the_stall_with_no_queue() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.holder("holder", 0);
        fire_timeouts("main", 1);
        drop(gpu.lease(0).unwrap());
        advance_clock(Duration::from_secs(1));
        let lease = gpu.lease(0).unwrap();
        let waiter = gpu.spawn("waiter", |gpu| drop(gpu.lease(0).unwrap()));
        drop(lease);
        waiter.join();
        gpu.has_created(2);
        holder.release();
        gpu.close();
    });
}

#[test]
fn the_first_creates_of_a_stall_are_32_ms_apart() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.holder("holder", 0);
        fire_timeouts("main", 1);
        // With two handles in the pool, a waiter also wakes once to lower its demands.
        fire_timeouts("waiter", 2);
        let lease = gpu.lease(0).unwrap();
        gpu.spawn("waiter", |gpu| drop(gpu.lease(0).unwrap())).join();
        assert_eq!(elapsed(), Duration::from_millis(64));
        drop(lease);
        holder.release();
        gpu.close();
    });
}

/// The create does not return until the waiter has been served.
#[test]
fn stuck_create_against_a_waiter() {
    Model::exhaustive().reaches("waiter", "times out").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        fire_timeouts("waiter", 1);
        let (lease, ()) = gpu.lease_slowly(0, |gpu| {
            gpu.spawn("waiter", |gpu| drop(gpu.lease(0).unwrap())).join();
        });
        drop(lease.unwrap());
        gpu.close();
    });
}
