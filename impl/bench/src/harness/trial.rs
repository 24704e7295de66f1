//! One life of Leasehold's pool, in which it is warmed up and then takes turns with its peers.

use super::{Bench, Comparison, Crew, Figures, Round, Way};
use crate::memory::free_memory;
use std::time::Duration;

/// A pool that is under load may add only one handle in this time.
const GROWTH_STEP: Duration = Duration::from_millis(32);
/// Enough for a pool to reach its default size of 16.
const LONG_WARM_UP: Duration = Duration::from_millis(600);

/// A context has one policy at a time, so only one trial may be alive.
pub struct Trial<'a> {
    bench: &'a Bench,
    cap: Option<usize>,
    ours: Figures,
    free_before: usize,
}

impl<'a> Trial<'a> {
    /// Starts from an empty pool.
    pub fn new(bench: &'a Bench, name: &str, cap: Option<usize>) -> Self {
        bench.language.empty_pool(cap);
        Self { bench, cap, ours: Figures::new(name), free_before: free_memory(&bench.cuda) }
    }

    /// Leaves out of the pool's memory that many bytes, which something else has taken.
    pub fn leave_out(&mut self, bytes: usize) {
        self.free_before -= bytes;
    }

    /// Runs the crew until the pool has had time to grow to a handle for each of `users`, which are
    /// threads or streams.
    pub fn warm_up(&mut self, crew: &Crew, users: usize) {
        let handles = users.min(self.cap.unwrap_or(users));
        let enough = if handles >= 8 { LONG_WARM_UP } else { GROWTH_STEP * handles as u32 };
        let time = self.bench.timing.warm_up.unwrap_or(enough);
        self.ours.add_warm_up(&crew.run_for(Way::Lease, time));
    }

    /// Has the crew take turns with Leasehold and with plain handles.
    pub fn against(self, crew: &Crew, ways: &[Way]) -> Comparison {
        let peers = ways.iter().map(|&way| self.bench.peer(way, crew.threads())).collect();
        let time = self.bench.timing.round;
        self.take_turns(peers, |peer| crew.run_for(peer.map_or(Way::Lease, |at| ways[at]), time))
    }

    /// `run` does a round of the peer with that index, or else of Leasehold. The order rotates, so that
    /// drift in the machine touches all contenders alike.
    pub fn take_turns(
        self,
        mut peers: Vec<Figures>,
        mut run: impl FnMut(Option<usize>) -> Round,
    ) -> Comparison {
        let Self { bench, mut ours, free_before, .. } = self;
        let count = peers.len() + 1;
        for round in 0..bench.timing.rounds {
            for turn in round..round + count {
                let peer = (turn % count).checked_sub(1);
                peer.map_or(&mut ours, |at| &mut peers[at]).add(&run(peer));
            }
        }
        ours.mib = free_before.saturating_sub(free_memory(&bench.cuda)) >> 20;
        ours.handles = bench.language.pool_handles();
        bench.language.empty_pool(None);
        Comparison { ours, peers }
    }
}
