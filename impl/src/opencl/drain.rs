//! Keeps a sub-device alive until the driver has finished with it.
//!
//! PoCL 3.1, an OpenCL driver for CPUs, frees a sub-device as soon as it is released, even while a
//! queue has commands for it. Its threads also read the device as they clean up after a command,
//! when `clFinish` has already returned. So in a context with a sub-device, an owned queue and an
//! owned context each wait before they are released.

use super::native::NativeObject;
use super::{Device, queue};
use crate::Ownership;
use cl3::context::CL_CONTEXT_REFERENCE_COUNT;
use cl3::types::cl_uint;
use leasehold_model::Object;
use std::thread;
use std::time::{Duration, Instant};

/// Limits the wait for a context's references, since those of other code may never be released.
const REFERENCE_WAIT_LIMIT: Duration = Duration::from_secs(1);

/// If `object` is owned and one of `devices` is a sub-device, registers `wait` to run just before
/// the object is released. Call this before any other callback is registered on `object`.
pub(super) fn wait_before_release<P>(
    object: &Object<NativeObject, P>,
    ownership: Ownership,
    devices: &[Device],
    wait: fn(&NativeObject),
) {
    if ownership == Ownership::Owned && devices.iter().any(Device::is_sub_device) {
        let raw = object.native().clone();
        // Registering cannot fail on a new object. The oldest callback runs last, so this one comes
        // directly before the release (guarantee Ordered).
        drop(object.on_close(move || wait(&raw)));
    }
}

pub(super) fn wait_for_commands(queue: &NativeObject) {
    // This runs in a drop, which cannot report a failure.
    let _ = cl3::command_queue::finish(queue.pointer_of_kind(&queue::KIND));
}

/// Waits until ours is the only reference to the context. The driver's threads hold others, through
/// events and queues, while they clean up.
pub(super) fn wait_for_references(context: &NativeObject) {
    let start = Instant::now();
    let is_shared =
        || context.query_value::<cl_uint>(CL_CONTEXT_REFERENCE_COUNT).is_ok_and(|n| n > 1);
    while is_shared() && start.elapsed() < REFERENCE_WAIT_LIMIT {
        thread::sleep(Duration::from_micros(100));
    }
}
