//! The process's one table, and its ties to exit and fork.

use super::native::NativeContext;
use crate::{Error, Result};
use leasehold_model::Table;
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) static TABLE: LazyLock<Table<NativeContext>> = LazyLock::new(Table::new);

/// Closes every CUDA context that Leasehold knows, and opens none again. Call it before a plugin
/// that holds Leasehold is unloaded.
///
/// Like a close, it waits for every lease. To leave without that, see [`prepare_exit`].
///
/// # Errors
/// As for [`Context::close`](crate::cuda::Context::close). A failure in one context does not keep
/// the others open.
pub fn shutdown() -> Result<()> {
    TABLE.shutdown().map_err(Error::from_core)
}

/// Makes it safe for the process to exit: refuses new leases and calls for good, leaves the handles
/// to the system, and waits up to `timeout` for the leases of other threads. Returns whether those
/// all ended.
///
/// On Linux this happens by itself, with two seconds, when `main` returns or calls `process::exit`.
/// Call it, or [`shutdown`], before exiting from any other thread or on any other system.
pub fn prepare_exit(timeout: Duration) -> bool {
    TABLE.exit(timeout)
}

/// Runs the driver calls that open a context, unless the process is exiting or was forked.
pub(crate) fn with_driver<R>(calls: impl FnOnce() -> Result<R>) -> Result<R> {
    // For a plugin that another thread loaded, and for a forked child's new main thread.
    #[cfg(target_os = "linux")]
    hooks::arm_exit_gate();
    let loaded = || super::driver::DRIVER.load().and_then(|()| calls());
    TABLE.admit(|| loaded().map_err(leasehold_model::Error::Vendor)).map_err(Error::from_core)
}

#[cfg(target_os = "linux")]
mod hooks {
    use super::TABLE;
    use std::sync::LazyLock;
    use std::time::Duration;

    const EXIT_WAIT: Duration = Duration::from_secs(2);

    /// Runs when the program or plugin is loaded.
    #[used]
    // SAFETY: the section holds pointers to functions of this type, and `on_load` needs no more of
    // the Rust runtime than the allocator and thread-locals.
    #[unsafe(link_section = ".init_array")]
    static ON_LOAD: extern "C" fn() = on_load;

    extern "C" fn on_load() {
        // Built now, so that no fork can catch it half-built.
        LazyLock::force(&TABLE);
        // SAFETY: the handler is async-signal-safe, and libc forgets it when a plugin is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
        arm_exit_gate();
    }

    extern "C" fn on_fork_in_child() {
        TABLE.after_fork();
    }

    /// `atexit` would be too late: cuBLAS registers exit handlers as it runs, and the newest runs
    /// first. The main thread's destructors precede them all, and the first one armed runs last.
    pub(super) fn arm_exit_gate() {
        struct ExitGate;

        impl Drop for ExitGate {
            fn drop(&mut self) {
                TABLE.exit(EXIT_WAIT);
            }
        }

        thread_local!(static EXIT_GATE: ExitGate = const { ExitGate });

        // SAFETY: neither call has a precondition.
        if unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() } {
            TABLE.mark_main_thread();
            let _ = EXIT_GATE.try_with(|_| ());
        }
    }
}
