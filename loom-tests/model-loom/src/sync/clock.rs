//! A clock that moves only when a model lets it.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local! {
    // std's: one OS thread runs all the threads of a model.
    static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static TIMEOUTS: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn now() -> Instant {
    *START + ELAPSED.get()
}

/// Sets the clock to zero, and lets no wait time out. Call this first in each execution.
pub fn reset_clock() {
    ELAPSED.take();
    TIMEOUTS.take();
}

/// The time since the execution began.
#[must_use]
pub fn elapsed() -> Duration {
    ELAPSED.get()
}

/// Moves the clock on, as a slow call would. It wakes nobody.
pub fn advance_clock(time: Duration) {
    ELAPSED.set(ELAPSED.get() + time);
}

/// Has the next `count` waits with a deadline time out. loom tries each at every point where the
/// waiter could get the lock back, and so both before and after any wake-up.
pub fn fire_timeouts(count: usize) {
    TIMEOUTS.set(count);
}

/// Whether a wait that begins now is to time out.
pub(super) fn take_timeout() -> bool {
    TIMEOUTS.replace(TIMEOUTS.get().saturating_sub(1)) > 0
}
