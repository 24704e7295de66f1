//! One library's configuration, pools and counts within a context. All of it runs under the lock.

use super::config::{DefaultConfig, Rules};
use crate::key::SharedKey;
use crate::library_id::LibraryId;
use crate::number::fresh_number;
use crate::pool::{self, Holder};
use crate::slot::{AnySlot, SlotState};
use crate::sync::Condvar;
use crate::thread::ThreadId;
use crate::{Backend, Error, Native, Policy, Stats};
use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

/// Names a pool within its context.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PoolId {
    /// The library's position in the context's list.
    pub(super) library: usize,
    /// Under `per_thread` each thread has pools of its own. Otherwise this is nobody.
    owner: ThreadId,
    /// Separates backends that count as one library.
    pub(crate) backend: TypeId,
    key_hash: u64,
    /// Separates unequal keys that have the same hash.
    collision: u32,
}

impl PoolId {
    pub(super) fn has_owner(self) -> bool {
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
    pub(crate) policy: Policy,
    pub(super) rules: Rules<N>,
    /// What was set for this context in particular, and so does not follow the table's default.
    own: Own,
    default_version: u64,
    /// Ordered, so that a checker can replay a run. An unused pool is removed (guarantee Bounded).
    pub(crate) pools: BTreeMap<PoolId, KeyedPool<N>>,
    /// The pools of each group, in order of use. A warm lease cannot move its pool here, so an eviction
    /// does that for each pool that it comes to.
    by_use: BTreeMap<(ThreadId, TypeId), BTreeSet<(u64, PoolId)>>,
    /// The bytes that a handle takes, or zero if that is not known.
    pub(super) device_memory: usize,
    /// Whether a handle has ever been set aside. If not, a thread's exit need not look at others' pools.
    pub(super) has_set_aside: bool,
    /// Its `idle` and `leased` stay zero, since those are read from the slots.
    pub(super) counts: Stats<Arc<Error<N::Error>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Own {
    Nothing,
    Policy,
    Everything,
}

impl<N: Native> Library<N> {
    pub(super) fn new(id: LibraryId) -> Self {
        Self {
            id,
            policy: Policy::default(),
            rules: Rules::default(),
            own: Own::Nothing,
            default_version: 0,
            pools: BTreeMap::new(),
            by_use: BTreeMap::new(),
            device_memory: 0,
            has_set_aside: false,
            counts: Stats::default(),
        }
    }

    fn has_been_used(&self) -> bool {
        self.counts.created > 0 || !self.pools.is_empty()
    }

    pub(super) fn set_policy(&mut self, policy: Policy) -> Result<(), Error<N::Error>> {
        if policy != self.policy && self.has_been_used() {
            return Err(Error::PolicyFixed { library: self.id.name });
        }
        self.policy = policy;
        self.own = self.own.max(Own::Policy);
        Ok(())
    }

    /// Returns the old rules, which must not be dropped under the lock.
    #[must_use]
    pub(super) fn set_rules(&mut self, rules: Rules<N>) -> Rules<N> {
        // Each slot then passes through the lock before its next lease, and adopts the rules there.
        self.freeze_all();
        self.own = Own::Everything;
        std::mem::replace(&mut self.rules, rules)
    }

    /// Returns the rules that it replaces, which must not be dropped under the lock.
    #[must_use]
    pub(super) fn apply_default(&mut self, default: &DefaultConfig<N>) -> Option<Rules<N>> {
        if self.has_been_used()
            || self.own == Own::Everything
            || default.version < self.default_version
        {
            return None;
        }
        self.default_version = default.version;
        if self.own == Own::Nothing {
            self.policy = default.policy;
        }
        Some(std::mem::replace(&mut self.rules, default.rules.clone()))
    }

    /// Finds the pool that serves the calling thread with this key, or adds it. `library` is this
    /// library's own position.
    pub(super) fn find_pool<B: Backend>(
        &mut self,
        library: usize,
        key: &Arc<SharedKey<B::Key>>,
        key_hash: u64,
    ) -> PoolId {
        let per_thread = self.policy.is_per_thread();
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

    /// The pools that `owner` has under `per_thread`. `library` is this library's own position.
    pub(super) fn pools_of(&self, library: usize, owner: ThreadId) -> Vec<PoolId> {
        // There is no least `TypeId`, so the search goes both ways from any.
        let middle =
            PoolId { library, owner, backend: TypeId::of::<()>(), key_hash: 0, collision: 0 };
        let own = |(&id, _): (&PoolId, _)| (id.owner == owner).then_some(id);
        let before = self.pools.range(..middle).rev().map_while(own);
        before.chain(self.pools.range(middle..).map_while(own)).collect()
    }

    /// The pools whose owner has exited, and that have kept a handle aside which is no longer needed.
    pub(super) fn unneeded_orphans(&self) -> impl Iterator<Item = PoolId> {
        let pools = self.has_set_aside.then_some(&self.pools).into_iter().flatten();
        pools.filter(|(_, it)| it.is_orphan && it.pool.has_unneeded_aside()).map(|(&id, _)| id)
    }

    /// The least recently used pools that must go for `pool` to be within `max_keys`. It passes over
    /// those with a lease or a waiter, and leaves every slot of the others idle and frozen.
    pub(super) fn choose_evictions<K: 'static>(&mut self, pool: PoolId) -> Vec<PoolId> {
        let mut chosen = Vec::new();
        let Some((max_keys, group)) = self.rules.max_keys.zip(self.by_use.get_mut(&pool.group()))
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

    pub(super) fn add_counts_to<E>(&self, stats: &mut Stats<E>) {
        stats.created += self.counts.created;
        stats.destroyed += self.counts.destroyed;
        stats.abandoned += self.counts.abandoned;
        stats.waits += self.counts.waits;
        stats.rebinds += self.counts.rebinds;
        stats.evictions += self.counts.evictions;
        for state in self.peek() {
            *if state == SlotState::Idle { &mut stats.idle } else { &mut stats.leased } += 1;
        }
    }
}
