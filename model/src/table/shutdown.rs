//! What ends all the contexts of a table, besides the exit gate: a shutdown, and a fork.

use super::{Rows, Table};
use crate::contain::contain;
use crate::context::SharedContext;
use crate::deadline::{Deadline, wait_while};
use crate::error::Outcome;
use crate::thread::{self, Busy, ThreadId};
use crate::{Error, Native};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl<N: Native> Table<N> {
    /// Runs vendor calls that need no lease, such as those that lead up to [`open`](Self::open), where
    /// they are still legal. A shutdown and the exit gate wait for them, and they count as a backend call.
    ///
    /// # Errors
    /// Those of `calls`; or, without running it, [`Error::Forked`] or [`Error::ShutDown`].
    pub fn admit<R>(&self, calls: impl FnOnce() -> Outcome<R, N>) -> Outcome<R, N> {
        let me = ThreadId::current();
        let mut rows = self.lock_rows()?;
        if rows.shut {
            return Err(Error::ShutDown);
        }
        rows.admitted.push(me);
        drop(rows);

        let busy = Busy::new();
        let outcome = contain(|| Ok(calls())).and_then(|outcome| outcome);
        drop(busy);

        let mut rows = self.lock_rows()?;
        me.remove_one(&mut rows.admitted);
        if rows.shut {
            self.shared.changed.notify_all();
        }
        drop(rows);
        outcome
    }

    /// Waits until no other thread is inside `admit`.
    fn await_admitted(&self) {
        let busy = |rows: &Rows<N>| !rows.admitted.is_empty();
        wait_while(&self.shared.changed, self.shared.rows.lock(), Deadline::Never, busy);
    }

    /// Closes every context, and opens none again.
    ///
    /// # Errors
    /// As for [`Context::close`](crate::Context::close). A failure in one context does not keep the others open.
    pub fn shutdown(&self) -> Outcome<(), N> {
        self.forked.check()?;
        if thread::is_busy() {
            return Err(Error::WouldDeadlock);
        }
        let contexts = self.shut()?;
        // Every context refuses leases before the first is waited for.
        contexts.iter().for_each(|context| context.begin_close());
        self.await_admitted();
        let mut outcome = Ok(());
        for context in contexts {
            match context.close(Deadline::Never) {
                // The exit gate has taken over, which no earlier failure may hide.
                Err(Error::ShutDown) => return Err(Error::ShutDown),
                closed => outcome = outcome.and(closed),
            }
        }
        outcome
    }

    /// Opens no context again, because the user has asked for that. Returns those that are open.
    pub(super) fn shut(&self) -> Outcome<Vec<Arc<SharedContext<N>>>, N> {
        let mut rows = self.lock_rows()?;
        rows.gate.mark_asked_for();
        Ok(rows.shut())
    }

    /// Whether this process is a forked child in which the table gives [`Error::Forked`].
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn is_forked(&self) -> bool {
        self.forked.check::<()>().is_err()
    }

    /// Call this in the child of a fork, before it starts a thread. If the table has been used for
    /// more than setting defaults,
    /// it and its contexts give [`Error::Forked`] from now on, and take no lock.
    /// It is async-signal-safe.
    pub fn after_fork(&self) {
        // Relaxed: the child has one thread.
        let touched = self.shared.touched.load(Relaxed);
        if touched && self.shared.rows.try_lock().is_none_or(|rows| rows.used) {
            self.forked.set();
        }
    }
}
