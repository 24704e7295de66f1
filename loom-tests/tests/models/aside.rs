//! A handle that is set aside for a graph, against a waiter, a trim and a close.

use leasehold_loom_tests::{Gpu, Lease, Model, note_if_waited};
use leasehold_model::{Aside, Policy};
use std::sync::Arc;

/// A lease whose slot is not frozen, as it is during its first.
fn warm_lease(gpu: &Gpu) -> Lease {
    drop(gpu.lease(0).unwrap());
    gpu.lease(0).unwrap()
}

/// Ends `lease`, with its handle set aside for as long as `graph` lives.
fn capture(lease: Lease, graph: &Arc<()>) {
    lease.set_aside(Aside::ForNobody, Arc::<()>::downgrade(graph));
}

/// The handle never comes back, but it makes room under the cap.
#[test]
fn against_a_waiter() {
    Model::exhaustive().reaches("waiter", "has waited").check(|| {
        let (gpu, graph) = (Gpu::open(Policy::shared()), Arc::new(()));
        let lease = warm_lease(&gpu);
        let waiter = gpu.spawn("waiter", |gpu| {
            drop(gpu.lease(0).unwrap());
            note_if_waited();
        });
        capture(lease, &graph);
        waiter.join();
        gpu.has_created(2);
        gpu.close();
    });
}

#[test]
fn against_a_trim() {
    Model::exhaustive().check(|| {
        let (gpu, graph) = (Gpu::open(Policy::pooled()), Arc::new(()));
        let lease = warm_lease(&gpu);
        let trimmer = gpu.spawn("trimmer", |gpu| {
            assert!(gpu.context.trim() == 0, "broke Unused: a trim took a handle from a graph");
        });
        capture(lease, &graph);
        trimmer.join();
        drop(graph);
        assert!(gpu.context.trim() == 1, "broke Bounded: a handle outlasted its graph and a trim");
        gpu.close();
    });
}

/// The graph outlives the close, which must not wait for it.
#[test]
fn against_close() {
    Model::exhaustive().reaches("closer", "has waited").check(|| {
        let (gpu, graph) = (Gpu::open(Policy::pooled()), Arc::new(()));
        let lease = warm_lease(&gpu);
        let closer = gpu.spawn("closer", |gpu| {
            gpu.close();
            note_if_waited();
        });
        capture(lease, &graph);
        closer.join();
    });
}
