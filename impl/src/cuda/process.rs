//! The global table of open CUDA contexts, and the handling of process exit and fork.

use super::native::NativeContext;
use crate::{Error, Result};
use leasehold_model::Table;
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) static TABLE: LazyLock<Table<NativeContext>> = LazyLock::new(Table::new);

/// Closes every open CUDA context, and refuses to open any from then on. Call it before unloading a
/// plugin that contains Leasehold.
///
/// Like a close, it waits for every lease. To exit with a limit on that wait, use [`prepare_exit`].
///
/// # Errors
/// As for [`Context::close`](crate::cuda::Context::close). A failure in one context does not keep
/// the others open.
pub fn shutdown() -> Result<()> {
    TABLE.shutdown().map_err(Error::from_core)
}

/// Makes it safe for the process to exit. It permanently refuses new leases and calls, abandons the
/// handles without destroying them, and waits up to `timeout` for other threads to drop their
/// leases. Returns whether they all did.
///
/// On Linux this runs automatically, with a timeout of two seconds, when `main` returns or the main
/// thread calls `process::exit`. Call it, or [`shutdown`], before exiting from any other thread or
/// on any other system.
pub fn prepare_exit(timeout: Duration) -> bool {
    TABLE.exit(timeout)
}

/// Loads the driver and runs `calls`, the driver calls that open a context. `shutdown` and
/// `prepare_exit` wait for them. Fails without running them once either has begun, or in a forked
/// child.
pub(crate) fn with_driver<R>(calls: impl FnOnce() -> Result<R>) -> Result<R> {
    // `on_load` does not cover a plugin that was loaded off the main thread, or the new main thread
    // of a forked child.
    #[cfg(target_os = "linux")]
    hooks::arm_exit_gate();
    let loaded = || super::driver::DRIVER.load().and_then(|()| calls());
    TABLE.admit(|| loaded().map_err(leasehold_model::Error::Vendor)).map_err(Error::from_core)
}

/// Passes on what came of opening a context. A failure during exit first sleeps at the gate.
pub(crate) fn or_sleep<R>(opened: Result<R>) -> Result<R> {
    opened.inspect_err(|_| TABLE.sleep_if_exiting())
}

#[cfg(target_os = "linux")]
mod hooks {
    use super::TABLE;
    use std::sync::LazyLock;

    /// Runs when the program or plugin is loaded.
    #[used]
    // SAFETY: the section holds pointers to functions of this type, and `on_load` needs no more of
    // the Rust runtime than the allocator and thread-locals.
    #[unsafe(link_section = ".init_array")]
    static ON_LOAD: extern "C" fn() = on_load;

    extern "C" fn on_load() {
        // Initialise the table now, so that a fork cannot happen while another thread is doing so.
        LazyLock::force(&TABLE);
        // SAFETY: the handler is async-signal-safe, and libc unregisters it when a plugin is
        // unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
        arm_exit_gate();
    }

    extern "C" fn on_fork_in_child() {
        TABLE.after_fork();
    }

    /// On the main thread, registers the *exit gate*: a thread-local whose destructor does the work
    /// of `prepare_exit`. On any other thread this does nothing.
    ///
    /// An `atexit` handler would run too late, because cuBLAS registers its own as it runs, and the
    /// newest runs first. The main thread's thread-local destructors run before all exit handlers.
    /// The first one registered runs last, so the user's destructors can still lease.
    pub(super) fn arm_exit_gate() {
        struct ExitGate;

        impl Drop for ExitGate {
            fn drop(&mut self) {
                TABLE.exit_by_itself();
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
