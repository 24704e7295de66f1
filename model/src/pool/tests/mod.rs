//! The rules of a pool, one test for each, with a given clock and no threads.
//!
//! Streams and handles go by number. Handles are numbered from zero, in the order of their creates.

mod aside;
mod caps;
mod choosing;
mod crowd;
mod ending;
mod growing;
mod load;
mod memory;
mod nested;
mod owned;
mod pauses;
mod request;
mod sim;
mod slot;
mod timeouts;
mod waiting;
mod warm_up;

use super::Need;
use super::growth::{PATIENCE, WINDOW};
use super::queue::HAND_OFF;
use crate::{Policy, Sharing};
use crowd::Crowd;
use request::{Request, on};
use sim::Status::{Creates, GaveUp, Has, Waits};
use sim::{LeaseId, Room, Sim, WAKE_UP};
use std::time::Duration;

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The number of different handles in a list, and the most times that one is in it.
fn spread(handles: &[usize]) -> (usize, usize) {
    let mut sorted = handles.to_vec();
    sorted.sort_unstable();
    let runs = || sorted.chunk_by(usize::eq);
    (runs().count(), runs().map(<[_]>::len).max().unwrap())
}
