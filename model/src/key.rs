//! The copy of a key that a pool shares with its slots.

use crate::contain::quietly;
use crate::number::fresh_number;
use crate::sync::AtomicU64;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct SharedKey<K> {
    value: ManuallyDrop<K>,
    /// Greater for a key that was leased later. Kept up only under `max_keys`.
    last_use: AtomicU64,
}

impl<K> SharedKey<K> {
    pub(crate) fn new(value: K) -> Self {
        Self { value: ManuallyDrop::new(value), last_use: AtomicU64::new(0) }
    }

    #[inline]
    pub(crate) fn value(&self) -> &K {
        &self.value
    }

    pub(crate) fn mark_used(&self) {
        // Relaxed: it only ranks pools, whose slots an eviction must still find idle.
        self.last_use.swap(fresh_number(), Relaxed);
    }

    pub(crate) fn last_use(&self) -> u64 {
        // Relaxed: as above.
        self.last_use.load(Relaxed)
    }
}

/// The last reference can go at many points, some with a slot in hand, so none of them may unwind.
impl<K> Drop for SharedKey<K> {
    fn drop(&mut self) {
        // SAFETY: the value is not used again.
        quietly(|| unsafe { ManuallyDrop::drop(&mut self.value) });
    }
}
