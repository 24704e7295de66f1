//! Puts off `pthread_cancel`, which would unwind through Rust's frames and so abort the process.

use std::ffi::c_int;
use std::marker::PhantomData;

/// While this lives its thread is not cancelled. A request takes effect at the next cancellation point after that.
#[derive(Debug)]
pub struct NoCancel {
    previous: c_int,
    _thread: PhantomData<*const ()>,
}

impl NoCancel {
    /// Begins to put off requests.
    #[inline]
    #[expect(clippy::new_without_default, reason = "it acts on the thread")]
    pub fn new() -> Self {
        const DISABLE: c_int = 1;
        Self { previous: exchange_state(DISABLE), _thread: PhantomData }
    }
}

impl Drop for NoCancel {
    #[inline]
    fn drop(&mut self) {
        exchange_state(self.previous);
    }
}

#[cfg(target_os = "linux")]
#[inline]
fn exchange_state(state: c_int) -> c_int {
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, previous: &mut c_int) -> c_int;
    }
    let mut previous = state;
    pthread_setcancelstate(state, &mut previous);
    previous
}

/// Only C code cancels threads, and only Linux has the C interface.
#[cfg(not(target_os = "linux"))]
fn exchange_state(state: c_int) -> c_int {
    state
}
