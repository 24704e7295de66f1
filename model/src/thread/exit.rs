//! What happens when a thread exits.

use super::{Cache, KeptSlot, Local, arm_thread_exit, with_local};
use crate::contain::quietly;
use std::any::Any;
use std::sync::{Arc, Weak};

impl Local {
    /// The thread-exit hook.
    pub(crate) fn exit(&self) {
        self.exited.set(true);
        self.exiting.set(true);
        self.alive.take();
        // Borrowed only if the thread is exiting the process from inside a look-up.
        let cache =
            self.cache.try_borrow_mut().map(|mut it| std::mem::replace(&mut *it, Cache::new()));
        for slot in self.owned.take() {
            quietly(|| slot.owner_exited());
        }
        quietly(|| drop(cache));
    }

    /// Whether the exit hook will still run, and free what is stored now.
    pub(super) fn can_store(&self) -> bool {
        arm_thread_exit();
        !self.exited.get()
    }
}

pub(crate) fn mark_exiting() {
    with_local(|local| local.exiting.set(true));
}

pub(crate) fn is_exiting() -> bool {
    with_local(|local| local.exiting.get())
}

pub(crate) fn mark_main() {
    with_local(|local| local.is_main.set(true));
}

/// Has this thread's exit hook end `slot`, where it may. Returns `false` if the hook has already run.
#[must_use]
pub(crate) fn end_at_exit(slot: Arc<dyn KeptSlot>) -> bool {
    with_local(|local| {
        // Windows runs the hook under the loader lock, where a destroy could deadlock.
        if local.is_main.get() || cfg!(windows) {
            return true;
        }
        if !local.can_store() {
            return false;
        }
        let mut owned = local.owned.borrow_mut();
        let mut ended = Vec::new();
        // Drops the slots of closed contexts whenever the list is full (guarantee Bounded).
        if owned.len() == owned.capacity() {
            ended.extend(owned.extract_if(.., |slot| slot.has_ended()));
            let live = owned.len();
            owned.reserve(live);
        }
        owned.push(slot);
        // A slot may be the last owner of its `Native`, whose destructor may call the core.
        drop(owned);
        quietly(|| drop(ended));
        true
    })
}

/// A reference that dies with this thread.
pub(crate) fn watch_thread() -> Weak<dyn Any + Send + Sync> {
    with_local(|local| {
        if local.can_store() {
            Arc::downgrade(local.alive.borrow_mut().get_or_insert_default())
        } else {
            Weak::<()>::new()
        }
    })
}
