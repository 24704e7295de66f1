//! The guard of a context's lock.

use super::PoolId;
use super::end::Ended;
use super::state::State;
use crate::deadline::Deadline;
use crate::slot::AnySlot;
use crate::sync::{Condvar, Guard};
use crate::{Error, Native};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub(super) struct Locked<'a, N: Native> {
    guard: Guard<'a, State<N>>,
}

impl<'a, N: Native> Locked<'a, N> {
    pub(super) fn new(guard: Guard<'a, State<N>>) -> Self {
        Self { guard }
    }

    /// Drops the lock until `wake` is notified, or sooner. Also says whether the deadline has passed.
    #[cfg_attr(checker, track_caller)]
    pub(super) fn wait(self, wake: &Condvar, deadline: Deadline) -> (Self, bool) {
        let (guard, expired) = wake.wait(self.guard, deadline);
        (Self { guard }, expired)
    }

    /// Takes a slot that has ended off its pool's list.
    pub(super) fn remove(&mut self, pool: PoolId, slot: &dyn AnySlot<N>) {
        self.pool(pool).remove(slot);
        self.remove_if_unused(pool);
    }

    /// Freezes every slot, and ends the idle ones. The caller must end their handles.
    #[must_use]
    pub(super) fn end_idle(&mut self) -> Ended<N> {
        let mut ended = Vec::new();
        let pools = self.libraries.iter().flat_map(|library| library.pools.keys());
        for pool in pools.copied().collect::<Vec<_>>() {
            self.pool(pool).end_idle(&mut ended);
            self.remove_if_unused(pool);
        }
        ended
    }

    fn remove_if_unused(&mut self, pool: PoolId) {
        if self.pool(pool).is_unused() {
            self.libraries[pool.library].pools.remove(&pool);
        }
    }

    /// Keeps an error for the context's stats, and for those of the library at this position.
    pub(super) fn record(&mut self, library: Option<usize>, error: Arc<Error<N::Error>>) {
        if let Some(library) = library {
            self.libraries[library].last_error = Some(Arc::clone(&error));
        }
        self.last_error = Some(error);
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
