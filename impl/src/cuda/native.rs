//! Implements the core's `Native` trait for a CUDA context.

use super::driver::{self, PushedContext};
use super::status::{Status, status_error};
use crate::{Error, Ownership, Result};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUresult};
use leasehold_model::{Identity, Native};
use std::any::Any;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

/// A CUDA context, from its creation until it is destroyed or reset. The driver reuses addresses,
/// and a reset primary context keeps its own, so only `id` tells it from a later context.
pub(crate) struct NativeContext {
    raw: CUcontext,
    id: u64,
    /// The device, if this is a primary context and Leasehold owns one retain of it.
    retained_device: Option<CUdevice>,
    /// A cudarc context that ends when its user drops it.
    watched: Option<Weak<CudaContext>>,
}

// SAFETY: the pointer is never dereferenced, and the driver accepts it from any thread.
unsafe impl Send for NativeContext {}
// SAFETY: as for `Send`, and no field is ever modified.
unsafe impl Sync for NativeContext {}

impl NativeContext {
    /// `id` is what `cuCtxGetId` has just answered for `raw`.
    ///
    /// # Safety
    /// The value is given to the table and to nothing else, so that the trait methods of it and of
    /// its libraries are called only as the core's guarantees allow. `raw` may be passed to the
    /// driver until that context has closed. If it is owned, nobody else releases it.
    pub(crate) unsafe fn new(
        raw: CUcontext,
        id: Result<u64, CUresult>,
        ownership: Ownership,
    ) -> Result<Self> {
        let id = id.map_err(|status| status_error(status, Some("cuCtxGetId")))?;
        let retained_device = match ownership {
            // SAFETY: `cuCtxGetId` has just accepted the context, and the caller keeps it alive.
            Ownership::Owned if unsafe { driver::is_green(raw) }? => {
                let reason =
                    "a green context cannot be owned: borrow it, and destroy it after the close";
                return Err(Error::InvalidInput { reason });
            }
            // SAFETY: as above.
            Ownership::Owned => unsafe { driver::primary_device(raw) }?,
            Ownership::Borrowed => None,
        };
        Ok(Self { raw, id, retained_device, watched: None })
    }

    /// A cudarc context that is not kept alive. The core upgrades the weak reference before it calls
    /// the driver of its own accord, and a lease has the context through its stream.
    ///
    /// # Safety
    /// The value is given to the table as borrowed, and to nothing else.
    pub(crate) unsafe fn watching(cuda: &Arc<CudaContext>) -> Result<Self> {
        let raw = cuda.cu_ctx();
        // SAFETY: the `Arc` keeps the context alive now, and later it is kept as said above.
        let native = unsafe { Self::new(raw, driver::context_id(raw), Ownership::Borrowed) }?;
        Ok(Self { watched: Some(Arc::downgrade(cuda)), ..native })
    }

    pub(crate) fn watched(&self) -> Option<Arc<CudaContext>> {
        self.watched.as_ref()?.upgrade()
    }

    #[inline]
    pub(crate) fn raw(&self) -> CUcontext {
        self.raw
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity { address: self.raw.addr(), life: self.id }
    }

    #[inline]
    fn is_current(&self) -> bool {
        // SAFETY: null stands for the current context.
        unsafe { driver::context_id(null_mut()) == Ok(self.id) }
    }

    #[inline(never)]
    fn make_current(&self) -> Result<()> {
        // SAFETY: `raw` is valid until the context has closed; see `new`.
        unsafe { sys::cuCtxSetCurrent(self.raw) }.check("cuCtxSetCurrent")?;
        // SAFETY: null stands for the current context.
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
        // SAFETY: the core releases an owned context once, after its handles (guarantee Owned).
        unsafe {
            match self.retained_device {
                Some(device) => {
                    sys::cuDevicePrimaryCtxRelease_v2(device).check("cuDevicePrimaryCtxRelease")
                }
                None => sys::cuCtxDestroy_v2(self.raw).check("cuCtxDestroy"),
            }
        }
    }

    /// A reset leaves a primary context's retain count unchanged, so our retain must still be
    /// released.
    fn abandon(&self) {
        if self.retained_device.is_some() {
            drop(self.release());
        }
    }

    /// Makes this context current. If it already is, one `cuCtxGetId` confirms both that and that
    /// it has not been reset.
    #[inline]
    fn enter(&self) -> Result<()> {
        if self.is_current() { Ok(()) } else { self.make_current() }
    }

    /// The core calls this before `enter` when the thread may have no current context. `enter`
    /// begins with a `cuCtxGetId` that would fail on such a thread, and sanitizers report that
    /// failure.
    fn enter_cold(&self) -> Result<()> {
        self.make_current()
    }

    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.watched.clone().map(|cuda| cuda as _)
    }

    fn is_alive(&self) -> bool {
        // SAFETY: `raw` is valid until the context has closed; see `new`.
        match unsafe { driver::context_id(self.raw) } {
            Ok(id) => id == self.id,
            // After any other failure, such as a sticky error, the context still exists and its
            // handles must be destroyed.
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

/// Keeps a cudarc context alive. The core drops this once the context has closed.
pub(crate) struct CudarcKeepAlive(pub(crate) Option<Arc<CudaContext>>);

impl Drop for CudarcKeepAlive {
    fn drop(&mut self) {
        let Some(last) = self.0.take().and_then(Arc::into_inner) else { return };
        // cudarc's drop makes the context current, which would replace the top of this thread's
        // context stack. Pushing the context first preserves the caller's.
        let (raw, primary) = (last.cu_ctx(), last.is_primary());
        // SAFETY: `last` keeps the context alive.
        let pushed =
            (!driver::is_current(raw)).then(|| unsafe { PushedContext::new(raw) }.ok()).flatten();
        drop(last);
        if !primary {
            // cudarc has called `cuCtxDestroy`, which already popped the context.
            std::mem::forget(pushed);
        }
    }
}
