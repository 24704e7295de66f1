//! Keeps a sub-device until the driver has finished with it.
//!
//! PoCL 3.1 frees a sub-device at its release, even while a queue has commands for it. Its threads
//! also read the device as they tidy up after a command, when `clFinish` has already returned. So
//! in a context with a sub-device, the last drops of an owned queue and of the context wait.

use super::Device;
use super::native::NativeObject;
use crate::Ownership;
use cl3::context::CL_CONTEXT_REFERENCE_COUNT;
use cl3::types::cl_uint;
use leasehold_model::Object;
use std::thread;
use std::time::{Duration, Instant};

/// Ends the wait for references that are not the driver's, but other code's.
const REFERENCE_WAIT_LIMIT: Duration = Duration::from_secs(1);

/// Has `wait` run just before the release of an object that is new, if `devices` need that.
pub(super) fn wait_before_release<P>(
    object: &Object<NativeObject, P>,
    ownership: Ownership,
    devices: &[Device],
    wait: fn(&NativeObject),
) {
    if ownership == Ownership::Owned && devices.iter().any(Device::is_sub_device) {
        let raw = object.native().clone();
        // A new object cannot refuse a callback, and its oldest runs last (Ordered).
        drop(object.on_close(move || wait(&raw)));
    }
}

pub(super) fn wait_for_commands(queue: &NativeObject) {
    // A drop has nobody to tell of a failure.
    let _ = cl3::command_queue::finish(queue.pointer());
}

/// The driver's threads hold the context, through events and queues, while they tidy up.
pub(super) fn wait_for_references(context: &NativeObject) {
    let start = Instant::now();
    let is_shared =
        || context.query_value::<cl_uint>(CL_CONTEXT_REFERENCE_COUNT).is_ok_and(|n| n > 1);
    while is_shared() && start.elapsed() < REFERENCE_WAIT_LIMIT {
        thread::sleep(Duration::from_micros(100));
    }
}
