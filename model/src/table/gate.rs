//! The exit gate, which keeps vendor calls and the vendor's exit handlers apart.

use super::{SharedTable, Table};
use crate::Native;
use crate::context::{GateWait, SharedContext};
use crate::deadline::{Deadline, wait_while};
use crate::error::Outcome;
use crate::sync::now;
use crate::thread::{self, ThreadId};
use std::sync::Arc;
use std::time::Duration;

/// How long the exit gate waits, and has other threads sleep, when it shuts by itself.
///
/// ```
/// # use leasehold_model::ExitLimits;
/// # use std::time::Duration;
/// let patient = ExitLimits::new().calls(Duration::from_secs(600));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ExitLimits {
    calls: Duration,
    bare_handles: Duration,
    sleep: Duration,
}

impl ExitLimits {
    /// A minute for calls, and two seconds each for bare handles and for the sleep.
    pub const fn new() -> Self {
        let short = Duration::from_secs(2);
        Self { calls: Duration::from_secs(60), bare_handles: short, sleep: short }
    }

    /// Sets how long the gate waits for calls in progress, creates and destroys included.
    pub const fn calls(self, calls: Duration) -> Self {
        Self { calls, ..self }
    }

    /// Sets how long the gate waits for the end of a lease whose bare handle has been taken.
    pub const fn bare_handles(self, bare_handles: Duration) -> Self {
        Self { bare_handles, ..self }
    }

    /// Sets how long a thread that the gate refuses sleeps, once the gate has stopped waiting, before
    /// it gets its error. With zero it does not sleep at all.
    pub const fn sleep(self, sleep: Duration) -> Self {
        Self { sleep, ..self }
    }
}

impl Default for ExitLimits {
    fn default() -> Self {
        Self::new()
    }
}

/// The gate's state, under the table's lock.
#[derive(Default)]
pub(crate) struct Gate {
    limits: ExitLimits,
    pub(crate) stage: Stage,
    /// Whether the user has called `exit` or `shutdown`, and so expects errors at once.
    pub(super) asked_for: bool,
    /// The threads that are exiting the process, or sleep or have slept at the gate. They make no
    /// vendor call while it waits, so it does not wait for them. None of them sleeps again.
    pub(crate) excused: Vec<ThreadId>,
    /// How many [`Pending`] values there are.
    pub(crate) pending: usize,
}

/// Work that the vendor goes on with on its own threads, from [`Table::pending`]. The exit gate waits
/// for it as for a call, until this is dropped on any thread.
#[derive(Debug)]
#[must_use = "dropping it says that the work has ended"]
pub struct Pending<N: Native>(Table<N>);

impl<N: Native> Drop for Pending<N> {
    fn drop(&mut self) {
        let Ok(mut rows) = self.0.lock_rows() else { return };
        rows.gate.pending -= 1;
        if rows.shut {
            self.0.shared.changed.notify_all();
        }
    }
}

/// How far the gate is with shutting by itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Open,
    /// This many threads are exiting the process, and waiting at the gate.
    Waiting(usize),
    Passed,
    GaveUp,
}

impl<N: Native> Table<N> {
    /// Shuts the exit gate at the user's request, ahead of the vendor's exit handlers. It abandons
    /// every handle, and waits up to `timeout` for the leases and vendor calls of other threads.
    /// Returns whether those all ended.
    pub fn exit(&self, timeout: Duration) -> bool {
        let wait = GateWait::Leases(Deadline::after(timeout));
        let me = ThreadId::current();
        self.shut().map_or(true, |contexts| self.pass_gate(&contexts, wait, || vec![me]))
    }

    /// Shuts the exit gate because the calling thread is exiting the process. Call it from the hook
    /// that tells of that, as often as that runs. Other threads have had no warning, so it differs
    /// from [`exit`](Self::exit):
    ///
    /// - It waits for [calls](crate::Lease::call), and for leases that have been
    ///   [entered](crate::Lease::enter), each up to its [limit](ExitLimits). It does not wait for other
    ///   leases, whose next call is refused.
    /// - A thread that it refuses sleeps before it gets the error, so that it neither ends nor panics
    ///   during the vendor's teardown. Each thread sleeps once, and the gate does not wait for it. A
    ///   call with a timeout sleeps no longer than that. Nobody begins to sleep after `exit` or
    ///   [`shutdown`](Self::shutdown).
    pub fn exit_by_itself(&self) {
        let Ok(mut rows) = self.lock_rows() else { return };
        let (me, limits) = (ThreadId::current(), rows.gate.limits);
        thread::mark_exiting();
        if !rows.gate.excused.contains(&me) {
            rows.gate.excused.push(me);
        }
        rows.gate.stage = match rows.gate.stage {
            Stage::Open => Stage::Waiting(1),
            Stage::Waiting(threads) => Stage::Waiting(threads + 1),
            Stage::Passed | Stage::GaveUp => return,
        };
        let contexts = rows.shut();
        drop(rows);

        let (calls, exposed) =
            (Deadline::after(limits.calls), Deadline::after(limits.bare_handles));
        let excused = || self.shared.rows.lock().gate.excused.clone();
        let passed = self.pass_gate(&contexts, GateWait::Use { calls, exposed }, excused);

        let mut rows = self.shared.rows.lock();
        rows.gate.stage = match rows.gate.stage {
            Stage::Waiting(threads @ 2..) => Stage::Waiting(threads - 1),
            _ if passed => Stage::Passed,
            _ => Stage::GaveUp,
        };
        self.shared.changed.notify_all();
    }

    /// Refuses new calls in every context, and then waits for those of the threads that are not
    /// excused. Says whether they all ended.
    fn pass_gate(
        &self,
        contexts: &[Arc<SharedContext<N>>],
        wait: GateWait,
        excused: impl Fn() -> Vec<ThreadId>,
    ) -> bool {
        contexts.iter().for_each(|context| context.shut_gate());
        let settle = |round: &dyn Fn(&[ThreadId]) -> Option<bool>| loop {
            if let Some(ended) = round(&excused()) {
                return ended;
            }
        };
        // Once a context is quiet it stays so. One that is not must not cut short the wait for others.
        let mut ended = true;
        for context in contexts {
            ended &= settle(&|excused| context.await_gate(wait, excused));
        }
        ended & settle(&|excused| self.await_admitted_once(wait, excused))
    }

    /// Like a context's `await_gate`, for the threads that are inside `admit` and the work that they left.
    fn await_admitted_once(&self, wait: GateWait, excused: &[ThreadId]) -> Option<bool> {
        let rows = self.shared.rows.lock();
        let ended =
            rows.gate.pending == 0 && rows.admitted.iter().all(|thread| excused.contains(thread));
        if ended || wait.for_calls().has_passed(now()) {
            return Some(ended);
        }
        drop(wait.next_look(wait.for_calls()).wait(&self.shared.changed, rows));
        None
    }

    /// Has the exit gate wait for work that outlasts the call which starts it. Call it inside the
    /// [`admit`](Self::admit) of that call, or else the gate may already have passed.
    ///
    /// # Errors
    /// [`Error::Forked`](crate::Error::Forked).
    pub fn pending(&self) -> Outcome<Pending<N>, N> {
        self.lock_rows()?.gate.pending += 1;
        Ok(Pending(self.clone()))
    }

    /// Sets the limits of [`exit_by_itself`](Self::exit_by_itself).
    ///
    /// # Errors
    /// [`Error::Forked`](crate::Error::Forked).
    pub fn set_exit_limits(&self, limits: ExitLimits) -> Outcome<(), N> {
        self.lock_for_defaults()?.gate.limits = limits;
        Ok(())
    }

    /// Whether [`exit_by_itself`](Self::exit_by_itself) has been called.
    #[doc(hidden)]
    #[must_use]
    pub fn is_exiting(&self) -> bool {
        self.lock_for_defaults().is_ok_and(|rows| rows.gate.stage != Stage::Open)
    }

    /// Whether [`exit_by_itself`](Self::exit_by_itself) has reached a limit, and so has let the exit
    /// go on while another thread may have been in a vendor call.
    #[must_use]
    pub fn exit_gave_up(&self) -> bool {
        self.lock_for_defaults().is_ok_and(|rows| rows.gate.stage == Stage::GaveUp)
    }

    /// Sleeps as a refused thread does, if the gate has shut by itself. Call it before you report a
    /// failure of [`admit`](Self::admit) or [`open`](Self::open), which never sleep.
    #[doc(hidden)]
    pub fn sleep_if_exiting(&self) {
        self.sleep_until(Deadline::Never);
    }

    pub(super) fn sleep_until(&self, deadline: Deadline) {
        if self.forked.check::<()>().is_ok() {
            self.shared.sleep(deadline);
        }
    }

    /// Declares that the calling thread ends only with the process, and will shut the exit gate.
    /// The `per_thread` handles that it creates from now on, in any table, are left to that gate:
    /// destroying them first could wait for the device without limit.
    #[doc(hidden)]
    pub fn mark_main_thread(&self) {
        thread::mark_main();
    }
}

impl<N: Native> SharedTable<N> {
    /// The sleep of a thread that the gate has refused, cut short at the caller's `deadline`.
    pub(super) fn sleep(&self, deadline: Deadline) {
        if deadline == Deadline::Now {
            return;
        }
        let (me, mut rows) = (ThreadId::current(), self.rows.lock());
        let (gate, sleep) = (&rows.gate, rows.gate.limits.sleep);
        if gate.stage == Stage::Open
            || gate.asked_for
            || gate.excused.contains(&me)
            || sleep.is_zero()
        {
            return;
        }
        // A thread with a timeout could wake while the gate still waits, so it cannot be excused.
        if deadline == Deadline::Never {
            rows.gate.excused.push(me);
            while matches!(rows.gate.stage, Stage::Waiting(_)) {
                rows = self.changed.wait(rows, None);
            }
        }
        wait_while(&self.changed, rows, deadline.min(Deadline::after(sleep)), |_| true);
    }
}
