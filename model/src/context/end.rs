//! Destroys or abandons the handles of slots that have ended.

use super::lock::Locked;
use super::state::Fate;
use super::{Outcome, SharedContext};
use crate::contain::is_alive;
use crate::slot::{Disposal, EndedHandle};
use crate::thread::{Busy, ThreadId};
use crate::{Error, Native, trace};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The handles of slots that this thread has just ended. It must pass them to
/// [`SharedContext::end_handles`] before it drops the lock, or a close would not wait for them.
pub(super) type Ended<N> = Vec<Box<dyn EndedHandle<N>>>;

impl<N: Native> SharedContext<N> {
    /// Ends every idle handle, and says how many there were.
    pub(crate) fn trim(&self) -> usize {
        let Ok(mut state) = self.lock() else { return 0 };
        let ended = state.end_idle();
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
            let legal = state.fate == Fate::Destroy;
            drop(state);
            let destroy = legal && is_alive(&self.native);
            let result =
                handle.dispose(if destroy { Disposal::Destroy } else { Disposal::Abandon });
            trace::emit(if destroy { "destroy" } else { "abandon" }, name, self.address());
            let failure = keep_first(outcome, result);

            state = self.relock();
            if let Some(error) = failure {
                state.record(Some(library), error);
            }
            if destroy {
                state.libraries[library].destroyed += 1;
            } else {
                state.libraries[library].abandoned += 1;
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
        *outcome = Err(error.clone());
    }
    Some(Arc::new(error))
}
