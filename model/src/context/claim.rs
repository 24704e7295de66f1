//! One call that needs the lock to get a handle: what it asks for, and how it has fared.

use super::PoolId;
use super::choose::Haste;
use super::lock::Locked;
use super::member::KnownStream;
use super::pool::Purpose;
use crate::backend::Vendor;
use crate::deadline::{Deadline, Patience};
use crate::key::SharedKey;
use crate::library_id::LibraryId;
use crate::thread::{self, Busy};
use crate::{Backend, Error};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a lease waits for a handle of its own stream, rather than be a third stream on another.
const CHOOSY: Duration = Duration::from_millis(10);

/// A cold lease or a warm-up. Making one runs all of the user's code that it needs, but for `Eq`.
pub(super) struct Claim<'s, B: Backend> {
    pub(super) library: LibraryId,
    pub(super) key: Arc<SharedKey<B::Key>>,
    pub(super) key_hash: u64,
    pub(super) stream: KnownStream,
    /// The caller's own value of that stream, for a create.
    pub(super) callers_stream: &'s B::Stream,
    pub(super) purpose: Purpose,
    /// The end of the caller's timeout.
    pub(super) deadline: Deadline,
    /// Whether the thread was busy before it made this claim.
    pub(super) was_busy: bool,
    /// When it first had to queue.
    pub(super) queued_at: Option<Instant>,
    /// Its latest create, if that failed and no hook has asked for another try.
    pub(super) failure: Option<Failure<Vendor<B>>>,
    /// When it reports a failure, rather than wait any longer. Set by the first one.
    pub(super) gives_up_at: Option<Instant>,
    _busy: Busy,
}

pub(super) struct Failure<E> {
    pub(super) error: Error<E>,
    pub(super) out_of_memory: bool,
}

impl<'s, B: Backend> Claim<'s, B> {
    pub(super) fn new(
        key: &B::Key,
        stream: &'s B::Stream,
        purpose: Purpose,
        patience: Patience,
    ) -> Self {
        Self {
            library: LibraryId::of_key::<B>(key),
            key: Arc::new(SharedKey::new(key.clone())),
            key_hash: FxBuildHasher.hash_one(key),
            stream: KnownStream::new(stream),
            callers_stream: stream,
            purpose,
            deadline: patience.deadline(),
            was_busy: thread::is_busy(),
            queued_at: None,
            failure: None,
            gives_up_at: None,
            _busy: Busy::new(),
        }
    }

    /// Whether the thread is busy and has set no timeout, so that it may not queue at all.
    pub(super) fn could_deadlock(&self) -> bool {
        self.was_busy && self.deadline == Deadline::Never
    }

    /// When it stops waiting, whatever its place in the queue.
    pub(super) fn limit(&self) -> Deadline {
        let gives_up_at = self.gives_up_at.filter(|_| self.failure.is_some());
        let own = if self.could_deadlock() { Deadline::Now } else { self.deadline };
        own.min(gives_up_at.map_or(Deadline::Never, Deadline::At))
    }

    /// When it stops being choosy, if it has not yet.
    pub(super) fn choosy_until(&self, now: Instant) -> Option<Instant> {
        Some(self.queued_at.unwrap_or(now) + CHOOSY).filter(|&until| now < until)
    }

    /// Unlocks, and returns the error of a claim that has got no handle and can wait no longer.
    pub(super) fn give_up(&self, mut state: Locked<B::Native>, pool: PoolId) -> Error<Vendor<B>> {
        state.remove_if_unused(pool);
        drop(state);
        match &self.failure {
            Some(failure) => failure.error.clone(),
            None if self.deadline == Deadline::Never => Error::WouldDeadlock,
            None => Error::Exhausted { library: self.library.name },
        }
    }

    pub(super) fn haste(&self, now: Instant) -> Haste {
        if self.failure.is_some() {
            Haste::AfterFailure
        } else if self.was_busy || self.deadline.has_passed(now) || self.gives_up_at.is_some() {
            // The last of these is a retry after a hook, which has had its wait.
            Haste::Urgent
        } else if self.choosy_until(now).is_some() {
            Haste::Choosy
        } else {
            Haste::AnyHandle
        }
    }
}
