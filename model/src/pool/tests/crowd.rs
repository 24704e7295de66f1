//! Threads that lease again and again.

use super::{Duration, GaveUp, Has, LeaseId, Sim, micros, on};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
pub(super) struct Crowd {
    /// The stream of each thread.
    streams: Vec<usize>,
    hold: Duration,
    /// Whether a stream serves one lease at a time, as the driver does its launches.
    is_serial: bool,
    rest: Duration,
    timeout: Option<Duration>,
    is_nesting: bool,
}

/// What a crowd has got.
pub(super) struct Tally {
    /// The leases that each thread has ended.
    pub(super) leases: Vec<usize>,
    pub(super) refused: usize,
    /// The streams that each handle has served.
    pub(super) streams: BTreeMap<usize, BTreeSet<usize>>,
}

impl Tally {
    pub(super) fn total(&self) -> usize {
        self.leases.iter().sum()
    }

    pub(super) fn most_streams_on_a_handle(&self) -> usize {
        self.streams.values().map(BTreeSet::len).max().unwrap()
    }
}

impl Crowd {
    /// A thread for each of these streams. Each lease is one launch, as short as a fast host's.
    pub(super) fn on(streams: impl IntoIterator<Item = usize>) -> Self {
        let (streams, hold, rest) = (streams.into_iter().collect(), micros(14), micros(1));
        Self { streams, hold, is_serial: true, rest, timeout: None, is_nesting: false }
    }

    pub(super) fn on_one_stream(threads: usize) -> Self {
        Self::on(vec![0; threads])
    }

    /// Each lease is a launch that takes its stream this long.
    pub(super) fn launching(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    /// Each lease lasts this long, whatever the others do.
    pub(super) fn holding(self, hold: Duration) -> Self {
        Self { hold, is_serial: false, ..self }
    }

    /// Each thread does something else for this long between its leases.
    pub(super) fn resting(self, rest: Duration) -> Self {
        Self { rest, ..self }
    }

    pub(super) fn within(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Each thread leases two libraries, one inside the other, and half of them in each order.
    pub(super) fn nesting(self) -> Self {
        Self { is_nesting: true, ..self }
    }

    /// Has the threads ask for leases during `time`, and returns once the last has ended.
    pub(super) fn run(&self, sim: &mut Sim, time: Duration) -> Tally {
        let (count, end) = (self.streams.len(), sim.now + time);
        let mut tally = Tally { leases: vec![0; count], refused: 0, streams: BTreeMap::new() };
        let (mut held, mut last) = (vec![Vec::new(); count], vec![None::<LeaseId>; count]);
        let mut due: BTreeSet<_> = (0..count).map(|thread| (sim.now, thread)).collect();
        let (mut asking, mut busy_until) = (BTreeMap::new(), BTreeMap::new());
        let depth = 1 + usize::from(self.is_nesting);

        while !(due.is_empty() && asking.is_empty()) {
            let next = due.first().map_or(sim.now + super::PATIENCE, |it| it.0);
            let (thread, lease) = if let Some(lease) = sim.next_settled(next) {
                (asking.remove(&lease).unwrap(), lease)
            } else {
                let (_, thread) = due.pop_first().expect("every thread waits");
                if held[thread].len() == depth {
                    held[thread].drain(..).rev().for_each(|lease| sim.end(lease));
                    tally.leases[thread] += 1;
                    due.insert((sim.now + self.rest, thread));
                    continue;
                } else if held[thread].is_empty() && sim.now >= end {
                    continue;
                }
                let library = (thread + held[thread].len()) % depth;
                let mut request = on(self.streams[thread]).of_library(library);
                (request.same_thread_as, request.timeout) = (last[thread], self.timeout);
                (thread, *last[thread].insert(sim.ask(request)))
            };

            let stream = self.streams[thread];
            match sim.status(lease) {
                Has(handle) => {
                    tally.streams.entry(handle).or_default().insert(stream);
                    held[thread].push(lease);
                    let free = busy_until.entry(stream).or_insert(sim.now);
                    *free = self.hold + if self.is_serial { sim.now.max(*free) } else { sim.now };
                    due.insert((*free, thread));
                }
                GaveUp => {
                    tally.refused += 1;
                    due.insert((sim.now + self.rest, thread));
                }
                _ => _ = asking.insert(lease, thread),
            }
        }
        tally
    }
}
