//! When leases make way for a create that their launches keep out of the driver.

use std::time::{Duration, Instant};

/// The unit of a pause. A create that starves ends within a millisecond once the launches stop, and the
/// rest is for the calls that are under way to return.
pub(super) const PAUSE: Duration = Duration::from_millis(4);

/// The creates in progress in one context.
#[derive(Default)]
pub(crate) struct Creates {
    pub(crate) count: usize,
    /// How many of them can starve, and when the latest of those began.
    starving: Option<(usize, Instant)>,
}

impl Creates {
    pub(crate) fn begin(&mut self, can_starve: bool, now: Instant) {
        self.count += 1;
        if can_starve {
            self.starving = Some((self.starving.map_or(1, |(count, _)| count + 1), now));
        }
    }

    pub(crate) fn end(&mut self, can_starve: bool) {
        self.count -= 1;
        if can_starve {
            self.starving = self.starving.filter(|it| it.0 > 1).map(|(count, at)| (count - 1, at));
        }
    }

    pub(crate) fn can_starve(&self) -> bool {
        self.starving.is_some()
    }

    /// The end of the pause that is in force. Leases pause during a create's units number 1, 2, 4, 8
    /// and so on, counted from zero, so a create that is slow for another reason costs them little.
    pub(crate) fn pause(&self, now: Instant) -> Option<Instant> {
        let (_, began) = self.starving?;
        let unit = now.saturating_duration_since(began).as_nanos() / PAUSE.as_nanos();
        let unit = u32::try_from(unit).ok().filter(|unit| unit.is_power_of_two())?;
        Some(began + PAUSE * (unit + 1))
    }
}
