//! The name of a stream, as all threads understand it.

use super::ThreadId;
use super::exit::watch_thread;
use crate::{Stream, StreamId};
use std::any::Any;
use std::sync::{Arc, Weak};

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

/// A stream's name, and the means to tell when that stream is gone.
#[derive(Clone)]
pub(crate) struct KnownStream {
    pub(crate) binding: Binding,
    watch: Option<Weak<dyn Any + Send + Sync>>,
    is_forgotten: bool,
}

impl KnownStream {
    pub(crate) fn new<S: Stream + ?Sized>(stream: &S) -> Self {
        let binding = Binding::new(stream.id());
        let watch = match binding {
            Binding::Thread(_) => Some(watch_thread()),
            _ => stream.watch(),
        };
        Self { binding, watch, is_forgotten: false }
    }

    /// The checkers do not see this read, and need not: either answer is safe, since it only
    /// ranks slots that the caller must still take.
    pub(crate) fn is_gone(&self) -> bool {
        self.is_forgotten || self.watch.as_ref().is_some_and(|watch| watch.strong_count() == 0)
    }

    /// The stream's name on its own thread, and what its watch refers to if that is alive.
    pub(crate) fn upgrade(&self) -> (StreamId, Option<Arc<dyn Any + Send + Sync>>) {
        let id = match self.binding {
            Binding::Pinned(number) => StreamId::Pinned(number),
            Binding::Unpinned(number) => StreamId::Unpinned(number),
            Binding::Thread(_) => StreamId::PerThread,
        };
        (id, self.watch.as_ref().filter(|_| !self.is_forgotten).and_then(Weak::upgrade))
    }

    /// Has the stream count as gone. The watch stays, or another stream could take its address and
    /// get a handle that is still bound to this one (guarantee Clean).
    pub(crate) fn forget(&mut self) {
        self.is_forgotten = true;
    }
}
