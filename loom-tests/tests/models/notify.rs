//! A waiter is marked as awake under the lock, and notified only after the unlock (Progress).

use leasehold_loom_tests::{BRIEF, Gpu, Model};
use leasehold_model::Policy;
use leasehold_model::control::{before_next_notify, fire_timeouts, holds_lock, note};
use std::cell::Cell;
use std::rc::Rc;

/// The waiter wakes by its timeout, and is gone before the notification comes.
#[test]
fn against_a_waiter_that_has_left() {
    Model::exhaustive().reaches("main", "notifies late").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(0).unwrap();
        fire_timeouts("waiter", 1);
        let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease_within(BRIEF, 0)));
        let waiter = Rc::new(Cell::new(Some(waiter)));
        let early = Rc::clone(&waiter);
        before_next_notify(move || {
            if let Some(waiter) = early.take() {
                assert!(!holds_lock(), "a waiter was notified under the lock");
                waiter.join();
                note("notifies late");
            }
        });
        drop(lease);
        if let Some(waiter) = waiter.take() {
            waiter.join();
        }
        gpu.close();
    });
}
