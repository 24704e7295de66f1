//! Which stream a pool has given a handle to.

use crate::Stream;
use crate::thread::{Binding, watch_thread};
use std::any::Any;
use std::sync::Weak;

/// A stream's name, and the means to tell when that stream is gone.
#[derive(Clone)]
pub(super) struct Assignment {
    pub(super) binding: Binding,
    watch: Option<Weak<dyn Any + Send + Sync>>,
}

impl Assignment {
    pub(super) fn new<S: Stream + ?Sized>(stream: &S) -> Self {
        let binding = Binding::new(stream.id());
        let watch = match binding {
            Binding::Thread(_) => Some(watch_thread()),
            _ => stream.watch(),
        };
        Self { binding, watch }
    }

    /// The checkers do not see this read, and need not: either answer is safe, since it only
    /// ranks slots that the caller must still take.
    pub(super) fn is_gone(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.strong_count() == 0)
    }
}
