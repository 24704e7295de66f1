//! Every primitive that the core synchronises with.
//!
//! The model checkers build the core with their own versions of this file and of
//! `thread/storage.rs`. They add `context/sleeper.rs`, which only reads, and change nothing else.
//! `Counted` is an `Arc` whose count is part of a protocol; a plain `Arc` only ever frees memory.
//! Locks ignore poisoning, because no panic can leave the data that they guard half-changed.

use std::sync::{self, PoisonError};
use std::time::Instant;

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, fence};
pub(crate) use std::sync::{Arc as Counted, MutexGuard as Guard};

/// The only clock that the core reads.
pub(crate) fn now() -> Instant {
    Instant::now()
}

pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock if it is free, and no thread has panicked with it.
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.0.try_lock().ok()
    }
}

pub(crate) struct Condvar(sync::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(sync::Condvar::new())
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }

    /// Waits for a notification, until `deadline` if there is one, or for less.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: Guard<'a, T>,
        deadline: Option<Instant>,
    ) -> Guard<'a, T> {
        match deadline.map(|deadline| deadline.saturating_duration_since(now())) {
            None => self.0.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(left) => {
                self.0.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0
            }
        }
    }
}

/// A cell that is reached through a closure, so that loom can see how long each access lasts.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}
