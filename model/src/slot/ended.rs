//! A handle whose slot has ended.

use super::Contents;
use crate::contain::{contain, quietly};
use crate::context::{Outcome, PoolId};
use crate::{Backend, Native};

/// How a handle ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disposal {
    Destroy,
    Abandon,
}

/// A handle that its owner must destroy or abandon (guarantee Once).
pub(crate) trait EndedHandle<N: Native> {
    /// The pool that it was in.
    fn pool(&self) -> PoolId;

    fn library(&self) -> &'static str;

    /// Runs the backend's code and the key's destructor, so call it under no lock.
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
        let Self { handle, key, slot } = *self;
        let outcome = contain(|| match disposal {
            Disposal::Destroy => B::destroy(&slot.context.native, handle),
            Disposal::Abandon => {
                B::abandon(handle);
                Ok(())
            }
        });
        quietly(|| drop(key));
        outcome
    }
}
