//! How handles end.

use super::state::Fate;
use super::{Locked, Outcome, SharedContext};
use crate::contain::quietly;
use crate::slot::AnySlot;
use crate::thread::{Busy, ThreadId};
use crate::{Native, trace};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Slots whose words the calling thread has ended, and whose handles it must end (Once).
pub(super) type Ended<N> = Vec<Arc<dyn AnySlot<N>>>;

impl<N: Native> SharedContext<N> {
    /// Ends every idle handle, and says how many there were.
    pub(crate) fn trim(&self) -> usize {
        let Ok(mut state) = self.lock() else { return 0 };
        let ended = state.remove_idle();
        let count = ended.len();
        self.end_and_unlock(state, ended);
        count
    }

    /// The last step of each change that does not wait: ends the handles in `ended`, and tells
    /// any closer. A abandoned context may have no closer, so whoever comes by does its work.
    pub(super) fn end_and_unlock<'a>(&'a self, mut state: Locked<'a, N>, mut ended: Ended<N>) {
        loop {
            if state.fate != Fate::Destroy {
                ended.extend(state.remove_idle());
            }
            if ended.is_empty() {
                break;
            }
            // A failure is in the stats, which is all that a trim or an exit can do with it.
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

    /// Ends handles one at a time, each outside the lock and by the fate of that moment.
    /// The first failure goes to `outcome`.
    pub(super) fn end_handles<'a>(
        &'a self,
        mut state: Locked<'a, N>,
        mut ended: Ended<N>,
        outcome: &mut Outcome<(), N>,
    ) -> Locked<'a, N> {
        let me = ThreadId::current();
        let _busy = Busy::new();
        state.ending.push(me);
        while let Some(slot) = ended.pop() {
            let (shelf, legal) = (slot.place().shelf, state.fate == Fate::Destroy);
            drop(state);
            let destroy = legal && self.is_alive();
            // SAFETY: this thread ended the word.
            let result = unsafe { slot.end_handle(destroy) };
            trace::emit(
                if destroy { "destroy" } else { "abandon" },
                slot.library(),
                self.address(),
            );
            quietly(|| drop(slot));
            let failure = Self::keep_first(outcome, result);

            state = self.state.lock();
            if let Some(error) = failure {
                state.record(Some(shelf), error);
            }
            if destroy {
                state.libraries[shelf].destroyed += 1;
            } else {
                state.libraries[shelf].abandoned += 1;
                ended.extend(self.mark_abandoned(&mut state, Fate::Abandon));
            }
        }
        me.remove_one(&mut state.ending);
        state
    }

    /// Puts a failure in `outcome` unless one is there, and returns it for the stats.
    pub(super) fn keep_first(
        outcome: &mut Outcome<(), N>,
        result: Outcome<(), N>,
    ) -> Option<Arc<crate::Error<N::Error>>> {
        let error = result.err()?;
        if outcome.is_ok() {
            *outcome = Err(error.clone());
        }
        Some(Arc::new(error))
    }

    /// Makes vendor calls illegal from now on. The caller must end the idle slots it is given.
    #[must_use]
    pub(super) fn mark_abandoned(&self, state: &mut Locked<N>, fate: Fate) -> Ended<N> {
        if fate <= state.fate {
            return Vec::new();
        }
        state.fate = fate;
        // Relaxed: see `is_abandoned`.
        self.abandoned.store(true, Relaxed);
        state.begin_closing();
        state.remove_idle()
    }
}
