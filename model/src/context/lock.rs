//! The guard of a context's lock, and the changes that wake a waiter or let go of a user's value.
//!
//! The guard does both after it has unlocked. A waiter that woke sooner would only block on the lock,
//! and a key's or an error's destructor may call the core (guarantee Progress).

use super::PoolId;
use super::config::Choices;
use super::library::{Library, Pool, Position};
use super::state::{Phase, State};
use crate::contain::quietly;
use crate::deadline::Deadline;
use crate::library_id::Which;
use crate::slot::{Access, Ended, Held};
use crate::sync::{Condvar, Guard, now};
use crate::thread::{Binding, Busy, ThreadId};
use crate::{Backend, Error, Native};
use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub(super) struct Locked<'a, N: Native> {
    /// Fields are dropped in order, so this one comes first.
    guard: Guard<'a, State<N>>,
    woken: Woken,
    discarded: Discarded,
}

struct Woken(Vec<Arc<Condvar>>);

impl Drop for Woken {
    fn drop(&mut self) {
        self.0.iter().for_each(|waker| waker.notify_all());
    }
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
        Self { guard, woken: Woken(Vec::new()), discarded: Discarded(Vec::new()) }
    }

    /// Drops `value` once the lock has been dropped.
    pub(super) fn discard(&mut self, value: Option<impl Send + 'static>) {
        self.discarded.0.extend(value.map(|value| Box::new(value) as _));
    }

    /// Drops the lock until `wake` is notified, or sooner. Also says whether the deadline has passed.
    #[cfg_attr(checker, track_caller)]
    pub(super) fn wait(self, wake: &Condvar, deadline: Deadline) -> (Self, bool) {
        drop(self.woken);
        let (guard, expired) = deadline.wait(wake, self.guard);
        (Self { guard, woken: Woken(Vec::new()), discarded: self.discarded }, expired)
    }

    /// Changes a pool. The waiters that this wakes are notified once the lock has been dropped.
    pub(super) fn change<R>(&mut self, id: PoolId, change: impl FnOnce(&mut Pool<N>) -> R) -> R {
        let pool = &mut self.guard.keyed(id).pool;
        let result = change(pool);
        self.woken.0.append(&mut pool.woken);
        result
    }

    fn change_all(&mut self, change: impl Fn(&mut Pool<N>)) {
        for keyed in self.guard.libraries.iter_mut().flat_map(|it| it.pools.values_mut()) {
            change(&mut keyed.pool);
            self.woken.0.append(&mut keyed.pool.woken);
        }
    }

    pub(super) fn forget_stream(&mut self, stream: Binding) {
        self.change_all(|pool| pool.forget_stream(stream));
    }

    /// Refuses cold leases. The caller must freeze every slot before it drops the lock, so that
    /// warm leases fail too.
    pub(super) fn begin_closing(&mut self) {
        if self.is_open() {
            self.phase = Phase::Closing;
            self.change_all(Pool::dismiss_waiters);
            self.change_all(Pool::forget_needs);
        }
    }

    pub(super) fn index_of<B: Backend<Native = N>>(&mut self, held: &Held<B>) -> usize {
        self.keyed(held.pool()).index_of(held.slot())
    }

    /// How a slot must be left, so that neither a waiter nor a closer misses its next change.
    fn access(&mut self, id: PoolId, index: usize) -> Access {
        let is_watched = !self.is_open() || self.pool(id).is_watched(index);
        if is_watched { Access::Frozen } else { Access::LockFree }
    }

    /// Takes the slot that a pool has just chosen.
    pub(super) fn take<B: Backend<Native = N>>(&mut self, id: PoolId, index: usize) -> Held<B> {
        let access = self.access(id, index);
        let mut held = Held::take_frozen(&*self.pool(id).handles[index].slot, access);
        self.apply_rules(&mut held);
        self.change(id, |pool| pool.count_leases(index, held.take_lease_count()));
        held
    }

    /// Makes a slot idle, or ends it if its owner has exited or its pool was dropped. The caller must then end the handle.
    #[must_use]
    pub(super) fn give_back<B: Backend<Native = N>>(&mut self, mut held: Held<B>) -> Ended<N> {
        self.apply_rules(&mut held);
        let (id, index) = (held.pool(), self.index_of(&held));
        if self.libraries[id.library].is_orphan(id) && !self.pool(id).handles[index].is_needed() {
            let ended = held.end();
            self.change(id, |pool| drop(pool.remove(index)));
            self.remove_if_unused(id);
            return vec![ended];
        } else if self.change(id, |pool| pool.put_aside(index)) {
            held.give_back(Access::Frozen);
            return Vec::new();
        }
        self.change(id, |pool| {
            pool.count_leases(index, held.take_lease_count());
            pool.give_back(index, now());
        });
        held.give_back(self.access(id, index));
        Vec::new()
    }

    /// Freezes every slot, and ends the idle ones. The caller must end their handles.
    #[must_use]
    pub(super) fn end_idle(&mut self) -> Ended<N> {
        self.end_idle_of(Which::All, 0)
    }

    /// The same for some libraries, each of which keeps `floor` handles if it has them.
    #[must_use]
    pub(super) fn end_idle_of(&mut self, which: Which, floor: usize) -> Ended<N> {
        let mut ended = Vec::new();
        for position in self.libraries.positions(which) {
            let pools = &self.libraries[position].pools;
            let handles: usize = pools.values().map(|it| it.pool.serving()).sum();
            let mut surplus = handles.saturating_sub(floor);
            for pool in pools.keys().copied().collect::<Vec<_>>() {
                ended.extend(self.end_some(pool, &mut surplus));
            }
        }
        ended
    }

    fn end_idle_in(&mut self, pools: impl IntoIterator<Item = PoolId>) -> Ended<N> {
        let mut unlimited = usize::MAX;
        pools.into_iter().flat_map(|pool| self.end_some(pool, &mut unlimited)).collect()
    }

    fn end_some(&mut self, id: PoolId, surplus: &mut usize) -> Ended<N> {
        let idle = self.change(id, |pool| pool.remove_idle(surplus));
        self.remove_if_unused(id);
        idle.iter().map(|slot| slot.end_idle()).collect()
    }

    /// Ends the idle slots that an exiting thread has under `per_thread`. The lease of any other is in a
    /// thread-local of the user's, and that slot ends when it is given back. Nothing tells when a handle
    /// that is set aside stops being needed, so this also ends those that earlier threads have left.
    #[must_use]
    pub(super) fn end_pools_of(&mut self, owner: ThreadId) -> Ended<N> {
        let mut pools: BTreeSet<_> =
            self.libraries.iter().flat_map(|library| library.pools_of(owner)).collect();
        pools.iter().for_each(|&pool| self.keyed(pool).is_orphan = true);
        pools.extend(self.libraries.iter().flat_map(Library::unneeded_orphans));
        self.end_idle_in(pools)
    }

    /// Ends the idle slots of a dropped pool, and has the others end as they are given back. Like a thread's
    /// exit, it also ends what earlier orphans have left. The caller must end the handles.
    #[must_use]
    pub(super) fn drop_pool(&mut self, number: u64) -> Ended<N> {
        let mut ended = Vec::new();
        for position in self.libraries.positions(Which::OfPool(number)) {
            self.libraries[position].is_dropped = true;
            self.discard_hooks_of(position);
            let pools: Vec<_> = self.libraries[position].pools.keys().copied().collect();
            pools.iter().for_each(|&pool| self.change(pool, Pool::dismiss_waiters));
            ended.extend(self.end_idle_in(pools));
            self.remove_if_gone(position);
        }
        let orphans: Vec<_> = self.libraries.iter().flat_map(Library::unneeded_orphans).collect();
        ended.extend(self.end_idle_in(orphans));
        ended
    }

    /// Makes room under `max_keys` for a pool with a key of type `K`, which is about to get its first
    /// handle. The caller must end the handles.
    #[must_use]
    pub(super) fn evict_for<K: 'static>(&mut self, pool: PoolId) -> Ended<N> {
        let chosen = self.libraries[pool.library].choose_evictions::<K>(pool);
        let ended = self.end_idle_in(chosen);
        self.libraries[pool.library].counts.evictions += ended.len() as u64;
        ended
    }

    /// Brings a slot up to date with its library's rules, which a warm lease cannot read.
    pub(super) fn apply_rules<B: Backend<Native = N>>(&mut self, held: &mut Held<B>) {
        let chosen = &self.libraries[held.pool().library].chosen;
        held.set_ranks_key(chosen.max_keys().is_some());
        let old = held.replace_setup(chosen.setup.as_ref());
        self.discard(old);
    }

    /// Replaces what has been chosen for a library in this context, or else its default.
    pub(super) fn choose(&mut self, position: Position, choices: Choices<N>, is_own: bool) {
        let library = &mut self.libraries[position];
        let old = replace(if is_own { &mut library.own } else { &mut library.default }, choices);
        let chosen = library.own.over(Some(&library.default));
        library.policy = chosen.policy.unwrap_or_default();
        let old = (old, replace(&mut library.chosen, chosen));
        // Each slot then passes through the lock before its next lease, and adopts the rules there.
        library.freeze_all();
        let caps: Vec<_> = library.pools.keys().map(|&id| (id, library.cap(id))).collect();
        caps.into_iter().for_each(|(id, cap)| self.change(id, |pool| pool.set_cap(cap)));
        self.discard(Some(old));
    }

    /// Lets go of every hook and setup, which may own a clone of this context.
    pub(super) fn discard_hooks(&mut self) {
        self.libraries.positions(Which::All).into_iter().for_each(|it| self.discard_hooks_of(it));
    }

    fn discard_hooks_of(&mut self, position: Position) {
        let Library { chosen, own, default, .. } = &mut self.libraries[position];
        let choices = [chosen, own, default].map(take);
        self.discard(Some(choices));
    }

    pub(super) fn remove_if_unused(&mut self, id: PoolId) {
        let pool = self.pool(id);
        if pool.slots().next().is_none() && !pool.has_waiters() {
            let key = self.libraries[id.library].remove_pool(id);
            self.discard(key);
            self.remove_if_gone(id.library);
        }
    }

    /// Removes what is left of a dropped pool's library, once that is only its counts.
    pub(super) fn remove_if_gone(&mut self, position: Position) {
        let library = self.libraries.remove_if_gone(position);
        library.iter().for_each(|library| self.past.add_counts(&library.counts));
        self.discard(library);
    }

    /// Keeps an error for the context's stats, and for those of the library at this position.
    pub(super) fn record(&mut self, library: Option<Position>, error: Arc<Error<N::Error>>) {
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
