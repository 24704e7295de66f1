//! The `Clone` and `Drop` of a user's keys and errors run under no lock (Progress).
//!
//! The device's key and error check that in every model. These are the models that discard them.

use leasehold_loom_tests::{Gpu, Model};
use leasehold_model::control::note;
use leasehold_model::{Error, Policy};

/// Every create fails, and so does the release.
fn open() -> Gpu {
    let gpu = Gpu::open(Policy::shared());
    gpu.device().failing_creates.set(usize::MAX);
    gpu.device().failing_release.set(true);
    gpu
}

#[test]
fn an_error_replaces_the_last() {
    Model::exhaustive().check(|| {
        let gpu = open();
        for _ in 0..2 {
            gpu.lease(0).unwrap_err();
            assert!(gpu.context.stats().last_error.is_some());
        }
        gpu.table.shutdown().unwrap_err();
    });
}

/// The shutdown sends the waiter away, and is left with the pool's last copy of the key.
#[test]
fn failing_create_and_a_waiter_against_shutdown() {
    Model::bounded(3, 5).reaches("waiter", "is refused with no create").check(|| {
        let gpu = open();
        gpu.spawn("waiter", |gpu| {
            if gpu.lease(0).unwrap_err() == Error::Closed {
                note("is refused with no create");
            }
        });
        gpu.lease(0).unwrap_err();
        gpu.table.shutdown().unwrap_err();
    });
}
