//! Names a library, which is what has a configuration and counts of its own.

use crate::Backend;
use std::any::TypeId;

/// In place of the number of an [`OwnPool`](crate::OwnPool), for the handles that the whole process shares.
pub(crate) const OF_PROCESS: u64 = 0;

#[derive(Clone, Copy)]
pub(crate) struct LibraryId {
    backend: TypeId,
    number: u128,
    /// The number of the `OwnPool` that it belongs to.
    pub(crate) pool: u64,
    /// For errors and traces. It takes no part in comparisons.
    pub(crate) name: &'static str,
}

impl LibraryId {
    /// The library of a backend that serves only one.
    pub(crate) fn of<B: Backend>() -> Self {
        Self { backend: TypeId::of::<B>(), number: 0, pool: OF_PROCESS, name: B::NAME }
    }

    /// The library that `key` belongs to. This runs the backend's code, so call it under no lock.
    pub(crate) fn of_key<B: Backend>(key: &B::Key, pool: u64) -> Self {
        let (number, name) = B::library_of(key);
        Self { backend: TypeId::of::<B>(), number, pool, name }
    }
}

impl PartialEq for LibraryId {
    fn eq(&self, other: &Self) -> bool {
        (self.backend, self.number, self.pool) == (other.backend, other.number, other.pool)
    }
}

/// The libraries that are counted or trimmed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Which {
    All,
    One(LibraryId),
    OfPool(u64),
}
