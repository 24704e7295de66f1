//! The name of a stream, as all threads understand it.

use super::ThreadId;
use crate::StreamId;

/// A [`StreamId`] in which "the per-thread stream" says whose it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binding {
    Pinned(usize),
    Unpinned(usize),
    Thread(ThreadId),
}

impl Binding {
    /// What `id` means on the calling thread.
    #[inline]
    pub(crate) fn new(id: StreamId) -> Self {
        match id {
            StreamId::Pinned(number) => Self::Pinned(number),
            StreamId::Unpinned(number) => Self::Unpinned(number),
            StreamId::PerThread => Self::Thread(ThreadId::current()),
        }
    }
}
