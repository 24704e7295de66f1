//! One library's policy, pools and counts within a context. All of it runs under the lock.

use super::pool::Pool;
use crate::slot::AnySlot;
use crate::slot::SlotState;
use crate::thread::ThreadId;
use crate::{Backend, Error, Native, Policy, Stats};
use std::any::TypeId;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// Where a slot is listed.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) shelf: usize,
    pub(crate) pool: PoolId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PoolId {
    hash: u64,
    /// The thread under `per_thread`, else nobody.
    owner: ThreadId,
    /// Separates unequal keys with one hash.
    twin: u32,
}

/// A key, cloned and hashed before the lock is taken.
pub(crate) struct HashedKey<K> {
    pub(crate) key: Arc<K>,
    hash: u64,
}

impl<K: Hash + Clone> HashedKey<K> {
    pub(crate) fn new(key: &K) -> Self {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        Self { key: Arc::new(key.clone()), hash: hasher.finish() }
    }
}

pub(crate) struct Library<N: Native> {
    pub(crate) library: TypeId,
    pub(crate) name: &'static str,
    pub(crate) policy: Policy,
    /// Ordered, so that a checker can replay a run. An unused pool is removed (Bounded).
    pub(crate) pools: BTreeMap<PoolId, Pool<N>>,
    pub(crate) created: u64,
    pub(crate) destroyed: u64,
    pub(crate) abandoned: u64,
    pub(crate) last_error: Option<Arc<Error<N::Error>>>,
}

impl<N: Native> Library<N> {
    pub(crate) fn new<B: Backend>() -> Self {
        Self {
            library: TypeId::of::<B>(),
            name: B::NAME,
            policy: Policy::default(),
            pools: BTreeMap::new(),
            created: 0,
            destroyed: 0,
            abandoned: 0,
            last_error: None,
        }
    }

    pub(crate) fn configure(&mut self, policy: Policy) -> Result<(), Error<N::Error>> {
        if policy != self.policy && (self.created > 0 || !self.pools.is_empty()) {
            return Err(Error::PolicyFixed { library: self.name });
        }
        self.policy = policy;
        Ok(())
    }

    /// Finds the pool that serves thread `me` with this key, or adds it. Also gives the pool's
    /// own copy of the key, which the caller must keep until it has dropped the lock.
    pub(crate) fn find_pool<K>(&mut self, wanted: &HashedKey<K>, me: ThreadId) -> (PoolId, Arc<K>)
    where
        K: Eq + Send + Sync + 'static,
    {
        let owner = if self.policy.is_per_thread() { me } else { ThreadId::NOBODY };
        let mut free = PoolId { hash: wanted.hash, owner, twin: 0 };
        for (&id, pool) in self.pools.range(free..=PoolId { twin: u32::MAX, ..free }) {
            if let Ok(key) = Arc::clone(&pool.key).downcast::<K>()
                && *key == *wanted.key
            {
                return (id, key);
            }
            if id == free {
                free.twin += 1;
            }
        }
        self.pools.insert(free, Pool::new(Arc::<K>::clone(&wanted.key)));
        (free, Arc::clone(&wanted.key))
    }

    /// A pool that has a member or a waiter, or was just found.
    pub(crate) fn pool(&mut self, id: PoolId) -> &mut Pool<N> {
        self.pools.get_mut(&id).expect("a pool in use stays on its shelf")
    }

    /// Ends and unlists a slot that the caller holds, or has frozen while idle.
    pub(crate) fn remove(&mut self, slot: &dyn AnySlot<N>) {
        let id = slot.place().pool;
        let pool = self.pool(id);
        pool.remove(slot);
        if !pool.has_members() && !pool.has_waiters() {
            self.pools.remove(&id);
        }
    }

    /// Freezes every slot, and moves the idle ones to `ended`. No waiter needs waking: where one
    /// waits beside an idle slot, that slot's release has woken it.
    pub(crate) fn remove_idle(&mut self, ended: &mut Vec<Arc<dyn AnySlot<N>>>) {
        self.pools.retain(|_, pool| {
            pool.remove_idle(ended);
            pool.has_members() || pool.has_waiters()
        });
    }

    /// The state of each slot.
    pub(crate) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.pools.values().flat_map(Pool::peek)
    }

    pub(crate) fn add_counts_to<E>(&self, stats: &mut Stats<E>) {
        stats.created += self.created;
        stats.destroyed += self.destroyed;
        stats.abandoned += self.abandoned;
        for seen in self.peek() {
            *if seen == SlotState::Idle { &mut stats.idle } else { &mut stats.leased } += 1;
        }
    }
}
