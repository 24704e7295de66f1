//! The results of Leasehold and of its peers at one work.

use super::Round;
use serde_json::{Value, json};
use std::fmt;
use std::time::Duration;

/// What one contender did in all its rounds.
#[derive(Default)]
pub struct Figures {
    pub name: String,
    pub rates: Vec<f64>,
    pub mib: usize,
    pub handles: usize,
    pub longest_wait: Duration,
    pub failures: u64,
}

impl Figures {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The waits and failures of a warm-up count, but its speed does not.
    pub fn add_warm_up(&mut self, round: &Round) {
        self.longest_wait = self.longest_wait.max(round.longest_wait);
        self.failures += round.failures;
    }

    pub fn add(&mut self, round: &Round) {
        self.add_warm_up(round);
        self.rates.push(round.rate);
    }

    pub fn wait_ms(&self) -> f64 {
        self.longest_wait.as_micros() as f64 / 1e3
    }

    /// The median of the rounds.
    fn rate(&self) -> f64 {
        let mut rates = self.rates.clone();
        rates.sort_by(f64::total_cmp);
        rates[(rates.len() - 1) / 2].midpoint(rates[rates.len() / 2])
    }

    fn to_json(&self) -> Value {
        let rounds: Vec<u64> = self.rates.iter().map(|&rate| rate as u64).collect();
        json!({
            "contender": self.name, "rate": self.rate() as u64, "rounds": rounds, "mib": self.mib,
            "handles": self.handles, "wait_ms": self.wait_ms(), "failures": self.failures,
        })
    }
}

pub struct Comparison {
    pub ours: Figures,
    pub peers: Vec<Figures>,
}

impl Comparison {
    /// Heads the columns that `Display` writes.
    pub const HEADS: &str = " ratio     k/s   MiB hnd wait ms  peers: k/s, wait ms";

    /// Leasehold's speed over that of the fastest peer, or NaN if there is no peer.
    pub fn ratio(&self) -> f64 {
        self.ours.rate() / self.peers.iter().map(Figures::rate).fold(f64::NAN, f64::max)
    }

    /// Adds the figures to `point`, an object that says what was measured.
    pub fn to_json(&self, mut point: Value) -> Value {
        point["ratio"] = json!((self.ratio() * 1e3).round() / 1e3);
        point["leasehold"] = self.ours.to_json();
        point["peers"] = self.peers.iter().map(Figures::to_json).collect();
        point
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ours @ Figures { mib, handles, .. }, ratio) = (&self.ours, self.ratio());
        let (rate, wait) = (ours.rate() / 1e3, ours.wait_ms());
        write!(f, "{ratio:>6.2} {rate:>7.1} {mib:>5} {handles:>3} {wait:>7.1}")?;
        for peer in &self.peers {
            write!(f, "  {} {:.1}, {:.0}", peer.name, peer.rate() / 1e3, peer.wait_ms())?;
        }
        for it in self.peers.iter().chain([ours]).filter(|it| it.failures > 0) {
            write!(f, "  {} FAILED {} times", it.name, it.failures)?;
        }
        Ok(())
    }
}
