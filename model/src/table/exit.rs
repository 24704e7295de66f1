//! What ends all the contexts of a table: shutdown, process exit and fork.

use super::{Rows, Table};
use crate::contain::contain;
use crate::context::SharedContext;
use crate::deadline::{Deadline, wait_while};
use crate::error::Outcome;
use crate::thread::{self, Busy, ThreadId};
use crate::{Error, Native};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

impl<N: Native> Table<N> {
    /// Runs the vendor calls that lead up to [`open`](Self::open), where those are still legal.
    /// A shutdown and the exit gate wait for them, and they count as a backend call.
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
            self.shared.left.notify_all();
        }
        drop(rows);
        outcome
    }

    /// Waits until no other thread is inside `admit`, and says whether that came about.
    fn await_admitted(&self, deadline: Deadline) -> bool {
        let me = ThreadId::current();
        let busy = |rows: &Rows<N>| rows.admitted.iter().any(|&thread| thread != me);
        self.lock_rows().map_or(true, |rows| wait_while(&self.shared.left, rows, deadline, busy))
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
        self.await_admitted(Deadline::Never);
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

    /// The exit gate, to be shut before the vendor's exit handlers run. It abandons every handle,
    /// and waits up to `timeout` for the leases and vendor calls of other threads.
    /// Returns whether those all ended.
    pub fn exit(&self, timeout: Duration) -> bool {
        let deadline = Deadline::after(timeout);
        let contexts = self.shut().unwrap_or_default();
        contexts.iter().for_each(|context| context.shut_gate());
        contexts.iter().all(|context| context.await_gate(deadline)) && self.await_admitted(deadline)
    }

    /// Declares that the calling thread ends only with the process, and will call
    /// [`exit`](Self::exit). The `per_thread` handles that it creates from now on, in any table,
    /// are left to that gate: destroying them first could wait for the device without limit.
    pub fn mark_main_thread(&self) {
        thread::mark_main();
    }

    fn shut(&self) -> Outcome<Vec<Arc<SharedContext<N>>>, N> {
        let mut rows = self.lock_rows()?;
        rows.shut = true;
        Ok(rows.by_address.values().flatten().cloned().collect())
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
