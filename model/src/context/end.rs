//! Destroys or abandons the handles of slots that have ended.

use super::SharedContext;
use super::lock::Locked;
use super::state::Fate;
use crate::contain::clone_error;
use crate::error::Outcome;
use crate::library_id::LibraryId;
use crate::slot::{Disposal, Ended};
use crate::thread::{Busy, ThreadId};
use crate::{Error, Native, trace};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl<N: Native> SharedContext<N> {
    /// Ends every idle handle of one library, or of all, and says how many there were.
    pub(crate) fn trim(&self, only: Option<LibraryId>) -> usize {
        let Ok(mut state) = self.lock() else { return 0 };
        let ended = state.end_idle_of(only);
        let count = ended.len();
        self.end_and_unlock(state, ended);
        count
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
            if destroy {
                state.libraries[library].counts.destroyed += 1;
            } else {
                state.libraries[library].counts.abandoned += 1;
                ended.extend(self.mark_abandoned(&mut state, Fate::Abandon));
            }
        }
        me.remove_one(&mut state.callers);
        state
    }

    /// Makes vendor calls illegal from now on, and ends the idle slots.
    #[must_use]
    pub(super) fn mark_abandoned(&self, state: &mut Locked<N>, fate: Fate) -> Ended<N> {
        if fate <= state.fate {
            return Vec::new();
        }
        state.fate = fate;
        // Relaxed: see `is_abandoned`.
        self.abandoned.store(true, Relaxed);
        state.begin_closing();
        state.end_idle()
    }
}

/// Puts a failure in `outcome` unless one is there already, and returns it for the stats.
pub(super) fn keep_first<E: Clone>(
    outcome: &mut Result<(), Error<E>>,
    result: Result<(), Error<E>>,
) -> Option<Arc<Error<E>>> {
    let error = result.err()?;
    if outcome.is_ok() {
        *outcome = Err(clone_error(&error));
    }
    Some(Arc::new(error))
}
