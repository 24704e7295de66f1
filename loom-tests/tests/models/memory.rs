//! A full device: creates that fail or are called off, and the out-of-memory hook.

use leasehold_loom_tests::{
    BRIEF, Blas, DeviceError, Gpu, Key, Lease, MINUTE, Model, Outcome, assert_unlocked,
    note_if_waited,
};
use leasehold_model::control::{
    advance_clock, await_waits, elapsed, fire_timeouts, note, oversleep,
};
use leasehold_model::testing::Failure;
use leasehold_model::{Config, Error, Policy};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

fn is_out_of_memory(outcome: &Outcome<Lease>) -> bool {
    matches!(outcome, Err(Error::Vendor(Failure::Inner(DeviceError))))
}

#[test]
fn failed_create_against_a_release() {
    Model::exhaustive().reaches("main", "create fails").reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.spawn_holder("holder", 0);
        gpu.device().failing_creates.set(1);
        assert!(gpu.lease(1).is_ok(), "broke Progress: a lease failed that a handle could serve");
        note_if_waited();
        holder.join();
        gpu.has_created(1);
        gpu.close();
    });
}

/// Main leaves the queue to create. The second lease queues meanwhile, and the handle comes back only
/// after the failure.
#[test]
fn failed_create_keeps_its_place() {
    Model::exhaustive().reaches("main", "create fails").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.holder("holder", 0).spawn(|| await_waits("main", 2));
        fire_timeouts("main", 1);
        gpu.device().failing_creates.set(1);
        let served = Rc::new(Cell::new(false));
        let seen = Rc::clone(&served);
        let (lease, second) = gpu.lease_slowly(0, |gpu| {
            gpu.spawn_queued("second", move |gpu| {
                drop(gpu.lease(0).unwrap());
                assert!(seen.get(), "broke Progress: a waiter was passed over");
            })
        });
        served.set(true);
        drop(lease.unwrap());
        holder.join();
        second.join();
        gpu.close();
    });
}

#[test]
fn failed_create_times_out_against_a_release() {
    Model::exhaustive().reaches("waiter", "is refused").reaches("waiter", "has a lease").check(
        || {
            let gpu = Gpu::open(Policy::pooled());
            let lease = gpu.lease(0).unwrap();
            gpu.device().failing_creates.set(usize::MAX);
            fire_timeouts("waiter", 1);
            let waiter = gpu.spawn_queued("waiter", |gpu| {
                let outcome = gpu.lease_within(BRIEF, 1);
                assert!(
                    outcome.is_ok() || is_out_of_memory(&outcome),
                    "the create's error was lost"
                );
            });
            drop(lease);
            waiter.join();
            gpu.close();
        },
    );
}

/// Has `thread` wake for a few windows, in which it tries to create, and then after a minute.
fn sit_out_a_minute(thread: &'static str) {
    fire_timeouts(thread, 3);
    oversleep(thread, MINUTE);
}

/// Every create fails, and the one handle comes back at any point of the minute, or after it.
#[test]
fn the_minute_against_a_release() {
    Model::exhaustive().reaches("waiter", "is refused").reaches("waiter", "has a lease").check(
        || {
            let gpu = Gpu::open(Policy::pooled());
            let lease = gpu.lease(0).unwrap();
            gpu.device().failing_creates.set(usize::MAX);
            sit_out_a_minute("waiter");
            let waiter = gpu.spawn_queued("waiter", |gpu| {
                let outcome = gpu.lease(1);
                assert!(
                    outcome.is_ok() || is_out_of_memory(&outcome),
                    "the create's error was lost"
                );
                assert!(
                    outcome.is_ok() || elapsed() >= MINUTE,
                    "broke Progress: a lease gave up early"
                );
            });
            drop(lease);
            waiter.join();
            gpu.close();
        },
    );
}

/// The handle never comes back.
#[test]
fn the_reserve_is_used_only_after_the_minute() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.holder("holder", 0);
        gpu.device().shortages.set(usize::MAX);
        sit_out_a_minute("main");
        drop(gpu.lease(1).unwrap());
        assert!(elapsed() >= MINUTE, "broke Bounded: a lease used the reserve early");
        holder.release();
        gpu.close();
    });
}

/// The pool had been stalled for a minute before this lease came, which must not count for it.
#[test]
fn the_minute_begins_with_the_lease() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.holder("holder", 0);
        gpu.device().failing_creates.set(usize::MAX);
        for _ in 0..2 {
            let began = elapsed();
            sit_out_a_minute("main");
            assert!(is_out_of_memory(&gpu.lease(0)), "the create's error was lost");
            assert!(elapsed() >= began + MINUTE, "broke Progress: a lease gave up early");
        }
        holder.release();
        gpu.close();
    });
}

/// Memory stays short for longer than a back-off. Each new stream asks, and then waits its turn.
#[test]
fn lasting_shortage_against_a_release() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        gpu.device().shortages.set(usize::MAX);
        drop(gpu.lease(0).unwrap());
        drop(gpu.lease(1).unwrap());
        advance_clock(Duration::from_secs(2));
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(2).unwrap());
        note_if_waited();
        holder.join();
        gpu.has_created(1);
        gpu.close();
    });
}

/// Memory is short only once, but the pool goes on sharing until its back-off is over.
#[test]
fn called_off_create_against_a_release() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        // A pool's first create does not ask for room, so it leaves this to the next.
        gpu.device().shortages.set(1);
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(1).unwrap());
        note_if_waited();
        holder.join();
        drop(gpu.lease(2).unwrap());
        gpu.has_created(1);
        advance_clock(Duration::from_secs(2));
        drop(gpu.lease(3).unwrap());
        gpu.has_created(2);
        gpu.close();
    });
}

/// Memory is short twice, and each time the pool shares for a while before it asks again.
#[test]
fn every_shortage_begins_a_back_off() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        drop(gpu.lease(0).unwrap());
        for stream in [1, 3] {
            gpu.device().shortages.set(1);
            drop(gpu.lease(stream).unwrap());
            assert!(gpu.device().shortages.get() == 0, "broke Progress: a back-off never ended");
            drop(gpu.lease(stream + 1).unwrap());
            gpu.has_created(1);
            advance_clock(Duration::from_secs(2));
        }
        gpu.close();
    });
}

/// A context whose hook trims and asks for another try. The hook owns a key, so it too must be
/// dropped under no lock.
fn open_with_hook(failing_creates: usize) -> Gpu {
    let (gpu, key) = (Gpu::open(Policy::pooled()), Key(0));
    let config = Config::<Blas>::new().on_out_of_memory(move |context| {
        let _owned = &key;
        assert_unlocked();
        note("is in the hook");
        context.trim();
        true
    });
    gpu.context.configure_with(config).unwrap();
    gpu.device().failing_creates.set(failing_creates);
    gpu
}

#[test]
fn hook_retries_against_a_lease() {
    Model::bounded(4, 6)
        .reaches("main", "is in the hook")
        .reaches("other", "is in the hook")
        .check(|| {
            let gpu = open_with_hook(1);
            let lease = |gpu: &Gpu| {
                assert!(gpu.lease(0).is_ok(), "broke Progress: no retry followed the hook")
            };
            let other = gpu.spawn("other", lease);
            lease(&gpu);
            other.join();
            gpu.close();
        });
}

#[test]
fn hook_retries_three_times() {
    Model::exhaustive().reaches("main", "is in the hook").check(|| {
        let gpu = open_with_hook(5);
        let gave_up = is_out_of_memory(&gpu.lease(0)) && gpu.device().failing_creates.get() == 1;
        assert!(gave_up, "broke Progress: a lease did not stop after three retries");
        gpu.close();
    });
}

#[test]
fn hook_against_close() {
    let model = Model::exhaustive().reaches("worker", "is in the hook");
    model.reaches("worker", "has a lease").reaches("worker", "keeps its error").check(|| {
        let gpu = open_with_hook(1);
        gpu.spawn("worker", |gpu| match gpu.lease(0) {
            Ok(_) | Err(Error::Closed) => {}
            outcome if is_out_of_memory(&outcome) => note("keeps its error"),
            Err(error) => panic!("the lease failed: {error}"),
        });
        gpu.close();
    });
}
