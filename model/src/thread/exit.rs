//! What happens when a thread exits.

use super::{Cache, Local, arm_thread_exit, with_local};
use crate::contain::quietly;
use std::any::Any;
use std::sync::{Arc, Weak};

/// A context of any platform, as a thread that has `per_thread` slots in it keeps it.
pub(crate) trait ExitListener {
    /// Called by such a thread, as it exits.
    fn thread_exits(&self);
}

impl Local {
    /// The thread-exit hook.
    pub(crate) fn exit(&self) {
        self.exited.set(true);
        self.exiting.set(true);
        self.alive.take();
        // Borrowed only if the thread is exiting the process from inside a look-up.
        let cache =
            self.cache.try_borrow_mut().map(|mut it| std::mem::replace(&mut *it, Cache::new()));
        for listener in self.listeners.take() {
            quietly(|| listener.upgrade().iter().for_each(|it| it.thread_exits()));
        }
        let overflow = self.overflow.take();
        quietly(|| drop((cache, overflow)));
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

/// Has this thread's exit hook tell `listener`, where it may. Returns `false` if the hook has already run.
#[must_use]
pub(crate) fn tell_of_exit(listener: Weak<dyn ExitListener>) -> bool {
    with_local(|local| {
        // Windows runs the hook under the loader lock, where a destroy could deadlock.
        if local.is_main.get() || cfg!(windows) {
            return true;
        }
        if !local.can_store() {
            return false;
        }
        let mut listeners = local.listeners.borrow_mut();
        // The list has each context once, and none that is gone (guarantee Bounded).
        listeners.retain(|it| it.strong_count() > 0 && !it.ptr_eq(&listener));
        listeners.push(listener);
        true
    })
}

/// A reference that dies with this thread.
pub(super) fn watch_thread() -> Weak<dyn Any + Send + Sync> {
    with_local(|local| {
        if local.can_store() {
            Arc::downgrade(local.alive.borrow_mut().get_or_insert_default())
        } else {
            Weak::<()>::new()
        }
    })
}
