//! Where a thread keeps its state, and how it learns of its exit.

use super::Local;
use std::mem::ManuallyDrop;

// `LOCAL` has no destructor, so the user's own thread-local destructors can lease, in whatever
// order they run. `EXIT` has one, which empties `LOCAL`.
thread_local! {
    static LOCAL: ManuallyDrop<Local> = const { ManuallyDrop::new(Local::new()) };
    static EXIT: ExitHook = {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        super::late::run_late_destructors();
        ExitHook
    };
}

struct ExitHook;

impl Drop for ExitHook {
    fn drop(&mut self) {
        with_local(Local::exit);
    }
}

/// Gives access to the calling thread's state, even during and after its exit hook.
#[inline(always)]
pub(super) fn with_local<R>(access: impl FnOnce(&Local) -> R) -> R {
    // Calling `access` outside `with` lets the compiler inline it.
    let local: *const Local = LOCAL.with(|local| &raw const **local);
    // SAFETY: a key without a destructor stays valid for as long as its thread runs.
    access(unsafe { &*local })
}

/// Arranges for `Local::exit` to run when the calling thread ends, unless it already has.
pub(super) fn arm_thread_exit() {
    let _ = EXIT.try_with(|_| ());
}
