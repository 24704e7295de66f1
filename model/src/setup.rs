//! A user's settings for a handle.

use crate::Native;
use std::any::Any;
use std::sync::Arc;

/// It is given the handle as `Any`, because a context has many libraries.
type Step<N> = Arc<dyn Fn(&dyn Any) -> Result<(), <N as Native>::Error> + Send + Sync>;

/// Steps that run in order. Each has the name of what it sets.
pub(crate) struct Setup<N: Native>(Vec<(&'static str, Step<N>)>);

impl<N: Native> Setup<N> {
    /// The steps of `earlier`, and then one more.
    pub(crate) fn after(earlier: Option<&Self>, name: &'static str, step: Step<N>) -> Self {
        Self(earlier.iter().flat_map(|it| &it.0).cloned().chain([(name, step)]).collect())
    }

    /// The steps of `earlier` that set something else, and then these.
    pub(crate) fn over(&self, earlier: &Self) -> Self {
        let kept = earlier.0.iter().filter(|(name, _)| self.0.iter().all(|it| it.0 != *name));
        Self(kept.chain(&self.0).cloned().collect())
    }

    pub(crate) fn run(&self, handle: &dyn Any) -> Result<(), N::Error> {
        self.0.iter().try_for_each(|(_, step)| step(handle))
    }
}
