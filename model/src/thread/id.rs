//! Thread ids.

use super::with_local;
use crate::number::fresh_number;

/// A thread id that is never reused. Bit 0 is left free for a state word's frozen flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadId(u64);

impl ThreadId {
    /// The id of no thread.
    pub(crate) const NOBODY: Self = Self(0);
    /// Stands for the holder of a lease that belongs to no thread. No counter gets this far.
    pub(crate) const OWNED: Self = Self(1 << 63);

    #[inline]
    pub(crate) fn current() -> Self {
        let id = Self::current_or_nobody();
        if id == Self::NOBODY { Self::assign() } else { id }
    }

    /// Saves a test where the thread is known to have asked for its id before.
    #[inline]
    pub(crate) fn current_or_nobody() -> Self {
        with_local(|local| local.id.get())
    }

    #[cold]
    fn assign() -> Self {
        let id = Self(fresh_number() * 2);
        with_local(|local| local.id.set(id));
        id
    }

    /// Removes this thread once from a list that has it once for each call in progress.
    pub(crate) fn remove_one(self, threads: &mut Vec<Self>) {
        if let Some(index) = threads.iter().position(|&thread| thread == self) {
            threads.swap_remove(index);
        }
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) fn bits(self) -> u64 {
        self.0
    }
}
