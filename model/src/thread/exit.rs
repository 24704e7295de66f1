//! What happens when a thread exits.

use super::{Local, arm_thread_exit, with_local};
use crate::contain::quietly;
use crate::slot::{KeptSlot, SlotState};
use std::any::Any;
use std::sync::{Arc, Weak};

impl Local {
    /// The thread-exit hook.
    pub(crate) fn exit(&self) {
        self.exited.set(true);
        self.life.take();
        let hints = self.hints.take();
        for slot in self.owned.take() {
            quietly(|| slot.owner_exited());
        }
        quietly(|| drop(hints));
    }

    /// Whether the exit hook will still run, and free what is stored now.
    pub(super) fn can_store(&self) -> bool {
        arm_thread_exit();
        !self.exited.get()
    }
}

pub(crate) fn mark_main() {
    with_local(|local| local.is_main.set(true));
}

/// Has this thread's exit end `slot`. On `false` that exit is past, and the lease must end it.
#[must_use]
pub(crate) fn own(slot: Arc<dyn KeptSlot>) -> bool {
    with_local(|local| {
        if local.is_main.get() {
            return true;
        }
        if !local.can_store() {
            return false;
        }
        let mut owned = local.owned.borrow_mut();
        let mut ended = Vec::new();
        // Bounded: sweep out closed contexts' slots before growing, and so in amortised O(1).
        if owned.len() == owned.capacity() {
            ended.extend(owned.extract_if(.., |slot| slot.word().peek() == SlotState::Ended));
            let live = owned.len();
            owned.reserve(live);
        }
        owned.push(slot);
        // A key's destructor may re-enter.
        drop(owned);
        quietly(|| drop(ended));
        true
    })
}

/// A reference that dies with this thread.
pub(crate) fn watch_thread() -> Weak<dyn Any + Send + Sync> {
    with_local(|local| {
        if local.can_store() {
            Arc::downgrade(local.life.borrow_mut().get_or_insert_default())
        } else {
            Weak::<()>::new()
        }
    })
}
