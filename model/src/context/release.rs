//! How a slot comes back under the lock.

use super::{Entry, Locked};
use crate::slot::{AnySlot, Seen, Slot};
use crate::{Backend, Native};
use std::sync::Arc;

impl<N: Native> Entry<N> {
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
            return self.retire(state, slot);
        }
        let closing = !state.is_open();
        let pool = state.pool(slot.place);
        slot.word().give_back(closing || pool.has_waiters());
        pool.wake_next();
        self.settle(state, Vec::new());
    }

    /// The exiting thread's side of the race with a close: whoever has the lock first ends the slot.
    pub(crate) fn owner_exited<B: Backend<Native = N>>(&self, slot: &Arc<Slot<B>>) {
        let Ok(state) = self.lock() else { return };
        match slot.word().freeze() {
            Seen::Idle => self.retire(state, slot),
            // The lease lives in a thread-local of the user's that has yet to be destroyed.
            // SAFETY: only its owner ever holds such a slot, and the owner is this thread.
            Seen::Held(_) => unsafe { Self::orphan(slot) },
            Seen::Ended => {}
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
    fn retire<B: Backend<Native = N>>(&self, mut state: Locked<N>, slot: &Arc<Slot<B>>) {
        state.shelves[slot.place.shelf].remove(&**slot);
        self.settle(state, vec![Arc::<Slot<B>>::clone(slot)]);
    }
}
