//! A full device: creates that fail or are called off, and the out-of-memory hook.

use leasehold_loom_tests::{
    Blas, DeviceError, Gpu, Holder, Key, Lease, Model, Outcome, assert_unlocked, note_if_waited,
};
use leasehold_model::control::{
    JoinHandle, advance_clock, await_wait, elapsed, fire_timeouts, note, thread_name,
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

/// The second lease queues during the create, and the handle comes back only after the failure.
#[test]
fn failed_create_keeps_its_place() {
    Model::bounded(4, 6).reaches("main", "create fails").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let holder = gpu.holder("holder", 0).spawn(|| await_wait("main"));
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
            gpu.device().failing_creates.set(1);
            fire_timeouts("waiter", 1);
            let waiter = gpu.spawn_queued("waiter", |gpu| {
                let outcome = gpu.lease(1);
                assert!(
                    outcome.is_ok() || is_out_of_memory(&outcome),
                    "the create's error was lost"
                );
                assert!(
                    elapsed() == Duration::from_secs(1),
                    "broke Progress: the wait had no limit"
                );
            });
            drop(lease);
            waiter.join();
            gpu.close();
        },
    );
}

/// Leases from a pool at `keep` whose handles stay in use. It stalls, its create fails, and it must
/// give up one second after `began`.
fn stall_and_give_up(gpu: &Gpu, began: Duration) {
    gpu.device().failing_creates.set(1);
    // It stops being choosy, the pool stalls, and its time is up.
    fire_timeouts(thread_name(), 3);
    assert!(is_out_of_memory(&gpu.lease(0)), "the create's error was lost");
    let on_time = elapsed() == began + Duration::from_secs(1);
    assert!(on_time, "broke Progress: a lease whose create failed did not wait for one second");
}

/// The time that it spent in a queue that was moving does not count.
#[test]
fn failed_create_waits_from_the_last_end_of_a_lease() {
    const QUEUED: Duration = Duration::from_secs(5);
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let lease = gpu.lease(0).unwrap();
        let second: Rc<Cell<Option<JoinHandle>>> = Rc::default();
        let next = Rc::clone(&second);
        let first = gpu.spawn_queued("first", move |gpu| {
            let _lease = gpu.lease(0).unwrap();
            next.take().expect("it queued before the release").join();
        });
        second.set(Some(gpu.spawn_queued("second", |gpu| stall_and_give_up(gpu, QUEUED))));
        advance_clock(QUEUED);
        drop(lease);
        first.join();
        gpu.close();
    });
}

/// Nor does the time that the pool was stalled before it came.
#[test]
fn failed_create_waits_from_its_own_arrival() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        fire_timeouts("second", 1);
        let holders = [gpu.holder("first", 0), gpu.holder("second", 0)];
        stall_and_give_up(&gpu, elapsed());
        holders.into_iter().for_each(Holder::release);
        gpu.close();
    });
}

/// Memory is short only once, but the pool goes on sharing until its back-off is over.
#[test]
fn called_off_create_against_a_release() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        // The first handle is a necessity, so it must leave this to the next.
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
