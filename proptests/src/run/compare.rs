//! Compares what the platform answers and shows with what the model allows.

use super::Run;
use crate::milestone::Milestone;
use crate::terms::Snapshot;
use crate::{Hook, Platform};
use std::time::{Duration, Instant};

/// Only a lifecycle that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_micros(20);

impl<P: Platform> Run<P> {
    pub(super) fn compare(&mut self) {
        self.collect();
        self.look(false);
    }

    /// Takes the answers that are due, in any order.
    pub(super) fn collect(&mut self) {
        self.model.settle();
        while let due @ [_, ..] = self.model.first().due.as_slice() {
            let reply = self.replies.1.recv_timeout(PATIENCE);
            let (worker, answer) = reply.unwrap_or_else(|_| panic!("no answer; due: {due:?}"));
            self.model.hear(worker, &answer.unwrap_or_else(|| panic!("worker {worker} panicked")));
        }
    }

    /// Compares the counts. A new waiter and a waiting closer do their part without answering, so
    /// they are given time.
    pub(super) fn look(&mut self, has_new_waiter: bool) {
        let has_closer = (0..self.contexts.len()).any(|it| self.model.first().has_closer(it));
        let patience = if has_new_waiter || has_closer { PATIENCE } else { Duration::ZERO };
        let start = Instant::now();
        let reached = loop {
            let (is_last, seen) = (start.elapsed() >= patience, self.snapshot());
            if let Some(reached) = self.model.see(&seen) {
                break reached;
            }
            assert!(
                !is_last,
                "the platform shows {seen:?}, and the model {:?}",
                self.model.expectations()
            );
            std::thread::sleep(POLL);
        };
        self.milestones.extend(reached.into_iter().chain([Milestone::Step]));
        assert_eq!(self.replies.1.try_recv().ok(), None, "an answer that was not due");
    }

    pub(super) fn waits(&self) -> u64 {
        self.contexts.iter().map(|it| P::view(it).waits).sum()
    }

    /// Returns once a lease that has just been sent has answered, or is counted among the waits.
    pub(super) fn await_waiter(&self, earlier_waits: u64) {
        let start = Instant::now();
        while self.replies.1.is_empty() && self.waits() == earlier_waits {
            assert!(start.elapsed() < PATIENCE, "a lease has neither answered nor queued");
            std::thread::sleep(POLL);
        }
    }

    /// The calls are read first, so that a create that they count also shows in the entries.
    fn snapshot(&self) -> Snapshot {
        Snapshot {
            calls: self.platform.calls(),
            hook_calls: Hook::calls() - self.earlier_hook_calls,
            entries: self.contexts.iter().map(P::view).collect(),
            pools: self.pools.each_ref().map(|it| {
                let view = P::view_pool(&it.as_ref()?.1);
                Some([view.idle, view.leased, view.device_bytes])
            }),
            callbacks: self.ran.lock().unwrap().clone(),
        }
    }
}
