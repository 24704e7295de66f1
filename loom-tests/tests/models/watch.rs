//! A context that its user drops, against each step that would destroy a handle in it (Identity).
//!
//! The device itself fails a model that makes a call in it once it is gone.

use leasehold_loom_tests::{Gpu, Model};
use leasehold_model::Policy;

fn drop_against(policy: Policy, work: fn(&Gpu)) {
    let model = Model::exhaustive().reaches("worker", "destroy returns");
    model.reaches("worker", "salvage returns").check(move || {
        let (gpu, owner) = Gpu::open_watched(policy);
        let captured = gpu.clone();
        let worker = gpu.warm_thread("worker", 0).spawn(move || work(&captured));
        drop(owner);
        worker.join();
        gpu.context.close().unwrap();
    });
}

#[test]
fn drop_against_a_thread_exit() {
    drop_against(Policy::per_thread(), |_| ());
}

#[test]
fn drop_against_a_trim() {
    drop_against(Policy::pooled(), |gpu| assert_eq!(gpu.context.trim(), 1));
}

#[test]
fn drop_against_close() {
    drop_against(Policy::pooled(), |gpu| gpu.context.close().unwrap());
}
