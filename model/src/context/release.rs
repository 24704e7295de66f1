//! How a slot comes back under the lock: at the end of a lease, or at its owner's exit.

use super::lock::Locked;
use super::{PoolId, SharedContext};
use crate::slot::{Access, AnySlot, Held, SlotState};
use crate::{Backend, Native};

impl<N: Native> SharedContext<N> {
    /// Gives back a slot that is frozen. A forked child keeps it instead.
    pub(crate) fn give_back<B: Backend<Native = N>>(&self, held: Held<B>) {
        match self.lock() {
            Ok(state) => self.give_back_locked(state, held),
            Err(_) => std::mem::forget(held),
        }
    }

    pub(super) fn give_back_locked<B: Backend<Native = N>>(
        &self,
        mut state: Locked<N>,
        mut held: Held<B>,
    ) {
        state.apply_rules(&mut held);
        let (slot, id) = (held.share(), held.pool());
        let closing = !state.is_open();
        let pool = state.pool(id);
        let mut ended = Vec::new();
        if pool.is_orphan(&*slot) {
            ended.push(held.end());
            state.remove(id, &*slot);
        } else {
            if pool.queue.is_empty() {
                // With a waiter, the end of a lease counts only once it has served that waiter.
                pool.growth.lease_ended();
            }
            held.give_back(if closing { Access::Frozen } else { pool.access() });
            pool.queue.wake_first();
        }
        self.end_and_unlock(state, ended);
    }

    /// An exiting thread's side of its race with a close. Whoever has the lock first ends the slot.
    pub(crate) fn owner_exited(&self, pool: PoolId, slot: &dyn AnySlot<N>) {
        let Ok(mut state) = self.lock() else { return };
        match slot.freeze() {
            SlotState::Idle => {
                let ended = vec![slot.end_idle()];
                state.remove(pool, slot);
                self.end_and_unlock(state, ended);
            }
            // The lease is in a thread-local of the user's, which has yet to be destroyed.
            SlotState::Held(_) => state.pool(pool).mark_orphan(slot),
            SlotState::Ended => {}
        }
    }
}
