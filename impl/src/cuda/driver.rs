//! The driver calls that Leasehold makes. None may run before `DRIVER.load()` has succeeded.

use super::dylib::{Dylib, dylib};
use super::status::{Status, status};
use crate::Result;
use cudarc::driver::DriverError;
use cudarc::driver::result::stream::{self, StreamKind};
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUresult, CUstream, CUstreamCaptureMode};
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

status!(super::DRIVER_NAME, CUresult, DriverError, name_of);

fn name_of(status: CUresult) -> Option<String> {
    DRIVER.load().ok()?;
    let mut name = std::ptr::null();
    // SAFETY: the driver is loaded, and on success gives a static string.
    unsafe {
        let is_known = sys::cuGetErrorName(status, &raw mut name).code() == 0 && !name.is_null();
        is_known.then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

/// The driver library. The required functions include those that cudarc calls on our behalf, to
/// manage contexts and to track events.
pub(super) static DRIVER: Dylib = dylib!(
    super::DRIVER_NAME,
    ["cuda", "nvcuda"],
    [
        cuInit,
        cuCtxDestroy_v2,
        cuCtxGetCurrent,
        cuCtxGetDevice,
        cuCtxGetId,
        cuCtxPopCurrent_v2,
        cuCtxPushCurrent_v2,
        cuCtxSetCurrent,
        cuDeviceGet,
        cuDeviceGetAttribute,
        cuDeviceGetCount,
        cuDevicePrimaryCtxGetState,
        cuDevicePrimaryCtxRelease_v2,
        cuDevicePrimaryCtxRetain,
        cuEventRecord,
        cuMemGetInfo_v2,
        cuStreamCreate,
        cuStreamDestroy_v2,
        cuStreamWaitEvent,
        cuThreadExchangeStreamCaptureMode,
        cuGetErrorName,
        cuStreamGetCtx
    ]
);

/// The id of `context`, or of the current context if `context` is null.
///
/// # Safety
/// `context` is null, primary, or not destroyed.
#[inline]
pub(crate) unsafe fn context_id(context: CUcontext) -> Result<u64, CUresult> {
    let mut id = 0;
    // SAFETY: the caller vouches for the context, and `id` is writable.
    match unsafe { sys::cuCtxGetId(context, &raw mut id) } {
        CUresult::CUDA_SUCCESS => Ok(id),
        status => Err(status),
    }
}

/// The free bytes on the current context's device, if the driver will say.
pub(crate) fn free_memory() -> Option<usize> {
    let _relaxed = RelaxedCapture::new().ok()?;
    cudarc::driver::result::mem_get_info().ok().map(|(free, _)| free)
}

pub(crate) fn is_current(context: CUcontext) -> bool {
    cudarc::driver::result::ctx::get_current() == Ok(Some(context))
}

/// Returns the device if `context` is its primary context. An inactive primary context is not
/// started.
///
/// # Safety
/// `context` is alive.
pub(crate) unsafe fn primary_device(context: CUcontext) -> Result<Option<CUdevice>> {
    let (mut device, mut flags, mut active, mut primary) = (0, 0, 0, null_mut());
    // SAFETY: the context is alive, each pointer is writable, and the retain is undone.
    unsafe {
        let _current = PushedContext::new(context)?;
        sys::cuCtxGetDevice(&raw mut device).check("cuCtxGetDevice")?;
        sys::cuDevicePrimaryCtxGetState(device, &raw mut flags, &raw mut active)
            .check("cuDevicePrimaryCtxGetState")?;
        if active != 0 {
            sys::cuDevicePrimaryCtxRetain(&raw mut primary, device)
                .check("cuDevicePrimaryCtxRetain")?;
            sys::cuDevicePrimaryCtxRelease_v2(device).check("cuDevicePrimaryCtxRelease")?;
        }
    }
    Ok((primary == context).then_some(device))
}

/// Whether `context` stands for a green context, which `cuCtxDestroy` refuses.
///
/// # Safety
/// `context` is alive.
pub(crate) unsafe fn is_green(context: CUcontext) -> Result<bool> {
    type Query = unsafe extern "C" fn(CUstream, *mut *mut c_void) -> c_int;
    let mut green = null_mut();
    // SAFETY: the type is CUDA's, the context is alive, and `green` is writable.
    unsafe {
        // A driver that lacks this function has no green contexts.
        let Some(query) = DRIVER.optional_function::<Query>("cuStreamGetGreenCtx") else {
            return Ok(false);
        };
        let _guards = (PushedContext::new(context)?, RelaxedCapture::new()?);
        // Only a stream can be asked. The per-thread one does not know, and the legacy one could
        // spoil a capture.
        let probe = stream::create(StreamKind::NonBlocking)?;
        let status = query(probe, &raw mut green);
        stream::destroy(probe)?;
        Ok(status == 0 && !green.is_null())
    }
}

/// Makes a context current, and restores the previous one when dropped.
pub(crate) struct PushedContext(PhantomData<*const ()>);

impl PushedContext {
    /// # Safety
    /// `context` is primary, or not destroyed.
    pub(crate) unsafe fn new(context: CUcontext) -> Result<Self> {
        // SAFETY: the caller vouches for the context.
        unsafe { sys::cuCtxPushCurrent_v2(context) }.check("cuCtxPushCurrent")?;
        Ok(Self(PhantomData))
    }
}

impl Drop for PushedContext {
    fn drop(&mut self) {
        let mut popped = null_mut();
        // SAFETY: `popped` is writable. Nothing could be done about a failure.
        unsafe { sys::cuCtxPopCurrent_v2(&raw mut popped) };
    }
}

/// Puts this thread in relaxed capture mode until dropped, so that a library's internal calls, such
/// as allocations, do not invalidate a graph capture that was begun in global mode.
pub(crate) struct RelaxedCapture {
    previous: CUstreamCaptureMode,
    _thread: PhantomData<*const ()>,
}

impl RelaxedCapture {
    #[inline]
    pub(crate) fn new() -> Result<Self> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is valid and writable.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&raw mut mode) }
            .check("cuThreadExchangeStreamCaptureMode")?;
        Ok(Self { previous: mode, _thread: PhantomData })
    }
}

impl Drop for RelaxedCapture {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the mode came from the driver. Nothing could be done about a failure.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&raw mut self.previous) };
    }
}
