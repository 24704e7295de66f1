//! Waiters keep their order whatever their streams, and beside a trim or a warm-up (Progress).

use leasehold_loom_tests::{Blas, Gpu, Key, Model, Queue};
use leasehold_model::Policy;
use leasehold_model::control::{JoinHandle, note, thread_name};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The threads that have yet to be served, in the order in which they asked.
#[derive(Clone, Default)]
struct Line(Rc<RefCell<Vec<&'static str>>>);

impl Line {
    /// Leases from a pool with one handle, which must have served all who asked before.
    fn lease(&self, gpu: &Gpu, stream: usize) {
        self.0.borrow_mut().push(thread_name());
        let _lease = gpu.lease(stream).unwrap();
        let due = self.0.borrow_mut().remove(0);
        assert!(due == thread_name(), "broke Progress: a waiter was passed over");
    }

    fn join(&self, gpu: &Gpu, name: &'static str, stream: usize) -> JoinHandle {
        let line = self.clone();
        gpu.spawn_queued(name, move |gpu| line.lease(gpu, stream))
    }
}

/// The handle is bound to stream 0, which must be neither a help nor a hindrance.
fn two_waiters(model: Model, policy: Policy, streams: [usize; 2], beside: fn(&Gpu)) {
    model.check(move || {
        let (gpu, line) = (Gpu::open(policy), Line::default());
        let lease = gpu.lease(0).unwrap();
        let waiters = [line.join(&gpu, "first", streams[0]), line.join(&gpu, "second", streams[1])];
        drop(lease);
        beside(&gpu);
        waiters.into_iter().for_each(JoinHandle::join);
        gpu.close();
    });
}

#[test]
fn the_handles_own_stream_does_not_pass_another() {
    two_waiters(Model::exhaustive(), Policy::shared(), [1, 0], |_| ());
}

#[test]
fn a_new_stream_does_not_pass_the_handles_own() {
    two_waiters(Model::exhaustive(), Policy::shared(), [0, 1], |_| ());
}

#[test]
fn streams_keep_their_order_with_no_cap() {
    two_waiters(Model::exhaustive(), Policy::pooled().keep(1), [1, 0], |_| ());
}

#[test]
fn streams_keep_their_order_beside_a_trim() {
    let model = Model::bounded(3, 5).reaches("first", "create returns");
    two_waiters(model.reaches("second", "create returns"), Policy::shared(), [1, 2], |gpu| {
        gpu.context.trim();
    });
}

/// The room that a trim makes is the waiter's, though the pool has no handle left to wait for.
#[test]
fn a_newcomer_after_a_trim_does_not_pass() {
    Model::exhaustive().reaches("waiter", "create returns").check(|| {
        let (gpu, line) = (Gpu::open(Policy::shared()), Line::default());
        let lease = gpu.lease(0).unwrap();
        let waiter = line.join(&gpu, "waiter", 1);
        drop(lease);
        gpu.context.trim();
        line.lease(&gpu, 2);
        waiter.join();
        gpu.close();
    });
}

/// A warm-up may take over the handle of a stream that is gone, but only once nobody waits for it.
#[test]
fn a_warm_up_leaves_an_unused_handle_to_the_waiter() {
    Model::exhaustive().reaches("main", "takes it over").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(Queue::GONE).unwrap();
        let served = Arc::new(AtomicBool::new(false));
        let seen = Arc::clone(&served);
        let waiter = gpu.spawn_queued("waiter", move |gpu| {
            let _lease = gpu.lease(Queue::GONE).unwrap();
            // Relaxed, here and below: one OS thread runs the whole model.
            served.store(true, Relaxed);
        });
        gpu.checker.on_call(move |_| {
            assert!(seen.load(Relaxed), "broke Progress: a waiter was passed over");
            note("takes it over");
        });
        drop(lease);
        gpu.context.warm_up::<Blas>(&Key(0), &Queue(0), 1).unwrap();
        waiter.join();
        gpu.checker.on_call(drop);
        gpu.close();
    });
}
