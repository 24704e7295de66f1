//! The three ways a context ends: close, abandon, and the exit gate.

use super::end::keep_first;
use super::lock::Locked;
use super::state::{Fate, Phase};
use super::{Outcome, SharedContext};
use crate::contain::{contain, contain_drop, is_alive, quietly};
use crate::deadline::{Deadline, wait_while};
use crate::slot::Disposal;
use crate::thread::{Busy, ThreadId};
use crate::{Error, Native, Ownership, trace};

impl<N: Native> SharedContext<N> {
    /// Refuses leases from now on, and leaves the rest to a `close`.
    pub(crate) fn begin_close(&self) {
        if let Ok(mut state) = self.lock() {
            state.begin_closing();
            state.freeze_all();
        }
    }

    /// Closes, or joins a close in progress. The caller has checked that it may wait.
    pub(crate) fn close(&self, deadline: Deadline) -> Outcome<(), N> {
        let mut outcome = Ok(());
        let mut expired = false;
        let mut announced = !trace::ENABLED;
        let mut state = self.lock()?;
        state.begin_closing();
        loop {
            let ended = state.end_idle();
            if !ended.is_empty() {
                state = self.end_handles(state, ended, &mut outcome);
                self.wake_closers(&state);
            } else if state.phase == Phase::Closed {
                return outcome;
            } else if state.fate == Fate::Exit {
                return Err(Error::ShutDown);
            } else if state.can_finish() {
                // A failed destroy must not hide that the exit gate cut the close short.
                return match self.finish_close(state) {
                    Err(Error::ShutDown) => Err(Error::ShutDown),
                    finished => outcome.and(finished),
                };
            } else if expired {
                return Err(Error::TimedOut { leases: state.leases() });
            } else if !std::mem::replace(&mut announced, true) {
                let leases = state.leases();
                drop(state);
                for (library, _) in leases {
                    trace::emit("close_wait", library, self.address());
                }
                state = self.relock();
            } else {
                (state, expired) = state.wait(&self.changed, deadline);
            }
        }
    }

    /// With every handle gone: runs the callbacks, releases the native object, drops its parent
    /// and leaves the table. A dead context has no callbacks or release.
    pub(super) fn finish_close<'a>(&'a self, mut state: Locked<'a, N>) -> Outcome<(), N> {
        let _busy = Busy::new();
        let mut outcome = Ok(());
        state.phase = Phase::Finishing(ThreadId::current());
        while state.phase != Phase::Closed {
            if state.fate == Fate::Exit {
                state.phase = Phase::Closing;
                self.changed.notify_all();
                return Err(Error::ShutDown);
            }
            let legal = state.fate == Fate::Destroy;
            let callback = state.callbacks.pop_last();
            let last = callback.is_none();
            let parent = state.parent.take_if(|_| last);
            drop(state);

            let alive = legal && is_alive(&self.native);
            let result = match callback {
                Some((_, callback)) if alive => contain(callback),
                Some((_, callback)) => contain_drop(callback),
                None if alive => self.release_native(Disposal::Destroy, parent),
                None => self.release_native(Disposal::Abandon, parent),
            };
            let failure = keep_first(&mut outcome, result);

            state = self.relock();
            if let Some(error) = failure {
                state.record(None, error);
            }
            if !alive {
                // Whatever `is_alive` says next, the remaining steps are skipped too.
                let ended = self.mark_abandoned(&mut state, Fate::Abandon);
                debug_assert!(ended.is_empty(), "broke Ordered: a slot outlasted the handles");
            }
            if last {
                state.phase = Phase::Closed;
            }
        }
        self.changed.notify_all();
        outcome
    }

    /// The last step of a close. `disposal` says whether the native object may still be called.
    fn release_native(&self, disposal: Disposal, parent: Option<Box<dyn Send>>) -> Outcome<(), N> {
        let released = match (self.ownership, disposal) {
            (Ownership::Borrowed, _) => Ok(()),
            (Ownership::Owned, Disposal::Destroy) => contain(|| self.native.release()),
            (Ownership::Owned, Disposal::Abandon) => {
                quietly(|| self.native.abandon());
                Ok(())
            }
        };
        let dropped = contain_drop(parent);
        if let Some(registration) = &self.registration {
            registration.table.remove(self);
        }
        released.and(dropped)
    }

    /// Asks the platform whether this context is alive, for a caller that holds no slot.
    /// A dead context is abandoned. One that is past its last destroy counts as dead.
    pub(crate) fn check_alive(&self) -> bool {
        let Ok(mut state) = self.lock() else { return false };
        if state.fate != Fate::Destroy || !matches!(state.phase, Phase::Open | Phase::Closing) {
            return false;
        }
        let (me, _busy) = (ThreadId::current(), Busy::new());
        state.callers.push(me);
        drop(state);
        let alive = is_alive(&self.native);

        let mut state = self.relock();
        me.remove_one(&mut state.callers);
        let ended = if alive { Vec::new() } else { self.mark_abandoned(&mut state, Fate::Abandon) };
        self.end_and_unlock(state, ended);
        alive
    }

    pub(crate) fn abandon(&self) {
        self.abandon_as(Fate::Abandon);
    }

    /// The first half of the exit gate: no vendor call is begun for this context again.
    pub(crate) fn shut_gate(&self) {
        self.abandon_as(Fate::Exit);
    }

    fn abandon_as(&self, fate: Fate) {
        if let Ok(mut state) = self.lock() {
            let ended = self.mark_abandoned(&mut state, fate);
            self.end_and_unlock(state, ended);
        }
    }

    /// The second half: waits for the calls of other threads, and says whether they all ended.
    /// It does not wait for the exiting thread's own, which will never return.
    pub(crate) fn await_gate(&self, deadline: Deadline) -> bool {
        let me = ThreadId::current();
        wait_while(&self.changed, self.state.lock(), deadline, |state| state.is_busy_beside(me))
    }
}
