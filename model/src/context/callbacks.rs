//! Registering and removing close callbacks.

use super::SharedContext;
use super::state::Callback;
use crate::Native;
use crate::error::Outcome;
use crate::number::fresh_number;
use std::fmt;
use std::sync::Arc;

/// Can remove a callback that `on_close` registered. Dropping the token leaves the callback.
pub struct CloseToken {
    context: Arc<dyn Callbacks>,
    number: u64,
}

impl CloseToken {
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

impl<N: Native> SharedContext<N> {
    pub(crate) fn on_close(
        self: &Arc<Self>,
        callback: impl FnOnce() + Send + 'static,
    ) -> Outcome<CloseToken, N> {
        self.try_on_close(Box::new(|| {
            callback();
            Ok(())
        }))
    }

    pub(crate) fn try_on_close(self: &Arc<Self>, callback: Callback<N>) -> Outcome<CloseToken, N> {
        let mut state = self.lock()?;
        state.check_open()?;
        let number = fresh_number();
        state.callbacks.insert(number, callback);
        Ok(CloseToken { context: Arc::<Self>::clone(self), number })
    }
}
