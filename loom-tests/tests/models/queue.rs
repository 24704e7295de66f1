//! Who may pass a pool's queue, and how a waiter leaves it early (Progress).

use leasehold_loom_tests::{Gpu, Holder, Model, note_if_waited};
use leasehold_model::control::{JoinHandle, fire_timeouts, has_waited, note};
use leasehold_model::{Error, Policy};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(1);

fn queue_up(gpu: &Gpu, name: &'static str) -> JoinHandle {
    gpu.spawn_queued(name, |gpu| gpu.lease_unless_closed(0))
}

#[test]
fn with_no_cap_a_busy_thread_and_a_zero_timeout_pass() {
    Model::exhaustive().reaches("main", "create returns").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.holder("holder", 0);
        let waiter = queue_up(&gpu, "waiter");
        let leases = [gpu.try_lease(0), gpu.lease(0)];
        let passed = leases.iter().all(Result::is_ok) && !has_waited("main");
        assert!(passed, "broke Progress: a lease that cannot wait was held up by the queue");
        drop(leases);
        waiter.join();
        holder.release();
        gpu.close();
    });
}

/// Main holds one handle, gives the other back for the waiter, and asks again.
fn pass_under_a_cap(timeout: Duration, case: &'static str) {
    Model::exhaustive().reaches("main", case).reaches("main", "saw the waiter served").check(
        move || {
            let gpu = Gpu::open(Policy::pooled().cap(2));
            let [kept, given] = [gpu.try_lease(0).unwrap(), gpu.try_lease(0).unwrap()];
            // Its own stream, so that a third binding shows that it has been served.
            let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(1).unwrap()));
            drop(given);
            if let Ok(_lease) = gpu.lease_within(timeout, 0) {
                assert!(
                    gpu.checker.tally().prepared > 2,
                    "broke Progress: a waiter was passed over"
                );
                note("saw the waiter served");
            }
            note_if_waited();
            waiter.join();
            drop(kept);
            gpu.close();
        },
    );
}

#[test]
fn under_a_cap_a_zero_timeout_does_not_pass() {
    pass_under_a_cap(Duration::ZERO, "is refused");
}

#[test]
fn under_a_cap_a_busy_thread_does_not_pass() {
    pass_under_a_cap(TIMEOUT, "has waited");
}

/// Main holds every handle of the pool while a waiter queues, gives them all back, and asks again.
/// Returns whether it was served before the waiter.
fn newcomer_passes(policy: Policy, handles: usize) -> bool {
    let gpu = Gpu::open(policy);
    let leases: Vec<_> = (0..handles).map(|_| gpu.try_lease(0).unwrap()).collect();
    // Its own stream, so that a rebind shows that it has been served.
    let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(1).unwrap()));
    drop(leases);
    let lease = gpu.lease(0).unwrap();
    let passed = gpu.context.stats().rebinds == 0;
    note_if_waited();
    drop(lease);
    waiter.join();
    gpu.close();
    passed
}

#[test]
fn with_no_cap_a_newcomer_takes_a_spare_handle() {
    Model::exhaustive().reaches("main", "was served first").check(|| {
        if newcomer_passes(Policy::pooled().keep(2), 2) {
            note("was served first");
        }
        assert!(!has_waited("main"), "broke Progress: a lease queued beside a spare handle");
    });
}

fn newcomer_waits(policy: Policy, handles: usize) {
    Model::exhaustive().reaches("main", "has waited").check(move || {
        assert!(!newcomer_passes(policy, handles), "broke Progress: a waiter was passed over");
    });
}

#[test]
fn a_newcomer_leaves_the_last_idle_handle() {
    newcomer_waits(Policy::pooled().keep(1), 1);
}

#[test]
fn under_a_cap_a_newcomer_takes_no_spare_handle() {
    newcomer_waits(Policy::pooled().cap(2), 2);
}

/// Queues these threads in order. The time of the one named "timed" runs out at any point.
fn time_out(model: Model, names: &'static [&'static str], closes: bool) {
    let other_case = if closes { "is sent away" } else { "has a lease" };
    model.reaches("timed", "gives up").reaches("timed", other_case).check(move || {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(0).unwrap();
        fire_timeouts("timed", 1);
        let timed = move |gpu: &Gpu| match gpu.lease_within(TIMEOUT, 0) {
            Ok(_) => {}
            Err(Error::Exhausted { .. }) => note("gives up"),
            Err(Error::Closed) if closes => note("is sent away"),
            Err(error) => panic!("the lease failed: {error}"),
        };
        let start = |&name| match name {
            "timed" => gpu.spawn_queued(name, timed),
            _ => queue_up(&gpu, name),
        };
        let waiters: Vec<_> = names.iter().map(start).collect();
        drop(lease);
        // Only those that no close can send away are joined, so each of them must be served.
        waiters.into_iter().filter(|_| !closes).for_each(JoinHandle::join);
        gpu.close();
    });
}

#[test]
fn timeout_at_the_front_against_a_release() {
    time_out(Model::exhaustive(), &["timed", "last"], false);
}

#[test]
fn timeout_at_the_front_against_close() {
    time_out(Model::exhaustive(), &["timed", "last"], true);
}

#[test]
fn timeout_in_the_middle_against_a_release() {
    time_out(Model::bounded(3, 5), &["first", "timed", "last"], false);
}

#[test]
fn timeout_in_the_middle_against_close() {
    time_out(Model::bounded(3, 4), &["first", "timed", "last"], true);
}

/// The home of stream 0 is in use. The other handle is idle, but has two streams already.
fn crowded_pool() -> (Gpu, Holder) {
    let gpu = Gpu::open(Policy::pooled().cap(2));
    let holder = gpu.holder("holder", 0);
    for stream in [1, 2] {
        drop(gpu.lease(stream).unwrap());
    }
    (gpu, holder)
}

/// The trim ends the idle handle, and so makes room for the waiter to create one.
#[test]
fn choosy_waiter_against_a_trim() {
    Model::exhaustive().reaches("waiter", "has waited").check(|| {
        let (gpu, holder) = crowded_pool();
        let waiter = gpu.spawn("waiter", |gpu| {
            drop(gpu.lease(0).unwrap());
            note_if_waited();
        });
        gpu.context.trim();
        waiter.join();
        gpu.has_created(3);
        holder.release();
        gpu.close();
    });
}

#[test]
fn choosy_waiter_settles_against_a_trim() {
    Model::exhaustive().reaches("waiter", "create returns").reaches("main", "it settled").check(
        || {
            let (gpu, holder) = crowded_pool();
            fire_timeouts("waiter", 1);
            let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(0).unwrap()));
            gpu.context.trim();
            waiter.join();
            if gpu.checker.tally().created == 2 {
                note("it settled");
            }
            holder.release();
            gpu.close();
        },
    );
}
