//! The guard of a context's lock, and the changes that let go of a user's value.
//!
//! A key's or an error's destructor may call the core. So the guard collects such values, and drops
//! them after it has unlocked (guarantee Progress).

use super::PoolId;
use super::state::State;
use crate::contain::quietly;
use crate::deadline::Deadline;
use crate::library_id::LibraryId;
use crate::slot::{AnySlot, Ended, Held};
use crate::sync::{Condvar, Guard};
use crate::thread::Busy;
use crate::{Backend, Error, Native};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub(super) struct Locked<'a, N: Native> {
    /// Fields are dropped in order, so this one comes first.
    guard: Guard<'a, State<N>>,
    discarded: Discarded,
}

struct Discarded(Vec<Box<dyn Send>>);

impl Drop for Discarded {
    fn drop(&mut self) {
        for value in self.0.drain(..) {
            let _busy = Busy::new();
            quietly(|| drop(value));
        }
    }
}

impl<'a, N: Native> Locked<'a, N> {
    pub(super) fn new(guard: Guard<'a, State<N>>) -> Self {
        Self { guard, discarded: Discarded(Vec::new()) }
    }

    /// Drops `value` once the lock has been dropped.
    pub(super) fn discard(&mut self, value: Option<impl Send + 'static>) {
        self.discarded.0.extend(value.map(|value| Box::new(value) as _));
    }

    /// Drops the lock until `wake` is notified, or sooner. Also says whether the deadline has passed.
    #[cfg_attr(checker, track_caller)]
    pub(super) fn wait(self, wake: &Condvar, deadline: Deadline) -> (Self, bool) {
        let (guard, expired) = deadline.wait(wake, self.guard);
        (Self { guard, discarded: self.discarded }, expired)
    }

    /// Takes a slot that has ended off its pool's list.
    pub(super) fn remove(&mut self, pool: PoolId, slot: &dyn AnySlot<N>) {
        self.pool(pool).remove(slot);
        self.remove_if_unused(pool);
    }

    /// Freezes every slot, and ends the idle ones. The caller must end their handles.
    #[must_use]
    pub(super) fn end_idle(&mut self) -> Ended<N> {
        self.end_idle_of(None)
    }

    /// The same for the slots of one library, or of all.
    #[must_use]
    pub(super) fn end_idle_of(&mut self, only: Option<LibraryId>) -> Ended<N> {
        let mut ended = Vec::new();
        let libraries = self.libraries.iter().filter(|it| only.is_none_or(|id| id == it.id));
        let pools = libraries.flat_map(|library| library.pools.keys());
        for pool in pools.copied().collect::<Vec<_>>() {
            self.pool(pool).end_idle(&mut ended);
            self.remove_if_unused(pool);
        }
        ended
    }

    /// Makes room under `max_keys` for a pool with a key of type `K`, which is about to get its first
    /// handle. The caller must end the handles.
    #[must_use]
    pub(super) fn evict_for<K: 'static>(&mut self, pool: PoolId) -> Ended<N> {
        let (library, mut ended) = (&self.libraries[pool.library], Vec::new());
        let Some(max_keys) = library.rules.max_keys else { return ended };
        let rivals = library.rivals_of::<K>(pool);
        let mut keys = rivals.len() + 1;
        for rival in rivals {
            if keys > max_keys && self.pool(rival).freeze_if_unleased() {
                self.pool(rival).end_idle(&mut ended);
                self.remove_if_unused(rival);
                keys -= 1;
            }
        }
        self.libraries[pool.library].counts.evictions += ended.len() as u64;
        ended
    }

    /// Brings a slot up to date with its library's rules, which a warm lease cannot read.
    pub(super) fn apply_rules<B: Backend<Native = N>>(&mut self, held: &mut Held<B>) {
        let rules = &self.libraries[held.pool().library].rules;
        held.set_ranks_key(rules.max_keys.is_some());
        let old = held.replace_setup(rules.setup.as_ref());
        self.discard(old);
    }

    /// Lets go of every hook and setup, which may own a clone of this context.
    pub(super) fn discard_hooks(&mut self) {
        for library in 0..self.libraries.len() {
            let rules = std::mem::take(&mut self.libraries[library].rules);
            self.discard(Some(rules));
        }
    }

    pub(super) fn remove_if_unused(&mut self, pool: PoolId) {
        if self.pool(pool).is_unused() {
            let pools = &mut self.libraries[pool.library].pools;
            let removed = pools.remove(&pool);
            if pools.is_empty() {
                // An empty map keeps a node, and threads' caches can keep a closed context for long.
                pools.clear();
            }
            self.discard(removed.map(|pool| pool.key));
        }
    }

    /// Keeps an error for the context's stats, and for those of the library at this position.
    pub(super) fn record(&mut self, library: Option<usize>, error: Arc<Error<N::Error>>) {
        if let Some(library) = library {
            let old = self.libraries[library].counts.last_error.replace(Arc::clone(&error));
            self.discard(old);
        }
        let old = self.last_error.replace(error);
        self.discard(old);
    }
}

impl<N: Native> Deref for Locked<'_, N> {
    type Target = State<N>;

    fn deref(&self) -> &State<N> {
        &self.guard
    }
}

impl<N: Native> DerefMut for Locked<'_, N> {
    fn deref_mut(&mut self) -> &mut State<N> {
        &mut self.guard
    }
}
