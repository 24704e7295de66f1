//! One life of one native context: its lock, and all that the lock guards.
//!
//! No backend call, callback or trace event runs under the lock, and no thread holds two locks.

use super::state::State;
use crate::contain::contain;
use crate::context::Place;
use crate::sync::{AtomicBool, Condvar, Guard, Mutex};
use crate::table::Registry;
use crate::{Backend, Error, Identity, Native, Ownership, Policy, Stats};
use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The result of an operation on a context of platform `N`.
pub(crate) type Outcome<T, N> = Result<T, Error<<N as Native>::Error>>;

pub(super) type Locked<'a, N> = Guard<'a, State<N>>;

pub(crate) struct SharedContext<N: Native> {
    pub(crate) native: N,
    pub(crate) ownership: Ownership,
    /// The table that lists this entry, and the name it has there. An `Object` has neither.
    pub(crate) listing: Option<(Arc<Registry<N>>, Identity)>,
    /// Set, under the lock, once vendor calls are illegal; read without it.
    pub(super) abandoned: AtomicBool,
    pub(super) state: Mutex<State<N>>,
    /// Wakes closers and the exit gate.
    pub(super) changed: Condvar,
}

impl<N: Native> SharedContext<N> {
    /// `parent` is kept until the native object has been released.
    pub(crate) fn new(
        native: N,
        ownership: Ownership,
        parent: Option<Box<dyn Send>>,
        listing: Option<(Arc<Registry<N>>, Identity)>,
    ) -> Arc<Self> {
        Arc::new(Self {
            native,
            ownership,
            listing,
            abandoned: AtomicBool::new(false),
            state: Mutex::new(State::new(parent)),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn identity(&self) -> Option<Identity> {
        self.listing.as_ref().map(|(_, identity)| *identity)
    }

    /// The native address in a table, else zero.
    pub(crate) fn address(&self) -> usize {
        self.identity().map_or(0, |identity| identity.address)
    }

    /// The address of the table, else zero.
    pub(crate) fn table_address(&self) -> usize {
        self.listing.as_ref().map_or(0, |(registry, _)| Arc::as_ptr(registry).addr())
    }

    #[inline]
    pub(crate) fn check_fork(&self) -> Outcome<(), N> {
        self.listing.as_ref().map_or(Ok(()), |(registry, _)| registry.check_fork())
    }

    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        // Relaxed: publishes nothing. A holder that reads a stale `false` is still waited for.
        self.abandoned.load(Relaxed)
    }

    /// The way in for a call from outside. In a forked child, the lock may be held for ever.
    pub(super) fn lock(&self) -> Outcome<Locked<'_, N>, N> {
        self.check_fork()?;
        Ok(self.state.lock())
    }

    /// Calls `Native::enter`, for a caller that holds a slot and so keeps the release away.
    #[inline]
    pub(crate) fn enter(&self) -> Outcome<(), N> {
        contain(|| self.native.enter()).map_err(|error| self.explain(error))
    }

    pub(super) fn enter_cold(&self) -> Outcome<(), N> {
        contain(|| self.native.enter_cold()).map_err(|error| self.explain(error))
    }

    #[cold]
    fn explain(&self, error: Error<N::Error>) -> Error<N::Error> {
        if self.is_alive() {
            return error;
        }
        self.abandon();
        Error::Closed
    }

    /// A platform that panics over this question is taken at its worst.
    pub(super) fn is_alive(&self) -> bool {
        contain(|| Ok::<bool, ()>(self.native.is_alive())).unwrap_or(false)
    }

    /// Keeps the error of a call on a held slot for `stats`.
    pub(crate) fn record(&self, place: Place, error: &Error<N::Error>) {
        let error = Arc::new(error.clone());
        if let Ok(mut state) = self.lock() {
            state.record(Some(place.shelf), error);
        }
    }

    pub(crate) fn configure<B: Backend>(&self, policy: Policy) -> Outcome<(), N> {
        if let Some(reason) = policy.flaw() {
            return Err(Error::InvalidPolicy { reason });
        }
        let mut state = self.lock()?;
        state.check_open()?;
        let shelf = state.find_library::<B>();
        state.libraries[shelf].configure(policy)
    }

    /// The counts of one library, or of all.
    pub(crate) fn stats(&self, library: Option<TypeId>) -> Stats<Error<N::Error>> {
        match self.lock().map(|state| state.stats(library)) {
            Ok(stats) => stats.map_error(Arc::unwrap_or_clone),
            Err(error) => Stats { last_error: Some(error), ..Stats::default() },
        }
    }
}
