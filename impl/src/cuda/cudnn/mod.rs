//! cuDNN handles.

mod wrapper;

use super::dylib::{Dylib, call_library, dylib};
use super::forms::Wrapping;
use super::status::status;
use super::{Lease, Library, Prepare};
use crate::raw::cover_new_libraries;
use crate::{Error, Result};
use cudarc::cudnn::result::CudnnError;
use cudarc::cudnn::sys::{self, cudnnHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

status!("cuDNN", sys::cudnnStatus_t, CudnnError, name_of);

fn name_of(status: sys::cudnnStatus_t) -> Option<String> {
    DYLIB.load().ok()?;
    // SAFETY: the library is loaded, and gives a static string for any number.
    Some(unsafe { CStr::from_ptr(sys::cudnnGetErrorString(status)) }.to_string_lossy().into_owned())
}

pub(super) static DYLIB: Dylib = dylib!(
    Cudnn::NAME,
    ["cudnn"],
    [cudnnCreate, cudnnDestroy, cudnnSetStream, cudnnGetVersion, cudnnGetErrorString]
);

/// cuDNN 8 has the same functions as 9, but other statuses and enums than cudarc's bindings.
fn load() -> Result<()> {
    DYLIB.load()?;
    // SAFETY: the library is loaded, and that is the function's type.
    let version = unsafe {
        let direct =
            DYLIB.optional_function::<unsafe extern "system" fn() -> usize>("cudnnGetVersion");
        direct.map_or_else(|| sys::cudnnGetVersion(), |version| version())
    };
    if version >= 9_00_00 {
        return Ok(());
    }
    let (major, minor) = (version / 1000, version / 100 % 10);
    let detail = format!("the library that was found is version {major}.{minor}, and 9 is needed");
    Err(Error::MissingLibrary { library: Cudnn::NAME, detail })
}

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
    const NAME: &'static str = "cuDNN";
    const DEVICE_MEMORY: usize = 8 << 20;
    const CARRIES_CAPTURE: bool = true;
    const WRAPPING: Wrapping<cudnnHandle_t> =
        // SAFETY: the caller has a live context current.
        Wrapping::Opaque { raw: || unsafe { Self::create(&()) }, wrapper: wrapper::create };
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
