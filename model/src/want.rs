//! What a lease asks for.

use crate::Backend;
use crate::deadline::Patience;
use crate::library_id::OF_PROCESS;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

pub(crate) struct Want<'a, B: Backend> {
    pub(crate) key: &'a B::Key,
    pub(crate) stream: &'a B::Stream,
    pub(crate) patience: Patience,
    /// The number of the [`OwnPool`](crate::OwnPool) that is asked.
    pub(crate) pool: u64,
    /// Whether the lease is to belong to no thread.
    pub(crate) is_owned: bool,
}

impl<'a, B: Backend> Want<'a, B> {
    #[inline(always)]
    pub(crate) fn new(key: &'a B::Key, stream: &'a B::Stream, patience: Patience) -> Self {
        Self { key, stream, patience, pool: OF_PROCESS, is_owned: false }
    }

    /// For one key, this differs between any two pools. So a warm lease that compares both it and the key
    /// takes no other pool's handle, at no cost to the process's own.
    #[inline(always)]
    pub(crate) fn hash(self) -> u64 {
        FxBuildHasher.hash_one(self.key) ^ self.pool
    }
}

impl<B: Backend> Clone for Want<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for Want<'_, B> {}
