//! One library's configuration, pools and counts within a context. All of it runs under the lock.

use super::config::{DefaultConfig, Rules};
use super::pool::Pool;
use crate::key::SharedKey;
use crate::library_id::LibraryId;
use crate::slot::SlotState;
use crate::thread::ThreadId;
use crate::{Backend, Error, Native, Policy, Stats};
use std::any::TypeId;
use std::collections::BTreeMap;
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

pub(crate) struct Library<N: Native> {
    pub(super) id: LibraryId,
    pub(crate) policy: Policy,
    pub(super) rules: Rules<N>,
    /// What was set for this context in particular, and so does not follow the table's default.
    own: Own,
    default_version: u64,
    /// Ordered, so that a checker can replay a run. An unused pool is removed (guarantee Bounded).
    pub(crate) pools: BTreeMap<PoolId, Pool<N>>,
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
        self.pools.values().for_each(Pool::freeze_all);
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
        self.pools.insert(free, Pool::new(Arc::<SharedKey<B::Key>>::clone(key)));
        free
    }

    /// The state of each slot.
    pub(crate) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.pools.values().flat_map(Pool::peek)
    }

    /// The other pools that count towards the same `max_keys` as `pool`, least recently used first.
    pub(super) fn rivals_of<K: 'static>(&self, pool: PoolId) -> Vec<PoolId> {
        let others = self
            .pools
            .iter()
            .filter(|&(&id, _)| id != pool && id.owner == pool.owner && id.backend == pool.backend);
        let mut ranked: Vec<_> =
            others.map(|(&id, it)| (it.key::<K>().map(SharedKey::last_use), id)).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, id)| id).collect()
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
