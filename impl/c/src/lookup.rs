//! Contexts as a C caller names them: by address, or by null for the current one or else device 0's
//! primary one.

use leasehold::raw::contexts::{self, Context, Retained, TABLE, device, from_core, with_driver};
use leasehold::raw::driver::{CONTEXT_IS_DESTROYED, RawContext, context_id};
use leasehold::raw::native::{primary_address, running_primary};
use leasehold::raw::thread::current;
use leasehold::{Error, Ownership, Result, call_driver};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Like the CUDA runtime, this retains the context for good. The thread goes on to use it, and must not
/// lose its memory to a close. Call it where the exit gate waits for it.
#[cold]
pub(crate) fn start_first_primary() -> Result<Context> {
    static KEPT: OnceLock<Retained> = OnceLock::new();
    let context = contexts::open_primary(0)?;
    if KEPT.get().is_none() {
        // If another thread has set it first, this retain is undone.
        let _ = KEPT.set(Retained::new(0)?);
    }
    Ok(context)
}

/// Starts the dead context `raw`, which is current, if it is a primary one that has been reset.
fn restart(raw: RawContext) -> Result<Context> {
    let mut hint = 0;
    // SAFETY: `hint` is writable. A driver that does not answer for a dead context leaves it alone.
    drop(unsafe { call_driver!(cuCtxGetDevice(&raw mut hint)) });
    let all = (0..).map_while(|ordinal| device(ordinal).ok());
    match [hint].into_iter().chain(all).find(|&device| primary_address(device) == Ok(raw)) {
        Some(device) => contexts::open_primary(device.unsigned_abs() as usize),
        None => Err(Error::InvalidInput { reason: "the current context has been destroyed" }),
    }
}

/// # Safety
/// `raw` is null, or alive until it is closed. If it is current, it may also be dead already.
pub(crate) unsafe fn open(raw: RawContext) -> Result<Context> {
    with_driver(|| {
        let current = current();
        let raw = if raw.is_null() { current } else { raw };
        if raw.is_null() {
            return start_first_primary();
        }
        // SAFETY: the caller vouches for a context that is not current, and null names one that is.
        match unsafe { context_id(if raw == current { null_mut() } else { raw }) } {
            Err(CONTEXT_IS_DESTROYED) if raw == current => restart(raw),
            // SAFETY: passed on from the caller.
            id => unsafe { contexts::open((raw, id), Ownership::Borrowed, None, ()) },
        }
    })
}

/// The lives of `raw` that have not finished closing, oldest first. This opens no context and starts none.
/// So it is harmless for one that Leasehold has never seen or has closed, and while the process is exiting.
pub(crate) fn find(raw: RawContext) -> Result<Vec<Context>> {
    let mut found = TABLE.contexts().map_err(from_core)?;
    let resolve_null = || match current() {
        none if none.is_null() => running_primary(device(0)?),
        current => Ok(current),
    };
    match if raw.is_null() && !found.is_empty() { with_driver(resolve_null) } else { Ok(raw) } {
        Ok(raw) => found.retain(|context| context.native().raw() == raw),
        // The driver can no longer be asked, but every context is ending anyway.
        Err(Error::ShutDown) => {}
        Err(error) => return Err(error),
    }
    Ok(found)
}

/// The present life of `raw`, if that is open.
pub(crate) fn find_alive(raw: RawContext) -> Result<Option<Context>> {
    Ok(find(raw)?.pop().filter(Context::check_alive))
}
