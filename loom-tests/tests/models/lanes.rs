//! A pool with several lanes, of which one has a waiter (Progress).

use leasehold_loom_tests::{BRIEF, Gpu, Holder, Model, declare};
use leasehold_model::control::{
    advance_clock, await_waits, fire_timeouts, has_waited, note, waits,
};
use leasehold_model::{Policy, Sharing};

/// Streams 0 and 1 have a lane each, and stay in it. The handle of stream 0 is in use.
fn two_lanes(policy: Policy) -> (Gpu, Holder) {
    declare(Sharing::new().streams(1));
    let gpu = Gpu::open(policy);
    let holder = gpu.holder("holder", 0);
    drop(gpu.warm_thread("earlier", 1));
    (gpu, holder)
}

/// The waiter is due a promise, but not of the handle that main keeps giving back.
#[test]
fn a_waiter_holds_up_only_its_own_lane() {
    Model::exhaustive().check(|| {
        let (gpu, holder) = two_lanes(Policy::pooled().cap(2));
        let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(0).unwrap()));
        advance_clock(BRIEF);
        let lease = gpu.lease(1).unwrap();
        // It ends nothing, but freezes the slot, so that the pool sees the end of this lease.
        gpu.context.trim();
        let holder = holder.spawn(|| ());
        drop(lease);
        drop(gpu.lease(1).unwrap());
        holder.join();
        waiter.join();
        let was_left_alone = !has_waited("main") && gpu.context.stats().rebinds == 0;
        assert!(was_left_alone, "broke Progress: a waiter held up another lane");
        gpu.close();
    });
}

/// The waiter's own handle never comes back. The other one does, before or after the lane stalls.
#[test]
fn a_stalled_lane_borrows_against_a_release() {
    let model = Model::exhaustive().reaches("main", "it was idle");
    model.reaches("main", "it was awaited").check(|| {
        let (gpu, holder) = two_lanes(Policy::pooled().cap(2));
        let lease = gpu.lease(1).unwrap();
        fire_timeouts("waiter", 1);
        let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(0).unwrap()));
        drop(lease);
        waiter.join();
        note(if waits("waiter") == 1 { "it was idle" } else { "it was awaited" });
        holder.release();
        gpu.close();
    });
}

/// The other handle stays idle for the whole window, so the waiter creates one only if the trim ends it.
#[test]
fn a_stalled_lane_takes_over_or_grows_against_a_trim() {
    let model = Model::exhaustive().reaches("waiter", "create returns");
    model.reaches("main", "it took over").check(|| {
        let (gpu, holder) = two_lanes(Policy::pooled());
        fire_timeouts("waiter", 1);
        let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(0).unwrap()));
        gpu.context.trim();
        waiter.join();
        if gpu.checker.tally().created == 2 {
            note("it took over");
        }
        holder.release();
        gpu.close();
    });
}

/// The lane stalls and borrows. Once its own handle has come back, its leases wait for that again.
#[test]
fn the_end_of_a_lease_ends_the_stall() {
    Model::exhaustive().check(|| {
        let (gpu, holder) = two_lanes(Policy::pooled().cap(2));
        let lease = gpu.lease(1).unwrap();
        fire_timeouts("waiter", 1);
        let waiter = gpu.spawn("waiter", |gpu| drop(gpu.lease(0).unwrap()));
        await_waits("waiter", 2);
        drop(lease);
        waiter.join();
        holder.release();
        drop(gpu.lease(1).unwrap());
        let rebinds = gpu.context.stats().rebinds;
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(0).unwrap());
        holder.join();
        assert!(gpu.context.stats().rebinds == rebinds, "a lane that moves borrowed a handle");
        gpu.close();
    });
}

/// The borrower keeps the handle of stream 1 until a lease on that stream has been served.
#[test]
fn a_lane_whose_handle_is_borrowed_borrows_in_turn() {
    Model::exhaustive().check(|| {
        let (gpu, holder) = two_lanes(Policy::pooled().cap(3));
        let [lent, spare] = [gpu.holder("second", 1), gpu.holder("third", 2)];
        fire_timeouts("borrower", 1);
        let borrower = gpu.spawn("borrower", move |gpu| {
            let _lease = gpu.lease(0).unwrap();
            spare.release();
            gpu.spawn("newcomer", |gpu| drop(gpu.lease(1).unwrap())).join();
        });
        await_waits("borrower", 2);
        lent.release();
        borrower.join();
        holder.release();
        gpu.close();
    });
}
