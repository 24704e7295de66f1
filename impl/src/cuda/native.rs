//! A CUDA context as the core sees it.

use super::driver::{self, PushedContext};
use super::status::{Status, status_error};
use crate::{Error, Result};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUresult};
use leasehold_model::{Identity, Native};
use std::ptr::null_mut;
use std::sync::Arc;

/// One life of a context.
///
/// The core calls these methods only before the entry has closed (Ordered). Until then `raw` may
/// be named: a cudarc context is kept by its [`CudarcKeepAlive`], and an import by its caller's promise.
pub(crate) struct NativeContext {
    pub(crate) raw: CUcontext,
    pub(crate) id: u64,
    /// For an owned import: the device, if what we own is a retain of its primary context.
    pub(crate) retained_device: Option<CUdevice>,
}

// SAFETY: the pointer is only a name, which the driver accepts from any thread.
unsafe impl Send for NativeContext {}
// SAFETY: as above, and nothing here changes.
unsafe impl Sync for NativeContext {}

impl NativeContext {
    pub(crate) fn identity(&self) -> Identity {
        Identity { address: self.raw.addr(), life: self.id }
    }

    #[inline]
    fn is_current(&self) -> bool {
        // SAFETY: null names the current context.
        unsafe { driver::context_id(null_mut()) == Ok(self.id) }
    }

    #[inline(never)]
    fn make_current(&self) -> Result<()> {
        // SAFETY: see `NativeContext`.
        unsafe { sys::cuCtxSetCurrent(self.raw) }.check("cuCtxSetCurrent")?;
        // SAFETY: null names the current context.
        match unsafe { driver::context_id(null_mut()) } {
            Ok(id) if id == self.id => Ok(()),
            Ok(_) => Err(Error::Closed),
            Err(status) => Err(status_error(status, Some("cuCtxGetId"))),
        }
    }
}

impl Native for NativeContext {
    type Error = Error;

    fn release(&self) -> Result<()> {
        // SAFETY: the core releases an owned context once, after its handles (Owned).
        unsafe {
            match self.retained_device {
                Some(device) => {
                    sys::cuDevicePrimaryCtxRelease_v2(device).check("cuDevicePrimaryCtxRelease")
                }
                None => sys::cuCtxDestroy_v2(self.raw).check("cuCtxDestroy"),
            }
        }
    }

    /// A reset ends a primary context's life, but not its retains.
    fn abandon(&self) {
        if self.retained_device.is_some() {
            drop(self.release());
        }
    }

    /// One call shows both that this context is current and that nobody has reset it.
    #[inline]
    fn enter(&self) -> Result<()> {
        if self.is_current() { Ok(()) } else { self.make_current() }
    }

    /// Asking for the current id fails on a thread with no context, which sanitizers report.
    fn enter_cold(&self) -> Result<()> {
        self.make_current()
    }

    fn is_alive(&self) -> bool {
        // SAFETY: see `NativeContext`.
        match unsafe { driver::context_id(self.raw) } {
            Ok(id) => id == self.id,
            // Any other failure, such as a sticky error, leaves the handles to be destroyed.
            Err(status) => !matches!(
                status,
                CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED
                    | CUresult::CUDA_ERROR_INVALID_CONTEXT
                    | CUresult::CUDA_ERROR_DEINITIALIZED
                    | CUresult::CUDA_ERROR_NOT_INITIALIZED
            ),
        }
    }
}

/// Keeps a cudarc context until its entry has closed.
pub(crate) struct CudarcKeepAlive(pub(crate) Option<Arc<CudaContext>>);

impl Drop for CudarcKeepAlive {
    fn drop(&mut self) {
        let Some(last) = self.0.take().and_then(Arc::into_inner) else { return };
        // cudarc binds a context as it drops it. A push gives it a stack entry of its own to bind.
        let (raw, primary) = (last.cu_ctx(), last.is_primary());
        // SAFETY: `last` keeps the context.
        let pushed =
            (!driver::is_current(raw)).then(|| unsafe { PushedContext::new(raw) }.ok()).flatten();
        drop(last);
        if !primary {
            // `cuCtxDestroy` has popped it.
            std::mem::forget(pushed);
        }
    }
}
