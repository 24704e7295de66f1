//! The open contexts of a platform, and how they are looked up.

mod exit;

use crate::context::{Outcome, SharedContext};
use crate::lease::Patience;
use crate::sync::{AtomicBool, Condvar, Guard, Mutex};
use crate::thread::{Scope, ThreadId};
use crate::{Backend, Context, Error, Lease, Native, Ownership};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Names one life of a native context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Unique among live contexts, though a later one may reuse it.
    pub address: usize,
    /// Differs for each context that ever has this address.
    pub life: u64,
}

/// Keeps one [`Context`] for each native context, until that is closed.
///
/// Clones share the table. Dropping them closes nothing: call [`shutdown`](Self::shutdown).
pub struct Table<N: Native>(Arc<Registry<N>>);

pub(crate) struct Registry<N: Native> {
    used: AtomicBool,
    forked: AtomicBool,
    rows: Mutex<Rows<N>>,
    /// Wakes a shutdown or the exit gate when a thread leaves `admit`.
    left: Condvar,
}

struct Rows<N: Native> {
    shut: bool,
    /// The threads inside `admit`.
    admitted: Vec<ThreadId>,
    /// Newest last. The earlier entries at an address are abandoned ones with leases still out.
    by_address: BTreeMap<usize, Vec<Arc<SharedContext<N>>>>,
}

impl<N: Native> Registry<N> {
    #[inline]
    pub(crate) fn check_fork(&self) -> Outcome<(), N> {
        // Relaxed: written only while the child has a single thread.
        if self.forked.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
    }

    /// The caller has its own reference to `entry`, so nothing is freed under the lock.
    pub(crate) fn remove(&self, address: usize, entry: &SharedContext<N>) {
        let mut rows = self.rows.lock();
        if let Some(row) = rows.by_address.get_mut(&address) {
            row.retain(|listed| !std::ptr::eq(Arc::as_ptr(listed), entry));
            if row.is_empty() {
                rows.by_address.remove(&address);
            }
        }
    }
}

impl<N: Native> Table<N> {
    /// An empty table.
    #[must_use]
    pub fn new() -> Self {
        Self(Arc::new(Registry {
            used: AtomicBool::new(false),
            forked: AtomicBool::new(false),
            rows: Mutex::new(Rows {
                shut: false,
                admitted: Vec::new(),
                by_address: BTreeMap::new(),
            }),
            left: Condvar::new(),
        }))
    }

    fn lock_rows(&self) -> Outcome<Guard<'_, Rows<N>>, N> {
        self.0.check_fork()?;
        // Relaxed: read only by a forked child, whose memory is a copy made with all threads
        // stopped. A copy that has the lock taken has this store, which comes before it.
        self.0.used.store(true, Relaxed);
        Ok(self.0.rows.lock())
    }

    /// Returns the entry for `identity`, which may be closing, or else opens one that keeps
    /// `parent` until it has closed. An earlier life at the same address is abandoned.
    ///
    /// # Errors
    /// [`Error::AlreadyOpen`] for an owned import of an open context, [`Error::ShutDown`],
    /// [`Error::Forked`]. No ownership is taken then.
    pub fn open(
        &self,
        identity: Identity,
        native: N,
        ownership: Ownership,
        parent: impl Send + 'static,
    ) -> Outcome<Context<N>, N> {
        let mut rows = self.lock_rows()?;
        if rows.shut {
            return Err(Error::ShutDown);
        }
        let row = rows.by_address.entry(identity.address).or_default();
        let newest = row.last().filter(|entry| !entry.is_abandoned()).cloned();
        if let Some(entry) = newest.as_ref().filter(|entry| entry.identity() == Some(identity)) {
            return match ownership {
                Ownership::Borrowed => Ok(Context(Arc::clone(entry))),
                Ownership::Owned => Err(Error::AlreadyOpen),
            };
        }
        let listing = Some((Arc::clone(&self.0), identity));
        let entry = SharedContext::new(native, ownership, Some(Box::new(parent)), listing);
        row.push(Arc::clone(&entry));
        drop(rows);
        if let Some(earlier_life) = newest {
            earlier_life.abandon();
        }
        Ok(Context(entry))
    }

    /// Leases from the context that is at `address` now. A warm lease skips the table; any other
    /// calls `open`, which should lead to [`Table::open`].
    ///
    /// A warm lease finds its handle by address, so it relies on [`Native::enter`] to fail for a
    /// context that has died. That life is then abandoned, and `open` is called.
    ///
    /// # Errors
    /// Those of `open`, and of [`Context::lease`].
    #[inline(always)]
    pub fn lease<B: Backend<Native = N>>(
        &self,
        address: usize,
        key: &B::Key,
        stream: &B::Stream,
        open: impl FnOnce() -> Outcome<Context<N>, N>,
    ) -> Outcome<Lease<B>, N> {
        self.0.check_fork()?;
        let scope = Scope::Table { table: Arc::as_ptr(&self.0).addr(), address };
        match Lease::warm(scope, key, stream, Patience::Wait).map(|lease| lease.ready(stream)) {
            Some(Ok(lease)) => Ok(lease),
            None | Some(Err(Error::Closed)) => Self::lease_cold(key, stream, open),
            Some(Err(error)) => Err(error),
        }
    }

    #[cold]
    #[inline(never)]
    fn lease_cold<B: Backend<Native = N>>(
        key: &B::Key,
        stream: &B::Stream,
        open: impl FnOnce() -> Outcome<Context<N>, N>,
    ) -> Outcome<Lease<B>, N> {
        open()?.lease(key, stream)
    }
}

impl<N: Native> Default for Table<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<N: Native> Clone for Table<N> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<N: Native> fmt::Debug for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}
