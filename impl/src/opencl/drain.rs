//! Keeps a sub-device alive until the driver has finished with it.
//!
//! PoCL 3.1, an OpenCL driver for CPUs, frees a sub-device as soon as it is released, even while a
//! queue has commands for it. Its threads also read the device as they clean up after a command,
//! when `clFinish` has already returned. So in a context with a sub-device, an owned queue and an
//! owned context each wait before they are released.

use super::gate::call_in_drop;
use super::native::NativeObject;
use super::{Device, kind};
use crate::{Ownership, Result};
use cl3::command_queue::{enqueue_marker_with_wait_list, flush};
use cl3::context::CL_CONTEXT_REFERENCE_COUNT;
use cl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};
use cl3::types::{cl_int, cl_uint};
use leasehold_model::{Native, Object};
use std::time::{Duration, Instant};
use std::{ptr, thread};

/// Limits each wait. Other code may never release its references, and a queue may be dropped in a
/// callback on the very thread that would run its commands.
const WAIT_LIMIT: Duration = Duration::from_secs(1);

/// If `object` is owned and one of `devices` is a sub-device, registers `wait` to run just before
/// the object is released. Call this before any other callback is registered on `object`.
pub(super) fn wait_before_release<P>(
    object: &Object<NativeObject, P>,
    ownership: Ownership,
    devices: &[Device],
    wait: fn(&NativeObject, &[Device]),
) {
    if ownership == Ownership::Owned && devices.iter().any(Device::is_sub_device) {
        let (raw, devices) = (object.native().clone(), devices.to_vec());
        // Registering cannot fail on a new object. The oldest callback runs last, so this one comes
        // directly before the release (guarantee Ordered).
        drop(object.on_close(move || wait(&raw, &devices)));
    }
}

/// Waits for the queue's commands. If they do not end in time, the devices get a reference that is
/// never released.
pub(super) fn wait_for_commands(queue: &NativeObject, devices: &[Device]) {
    if commands_end(queue) != Ok(true) {
        for device in devices {
            // SAFETY: the device is alive. This runs in a drop, which cannot report a failure.
            let retain = || unsafe { cl3::device::retain_device(device.as_native()) };
            drop(call_in_drop("clRetainDevice", retain));
        }
    }
}

fn commands_end(queue: &NativeObject) -> Result<bool> {
    let queue = queue.pointer_of_kind(&kind::QUEUE);
    // SAFETY: the queue is alive. The event is new, and is released once, as its last use.
    let marker = unsafe {
        let enqueue = || enqueue_marker_with_wait_list(queue, 0, ptr::null());
        NativeObject::new(&kind::EVENT, call_in_drop("clEnqueueMarkerWithWaitList", enqueue)?)
    }?;
    let status = || marker.query_value::<cl_int>(CL_EVENT_COMMAND_EXECUTION_STATUS);
    // A command that has failed has a negative status.
    let ended = call_in_drop("clFlush", || flush(queue))
        .and_then(|()| poll(|| Ok(status()? <= CL_COMPLETE)));
    marker.release().and(ended)
}

/// Waits until ours is the only reference to the context. The driver's threads hold others, through
/// events and queues, while they clean up.
pub(super) fn wait_for_references(context: &NativeObject) {
    drop(poll(|| Ok(context.query_value::<cl_uint>(CL_CONTEXT_REFERENCE_COUNT)? <= 1)));
}

/// Says whether `is_done` came true in time.
fn poll(is_done: impl Fn() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_done()? {
        if start.elapsed() >= WAIT_LIMIT {
            return Ok(false);
        }
        thread::sleep(Duration::from_micros(100));
    }
    Ok(true)
}
