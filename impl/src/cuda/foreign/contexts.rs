//! Contexts as a C caller names them: by address, or by null for the current one or else device 0's
//! primary one.
//!
//! A function that only ends or counts handles opens no context and starts none. So it is harmless for a
//! context that Leasehold has never seen or has closed, and while the process is exiting.

use super::Description;
use super::backend::Foreign;
use crate::cuda::Context;
use crate::cuda::driver;
use crate::cuda::process::{TABLE, or_sleep, with_driver};
use crate::cuda::status::Status;
use crate::cuda::stream::id_of_raw;
use crate::{CloseToken, Error, Ownership, Result, Stats};
use cudarc::driver::CudaContext;
use cudarc::driver::result::{ctx, device, primary_ctx};
use cudarc::driver::sys::{self, CUcontext, CUresult, CUstream};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// The current context, or null. Before `cuInit` there is none. The driver must be loaded.
#[inline]
pub(super) fn current() -> CUcontext {
    ctx::get_current().ok().flatten().unwrap_or_default()
}

/// Like the CUDA runtime, this retains the context for good. The thread goes on to use it, and must not
/// lose its memory to a close. Call it where the exit gate waits for it.
#[cold]
pub(super) fn start_first_primary() -> Result<Context> {
    static KEPT: OnceLock<Arc<CudaContext>> = OnceLock::new();
    let context = Context::retaining(0)?;
    if KEPT.get().is_none() {
        // If another thread has set it first, this retain is undone.
        let _ = KEPT.set(CudaContext::new(0)?);
    }
    Ok(context)
}

/// The address of a device's primary context. If that is not running, this starts and ends it.
fn primary_address(ordinal: i32) -> Result<CUcontext> {
    let device = device::get(ordinal)?;
    // SAFETY: the device is the driver's own, and the retain is undone.
    unsafe {
        let primary = primary_ctx::retain(device)?;
        primary_ctx::release(device)?;
        Ok(primary)
    }
}

/// Starts the dead context `raw`, which is current, if it is a primary one that has been reset.
fn restart(raw: CUcontext) -> Result<Context> {
    let mut hint = 0;
    // SAFETY: `hint` is writable. A driver that does not answer for a dead context leaves it alone.
    unsafe { sys::cuCtxGetDevice(&raw mut hint) };
    let others = (0..CudaContext::device_count()?).filter(|&ordinal| ordinal != hint);
    match [hint].into_iter().chain(others).find(|&ordinal| primary_address(ordinal) == Ok(raw)) {
        Some(ordinal) => Context::retaining(ordinal.unsigned_abs() as usize),
        None => Err(Error::InvalidInput { reason: "the current context has been destroyed" }),
    }
}

/// # Safety
/// `raw` is null, or alive until it is closed. If it is current, it may also be dead already.
pub(super) unsafe fn open(raw: CUcontext) -> Result<Context> {
    with_driver(|| {
        let current = current();
        let raw = if raw.is_null() { current } else { raw };
        if raw.is_null() {
            return start_first_primary();
        }
        // SAFETY: the caller vouches for a context that is not current, and null names one that is.
        match unsafe { driver::context_id(if raw == current { null_mut() } else { raw }) } {
            Err(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED) if raw == current => restart(raw),
            // SAFETY: passed on from the caller.
            id => unsafe { Context::open(raw, id, Ownership::Borrowed, None) },
        }
    })
}

/// # Safety
/// As for [`open`].
pub(super) unsafe fn open_or_sleep(raw: CUcontext) -> Result<Context> {
    // SAFETY: passed on from the caller.
    or_sleep(unsafe { open(raw) })
}

/// The context that null stands for, or null if that is not running.
fn resolve_null() -> Result<CUcontext> {
    let (current, mut flags, mut active) = (current(), 0, 0);
    if !current.is_null() {
        return Ok(current);
    }
    // SAFETY: the device is the driver's own, and both numbers are writable.
    unsafe { sys::cuDevicePrimaryCtxGetState(device::get(0)?, &raw mut flags, &raw mut active) }
        .check("cuDevicePrimaryCtxGetState")?;
    if active == 0 { Ok(null_mut()) } else { primary_address(0) }
}

/// The lives of `raw` that have not finished closing, oldest first.
fn find(raw: CUcontext) -> Result<Vec<Context>> {
    let contexts = TABLE.contexts().map_err(Error::from_core)?;
    let mut found: Vec<_> = contexts.into_iter().map(Context).collect();
    let must_ask = raw.is_null() && !found.is_empty();
    match if must_ask { with_driver(resolve_null) } else { Ok(raw) } {
        Ok(raw) => found.retain(|context| context.as_native() == raw),
        // The driver can no longer be asked, but every context is ending anyway.
        Err(Error::ShutDown) => {}
        Err(error) => return Err(error),
    }
    Ok(found)
}

/// Does what [`Context::close_timeout`] does.
///
/// # Errors
/// The same, except that it succeeds once the process is exiting.
pub fn close(context: CUcontext, timeout: Duration) -> Result<()> {
    find(context)?.iter().try_for_each(|context| match context.close_timeout(timeout) {
        Err(Error::ShutDown) => Ok(()),
        closed => closed,
    })
}

/// Does what [`Context::abandon`] does.
///
/// # Errors
/// [`Error::Forked`], or the driver's error.
pub fn abandon(context: CUcontext) -> Result<()> {
    find(context).map(|lives| lives.iter().for_each(Context::abandon))
}

/// Destroys the idle handles of one library or of all, and returns their number.
///
/// # Errors
/// Those of [`abandon`].
pub fn trim(context: CUcontext, library: Option<&Description>) -> Result<usize> {
    Ok(find_alive(context)?.map_or(0, |context| match library {
        Some(library) => context.0.trim_of_library::<Foreign>(library),
        None => context.trim(),
    }))
}

/// The counts of one library or of all, in the context's present life.
///
/// # Errors
/// Those of [`abandon`].
pub fn stats(context: CUcontext, library: Option<&Description>) -> Result<Stats> {
    Ok(find_alive(context)?.map_or_else(Stats::default, |context| match library {
        Some(library) => context.0.stats_of_library::<Foreign>(library).map_error(Error::from_core),
        None => context.stats(),
    }))
}

fn find_alive(raw: CUcontext) -> Result<Option<Context>> {
    Ok(find(raw)?.pop().filter(|context| context.0.check_alive()))
}

/// Does what [`Context::on_close`] does.
///
/// # Errors
/// The same, and those of opening the context.
///
/// # Safety
/// `context` is null, or alive until it is closed.
pub unsafe fn on_close(
    context: CUcontext,
    callback: impl FnOnce() + Send + 'static,
) -> Result<CloseToken> {
    // SAFETY: passed on from the caller.
    unsafe { open_or_sleep(context) }?.on_close(callback)
}

/// Frees the handles of a raw stream for other streams, in whichever context it has any.
///
/// # Errors
/// [`Error::Forked`].
pub fn stream_done(stream: CUstream) -> Result<()> {
    let contexts = TABLE.contexts().map_err(Error::from_core)?;
    contexts.iter().for_each(|context| context.stream_done(id_of_raw(stream)));
    Ok(())
}
