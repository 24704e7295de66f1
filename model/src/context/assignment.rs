//! Which stream a pool has given a handle to.

use crate::Stream;
use crate::thread::{Binding, ThreadId};
use std::any::Any;
use std::sync::Weak;

/// The stream that a pool has given a handle to.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub(crate) binding: Binding,
    watch: Option<Weak<dyn Any + Send + Sync>>,
}

impl Assignment {
    pub(crate) fn new<S: Stream + ?Sized>(stream: &S, thread: ThreadId) -> Self {
        let binding = Binding::new(stream.id(), thread);
        let watch = match binding {
            Binding::Thread(_) => Some(crate::thread::watch_thread()),
            _ => stream.watch(),
        };
        Self { binding, watch }
    }

    /// The checkers do not see this read, and need not: either answer is safe, since it only
    /// ranks handles that the caller must still claim.
    pub(crate) fn is_gone(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.strong_count() == 0)
    }
}
