//! A clock that moves only when a model lets it.

use super::thread::thread_name;
use std::cell::{Cell, RefCell};
use std::iter::repeat_n;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A wait that is shorter than this is a nap, which nobody will notify. It always times out.
const NAP: Duration = Duration::from_millis(1);
/// A nap lasts until the hand-off, so that one stands in for the few that would find the same.
const NAP_LASTS: Duration = Duration::from_millis(2);

thread_local! {
    // std's: one OS thread runs all the threads of a model.
    static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// A thread's name, once for each of its waits that is to time out, with the least that it lasts.
    static TIMEOUTS: RefCell<Vec<(&'static str, Duration)>> = const { RefCell::new(Vec::new()) };
    /// The thread whose short waits all end by themselves.
    static POLLER: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub(crate) fn now() -> Instant {
    *START + ELAPSED.get()
}

/// Sets the clock to zero, and lets no wait but a nap time out. Call this first in each execution.
pub fn reset_clock() {
    ELAPSED.take();
    TIMEOUTS.take();
    POLLER.take();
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

/// Has `thread`'s next `count` waits with a deadline time out. loom tries each at every point where
/// the waiter could get the lock back, and so both before and after any wake-up.
pub fn fire_timeouts(thread: &'static str, count: usize) {
    TIMEOUTS.with_borrow_mut(|all| all.extend(repeat_n((thread, Duration::ZERO), count)));
}

/// Has one more of `thread`'s waits time out, and last for `time` even if its deadline is sooner. It
/// stands in for the many short waits that would fill that time.
pub fn oversleep(thread: &'static str, time: Duration) {
    TIMEOUTS.with_borrow_mut(|all| all.push((thread, time)));
}

/// When a wait that begins now ends, if it is a nap.
pub(super) fn end_of_nap(deadline: Instant) -> Option<Instant> {
    (deadline < now() + NAP).then(|| now() + NAP_LASTS)
}

/// When a wait that the running thread begins now times out, if it is to.
pub(super) fn take_timeout(deadline: Instant) -> Option<Instant> {
    TIMEOUTS.with_borrow_mut(|all| {
        let place = all.iter().position(|&(thread, _)| thread == thread_name())?;
        Some(deadline.max(now() + all.remove(place).1))
    })
}

/// Has each of `thread`'s waits of under a second end once another thread has had a turn, with the
/// clock standing still. It is for a thread that looks again and again until something has changed.
pub fn keep_looking(thread: &'static str) {
    POLLER.set(Some(thread));
}

pub(super) fn looks_again(deadline: Instant) -> bool {
    POLLER.get() == Some(thread_name()) && deadline < now() + Duration::from_secs(1)
}
