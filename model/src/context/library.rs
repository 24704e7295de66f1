//! One library's configuration, pools and counts within a context. All of it runs under the lock.

use super::config::Choices;
use crate::key::SharedKey;
use crate::library_id::LibraryId;
use crate::number::fresh_number;
use crate::pool::{self, Holder, Limits};
use crate::slot::{AnySlot, SlotState};
use crate::sync::Condvar;
use crate::thread::ThreadId;
use crate::{Backend, Error, Native, Policy, Sharing, Stats};
use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

/// Names a library within its context: the number of its `OwnPool`, and its place among that pool's libraries.
pub(crate) type Position = (u64, usize);

/// Names a pool within its context.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PoolId {
    pub(crate) library: Position,
    /// Under `per_thread` each thread has pools of its own. Otherwise this is nobody.
    owner: ThreadId,
    /// Separates backends that count as one library.
    pub(crate) backend: TypeId,
    key_hash: u64,
    /// Separates unequal keys that have the same hash.
    collision: u32,
}

impl PoolId {
    pub(crate) fn has_owner(self) -> bool {
        self.owner != ThreadId::NOBODY
    }

    /// Equal for pools that count towards the same `max_keys`.
    fn group(self) -> (ThreadId, TypeId) {
        (self.owner, self.backend)
    }
}

pub(crate) type Pool<N> = pool::Pool<Arc<dyn AnySlot<N>>, Arc<Condvar>>;

impl<N: Native> pool::Slot for Arc<dyn AnySlot<N>> {
    fn look(&self) -> Holder {
        match self.freeze() {
            SlotState::Idle => Holder::Nobody,
            SlotState::Held(thread) if thread == ThreadId::current() => Holder::ThisThread,
            SlotState::Held(_) | SlotState::Ended => Holder::AnotherThread,
        }
    }
}

pub(crate) struct KeyedPool<N: Native> {
    pub(crate) pool: Pool<N>,
    /// A `SharedKey` of the library's key type.
    pub(super) key: Arc<dyn Any + Send + Sync>,
    /// Its place in the library's `by_use`.
    rank: u64,
    /// Its owner under `per_thread` has exited, so its slot ends when it is given back.
    pub(super) is_orphan: bool,
}

impl<N: Native> KeyedPool<N> {
    fn key<K: 'static>(&self) -> Option<&SharedKey<K>> {
        self.key.downcast_ref()
    }

    pub(super) fn index_of(&self, slot: &dyn AnySlot<N>) -> usize {
        let mut slots = self.pool.handles.iter().map(|handle| Arc::as_ptr(&handle.slot));
        slots.position(|it| std::ptr::addr_eq(it, slot)).expect("a slot is listed until it ends")
    }
}

pub(crate) struct Library<N: Native> {
    pub(super) id: LibraryId,
    pub(crate) position: Position,
    pub(crate) policy: Policy,
    /// What is in force: `own` over `default`.
    pub(super) chosen: Choices<N>,
    /// What was set for this context in particular.
    pub(super) own: Choices<N>,
    pub(super) default: Choices<N>,
    pub(super) default_version: u64,
    /// Its `OwnPool` is gone, so it grants no lease, and each slot ends when it is given back.
    pub(crate) is_dropped: bool,
    /// Ordered, so that a checker can replay a run. An unused pool is removed (guarantee Bounded).
    pub(crate) pools: BTreeMap<PoolId, KeyedPool<N>>,
    /// The pools of each group, in order of use. A warm lease cannot move its pool here, so an eviction
    /// does that for each pool that it comes to.
    by_use: BTreeMap<(ThreadId, TypeId), BTreeSet<(u64, PoolId)>>,
    /// The bytes that a handle takes, or zero if that is not known.
    pub(super) device_memory: usize,
    /// Whether a handle has ever been set aside. If not, a thread's exit need not look at others' pools.
    pub(super) has_set_aside: bool,
    /// What can be read from the slots stays zero here.
    pub(super) counts: Stats<Arc<Error<N::Error>>>,
}

impl<N: Native> Library<N> {
    pub(super) fn new(id: LibraryId, position: Position) -> Self {
        Self {
            id,
            position,
            policy: Policy::default(),
            chosen: Choices::default(),
            own: Choices::default(),
            default: Choices::default(),
            default_version: 0,
            is_dropped: false,
            pools: BTreeMap::new(),
            by_use: BTreeMap::new(),
            device_memory: 0,
            has_set_aside: false,
            counts: Stats::default(),
        }
    }

    /// Whether `policy` is a change to or from `per_thread` that comes too late.
    pub(super) fn refuses(&self, policy: Policy) -> bool {
        policy.is_per_thread() != self.policy.is_per_thread()
            && (self.counts.created > 0 || !self.pools.is_empty())
    }

    pub(super) fn limits(&self, id: PoolId, sharing: Sharing) -> Limits {
        let is_current = id.has_owner() == self.policy.is_per_thread();
        // That is for an owned lease under `per_thread`, or one that raced with a change to or from it.
        let other = if id.has_owner() { Policy::per_thread() } else { Policy::pooled() };
        if is_current { self.policy } else { other }.limits(sharing)
    }

    /// How many handles of a pool may go on serving leases.
    pub(super) fn cap(&self, id: PoolId) -> usize {
        let is_current = id.has_owner() == self.policy.is_per_thread();
        if is_current { self.policy.limits(Sharing::new()).cap } else { 0 }
    }

    /// Whether a pool's slots end as they are given back.
    pub(super) fn is_orphan(&self, id: PoolId) -> bool {
        self.is_dropped || self.pools.get(&id).is_some_and(|it| it.is_orphan)
    }

    /// Finds the pool that serves the calling thread with this key, or adds it.
    pub(super) fn find_pool<B: Backend>(
        &mut self,
        key: &Arc<SharedKey<B::Key>>,
        key_hash: u64,
        is_owned: bool,
    ) -> PoolId {
        let (library, per_thread) = (self.position, self.policy.is_per_thread() && !is_owned);
        let owner = if per_thread { ThreadId::current() } else { ThreadId::NOBODY };
        let mut free =
            PoolId { library, owner, backend: TypeId::of::<B>(), key_hash, collision: 0 };
        for (&id, pool) in self.pools.range(free..=PoolId { collision: u32::MAX, ..free }) {
            if pool.key::<B::Key>().is_some_and(|other| other.value() == key.value()) {
                return id;
            }
            if id == free {
                free.collision += 1;
            }
        }
        let (key, rank) = (Arc::<SharedKey<B::Key>>::clone(key), fresh_number());
        self.pools.insert(free, KeyedPool { pool: Pool::new(), key, rank, is_orphan: false });
        self.by_use.entry(free.group()).or_default().insert((rank, free));
        free
    }

    /// Returns the pool's key, which must not be dropped under the lock.
    #[must_use]
    pub(super) fn remove_pool(&mut self, id: PoolId) -> Option<Arc<dyn Any + Send + Sync>> {
        let (removed, group) = (self.pools.remove(&id)?, self.by_use.get_mut(&id.group())?);
        group.remove(&(removed.rank, id));
        if group.is_empty() {
            self.by_use.remove(&id.group());
        }
        if self.pools.is_empty() {
            // An empty map keeps a node, and threads' caches can keep a closed context for long.
            (self.pools, self.by_use) = Default::default();
        }
        Some(removed.key)
    }

    /// The pools that `owner` has under `per_thread`.
    pub(super) fn pools_of(&self, owner: ThreadId) -> Vec<PoolId> {
        let library = self.position;
        // There is no least `TypeId`, so the search goes both ways from any.
        let middle =
            PoolId { library, owner, backend: TypeId::of::<()>(), key_hash: 0, collision: 0 };
        let own = |(&id, _): (&PoolId, _)| (id.owner == owner).then_some(id);
        let before = self.pools.range(..middle).rev().map_while(own);
        before.chain(self.pools.range(middle..).map_while(own)).collect()
    }

    /// The orphans that have kept a handle aside which is no longer needed.
    pub(super) fn unneeded_orphans(&self) -> impl Iterator<Item = PoolId> {
        let pools = self.has_set_aside.then_some(&self.pools).into_iter().flatten();
        pools
            .filter(|(id, it)| self.is_orphan(**id) && it.pool.has_unneeded_aside())
            .map(|(&id, _)| id)
    }

    /// The least recently used pools that must go for `pool` to be within `max_keys`. It passes over
    /// those with a lease or a waiter, and leaves every slot of the others idle and frozen.
    pub(super) fn choose_evictions<K: 'static>(&mut self, pool: PoolId) -> Vec<PoolId> {
        let mut chosen = Vec::new();
        let Some((max_keys, group)) =
            self.chosen.max_keys().zip(self.by_use.get_mut(&pool.group()))
        else {
            return chosen;
        };
        let (began, mut after) = (fresh_number(), Bound::Unbounded);
        while group.len() - chosen.len() > max_keys
            && let Some(&(rank, id)) = group.range((after, Bound::Unbounded)).next()
        {
            after = Bound::Excluded((rank, id));
            let Some(other) = self.pools.get_mut(&id).filter(|_| id != pool) else { continue };
            let last_use = other.key::<K>().map_or(0, SharedKey::last_use);
            // A key in constant use would otherwise keep this loop going.
            if last_use > rank && rank < began {
                other.rank = last_use;
                group.remove(&(rank, id));
                group.insert((last_use, id));
            } else if !other.pool.has_waiters()
                && other.pool.slots().all(|slot| slot.freeze() == SlotState::Idle)
            {
                chosen.push(id);
            }
        }
        chosen
    }

    fn slots(&self) -> impl Iterator<Item = &dyn AnySlot<N>> {
        self.pools.values().flat_map(|it| it.pool.slots()).map(|slot| &**slot)
    }

    pub(super) fn freeze_all(&self) {
        self.slots().for_each(|slot| _ = slot.freeze());
    }

    /// The device memory of the handles beyond each pool's first.
    pub(super) fn further_memory(&self) -> usize {
        self.handles().saturating_sub(self.pools.len()).saturating_mul(self.device_memory)
    }

    /// The state of each slot.
    pub(crate) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.slots().map(AnySlot::peek)
    }

    /// The handles that have been created, and not yet destroyed or abandoned.
    pub(super) fn handles(&self) -> usize {
        (self.counts.created - self.counts.destroyed - self.counts.abandoned) as usize
    }

    /// Whether some thread is destroying or abandoning one of its handles, or is about to.
    pub(super) fn is_ending_handles(&self) -> bool {
        self.handles() > self.pools.values().map(|it| it.pool.filled()).sum()
    }

    pub(super) fn stats(&self) -> Stats<Arc<Error<N::Error>>> {
        let mut stats = self.counts.clone();
        stats.device_bytes = self.handles().saturating_mul(self.device_memory);
        for state in self.peek() {
            *if state == SlotState::Idle { &mut stats.idle } else { &mut stats.leased } += 1;
        }
        stats
    }
}
