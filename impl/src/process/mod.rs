//! Process exit and fork, for every platform that is built in.

#[cfg(feature = "cuda")]
pub(crate) mod guard;
#[cfg(target_os = "linux")]
mod hooks;
#[cfg(all(target_os = "linux", feature = "cuda"))]
pub(crate) mod imports;
#[cfg(target_os = "linux")]
pub(crate) mod loaded;

use crate::{Error, ExitLimits, Result};
use leasehold_model::{Native, Table};
use std::time::{Duration, Instant};

/// Evaluates `$body` for the table of each platform, and gives an array of the results.
macro_rules! each_table {
    (|$table:ident| $body:expr) => {
        [
            #[cfg(feature = "cuda")]
            {
                let $table = &*crate::cuda::process::TABLE;
                $body
            },
            #[cfg(feature = "opencl")]
            {
                let $table = &*crate::opencl::gate::TABLE;
                $body
            },
        ]
    };
}

#[cfg(target_os = "linux")]
use each_table;

/// Makes it safe for the process to exit. It permanently refuses new leases and calls, abandons the
/// handles without destroying them, and waits up to `timeout` for other threads to drop their
/// leases, and for OpenCL launches to end. Returns whether they all did. If this thread holds a lease,
/// give a real limit: two such threads with none would wait for each other.
///
/// With glibc there is no need for it when `main` returns or the main thread calls `process::exit`.
/// Before any other exit, call this or else `guard_exit`. Threads that it refuses get their error at
/// once, so join those that use a per-thread stream: the driver can hang if they end during the exit.
///
/// ```no_run
/// # fn f() -> leasehold::Result<()> {
/// let is_safe = leasehold::prepare_exit(std::time::Duration::from_secs(5));
/// std::process::exit(if is_safe { 0 } else { 1 });
/// # Ok(()) }
/// ```
pub fn prepare_exit(timeout: Duration) -> bool {
    let start = Instant::now();
    !each_table!(|table| table.exit(timeout.saturating_sub(start.elapsed()))).contains(&false)
}

/// Sets how long an exit waits for other threads, when [`prepare_exit`] has not been called.
///
/// ```
/// use std::time::Duration;
///
/// leasehold::set_exit_limits(leasehold::ExitLimits::new().calls(Duration::from_secs(600)))?;
/// # Ok::<(), leasehold::Error>(())
/// ```
///
/// # Errors
/// [`Error::Forked`].
pub fn set_exit_limits(limits: ExitLimits) -> Result<()> {
    let outcomes = each_table!(|table| table.set_exit_limits(limits));
    outcomes.into_iter().try_for_each(|outcome| outcome.map_err(Error::from_core))
}

/// Whether the exit has reached one of its [limits](set_exit_limits), and has gone on while another
/// thread may have been inside a vendor's library. Ask in an `atexit` handler.
#[must_use]
pub fn exit_gave_up() -> bool {
    each_table!(|table| table.exit_gave_up()).contains(&true)
}

/// Shuts the exit gate, because the calling thread is exiting the process.
#[cfg(target_os = "linux")]
fn shut_gate() {
    each_table!(|table| table.exit_by_itself());
}

/// Runs vendor calls that need no lease, and has the exit gate wait for them. Fails without running
/// them once that has shut, or in a forked child.
pub(crate) fn admit<N: Native<Error = Error>, R>(
    table: &Table<N>,
    calls: impl FnOnce() -> Result<R>,
) -> Result<R> {
    #[cfg(target_os = "linux")]
    hooks::arm_once();
    table.admit(|| calls().map_err(leasehold_model::Error::Vendor)).map_err(Error::from_core)
}
