//! A handle whose slot has ended.

use super::Contents;
use crate::contain::{contain, quietly};
use crate::context::PoolId;
use crate::error::Outcome;
use crate::{Backend, Native};

/// How a handle ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disposal {
    Destroy,
    /// The context is dead, but what outlives it may be freed.
    Salvage,
    /// The process is exiting, so no vendor call is legal.
    Abandon,
}

/// The handles of slots that this thread has just ended. It must pass them to the context's
/// `end_handles` before it drops the lock, or a close would not wait for them.
pub(crate) type Ended<N> = Vec<Box<dyn EndedHandle<N>>>;

/// A handle that the thread which ended its slot must destroy or abandon (guarantee Once).
pub(crate) trait EndedHandle<N: Native> {
    /// The pool that it was in.
    fn pool(&self) -> PoolId;

    fn library(&self) -> &'static str;

    /// Runs the backend's code and the user's destructors, so call it under no lock.
    fn dispose(self: Box<Self>, disposal: Disposal) -> Outcome<(), N>;
}

impl<B: Backend> EndedHandle<B::Native> for Contents<B> {
    fn pool(&self) -> PoolId {
        self.slot.pool
    }

    fn library(&self) -> &'static str {
        B::NAME
    }

    fn dispose(self: Box<Self>, disposal: Disposal) -> Outcome<(), B::Native> {
        let Self { handle, key, setup, slot } = *self;
        let outcome = contain(|| match disposal {
            Disposal::Destroy => B::destroy(&slot.context.native, handle),
            Disposal::Salvage => {
                B::salvage(handle);
                Ok(())
            }
            Disposal::Abandon => {
                B::abandon(handle);
                Ok(())
            }
        });
        quietly(|| drop(setup));
        drop(key);
        outcome
    }
}
