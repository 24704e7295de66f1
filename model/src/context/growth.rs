//! When a pool may create another handle. [`internals`](crate::internals) gives the reasons.

use std::time::{Duration, Instant};

/// A pool is *stalled* once a waiter has seen no lease end for this long.
const STALL: Duration = Duration::from_millis(32);
/// A stalled pool creates this many handles one `STALL` apart, and then ever more quickly.
const SLOW_CREATES: u32 = 16;
/// Divided by the number of creates so far in the stall, this is the gap between the later ones.
const SPEED_UP: Duration = Duration::from_millis(192);
/// How long a create in progress keeps other waiters from beginning one.
const CREATE_PATIENCE: Duration = Duration::from_millis(250);
/// How long a pool makes only the creates that it needs, after a failure or a lack of memory.
const BACK_OFF: Duration = Duration::from_secs(1);
/// How long a lease whose create has failed waits for another handle.
const FAILURE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Growth {
    /// When the latest create began, unless any create has ended since.
    creating_since: Option<Instant>,
    back_off_until: Option<Instant>,
    /// Set from when a lease finds every handle in use, until one is seen to come back.
    drought: Option<Drought>,
}

struct Drought {
    began: Instant,
    next_create: Instant,
    creates: u32,
}

impl Growth {
    pub(super) fn create_begins(&mut self, now: Instant) {
        self.creating_since = Some(now);
    }

    pub(super) fn create_ends(&mut self) {
        self.creating_since = None;
    }

    /// Until when waiters leave the creating to a create that is in progress.
    fn creating_until(&self, now: Instant) -> Option<Instant> {
        self.creating_since.map(|since| since + CREATE_PATIENCE).filter(|&until| now < until)
    }

    pub(super) fn is_creating(&self, now: Instant) -> bool {
        self.creating_until(now).is_some()
    }

    pub(super) fn back_off(&mut self, now: Instant) {
        self.back_off_until = Some(now + BACK_OFF);
    }

    pub(super) fn is_backing_off(&self, now: Instant) -> bool {
        self.back_off_until.is_some_and(|until| now < until)
    }

    /// Notes that the first waiter has found no handle. Returns when it should look again, if
    /// nothing wakes it sooner.
    pub(super) fn await_lease_end(&mut self, now: Instant) -> Instant {
        let new = Drought { began: now, next_create: now + STALL, creates: 0 };
        let next_create = self.drought.get_or_insert(new).next_create;
        self.creating_until(now).unwrap_or(next_create)
    }

    /// Whether the end of any lease must be reported to `lease_ended`.
    pub(crate) fn awaits_lease_end(&self) -> bool {
        self.drought.is_some()
    }

    pub(super) fn lease_ended(&mut self) {
        self.drought = None;
    }

    pub(super) fn is_stalled(&self, now: Instant) -> bool {
        !self.is_creating(now) && self.drought.as_ref().is_some_and(|it| it.next_create <= now)
    }

    /// Notes a create that a stall has caused, and sets the time of the next.
    pub(super) fn relieve_stall(&mut self, now: Instant) {
        if let Some(drought) = &mut self.drought {
            drought.creates = drought.creates.saturating_add(1);
            let gap =
                if drought.creates < SLOW_CREATES { STALL } else { SPEED_UP / drought.creates };
            drought.next_create = now + gap;
        }
    }

    /// When a lease whose create has failed gives up. The time that it has already spent in this
    /// drought counts, so that a queue of such leases does not wait a second for each.
    pub(super) fn give_up_at(&self, queued_at: Option<Instant>, now: Instant) -> Instant {
        let waiting_since = queued_at.zip(self.drought.as_ref()).map(|(at, it)| at.max(it.began));
        waiting_since.unwrap_or(now) + FAILURE_PATIENCE
    }
}
