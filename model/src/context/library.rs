//! One library's policy, pools and counts within a context. All of it runs under the lock.

use super::pool::Pool;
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
    key_hash: u64,
    /// Separates unequal keys that have the same hash.
    collision: u32,
}

pub(crate) struct Library<N: Native> {
    pub(super) backend: TypeId,
    pub(super) name: &'static str,
    pub(super) policy: Policy,
    /// Ordered, so that a checker can replay a run. An unused pool is removed (guarantee Bounded).
    pub(super) pools: BTreeMap<PoolId, Pool<N>>,
    pub(super) created: u64,
    pub(super) destroyed: u64,
    pub(super) abandoned: u64,
    pub(super) last_error: Option<Arc<Error<N::Error>>>,
}

impl<N: Native> Library<N> {
    pub(super) fn new<B: Backend>() -> Self {
        Self {
            backend: TypeId::of::<B>(),
            name: B::NAME,
            policy: Policy::default(),
            pools: BTreeMap::new(),
            created: 0,
            destroyed: 0,
            abandoned: 0,
            last_error: None,
        }
    }

    pub(super) fn configure(&mut self, policy: Policy) -> Result<(), Error<N::Error>> {
        if policy != self.policy && (self.created > 0 || !self.pools.is_empty()) {
            return Err(Error::PolicyFixed { library: self.name });
        }
        self.policy = policy;
        Ok(())
    }

    /// Finds the pool that serves the calling thread with this key, or adds it. `library` is this
    /// library's own position.
    pub(super) fn find_pool<K>(&mut self, library: usize, key: &Arc<K>, key_hash: u64) -> PoolId
    where
        K: Eq + Send + Sync + 'static,
    {
        let per_thread = self.policy.is_per_thread();
        let owner = if per_thread { ThreadId::current() } else { ThreadId::NOBODY };
        let mut free = PoolId { library, owner, key_hash, collision: 0 };
        for (&id, pool) in self.pools.range(free..=PoolId { collision: u32::MAX, ..free }) {
            if pool.key.downcast_ref::<K>() == Some(&**key) {
                return id;
            }
            if id == free {
                free.collision += 1;
            }
        }
        self.pools.insert(free, Pool::new(Arc::<K>::clone(key)));
        free
    }

    /// The state of each slot.
    pub(crate) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.pools.values().flat_map(Pool::peek)
    }

    pub(super) fn add_counts_to<E>(&self, stats: &mut Stats<E>) {
        stats.created += self.created;
        stats.destroyed += self.destroyed;
        stats.abandoned += self.abandoned;
        for state in self.peek() {
            *if state == SlotState::Idle { &mut stats.idle } else { &mut stats.leased } += 1;
        }
    }
}
