//! How a context ends: by a close, or by being abandoned.

use super::SharedContext;
use super::end::keep_first;
use super::lock::Locked;
use super::shared::Alive;
use super::state::{Fate, Phase};
use crate::contain::{contain, contain_drop, quietly};
use crate::deadline::Deadline;
use crate::error::Outcome;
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
        state.discard_hooks();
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

            let kept = if legal { self.keep_alive() } else { None };
            let alive = kept.is_some();
            let result = match callback {
                Some((_, callback)) => {
                    let result = if alive { contain(callback) } else { contain_drop(callback) };
                    drop(kept);
                    result
                }
                None => self.release_native(kept, parent),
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

    /// The last step of a close. Without `alive`, the native object is dead.
    fn release_native(
        &self,
        alive: Option<Alive>,
        parent: Option<Box<dyn Send>>,
    ) -> Outcome<(), N> {
        let released = match (self.ownership, &alive) {
            (Ownership::Borrowed, _) => Ok(()),
            (Ownership::Owned, Some(_)) => contain(|| self.native.release()),
            (Ownership::Owned, None) => {
                quietly(|| self.native.abandon());
                Ok(())
            }
        };
        // The parent may be another reference to the same object, and then it should be the last.
        drop(alive);
        let dropped = contain_drop(parent);
        if let Some(registration) = &self.registration {
            registration.table.remove(self);
        }
        released.and(dropped)
    }

    /// Asks the platform whether this context is alive, for a caller that holds no slot.
    /// A dead context is abandoned. One that is finishing its close cannot be asked, and counts as alive.
    pub(crate) fn check_alive(&self) -> bool {
        let Ok(mut state) = self.lock() else { return false };
        match state.phase {
            Phase::Open | Phase::Closing if state.fate == Fate::Destroy => {}
            Phase::Finishing(_) => return state.fate == Fate::Destroy,
            _ => return false,
        }
        let (me, _busy) = (ThreadId::current(), Busy::new());
        state.callers.push(me);
        drop(state);
        let alive = self.keep_alive().is_some();

        let mut state = self.relock();
        me.remove_one(&mut state.callers);
        let ended = if alive { Vec::new() } else { self.mark_abandoned(&mut state, Fate::Abandon) };
        self.end_and_unlock(state, ended);
        alive
    }

    pub(crate) fn abandon(&self) {
        self.abandon_as(Fate::Abandon);
    }

    pub(super) fn abandon_as(&self, fate: Fate) {
        if let Ok(mut state) = self.lock() {
            let ended = self.mark_abandoned(&mut state, fate);
            self.end_and_unlock(state, ended);
        }
    }
}
