//! The waiters for one handle keep their order, whatever their streams (Progress).

use leasehold_loom_tests::{Gpu, Model};
use leasehold_model::Policy;
use leasehold_model::control::{JoinHandle, thread_name};
use std::cell::RefCell;
use std::rc::Rc;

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
        gpu.has_created(1);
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

/// Between two leases the handle is idle, and the trim must leave it to those who wait.
#[test]
fn streams_keep_their_order_beside_a_trim() {
    two_waiters(Model::exhaustive(), Policy::shared(), [1, 2], |gpu| _ = gpu.context.trim());
}
