//! What a test says about a lease that it asks for.

use super::{Duration, LeaseId};

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) stream: usize,
    /// Zero or one.
    pub(super) library: usize,
    pub(super) same_thread_as: Option<LeaseId>,
    pub(super) timeout: Option<Duration>,
    pub(super) is_nested: bool,
    pub(super) is_retry: bool,
    pub(super) is_owned: bool,
}

/// A new thread's lease, with no timeout.
pub(super) fn on(stream: usize) -> Request {
    let (same_thread_as, timeout) = (None, None);
    let (is_nested, is_retry, is_owned) = (false, false, false);
    Request { stream, library: 0, same_thread_as, timeout, is_nested, is_retry, is_owned }
}

impl Request {
    /// By the thread of an earlier lease. It is nested if that thread still holds one.
    pub(super) fn by_thread_of(self, lease: LeaseId) -> Self {
        Self { same_thread_as: Some(lease), ..self }
    }

    /// By a thread that holds a lease of some other library.
    pub(super) fn nested(self) -> Self {
        Self { is_nested: true, ..self }
    }

    pub(super) fn within(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub(super) fn at_once(self) -> Self {
        self.within(Duration::ZERO)
    }

    /// After an out-of-memory hook has asked for another try.
    pub(super) fn retried(self) -> Self {
        Self { is_retry: true, ..self }
    }

    /// One that belongs to no thread once it is granted.
    pub(super) fn owned(self) -> Self {
        Self { is_owned: true, ..self }
    }

    pub(super) fn of_library(self, library: usize) -> Self {
        Self { library, ..self }
    }
}
