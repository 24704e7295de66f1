//! cuDNN handles.

use super::dylib::Dylib;
use super::status::{Status, status};
use super::{Lease, Library, Prepare};
use crate::Result;
use cudarc::cudnn::result::CudnnError;
use cudarc::cudnn::sys::{self, cudnnHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::ptr::null_mut;
use std::sync::Arc;

status!("cuDNN", sys::cudnnStatus_t, CudnnError);

static DYLIB: Dylib =
    Dylib::new(Cudnn::NAME, &["cudnn"], &["cudnnCreate", "cudnnDestroy", "cudnnSetStream"]);

/// Leases a cuDNN handle that is bound to `stream`, from any thread and with no set-up.
///
/// [`Lease::handle`] and [`Lease::call`] lend it to cudarc's `cudnn::sys` functions.
///
/// # Errors
/// [`Error::MissingLibrary`](crate::Error::MissingLibrary) without cuDNN, and those of
/// [`Context::of`](super::Context::of) and [`Context::lease`](super::Context::lease).
#[inline]
pub fn cudnn(stream: &Arc<CudaStream>) -> Result<Lease<Cudnn>> {
    super::lease(stream)
}

/// cuDNN. A handle's only setting is its stream.
#[derive(Debug)]
pub enum Cudnn {}

// SAFETY: cuDNN only forbids two threads from using a handle at once, and rebinds or destroys a
// handle without using its old stream.
unsafe impl Library for Cudnn {
    const NAME: &'static str = "cuDNN";
    const DEVICE_MEMORY: usize = 8 << 20;
    type Key = ();
    type Handle = cudnnHandle_t;

    unsafe fn create((): &()) -> Result<cudnnHandle_t> {
        DYLIB.load()?;
        let mut handle = null_mut();
        // SAFETY: a context is current, and `handle` is writable.
        unsafe { sys::cudnnCreate(&raw mut handle) }.check("cudnnCreate")?;
        Ok(handle)
    }

    unsafe fn prepare(handle: &mut cudnnHandle_t, stream: CUstream, _: Prepare) -> Result<()> {
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        unsafe { sys::cudnnSetStream(*handle, stream.cast()) }.check("cudnnSetStream")
    }

    unsafe fn destroy(handle: cudnnHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { sys::cudnnDestroy(handle) }.check("cudnnDestroy")
    }
}
