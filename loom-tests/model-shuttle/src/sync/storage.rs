//! Stands in for `thread/storage.rs`.

use super::control::{self, this_thread};
use crate::thread::Local;

// As in production, the key has two halves: data that outlives every destructor, and this one.
shuttle::thread_local! {
    static EXIT: ExitHook = ExitHook;
}

struct ExitHook;

impl Drop for ExitHook {
    fn drop(&mut self) {
        let thread = this_thread();
        thread.exit.set(control::Exit::Running);
        thread.local.exit();
        thread.exit.set(control::Exit::Past);
    }
}

/// Gives access to the calling thread's state, even during and after its exit hook.
pub(crate) fn with_local<R>(access: impl FnOnce(&Local) -> R) -> R {
    access(&this_thread().local)
}

/// Arranges for `Local::exit` to run when the calling thread ends, unless it already has.
pub(crate) fn arm_thread_exit() {
    let _ = EXIT.try_with(|_| ());
}
