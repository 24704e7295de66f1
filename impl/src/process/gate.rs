//! Has the exit of the main thread shut the exit gate, and has that gate wait for vendor calls.

use crate::{Error, Result};
use leasehold_model::{Native, Table};
#[cfg(target_os = "linux")]
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Shuts the gate of every platform. It is set as the program or plugin is loaded.
#[cfg(target_os = "linux")]
pub(crate) static SHUT_GATES: std::sync::OnceLock<fn()> = std::sync::OnceLock::new();

#[cfg(target_os = "linux")]
static HAS_SHUT: AtomicBool = AtomicBool::new(false);

/// Whether some thread has called `shut_gate`. It takes no lock, so a forked child may ask.
#[cfg(target_os = "linux")]
pub(super) fn has_shut() -> bool {
    // Relaxed: it publishes nothing.
    HAS_SHUT.load(Relaxed)
}

/// Shuts the exit gate, because the calling thread is exiting the process.
#[cfg(target_os = "linux")]
pub(super) fn shut_gate() {
    // Relaxed: see `has_shut`.
    HAS_SHUT.store(true, Relaxed);
    SHUT_GATES.get().inspect(|shut| shut());
}

/// Runs vendor calls that need no lease, and has the exit gate wait for them. Fails without running
/// them once that has shut, or in a forked child.
pub(crate) fn admit<N: Native<Error = Error>, R>(
    table: &Table<N>,
    calls: impl FnOnce() -> Result<R>,
) -> Result<R> {
    #[cfg(target_os = "linux")]
    {
        // This covers the main thread of a host that loaded this plugin on another thread.
        thread_local!(static CHECKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        if !CHECKED.replace(true) {
            arm(table);
        }
    }
    table.admit(|| calls().map_err(leasehold_model::Error::Vendor)).map_err(Error::from_core)
}

/// On the main thread, registers a thread-local whose destructor shuts the exit gate. On any other
/// thread this does nothing.
///
/// An `atexit` handler would run too late, because cuBLAS registers its own as it runs, and the newest
/// runs first. glibc runs the main thread's thread-local destructors before all exit handlers. The
/// first one registered runs last, so the user's destructors can still lease.
///
/// The exit guard does not replace this. It can be off or forbidden, and cannot cover a
/// library that is still being loaded.
#[cfg(target_os = "linux")]
pub(crate) fn arm<N: Native>(table: &Table<N>) {
    struct ExitGate;

    impl Drop for ExitGate {
        fn drop(&mut self) {
            shut_gate();
        }
    }

    thread_local!(static EXIT_GATE: ExitGate = const { ExitGate });

    // SAFETY: neither call has a precondition.
    if unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() } {
        table.mark_main_thread();
        let _ = EXIT_GATE.try_with(|_| ());
    }
}
