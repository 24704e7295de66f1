//! Thread ids.

use super::with_local;
use crate::number::fresh_number;

/// Names a thread, and never a later one. It is even, which leaves a word its lowest bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ThreadId(u64);

impl ThreadId {
    /// No thread's name.
    pub(crate) const NOBODY: Self = Self(0);

    pub(crate) fn current() -> Self {
        with_local(|local| {
            if local.id.get() == Self::NOBODY {
                local.id.set(Self(fresh_number() * 2));
            }
            local.id.get()
        })
    }

    /// Takes one mention of this thread off a list of calls in progress.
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
