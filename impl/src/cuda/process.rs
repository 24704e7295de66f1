//! The global table of open CUDA contexts.

use super::native::NativeContext;
use crate::{Error, Result, process};
use leasehold_model::Table;
use std::sync::LazyLock;

pub(crate) static TABLE: LazyLock<Table<NativeContext>> = LazyLock::new(Table::new);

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
/// As for [`Context::close`](crate::cuda::Context::close). A failure in one context does not keep
/// the others open.
pub fn shutdown() -> Result<()> {
    TABLE.shutdown().map_err(Error::from_core)
}

/// Loads the driver and runs `calls`, the driver calls that open a context. `shutdown` and
/// `prepare_exit` wait for them. Fails without running them once either has begun, or in a forked
/// child.
pub(crate) fn with_driver<R>(calls: impl FnOnce() -> Result<R>) -> Result<R> {
    process::admit(&TABLE, || super::driver::DRIVER.load().and_then(|()| calls()))
}

/// Passes on what came of opening a context. A failure during exit first sleeps at the gate.
pub(crate) fn or_sleep<R>(opened: Result<R>) -> Result<R> {
    opened.inspect_err(|_| TABLE.sleep_if_exiting())
}
