//! When leases make way for a create.

use super::{Duration, millis, seconds};
use crate::pool::Creates;
use crate::pool::pause::PAUSE;
use std::time::Instant;

/// One create that began just now.
fn create(can_starve: bool) -> (Creates, Instant) {
    let (mut creates, now) = (Creates::default(), Instant::now());
    creates.begin(can_starve, now);
    (creates, now)
}

/// The milliseconds within `time` at which a lease would pause.
fn paused(creates: &Creates, began: Instant, time: Duration) -> Vec<u64> {
    (0..time.as_millis() as u64).filter(|&at| creates.pause(began + millis(at)).is_some()).collect()
}

#[test]
fn nobody_pauses_for_a_create_that_cannot_starve() {
    let (creates, began) = create(false);
    assert_eq!((creates.can_starve(), paused(&creates, began, seconds(1))), (false, vec![]));
}

#[test]
fn nobody_pauses_for_a_create_that_is_quick() {
    let (creates, began) = create(true);
    assert_eq!((creates.can_starve(), paused(&creates, began, PAUSE)), (true, vec![]));
}

#[test]
fn leases_pause_for_a_slow_create_ever_more_rarely_and_a_unit_at_a_time() {
    let (creates, began) = create(true);
    for unit in 0..40 {
        let end = [1, 2, 4, 8, 16, 32].contains(&unit).then_some(began + PAUSE * (unit + 1));
        assert_eq!(creates.pause(began + PAUSE * unit), end);
        assert_eq!(creates.pause(began + PAUSE * unit + PAUSE / 2), end);
    }
}

#[test]
fn a_create_that_takes_ten_seconds_costs_leases_under_a_hundredth_of_that() {
    let (creates, began) = create(true);
    assert!(paused(&creates, began, seconds(10)).len() < 100);
}

#[test]
fn a_new_create_does_not_wait_for_the_rare_pauses_of_an_old_one() {
    let (mut creates, began) = create(true);
    let later = began + 100 * PAUSE;
    creates.begin(true, later);
    assert_eq!(creates.pause(later + PAUSE), Some(later + 2 * PAUSE));
}

#[test]
fn pauses_end_with_the_last_create_that_can_starve() {
    let (mut creates, began) = create(true);
    creates.begin(true, began);
    creates.begin(false, began);
    creates.begin(false, began);
    creates.end(true);
    creates.end(false);
    assert!(creates.pause(began + PAUSE).is_some());
    creates.end(true);
    assert_eq!((creates.pause(began + PAUSE), creates.can_starve()), (None, false));
    assert_eq!(creates.count, 1);
}
