//! Makes way for a create that other threads' launches are keeping out of the driver.
//!
//! `cublasCreate` never returns while some 15 threads launch without a break, and returns within a
//! millisecond once they stop. So when a create is slow, new leases in its context pause until it
//! ends. Each pause is short, and the gaps between them double, so a create that is slow for another
//! reason costs the other threads little.

use super::SharedContext;
use super::lock::Locked;
use crate::Native;
use crate::deadline::{Deadline, Patience};
use crate::error::Outcome;
use crate::sync::{Condvar, now};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long a create runs before the first pause.
const GRACE: Duration = Duration::from_millis(2);
/// The longest pause, and the first gap between two.
const PAUSE: Duration = Duration::from_millis(10);
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// The creates in progress in one context.
#[derive(Default)]
pub(super) struct Creates {
    count: usize,
    /// Set while they have other leases to compete with.
    schedule: Option<Schedule>,
}

struct Schedule {
    /// When the next pause may begin.
    due: Instant,
    /// When the latest pause ends.
    ends: Option<Instant>,
    /// The time from the end of the next pause until the one after it.
    gap: Duration,
    /// What paused leases sleep on.
    wake: Arc<Condvar>,
}

impl Creates {
    /// Counts a create, and returns how many there now are.
    pub(super) fn begin(&mut self) -> usize {
        self.count += 1;
        self.count
    }

    /// Has any paused lease look again.
    pub(super) fn wake_paused(&self) {
        if let Some(schedule) = self.schedule.as_ref().filter(|it| it.ends.is_some()) {
            schedule.wake.notify_all();
        }
    }

    /// The end of the pause that is in force, which begins now if one is due, and what to sleep on.
    fn pause(&mut self, now: Instant) -> Option<(Instant, Arc<Condvar>)> {
        let schedule = self.schedule.as_mut()?;
        if schedule.due <= now {
            (schedule.ends, schedule.due) = (Some(now + PAUSE), now + PAUSE + schedule.gap);
            schedule.gap = LONGEST_GAP.min(2 * schedule.gap);
        }
        Some((schedule.ends.filter(|&ends| now < ends)?, Arc::clone(&schedule.wake)))
    }
}

impl<N: Native> SharedContext<N> {
    /// Has leases make way for a create that is just beginning, should it be slow.
    pub(super) fn watch_creates(&self, state: &mut Locked<N>) {
        let due = now() + GRACE;
        if let Some(schedule) = &mut state.creates.schedule {
            // Not before the end of a pause in force, or a run of creates would chain them.
            let due = schedule.ends.map_or(due, |ends| due.max(ends + PAUSE));
            (schedule.due, schedule.gap) = (schedule.due.min(due), PAUSE);
        } else {
            let wake = Arc::new(Condvar::new());
            state.creates.schedule = Some(Schedule { due, ends: None, gap: PAUSE, wake });
            // Relaxed: see `is_creating`.
            self.creating.store(true, Relaxed);
        }
    }

    pub(super) fn create_ended(&self, state: &mut Locked<N>) {
        state.creates.count -= 1;
        if state.creates.count == 0 && state.creates.schedule.is_some() {
            state.creates.wake_paused();
            state.creates.schedule = None;
            // Relaxed: see `is_creating`.
            self.creating.store(false, Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_creating(&self) -> bool {
        // Relaxed: `true` only leads to the lock, and after a stale `false` the next lease pauses.
        self.creating.load(Relaxed)
    }

    /// Waits out the pause that is in force, if any. The caller holds a slot, but no lease.
    pub(super) fn make_way(&self, patience: Patience) -> Outcome<(), N> {
        let mut state = self.relock();
        let Some((ends, wake)) = state.creates.pause(now()) else { return Ok(()) };
        let (deadline, mut expired) = (patience.deadline().min(Deadline::At(ends)), false);
        while !expired
            && state.is_open()
            && state.creates.schedule.as_ref().is_some_and(|it| it.ends == Some(ends))
        {
            (state, expired) = state.wait(&wake, deadline);
        }
        state.check_open()
    }
}
