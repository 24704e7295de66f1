//! The name of a stream, as all threads understand it.

use super::ThreadId;
use crate::StreamId;

/// A [`StreamId`] that means the same on every thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    Pinned(usize),
    Unpinned(usize),
    Thread(ThreadId),
}

impl Binding {
    #[inline]
    pub(crate) fn new(id: StreamId, thread: ThreadId) -> Self {
        match id {
            StreamId::Pinned(number) => Self::Pinned(number),
            StreamId::Unpinned(number) => Self::Unpinned(number),
            StreamId::PerThread => Self::Thread(thread),
        }
    }
}
