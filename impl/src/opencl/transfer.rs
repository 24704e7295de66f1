//! Copies between host memory and a buffer.

use super::gate::call;
use super::{Buffer, Event, Pod, Queue};
use crate::Result;
use cl3::command_queue::{self, CL_BLOCKING};
use std::ptr;

impl Queue {
    /// Copies `data` into `buffer` from element `offset` on, and waits until it is there.
    ///
    /// # Errors
    /// [`WrongContext`](crate::Error::WrongContext), [`OutOfRange`](crate::Error::OutOfRange), or the
    /// driver's errors.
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
    /// [`WrongContext`](crate::Error::WrongContext), [`OutOfRange`](crate::Error::OutOfRange), or the
    /// driver's errors.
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
}
