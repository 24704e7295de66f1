//! cuDNN handles.

pub(super) mod loading;
mod pooled;
mod wrapper;

use super::dylib::call_library;
use super::wrapping::Wrapping;
use super::{Lease, Library, Prepare};
use crate::Result;
use crate::raw::cover_new_libraries;
use cudarc::cudnn::sys::{self, cudnnHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use loading::{DYLIB, load};
use std::ptr::null_mut;
use std::sync::Arc;

/// Leases a cuDNN handle that is bound to `stream`, from any thread and with no set-up.
///
/// [`Lease::handle`] and [`Lease::call`] lend it to cudarc's `cudnn::sys` functions.
///
/// ```no_run
/// # use leasehold::cudarc::cudnn::sys::cudnnTensorDescriptor_t;
/// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>, shape: cudnnTensorDescriptor_t, y: *mut std::ffi::c_void) -> leasehold::Result<()> {
/// use leasehold::cudarc::cudnn::sys::cudnnScaleTensor;
///
/// let half = 0.5_f32;
/// leasehold::cudnn(stream)?
///     // SAFETY: `y` is a tensor of `f32` on the device, which `shape` describes.
///     .call(|&handle| unsafe { cudnnScaleTensor(handle, shape, y, (&raw const half).cast()) })?
///     .result()?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`Error::MissingLibrary`](crate::Error::MissingLibrary) without cuDNN 9, and those of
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
    const NAME: &'static str = loading::NAME;
    const DEVICE_MEMORY: usize = 8 << 20;
    const CARRIES_CAPTURE: bool = true;
    const WRAPPING: Wrapping<cudnnHandle_t> =
        // SAFETY: the caller has a live context current.
        Wrapping::Opaque { raw: || unsafe { Self::create(&()) }, wrapper: pooled::create };
    type Key = ();
    type Handle = cudnnHandle_t;

    fn code() -> Option<*const ()> {
        Some(DYLIB.code())
    }

    unsafe fn create((): &()) -> Result<cudnnHandle_t> {
        load()?;
        let mut handle = null_mut();
        let place = &raw mut handle;
        // SAFETY: a context is current, and `handle` is writable.
        unsafe { call_library!(cudnnCreate(place)) }?;
        Ok(handle)
    }

    unsafe fn prepare(handle: &mut cudnnHandle_t, stream: CUstream, _: Prepare) -> Result<()> {
        // cuDNN loads its parts during the first routines that need them.
        cover_new_libraries();
        let (handle, stream): (_, sys::cudaStream_t) = (*handle, stream.cast());
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        unsafe { call_library!(cudnnSetStream(handle, stream)) }
    }

    unsafe fn destroy(handle: cudnnHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { call_library!(cudnnDestroy(handle)) }
    }
}
