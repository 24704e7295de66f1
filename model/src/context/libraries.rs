//! The libraries of one context. All of it runs under the lock.

use super::library::{Library, Position};
use crate::Native;
use crate::library_id::{LibraryId, OF_PROCESS, Which};
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

/// A library of the process stays once it has been added. One of an [`OwnPool`](crate::OwnPool) goes once
/// that has been dropped and its last handle has ended (guarantee Bounded).
pub(crate) struct Libraries<N: Native>(BTreeMap<Position, Library<N>>);

const STAYS: &str = "a library with a handle or a waiter is not removed";

impl<N: Native> Libraries<N> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Library<N>> {
        self.0.values()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Library<N>> {
        self.0.values_mut()
    }

    pub(super) fn get(&self, position: Position) -> Option<&Library<N>> {
        self.0.get(&position)
    }

    pub(super) fn select(&self, which: Which) -> impl Iterator<Item = &Library<N>> {
        let (first, last, only) = match which {
            Which::All => (0, u64::MAX, None),
            Which::One(id) => (id.pool, id.pool, Some(id)),
            Which::OfPool(pool) => (pool, pool, None),
        };
        let libraries = self.0.range((first, 0)..=(last, usize::MAX)).map(|(_, it)| it);
        libraries.filter(move |it| only.is_none_or(|id| id == it.id))
    }

    pub(super) fn positions(&self, which: Which) -> Vec<Position> {
        self.select(which).map(|library| library.position).collect()
    }

    /// Finds a library, or adds it. `None` if its pool has been dropped.
    pub(super) fn find(&mut self, id: LibraryId) -> Option<Position> {
        let lives = |library: &Library<N>| !library.is_dropped;
        (id.pool == OF_PROCESS || self.select(Which::OfPool(id.pool)).any(lives))
            .then(|| self.find_or_add(id))
    }

    /// The same, for a library whose pool is known to live.
    pub(super) fn find_or_add(&mut self, id: LibraryId) -> Position {
        let found = self.select(Which::One(id)).next().map(|library| library.position);
        found.unwrap_or_else(|| {
            let position = (id.pool, self.select(Which::OfPool(id.pool)).count());
            self.0.insert(position, Library::new(id, position));
            position
        })
    }

    /// Removes a library if nothing is left of it. It must not be dropped under the lock.
    #[must_use]
    pub(super) fn remove_if_gone(&mut self, position: Position) -> Option<Library<N>> {
        let is_gone = |it: &Library<N>| it.is_dropped && it.pools.is_empty() && it.handles() == 0;
        self.0.get(&position).is_some_and(is_gone).then(|| self.0.remove(&position))?
    }
}

impl<N: Native> Index<Position> for Libraries<N> {
    type Output = Library<N>;

    fn index(&self, position: Position) -> &Library<N> {
        self.0.get(&position).expect(STAYS)
    }
}

impl<N: Native> IndexMut<Position> for Libraries<N> {
    fn index_mut(&mut self, position: Position) -> &mut Library<N> {
        self.0.get_mut(&position).expect(STAYS)
    }
}
