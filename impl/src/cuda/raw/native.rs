//! Implements the core's `Native` trait for a CUDA context.

use super::driver::{self, Device, RawContext, Status, context_id, driver, failure};
use super::stream;
use super::thread::{PushedContext, RelaxedCapture};
use crate::{Error, Ownership, Result, call_driver};
use leasehold_model::{Identity, Native};
use std::any::Any;
use std::ptr::null_mut;
use std::sync::Weak;

/// A reference that dies with a context which its user owns.
pub(crate) type Watch = Weak<dyn Any + Send + Sync>;

/// A CUDA context, from its creation until it is destroyed or reset. The driver reuses addresses,
/// and a reset primary context keeps its own, so only `id` tells it from a later context.
#[derive(Debug)]
pub struct NativeContext {
    raw: RawContext,
    id: u64,
    /// The device, if this is a primary context and Leasehold owns one retain of it.
    retained_device: Option<Device>,
    watch: Option<Watch>,
}

// SAFETY: the pointer is never dereferenced, and the driver accepts it from any thread.
unsafe impl Send for NativeContext {}
// SAFETY: as for `Send`, and no field is ever modified.
unsafe impl Sync for NativeContext {}

// The watched value is only ever asked whether it is alive, which a panic cannot leave half done.
impl std::panic::RefUnwindSafe for NativeContext {}
impl std::panic::UnwindSafe for NativeContext {}

impl NativeContext {
    /// `id` is what `cuCtxGetId` has just answered for `raw`.
    ///
    /// # Safety
    /// The value is given to the table and to nothing else, so that the trait methods of it and of
    /// its libraries are called only as the core's guarantees allow. `raw` may be passed to the
    /// driver until that context has closed, or `watch` has died. If it is owned, nobody else releases it.
    pub(super) unsafe fn new(
        raw: RawContext,
        id: Result<u64, Status>,
        ownership: Ownership,
        watch: Option<Watch>,
    ) -> Result<Self> {
        let id = id.map_err(|status| failure(status, "cuCtxGetId"))?;
        let retained_device = match ownership {
            // SAFETY: `cuCtxGetId` has just accepted the context, and the caller keeps it alive.
            Ownership::Owned if unsafe { is_green(raw) }? => {
                let reason =
                    "a green context cannot be owned: borrow it, and destroy it after the close";
                return Err(Error::InvalidInput { reason });
            }
            // SAFETY: as above.
            Ownership::Owned => unsafe { primary_device(raw) }?,
            Ownership::Borrowed => None,
        };
        Ok(Self { raw, id, retained_device, watch })
    }

    /// The driver's name for it. After a close it may dangle.
    #[inline]
    pub fn raw(&self) -> RawContext {
        self.raw
    }

    pub(super) fn identity(&self) -> Identity {
        Identity { address: self.raw.addr(), life: self.id }
    }

    #[inline]
    pub(super) fn is_current(&self) -> bool {
        // SAFETY: null stands for the current context.
        unsafe { context_id(null_mut()) == Ok(self.id) }
    }

    #[inline(never)]
    fn make_current(&self) -> Result<()> {
        // SAFETY: `raw` is valid until the context has closed; see `new`.
        unsafe { call_driver!(cuCtxSetCurrent(self.raw)) }?;
        // SAFETY: null stands for the current context.
        match unsafe { context_id(null_mut()) } {
            Ok(id) if id == self.id => Ok(()),
            Ok(_) => Err(Error::Closed),
            Err(status) => Err(failure(status, "cuCtxGetId")),
        }
    }
}

impl Native for NativeContext {
    type Error = Error;

    fn release(&self) -> Result<()> {
        // SAFETY: the core releases an owned context once, after its handles (guarantee Owned).
        unsafe {
            match self.retained_device {
                Some(device) => call_driver!(cuDevicePrimaryCtxRelease_v2(device)),
                None => call_driver!(cuCtxDestroy_v2(self.raw)),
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

    fn owner(&self) -> Option<Watch> {
        self.watch.clone()
    }

    fn is_alive(&self) -> bool {
        // SAFETY: `raw` is valid until the context has closed; see `new`.
        match unsafe { context_id(self.raw) } {
            Ok(id) => id == self.id,
            // After any other failure, such as a sticky error, the context still exists and its
            // handles must be destroyed.
            Err(status) => !matches!(
                status,
                driver::CONTEXT_IS_DESTROYED
                    | driver::INVALID_CONTEXT
                    | driver::DEINITIALIZED
                    | driver::NOT_INITIALIZED
            ),
        }
    }
}

/// The address of a device's primary context. If that is not running, this starts and ends it.
pub fn primary_address(device: Device) -> Result<RawContext> {
    let mut primary = null_mut();
    // SAFETY: `primary` is writable, and the retain is undone.
    unsafe {
        call_driver!(cuDevicePrimaryCtxRetain(&raw mut primary, device))?;
        call_driver!(cuDevicePrimaryCtxRelease_v2(device)).map(|()| primary)
    }
}

/// A device's primary context, or null if that is not running.
pub fn running_primary(device: Device) -> Result<RawContext> {
    let (mut flags, mut active) = (0, 0);
    // SAFETY: both numbers are writable.
    unsafe { call_driver!(cuDevicePrimaryCtxGetState(device, &raw mut flags, &raw mut active)) }?;
    if active == 0 { Ok(null_mut()) } else { primary_address(device) }
}

/// Returns the device if `context` is its primary context.
///
/// # Safety
/// `context` is alive.
pub unsafe fn primary_device(context: RawContext) -> Result<Option<Device>> {
    let mut device = 0;
    // SAFETY: the context is alive, and `device` is writable.
    unsafe {
        let _current = PushedContext::new(context)?;
        call_driver!(cuCtxGetDevice(&raw mut device))?;
    }
    Ok((running_primary(device)? == context).then_some(device))
}

/// Whether `context` stands for a green context, which `cuCtxDestroy` refuses.
///
/// # Safety
/// `context` is alive.
unsafe fn is_green(context: RawContext) -> Result<bool> {
    let Some(query) = driver()?.cuStreamGetGreenCtx else { return Ok(false) };
    let mut green = null_mut();
    // SAFETY: the context is alive, `green` is writable, and nobody else sees the stream.
    unsafe {
        let _guards = (PushedContext::new(context)?, RelaxedCapture::new()?);
        // Only a stream can be asked. The per-thread one does not know, and the legacy one could
        // spoil a capture.
        let probe = stream::create()?;
        let status = query(probe, &raw mut green);
        stream::destroy(probe)?;
        Ok(status == 0 && !green.is_null())
    }
}
