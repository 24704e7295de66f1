//! How a slot comes back under the lock.

use super::{Locked, SharedContext};
use crate::slot::{KeptSlot, Slot, SlotState};
use crate::{Backend, Native};
use std::sync::Arc;

impl<N: Native> SharedContext<N> {
    /// Releases a slot whose word is frozen. A forked child keeps it instead.
    ///
    /// # Safety
    /// The calling thread holds the slot, which has a handle, and gives it up.
    pub(crate) unsafe fn give_back<B: Backend<Native = N>>(&self, slot: &Arc<Slot<B>>) {
        if let Ok(state) = self.lock() {
            // SAFETY: passed on from the caller.
            unsafe { self.give_back_locked(state, slot) };
        }
    }

    /// # Safety
    /// As for [`Self::give_back`].
    pub(super) unsafe fn give_back_locked<B: Backend<Native = N>>(
        &self,
        mut state: Locked<N>,
        slot: &Arc<Slot<B>>,
    ) {
        // SAFETY: the caller is the holder.
        if unsafe { slot.notes(|notes| notes.orphan) } {
            return self.end_slot(state, slot);
        }
        let closing = !state.is_open();
        let pool = state.pool(slot.place);
        slot.word().give_back(closing || pool.has_waiters());
        pool.wake_next();
        self.end_and_unlock(state, Vec::new());
    }

    /// The exiting thread's side of the race with a close: whoever has the lock first ends the slot.
    pub(crate) fn owner_exited<B: Backend<Native = N>>(&self, slot: &Arc<Slot<B>>) {
        let Ok(state) = self.lock() else { return };
        match slot.word().freeze() {
            SlotState::Idle => self.end_slot(state, slot),
            // The lease lives in a thread-local of the user's that has yet to be destroyed.
            // SAFETY: only its owner ever holds such a slot, and the owner is this thread.
            SlotState::Held(_) => unsafe { Self::orphan(slot) },
            SlotState::Ended => {}
        }
    }

    /// Under the lock: has the end of the current lease end the handle.
    ///
    /// # Safety
    /// The calling thread holds the slot.
    pub(super) unsafe fn orphan<B: Backend>(slot: &Slot<B>) {
        // Frozen, the release comes to the lock, where it reads the note.
        let _ = slot.word().freeze();
        // SAFETY: the caller is the holder.
        unsafe { slot.notes(|notes| notes.orphan = true) };
    }

    /// Ends one slot, which the caller holds or has frozen while idle.
    fn end_slot<B: Backend<Native = N>>(&self, mut state: Locked<N>, slot: &Arc<Slot<B>>) {
        state.libraries[slot.place.shelf].remove(&**slot);
        self.end_and_unlock(state, vec![Arc::<Slot<B>>::clone(slot)]);
    }
}
