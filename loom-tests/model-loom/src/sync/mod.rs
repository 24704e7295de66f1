//! loom's primitives.
//!
//! Each one also writes what it does in a journal, and fails if it is used after its drop.

mod atomic;
mod clock;
mod journal;
pub(crate) mod sleepers;
mod thread;

pub(crate) use atomic::{AtomicBool, AtomicU64};
pub(crate) use clock::now;
pub(crate) use loom::sync::atomic::fence;

/// Stands in for `thread/storage.rs`.
pub(crate) mod storage {
    pub(crate) use super::thread::{arm_thread_exit, with_local};
}

/// What a model needs besides the core's own API.
pub mod control {
    pub use super::atomic::{AtomicBool, AtomicU64, guard_mixed_atomics};
    pub use super::clock::{
        advance_clock, elapsed, fire_timeouts, keep_looking, oversleep, reset_clock,
    };
    pub use super::journal::{Action, Event, has_waited, holds_lock, note, take_journal, waits};
    pub use super::thread::{
        JoinHandle, Thread, after_next_lock, at_exit, await_wait, await_waits, before_next_notify,
        thread_name,
    };
}

use journal::{Action, record};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;
use thread::step;

/// Notices a use after its drop, provided that the allocator has not handed the memory out again.
#[derive(Debug)]
struct Canary(bool);

impl Canary {
    fn new() -> Self {
        Self(true)
    }

    #[track_caller]
    fn check(&self) {
        // SAFETY: the pointer comes from a reference. Volatile, or the check is optimised away.
        let alive = unsafe { std::ptr::read_volatile(&self.0) };
        assert!(alive, "broke memory safety: a value was used after it was freed");
    }
}

impl Drop for Canary {
    fn drop(&mut self) {
        // SAFETY: the pointer comes from a reference. Volatile, or the write is optimised away.
        unsafe { std::ptr::write_volatile(&mut self.0, false) };
    }
}

pub(crate) struct Mutex<T>(loom::sync::Mutex<T>, Canary);

pub(crate) struct Guard<'a, T: 'static>(Option<loom::sync::MutexGuard<'a, T>>, &'a Mutex<T>);

const LOCKED: &str = "a guard has its lock until it is consumed";

impl<'a, T> Guard<'a, T> {
    /// Records the end of the critical section, and hands over the guard that is to end it.
    #[track_caller]
    fn leave(&mut self, action: Action) -> Option<loom::sync::MutexGuard<'a, T>> {
        let inner = self.0.take()?;
        record(action);
        sleepers::check(&*inner);
        Some(inner)
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        drop(self.leave(Action::Unlock));
    }
}

impl<T: 'static> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value), Canary::new())
    }

    #[track_caller]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.1.check();
        let guard = step(|| self.0.lock()).expect("loom never poisons");
        record(Action::Lock);
        thread::announce_lock();
        Guard(Some(guard), self)
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        let guard = step(|| self.0.try_lock()).ok()?;
        record(Action::Lock);
        Some(Guard(Some(guard), self))
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(LOCKED)
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(LOCKED)
    }
}

pub(crate) struct Condvar(loom::sync::Condvar, Canary);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(loom::sync::Condvar::new(), Canary::new())
    }

    #[track_caller]
    pub(crate) fn notify_all(&self) {
        thread::announce_notify();
        self.1.check();
        step(|| self.0.notify_all());
        sleepers::notified(self);
        record(Action::Notify);
    }

    /// But for a nap, a deadline comes only if the model has called `fire_timeouts` or the like for this thread.
    #[track_caller]
    pub(crate) fn wait<'a, T>(
        &self,
        mut guard: Guard<'a, T>,
        until: Option<Instant>,
    ) -> Guard<'a, T> {
        let mutex = guard.1;
        let mut guard = guard.leave(Action::Wait).expect(LOCKED);
        thread::announce_wait();
        let nap = until.and_then(clock::end_of_nap);
        if let Some(instant) = nap.or_else(|| until.and_then(clock::take_timeout)) {
            drop(guard);
            guard = step(|| mutex.0.lock()).expect("loom never poisons");
            clock::advance_clock(instant.saturating_duration_since(now()));
            record(Action::Note(if nap.is_some() { "has napped" } else { "times out" }));
        } else if until.is_some_and(clock::looks_again) {
            drop(guard);
            step(loom::thread::yield_now);
            guard = step(|| mutex.0.lock()).expect("loom never poisons");
        } else {
            guard = step(|| self.0.wait(guard)).expect("loom never poisons");
        }
        record(Action::Lock);
        Guard(Some(guard), mutex)
    }
}

pub(crate) struct UnsafeCell<T>(loom::cell::UnsafeCell<T>, Canary, &'static Location<'static>);

impl<T> UnsafeCell<T> {
    #[track_caller]
    pub(crate) fn new(value: T) -> Self {
        Self(loom::cell::UnsafeCell::new(value), Canary::new(), Location::caller())
    }

    /// Counts as a write, so any two calls must be ordered.
    #[track_caller]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        record(Action::Touch);
        self.1.check();
        self.0.with_mut(access)
    }
}

impl<T> Drop for UnsafeCell<T> {
    fn drop(&mut self) {
        journal::record_at(Action::Free, self.2);
    }
}

/// loom sees the count. No thread switch comes between the two counts' changes, so the value is
/// dropped by the thread that loom saw last.
pub(crate) struct Counted<T> {
    count: ManuallyDrop<loom::sync::Arc<()>>,
    value: Arc<T>,
}

impl<T> Counted<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { count: ManuallyDrop::new(loom::sync::Arc::new(())), value: Arc::new(value) }
    }
}

impl<T> Clone for Counted<T> {
    fn clone(&self) -> Self {
        Self { count: step(|| self.count.clone()), value: Arc::clone(&self.value) }
    }
}

impl<T> Deref for Counted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        // SAFETY: `count` is not used again.
        step(|| unsafe { ManuallyDrop::drop(&mut self.count) });
        record(Action::Note("drops a reference"));
    }
}
