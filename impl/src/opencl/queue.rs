//! Command queues, and transfers through them.

use super::context::ContextChild;
use super::gate::call;
use super::native::ObjectKind;
use super::{Buffer, Context, Device, Event, Pod, drain};
use crate::{Error, Ownership, Result};
use cl3::command_queue::{self, CL_BLOCKING, CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE};
use cl3::types::{cl_command_queue, cl_device_id};
use leasehold_model::Object;
use std::ptr;

pub(super) const KIND: ObjectKind = ObjectKind {
    name: "OpenCL queue",
    release: (command_queue::release_command_queue, "clReleaseCommandQueue"),
    query: (command_queue::get_command_queue_data, "clGetCommandQueueInfo"),
};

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
            context.adopt(&KIND, call("clCreateCommandQueue", create)?)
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
        let raw = unsafe { context.check_import(&KIND, CL_QUEUE_CONTEXT, raw) }?;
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

    /// Copies `data` into `buffer` from element `offset` on, and waits until it is there.
    ///
    /// # Errors
    /// [`Error::WrongContext`], [`Error::OutOfRange`], or the driver's errors.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, offset: usize, data: &[T]) -> Result<()> {
        self.transfer(buffer, offset, data.len(), |start| {
            // SAFETY: the range is in the buffer, and the driver is done with `data` on return.
            // The event is a new one of this queue.
            unsafe {
                let enqueue = || {
                    command_queue::enqueue_write_buffer(
                        self.as_native(),
                        buffer.as_native(),
                        CL_BLOCKING,
                        start,
                        size_of_val(data),
                        data.as_ptr().cast(),
                        0,
                        ptr::null(),
                    )
                };
                Event::adopt(self, call("clEnqueueWriteBuffer", enqueue)?)
            }
        })
    }

    /// Fills `data` from `buffer`, from element `offset` on, and waits until it is there.
    ///
    /// # Errors
    /// [`Error::WrongContext`], [`Error::OutOfRange`], or the driver's errors.
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>, offset: usize, data: &mut [T]) -> Result<()> {
        self.transfer(buffer, offset, data.len(), |start| {
            // SAFETY: as in `write`, and any bit pattern is a valid `T`.
            unsafe {
                let enqueue = || {
                    command_queue::enqueue_read_buffer(
                        self.as_native(),
                        buffer.as_native(),
                        CL_BLOCKING,
                        start,
                        size_of_val(data),
                        data.as_mut_ptr().cast(),
                        0,
                        ptr::null(),
                    )
                };
                Event::adopt(self, call("clEnqueueReadBuffer", enqueue)?)
            }
        })
    }

    /// Checks the buffer's context and the range, calls `enqueue` with the offset in bytes, and
    /// waits for the event that it returns.
    fn transfer<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        offset: usize,
        count: usize,
        enqueue: impl FnOnce(usize) -> Result<Event>,
    ) -> Result<()> {
        self.context().check_same(buffer.object().parents().as_native())?;
        let start = buffer.byte_offset(offset, count)?;
        if count == 0 {
            // Drivers disagree on whether an empty transfer is an error.
            return Ok(());
        }
        // The wait is needed because a blocking write may return once it has staged the data,
        // before another queue could see it.
        enqueue(start)?.wait()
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
