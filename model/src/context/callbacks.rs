//! The token that removes a close callback.

use super::SharedContext;
use crate::Native;
use std::fmt;
use std::sync::Arc;

/// Can remove a callback that `on_close` registered. Dropping the token leaves the callback.
pub struct CloseToken {
    context: Arc<dyn Callbacks>,
    number: u64,
}

impl CloseToken {
    pub(super) fn new<N: Native>(context: Arc<SharedContext<N>>, number: u64) -> Self {
        Self { context, number }
    }

    /// Drops the callback unrun. Returns `false` if it is too late: the callback has begun, or
    /// has been dropped.
    pub fn remove(self) -> bool {
        self.context.remove(self.number)
    }
}

impl fmt::Debug for CloseToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloseToken").finish_non_exhaustive()
    }
}

trait Callbacks: Send + Sync {
    fn remove(&self, number: u64) -> bool;
}

impl<N: Native> Callbacks for SharedContext<N> {
    fn remove(&self, number: u64) -> bool {
        // The callback is dropped only once the lock has been.
        let callback = self.lock().ok().and_then(|mut state| state.callbacks.remove(&number));
        callback.is_some()
    }
}
