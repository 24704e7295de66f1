//! Names a library, which is what has a configuration and counts of its own.

use crate::Backend;
use std::any::TypeId;

#[derive(Clone, Copy)]
pub(crate) struct LibraryId {
    backend: TypeId,
    number: u128,
    /// For errors and traces. It takes no part in comparisons.
    pub(crate) name: &'static str,
}

impl LibraryId {
    /// The library of a backend that serves only one.
    pub(crate) fn of<B: Backend>() -> Self {
        Self { backend: B::counts_as(), number: 0, name: B::NAME }
    }

    /// The library that `key` belongs to. This runs the backend's code, so call it under no lock.
    pub(crate) fn of_key<B: Backend>(key: &B::Key) -> Self {
        let (number, name) = B::library_of(key);
        Self { backend: B::counts_as(), number, name }
    }
}

impl PartialEq for LibraryId {
    fn eq(&self, other: &Self) -> bool {
        (self.backend, self.number) == (other.backend, other.number)
    }
}
