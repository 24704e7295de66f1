//! How streams are told apart without asking the vendor.

use std::any::Any;
use std::sync::{Arc, Weak};

/// A queue of work that a handle is bound to.
pub trait Stream {
    /// Names this stream within its context. Called in every lease.
    fn id(&self) -> StreamId;

    /// A reference that dies with the stream. The pool keeps it while a handle is bound here, and
    /// offers that handle to other streams once it is dead. `None` never dies.
    fn watch(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        None
    }
}

/// The name of a [`Stream`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StreamId {
    /// A number that no other stream can take while the [`watch`](Stream::watch) is kept, such as
    /// the address of the `Arc` that is watched.
    Pinned(usize),
    /// A number that a later stream may reuse. It picks a handle, which is then always rebound.
    Unpinned(usize),
    /// A different stream on each thread, which ends with that thread.
    PerThread,
}

/// For a backend without streams.
impl Stream for () {
    #[inline]
    fn id(&self) -> StreamId {
        StreamId::Pinned(0)
    }
}

/// A stream that is its `Arc`.
impl<T: Send + Sync + 'static> Stream for Arc<T> {
    #[inline]
    fn id(&self) -> StreamId {
        StreamId::Pinned(Arc::as_ptr(self).addr())
    }

    fn watch(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        Some(Arc::<T>::downgrade(self))
    }
}
