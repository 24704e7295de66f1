//! When a wait gives up.

use crate::sync::{Condvar, Guard, now};
use std::time::{Duration, Instant};

/// When a wait gives up. The earlier of two deadlines is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
        now().checked_add(timeout).map_or(Self::Never, Self::At)
    }

    pub(crate) fn has_passed(self, now: Instant) -> bool {
        self <= Self::At(now)
    }

    /// Waits for `wake` to be notified, or for less. Also says whether this deadline has passed.
    #[cfg_attr(checker, track_caller)]
    pub(crate) fn wait<'a, T>(self, wake: &Condvar, guard: Guard<'a, T>) -> (Guard<'a, T>, bool) {
        match self {
            Self::Never => (wake.wait(guard, None), false),
            Self::At(instant) if now() < instant => {
                (wake.wait(guard, Some(instant)), instant <= now())
            }
            Self::At(_) | Self::Now => (guard, true),
        }
    }
}

/// How long a lease may wait. Unlike a deadline, it can be made without reading the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    Unlimited,
    Limited(Duration),
}

impl Patience {
    pub(crate) const NONE: Self = Self::Limited(Duration::ZERO);

    /// A century or more is no limit.
    #[inline]
    pub(crate) fn of(timeout: Duration) -> Self {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
        if timeout < CENTURY { Self::Limited(timeout) } else { Self::Unlimited }
    }

    pub(crate) fn deadline(self) -> Deadline {
        match self {
            Self::Unlimited => Deadline::Never,
            Self::Limited(timeout) => Deadline::after(timeout),
        }
    }
}

/// Waits on `changed` while `busy` holds, until `deadline` at the latest.
pub(crate) fn wait_while<T: 'static>(
    changed: &Condvar,
    mut guard: Guard<'_, T>,
    deadline: Deadline,
    busy: impl Fn(&T) -> bool,
) {
    let mut expired = false;
    while !expired && busy(&guard) {
        (guard, expired) = deadline.wait(changed, guard);
    }
}
