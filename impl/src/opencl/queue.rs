//! Command queues.

use super::context::ContextChild;
use super::gate::call;
use super::{Context, Device, drain, kind};
use crate::{Error, Ownership, Result};
use cl3::command_queue::{self, CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE};
use cl3::types::{cl_command_queue, cl_device_id};
use leasehold_model::Object;

/// A command queue, which holds its context. Dropping the last clone does not wait for its
/// commands, unless the queue is owned and the context has a sub-device. The PoCL driver could
/// otherwise free the sub-device while the commands run. That wait ends after a second, and the
/// sub-device is then never freed.
///
/// Transfers block, so the driver never uses a slice after its borrow has ended.
#[derive(Clone, Debug)]
pub struct Queue(ContextChild);

impl Queue {
    /// Creates a queue that runs its commands in order on `device`.
    ///
    /// # Errors
    /// [`Error::WrongContext`] if `device` is not one of the context's, or the driver's errors.
    pub fn new(context: &Context, device: &Device) -> Result<Self> {
        let device = device.as_native();
        if !context.devices().iter().any(|own| own.as_native() == device) {
            return Err(Error::WrongContext);
        }
        // SAFETY: the device belongs to the context, which keeps it alive. The queue is new, so its
        // reference is ours to give up.
        let object = unsafe {
            let create = || command_queue::create_command_queue(context.as_native(), device, 0);
            context.adopt(&kind::QUEUE, call("clCreateCommandQueue", create)?)
        }?;
        // SAFETY: `adopt` has just made an owned object of the new queue.
        Ok(unsafe { Self::wrap(object, Ownership::Owned) })
    }

    /// # Safety
    /// `object` is a queue of its parent context. It was made with this `ownership`, and has no
    /// close callback yet.
    unsafe fn wrap(object: ContextChild, ownership: Ownership) -> Self {
        drain::wait_before_release(
            &object,
            ownership,
            object.parents().devices(),
            drain::wait_for_commands,
        );
        Self(object)
    }

    /// Wraps a host queue of `context`. If it runs out of order, the caller orders its commands.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::WrongContext`], or the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing).
    pub unsafe fn from_native(
        context: &Context,
        raw: cl_command_queue,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live queue, and gives up a reference if it is owned.
        let raw = unsafe { context.check_import(&kind::QUEUE, CL_QUEUE_CONTEXT, raw) }?;
        let object = Object::new(raw, ownership, context.clone());
        // SAFETY: the object is new, and its context was checked above. The caller promises that
        // it is a queue.
        Ok(unsafe { Self::wrap(object, ownership) })
    }

    /// The raw queue, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_command_queue {
        self.0.native().pointer()
    }

    /// Waits for every command so far.
    ///
    /// # Errors
    /// The driver's errors.
    pub fn finish(&self) -> Result<()> {
        call("clFinish", || command_queue::finish(self.as_native()))
    }

    pub(super) fn device(&self) -> Result<cl_device_id> {
        self.0.native().query_object(CL_QUEUE_DEVICE)
    }

    pub(super) fn context(&self) -> &Context {
        self.0.parents()
    }
}
