//! What each thread keeps: its id, its cache of slots and its exit hook.

mod binding;
mod cache;
mod exit;
mod id;
#[cfg(not(checker))]
mod storage;

pub(crate) use binding::Binding;
pub(crate) use cache::{CachedSlot, Scope, Wanted};
pub(crate) use exit::{mark_main, own, watch_thread};
pub(crate) use id::ThreadId;
pub(crate) use storage::with_local;

use crate::slot::KeptSlot;
#[cfg(checker)]
use crate::sync::storage;
use cache::Cache;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Arc;
use storage::arm_thread_exit;

pub(crate) struct Local {
    /// Set by the thread's first cold call, and so before it has any hint or lease.
    pub(crate) id: Cell<ThreadId>,
    /// Leases held, plus backend calls and callbacks in progress.
    pub(crate) holds: Cell<usize>,
    pub(crate) hints: Cache,
    /// The thread's slots under `per_thread`.
    owned: RefCell<Vec<Arc<dyn KeptSlot>>>,
    /// Dies with the thread, and its per-thread stream with it.
    life: RefCell<Option<Arc<()>>>,
    /// Once set, nothing more is stored: nobody would free it.
    exited: Cell<bool>,
    /// This thread ends with the process, so its slots are left to the exit gate.
    is_main: Cell<bool>,
}

impl Local {
    pub(crate) const fn new() -> Self {
        Self {
            id: Cell::new(ThreadId::NOBODY),
            holds: Cell::new(0),
            hints: Cache::new(),
            owned: RefCell::new(Vec::new()),
            life: RefCell::new(None),
            exited: Cell::new(false),
            is_main: Cell::new(false),
        }
    }
}

/// Whether this thread must not wait for another (Progress).
pub(crate) fn is_busy() -> bool {
    with_local(|local| local.holds.get() > 0)
}

/// Keeps [`is_busy`] true while it lives.
pub(crate) struct Busy(PhantomData<*const ()>);

impl Busy {
    #[inline]
    pub(crate) fn new() -> Self {
        with_local(|local| local.holds.set(local.holds.get() + 1));
        Self(PhantomData)
    }
}

impl Drop for Busy {
    #[inline]
    fn drop(&mut self) {
        with_local(|local| local.holds.set(local.holds.get() - 1));
    }
}

/// Keeps a hint for this thread's next lease.
pub(crate) fn remember(hint: CachedSlot) {
    with_local(|local| {
        if local.can_store() {
            local.hints.insert(hint);
        }
    });
}
