//! The value that a context's users, slots and table all share.

use super::PoolId;
use super::lock::Locked;
use super::state::State;
use crate::sync::{AtomicBool, Condvar, Mutex};
use crate::{Backend, Error, Identity, Native, Ownership, Policy, Stats};
use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The result of an operation on a context of platform `N`.
pub(crate) type Outcome<T, N> = Result<T, Error<<N as Native>::Error>>;

/// A table, as its contexts see it.
pub(crate) trait Registry<N: Native>: Send + Sync {
    /// Forgets a context that has closed. The caller has its own reference to it.
    fn remove(&self, context: &SharedContext<N>);
}

/// Set in the child of a fork, where a thread that no longer exists may have any lock.
pub(crate) struct ForkFlag(AtomicBool);

impl ForkFlag {
    pub(crate) fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub(crate) fn set(&self) {
        // Relaxed: the child has a single thread.
        self.0.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn check<E>(&self) -> Result<(), Error<E>> {
        // Relaxed: it is written only while the child has a single thread.
        if self.0.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
    }
}

/// A context's place in a table.
pub(crate) struct Registration<N: Native> {
    pub(crate) table: Arc<dyn Registry<N>>,
    pub(crate) forked: Arc<ForkFlag>,
    pub(crate) identity: Identity,
}

/// One life of one native context.
pub(crate) struct SharedContext<N: Native> {
    pub(crate) native: N,
    pub(crate) ownership: Ownership,
    /// An `Object` has none.
    pub(crate) registration: Option<Registration<N>>,
    /// Set under the lock once vendor calls are illegal, for leases to read without it.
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
        registration: Option<Registration<N>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            native,
            ownership,
            registration,
            abandoned: AtomicBool::new(false),
            state: Mutex::new(State::new(parent)),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn identity(&self) -> Option<Identity> {
        self.registration.as_ref().map(|registration| registration.identity)
    }

    /// The native address of a context in a table. An `Object` has the address of this value.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.identity().map_or(std::ptr::from_ref(self).addr(), |identity| identity.address)
    }

    /// The address of the table, or zero for an `Object`.
    pub(super) fn table_address(&self) -> usize {
        self.registration.as_ref().map_or(0, |it| Arc::as_ptr(&it.table).addr())
    }

    #[inline]
    pub(crate) fn check_fork(&self) -> Outcome<(), N> {
        self.registration.as_ref().map_or(Ok(()), |registration| registration.forked.check())
    }

    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        // Relaxed: it publishes nothing. A lease that reads a stale `false` is still waited for.
        self.abandoned.load(Relaxed)
    }

    /// Takes the lock, unless this process is a forked child.
    pub(super) fn lock(&self) -> Outcome<Locked<'_, N>, N> {
        self.check_fork()?;
        Ok(self.relock())
    }

    /// Takes the lock again, in a call that has checked for a fork.
    pub(super) fn relock(&self) -> Locked<'_, N> {
        Locked::new(self.state.lock())
    }

    /// Keeps the error of a call on one of `pool`'s handles for `stats`.
    pub(super) fn record(&self, pool: PoolId, error: &Error<N::Error>) {
        let error = Arc::new(error.clone());
        if let Ok(mut state) = self.lock() {
            state.record(Some(pool.library), error);
        }
    }

    pub(crate) fn configure<B: Backend>(&self, policy: Policy) -> Outcome<(), N> {
        if let Some(reason) = policy.flaw() {
            return Err(Error::InvalidPolicy { reason });
        }
        let mut state = self.lock()?;
        state.check_open()?;
        let library = state.find_library::<B>();
        state.libraries[library].configure(policy)
    }

    /// The counts of one library, or of all.
    pub(crate) fn stats(&self, library: Option<TypeId>) -> Stats<Error<N::Error>> {
        // The error is cloned only once the lock has been dropped.
        match self.lock().map(|state| state.stats(library)) {
            Ok(stats) => stats.map_error(Arc::unwrap_or_clone),
            Err(error) => Stats { last_error: Some(error), ..Stats::default() },
        }
    }
}
