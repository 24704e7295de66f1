//! The global table of open CUDA contexts, and how they come into it.

use super::driver::{Device, RawContext, Status, context_id, driver};
use super::native::{NativeContext, Watch};
use super::thread::PushedContext;
use crate::{CloseToken, Error, Ownership, Result, call_driver, process};
use leasehold_model::{Native, Table};
use std::ptr::{self, null_mut};
use std::sync::LazyLock;

/// An open context.
pub type Context = leasehold_model::Context<NativeContext>;

/// Every open context of the process.
pub static TABLE: LazyLock<Table<NativeContext>> = LazyLock::new(Table::new);

/// Closes every open CUDA context, and refuses to open any from then on. Call it before unloading a
/// plugin that contains Leasehold.
///
/// Like a close, it waits for every lease. To exit with a limit on that wait, use
/// [`prepare_exit`](crate::prepare_exit).
///
/// ```no_run
/// # fn f() -> leasehold::Result<()> {
/// leasehold::shutdown()?;
/// assert_eq!(leasehold::cuda::Context::primary(0), Err(leasehold::Error::ShutDown));
/// # Ok(()) }
/// ```
///
/// # Errors
/// As for `Context::close`. A failure in one context does not keep the others open.
pub fn shutdown() -> Result<()> {
    TABLE.shutdown().map_err(from_core)
}

/// Converts an error of the core.
pub fn from_core(error: leasehold_model::Error<Error>) -> Error {
    Error::from_core(error)
}

/// Loads the driver and runs `calls`, the driver calls that open a context. `shutdown` and
/// `prepare_exit` wait for them. Fails without running them once either has begun, or in a forked
/// child.
pub fn with_driver<R>(calls: impl FnOnce() -> Result<R>) -> Result<R> {
    process::admit(&TABLE, || driver().and_then(|_| calls()))
}

/// Passes on what came of opening a context. A failure during exit first sleeps at the gate.
pub fn or_sleep<R>(opened: Result<R>) -> Result<R> {
    opened.inspect_err(|_| TABLE.sleep_if_exiting())
}

/// Opens a context, whose id the driver has just given. The table keeps `parent` until the close. With a
/// `watch`, it abandons the context once that has died. Call it inside [`with_driver`].
///
/// # Safety
/// `raw` is alive until it is closed, or until `watch` has died. If it is owned, nobody else releases it.
pub unsafe fn open(
    (raw, id): (RawContext, Result<u64, Status>),
    ownership: Ownership,
    watch: Option<Watch>,
    parent: impl Send + 'static,
) -> Result<Context> {
    // SAFETY: passed on from the caller, and the value goes to the table.
    let native = unsafe { NativeContext::new(raw, id, ownership, watch) }?;
    TABLE.open(native.identity(), native, ownership, parent).map_err(from_core)
}

/// One retain of a device's primary context.
#[derive(Debug)]
pub struct Retained(Device, usize);

impl Retained {
    /// Starts the primary context of the device with this number, if it is not running.
    pub fn new(ordinal: usize) -> Result<Self> {
        let (device, mut raw) = (device(ordinal)?, null_mut());
        // SAFETY: the device is the driver's own, and `raw` is writable.
        unsafe { call_driver!(cuDevicePrimaryCtxRetain(&raw mut raw, device)) }?;
        Ok(Self(device, raw.expose_provenance()))
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: the retain is ours. Nothing could be done about a failure.
        drop(unsafe { call_driver!(cuDevicePrimaryCtxRelease_v2(self.0)) });
    }
}

/// Starts the driver, and finds the device with this number.
pub fn device(ordinal: usize) -> Result<Device> {
    let (mut count, mut device) = (0, 0);
    // SAFETY: both numbers are writable.
    unsafe {
        call_driver!(cuInit(0))?;
        call_driver!(cuDeviceGetCount(&raw mut count))?;
        let missing = Error::NoSuchDevice { ordinal, count: count.unsigned_abs() as usize };
        let number = i32::try_from(ordinal).ok().filter(|&number| number < count).ok_or(missing)?;
        call_driver!(cuDeviceGet(&raw mut device, number)).map(|()| device)
    }
}

/// Opens a device's primary context and makes it current. It is retained until it is closed.
pub fn open_primary(ordinal: usize) -> Result<Context> {
    with_driver(|| {
        let retained = Retained::new(ordinal)?;
        let raw = ptr::with_exposed_provenance_mut(retained.1);
        // SAFETY: the table keeps the retain until the close.
        unsafe {
            call_driver!(cuCtxSetCurrent(raw))?;
            open((raw, context_id(raw)), Ownership::Borrowed, None, retained)
        }
    })
}

/// Has the close of `context` run `callback`, with that context current.
pub fn on_close(context: &Context, callback: impl FnOnce() + Send + 'static) -> Result<CloseToken> {
    let address = context.native().raw().expose_provenance();
    let with_context = move || {
        // SAFETY: the core runs callbacks while the context is alive (guarantee Ordered).
        let _current = unsafe { PushedContext::new(ptr::with_exposed_provenance_mut(address)) }?;
        callback();
        Ok(())
    };
    context.try_on_close(with_context).map_err(from_core)
}

/// Gives back what outlives the contexts that their users have dropped, such as memory pools.
pub fn abandon_dropped() {
    let is_dropped = |it: &&Context| it.native().owner().is_some_and(|it| it.strong_count() == 0);
    TABLE.contexts().iter().flatten().filter(is_dropped).for_each(Context::abandon);
}
