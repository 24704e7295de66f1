//! How handles end, and how a context does: by a close, or by being abandoned.

use super::library::Library;
use super::lock::Locked;
use super::shared::Alive;
use super::state::{Callback, Fate, Phase};
use super::{CloseToken, SharedContext};
use crate::contain::{clone_error, contain, contain_drop, quietly};
use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::library_id::Which;
use crate::number::fresh_number;
use crate::slot::{Disposal, Ended};
use crate::thread::{self, Busy, ExitListener, Overflow, ThreadId};
use crate::{Error, Native, Ownership, trace};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

impl<N: Native> SharedContext<N> {
    /// Refuses leases from now on, and leaves the rest to a `close`.
    pub(crate) fn begin_close(&self) {
        if let Ok(mut state) = self.lock() {
            self.refuse_leases(&mut state);
            state.freeze_all();
        }
    }

    /// Begins to close, and wakes the leases that wait or pause.
    fn refuse_leases(&self, state: &mut Locked<N>) {
        state.begin_closing();
        if state.creates.can_starve() {
            self.changed.notify_all();
        }
    }

    /// Closes, or joins a close in progress. The caller has checked that it may wait.
    pub(crate) fn close(&self, deadline: Deadline) -> Outcome<(), N> {
        let mut outcome = Ok(());
        let mut expired = false;
        let mut announced = !trace::ENABLED;
        let mut state = self.lock()?;
        self.refuse_leases(&mut state);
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
    fn finish_close<'a>(&'a self, mut state: Locked<'a, N>) -> Outcome<(), N> {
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
            let overflows = std::mem::take(&mut state.overflows);
            drop(state);
            sweep(&overflows);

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
    /// A dead context is abandoned. One that is closing counts as alive unasked, or threads that keep asking
    /// would starve its close.
    pub(crate) fn check_alive(&self) -> bool {
        let Ok(mut state) = self.lock() else { return false };
        match state.phase {
            Phase::Open if state.fate == Fate::Destroy => {}
            Phase::Closing | Phase::Finishing(_) => return state.fate == Fate::Destroy,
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
            state.is_dead |= fate == Fate::Abandon || state.fate == Fate::Abandon;
            let ended = self.mark_abandoned(&mut state, fate);
            self.end_and_unlock(state, ended);
        }
    }

    /// Ends the idle handles of some libraries, down to `floor` handles each, and says how many it ended.
    pub(crate) fn trim(&self, which: Which, floor: usize) -> usize {
        let Ok(mut state) = self.lock() else { return 0 };
        let ended = state.end_idle_of(which, floor);
        let (count, overflows) = (ended.len(), state.overflows.clone());
        self.end_and_unlock(state, ended);
        sweep(&overflows);
        count
    }

    /// A dropped pool's side of its race with a close and with threads' exits. Whoever has the lock first ends
    /// a slot, and this waits for that thread's destroy. Says whether no handle of the pool is left.
    pub(crate) fn drop_pool(&self, number: u64) -> bool {
        let Ok(mut state) = self.lock() else { return true };
        let (ended, overflows) = (state.drop_pool(number), state.overflows.clone());
        self.end_and_unlock(state, ended);
        sweep(&overflows);

        let (which, mut state) = (Which::OfPool(number), self.relock());
        // A busy thread may be the one that is destroying, or be what that destroy waits for.
        while !thread::is_busy()
            && state.fate != Fate::Exit
            && state.libraries.select(which).any(Library::is_ending_handles)
        {
            state = state.wait(&self.changed, Deadline::Never).0;
        }
        state.libraries.select(which).next().is_none()
    }

    pub(crate) fn sweep_at_trim(&self, overflow: Weak<Overflow>) {
        if let Ok(mut state) = self.lock() {
            state.overflows.retain(|it| it.strong_count() > 0 && !it.ptr_eq(&overflow));
            state.overflows.push(overflow);
        }
    }

    /// The last step of each change that does not wait: ends the handles in `ended`, and wakes any
    /// closer. An abandoned context may have no closer, so then this does a closer's work too.
    pub(super) fn end_and_unlock<'a>(&'a self, mut state: Locked<'a, N>, mut ended: Ended<N>) {
        loop {
            if state.fate != Fate::Destroy {
                ended.extend(state.end_idle());
            }
            if ended.is_empty() {
                break;
            }
            // A trim or a thread's exit cannot report a failure. It shows in the stats.
            state = self.end_handles(state, std::mem::take(&mut ended), &mut Ok(()));
        }
        self.wake_closers(&state);
        if state.fate == Fate::Abandon && state.can_finish() {
            drop(self.finish_close(state));
        }
    }

    pub(super) fn wake_closers(&self, state: &Locked<N>) {
        if !state.is_open() {
            self.changed.notify_all();
        }
    }

    /// Ends handles one at a time, each outside the lock and as the fate then says.
    /// The first failure goes to `outcome`.
    pub(super) fn end_handles<'a>(
        &'a self,
        mut state: Locked<'a, N>,
        mut ended: Ended<N>,
        outcome: &mut Outcome<(), N>,
    ) -> Locked<'a, N> {
        let me = ThreadId::current();
        let _busy = Busy::new();
        state.callers.push(me);
        while let Some(handle) = ended.pop() {
            let (library, name) = (handle.pool().library, handle.library());
            let fate = state.fate;
            drop(state);
            let alive = if fate == Fate::Destroy { self.keep_alive() } else { None };
            let destroy = alive.is_some();
            let result = handle.dispose(match fate {
                Fate::Exit => Disposal::Abandon,
                _ if destroy => Disposal::Destroy,
                _ => Disposal::Salvage,
            });
            drop(alive);
            trace::emit(if destroy { "destroy" } else { "abandon" }, name, self.address());
            let failure = keep_first(outcome, result);

            state = self.relock();
            if let Some(error) = failure {
                state.record(Some(library), error);
            }
            let Library { counts, is_dropped, .. } = &mut state.libraries[library];
            *if destroy { &mut counts.destroyed } else { &mut counts.abandoned } += 1;
            if *is_dropped {
                state.remove_if_gone(library);
                self.changed.notify_all();
            }
            if !destroy {
                ended.extend(self.mark_abandoned(&mut state, Fate::Abandon));
            }
        }
        me.remove_one(&mut state.callers);
        state
    }

    /// Makes vendor calls illegal from now on, and ends the idle slots.
    #[must_use]
    fn mark_abandoned(&self, state: &mut Locked<N>, fate: Fate) -> Ended<N> {
        if fate <= state.fate {
            return Vec::new();
        }
        state.fate = fate;
        // Relaxed: see `is_abandoned`.
        self.abandoned.store(true, Relaxed);
        self.refuse_leases(state);
        state.end_idle()
    }

    pub(crate) fn on_close(
        self: &Arc<Self>,
        callback: impl FnOnce() + Send + 'static,
    ) -> Outcome<CloseToken, N> {
        self.try_on_close(Box::new(|| {
            callback();
            Ok(())
        }))
    }

    pub(crate) fn try_on_close(self: &Arc<Self>, callback: Callback<N>) -> Outcome<CloseToken, N> {
        let mut state = self.lock()?;
        state.check_open()?;
        let number = fresh_number();
        state.callbacks.insert(number, callback);
        Ok(CloseToken::new(Arc::clone(self), number))
    }
}

impl<N: Native> ExitListener for SharedContext<N> {
    /// An exiting thread's side of its race with a close. Whoever has the lock first ends a slot.
    fn thread_exits(&self) {
        if let Ok(mut state) = self.lock() {
            let ended = state.end_pools_of(ThreadId::current());
            if !ended.is_empty() {
                self.end_and_unlock(state, ended);
            }
        }
    }
}

/// Frees what threads have cached of slots that have ended. Call it under no lock.
fn sweep(overflows: &[Weak<Overflow>]) {
    overflows.iter().filter_map(Weak::upgrade).for_each(|overflow| overflow.sweep());
}

/// Puts a failure in `outcome` unless one is there already, and returns it for the stats.
fn keep_first<E: Clone>(
    outcome: &mut Result<(), Error<E>>,
    result: Result<(), Error<E>>,
) -> Option<Arc<Error<E>>> {
    let error = result.err()?;
    if outcome.is_ok() {
        *outcome = Err(clone_error(&error));
    }
    Some(Arc::new(error))
}
