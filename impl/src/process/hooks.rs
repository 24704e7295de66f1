//! How Leasehold learns of a fork, and of an exit by the main thread.

use super::{each_table, shut_gate};
use std::cell::Cell;

/// Runs when the program or plugin is loaded.
#[used]
// SAFETY: the section holds pointers to functions of this type, and `on_load` needs no more of the
// Rust runtime than the allocator and thread-locals.
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // Initialise the tables now, so that a fork cannot happen while another thread is doing so.
    each_table!(|_table| ());
    // SAFETY: libc unregisters the handler when a plugin is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
    arm();
}

extern "C" fn on_fork_in_child() {
    each_table!(|table| table.after_fork());
    // The thread that forked is now a main thread. Arming it allocates, which libc allows here.
    arm();
}

/// Covers the main thread of a host that loaded this plugin on another thread.
pub(super) fn arm_once() {
    thread_local!(static CHECKED: Cell<bool> = const { Cell::new(false) });
    if !CHECKED.replace(true) {
        arm();
    }
}

/// On the main thread, registers a thread-local whose destructor shuts the exit gate. On any other
/// thread this does nothing.
///
/// An `atexit` handler would run too late, because cuBLAS registers its own as it runs, and the newest
/// runs first. glibc runs the main thread's thread-local destructors before all exit handlers. The
/// first one registered runs last, so the user's destructors can still lease.
fn arm() {
    struct ExitGate;

    impl Drop for ExitGate {
        fn drop(&mut self) {
            shut_gate();
        }
    }

    thread_local!(static EXIT_GATE: ExitGate = const { ExitGate });

    // SAFETY: neither call has a precondition.
    if unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() } {
        each_table!(|table| table.mark_main_thread());
        let _ = EXIT_GATE.try_with(|_| ());
    }
}
