//! Device memory with an element type.

use super::context::ContextChild;
use super::gate::call;
use super::status::require;
use super::{Context, Pod, kind};
use crate::{Error, Ownership, Result};
use cl3::memory::{self, CL_MEM_CONTEXT, CL_MEM_OBJECT_BUFFER, CL_MEM_SIZE, CL_MEM_TYPE};
use cl3::types::{cl_mem, cl_mem_object_type};
use leasehold_model::Object;
use std::marker::PhantomData;

/// An array of `T` in a context, which it holds. Clones refer to the same memory.
///
/// A device can write any bits, so `T` is [`Pod`]. If two queues use a buffer at once and one
/// writes to it, all its values are unspecified; Rust never holds a reference into the memory.
///
/// ```
/// # use leasehold::opencl::*;
/// fn flags(context: &Context) { Buffer::new(context, &[1_u8]); }
/// ```
/// ```compile_fail,E0277
/// # use leasehold::opencl::*;
/// fn flags(context: &Context) { Buffer::new(context, &[true]); }
/// ```
#[derive(Clone, Debug)]
pub struct Buffer<T> {
    object: ContextChild,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

impl<T> Buffer<T> {
    pub(super) fn object(&self) -> &ContextChild {
        &self.object
    }
}

impl<T: Pod> Buffer<T> {
    /// Creates a buffer that starts as a copy of `data`, so no read ever finds it uninitialised.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] if `data` has no bytes, or the driver's errors.
    pub fn new(context: &Context, data: &[T]) -> Result<Self> {
        let size = size_of_val(data);
        require(size > 0, "a buffer cannot be empty")?;
        let flags = memory::CL_MEM_READ_WRITE | memory::CL_MEM_COPY_HOST_PTR;
        // SAFETY: the driver only reads `data`, and only during the call. The buffer is new, so its
        // reference is ours to give up.
        let object = unsafe {
            let host = data.as_ptr().cast_mut().cast();
            let create = || memory::create_buffer(context.as_native(), flags, size, host);
            context.adopt(&kind::BUFFER, call("clCreateBuffer", create)?)
        }?;
        Ok(Self { object, len: data.len(), element: PhantomData })
    }

    /// Wraps a buffer or sub-buffer of `context`.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::WrongContext`], or the driver's errors.
    /// [`Error::InvalidInput`] for an image or pipe, or a size that is no whole number of `T`.
    ///
    /// # Safety
    /// See [importing](super#importing). Also, no element is read before it has been written. Host
    /// memory behind the buffer outlives it, and has no Rust reference to it while it is in use.
    pub unsafe fn from_native(
        context: &Context,
        raw: cl_mem,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live memory object, and gives up a reference if it is
        // owned.
        let raw = unsafe { context.check_import(&kind::BUFFER, CL_MEM_CONTEXT, raw) }?;
        let is_buffer = raw.query_value::<cl_mem_object_type>(CL_MEM_TYPE)? == CL_MEM_OBJECT_BUFFER;
        require(is_buffer, "the memory object is not a buffer")?;
        let size: usize = raw.query_value(CL_MEM_SIZE)?;
        let whole = size.checked_rem(size_of::<T>()) == Some(0);
        require(whole, "the buffer's size is not a whole number of elements")?;
        let object = Object::new(raw, ownership, context.clone());
        Ok(Self { object, len: size / size_of::<T>(), element: PhantomData })
    }

    /// The raw buffer, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_mem {
        self.object.native().pointer()
    }

    /// The number of elements, which is never zero.
    #[must_use]
    #[expect(clippy::len_without_is_empty, reason = "OpenCL has no empty buffers")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Converts `offset` from elements to bytes, after checking that `count` elements fit there.
    pub(super) fn byte_offset(&self, offset: usize, count: usize) -> Result<usize> {
        match offset.checked_add(count) {
            Some(end) if end <= self.len => Ok(offset * size_of::<T>()),
            _ => Err(Error::OutOfRange { offset, count, len: self.len }),
        }
    }
}
