//! When a wait gives up.

use crate::sync::{Condvar, Guard};
use std::time::{Duration, Instant};

/// When a wait gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    pub(crate) fn after(timeout: Duration) -> Self {
        if timeout.is_zero() {
            return Self::Now;
        }
        Instant::now().checked_add(timeout).map_or(Self::Never, Self::At)
    }
}

/// Waits on `changed` while `busy` holds, and says whether it stopped holding in time.
pub(crate) fn wait_while<T: 'static>(
    changed: &Condvar,
    mut guard: Guard<'_, T>,
    deadline: Deadline,
    busy: impl Fn(&T) -> bool,
) -> bool {
    let mut expired = false;
    while busy(&guard) {
        if expired {
            return false;
        }
        (guard, expired) = changed.wait(guard, deadline);
    }
    true
}
