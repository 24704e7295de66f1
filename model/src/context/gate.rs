//! One context's part in the exit gate.

use super::SharedContext;
use super::state::{Fate, Phase, State};
use crate::deadline::{Deadline, Patience};
use crate::slot::{Activity, SlotState};
use crate::sync::now;
use crate::thread::ThreadId;
use crate::{Error, Native};
use std::time::Duration;

/// How often a gate that ignores resting leases looks again. Nothing wakes it when a call returns,
/// since that would cost every call a second fence.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// Until when the gate waits for other threads.
#[derive(Clone, Copy)]
pub(crate) enum GateWait {
    /// For every lease, whatever its holder is doing.
    Leases(Deadline),
    /// For calls and for exposed handles, but not for resting leases.
    Use { calls: Deadline, exposed: Deadline },
}

impl GateWait {
    pub(crate) fn for_calls(self) -> Deadline {
        let (Self::Leases(calls) | Self::Use { calls, .. }) = self;
        calls
    }

    /// `None` if the gate does not wait for this holder at all.
    fn for_holder(self, activity: impl FnOnce() -> Activity) -> Option<Deadline> {
        let Self::Use { calls, exposed } = self else { return Some(self.for_calls()) };
        match activity() {
            Activity::Calling => Some(calls),
            Activity::Exposed => Some(exposed),
            Activity::Resting => None,
        }
    }

    /// When to look again, if nothing wakes the gate sooner.
    pub(crate) fn next_look(self, deadline: Deadline) -> Deadline {
        match self {
            Self::Leases(_) => deadline,
            Self::Use { .. } => deadline.min(Deadline::after(LOOK_AGAIN)),
        }
    }
}

impl<N: Native> State<N> {
    /// Until when the gate should wait for the threads that are not `excused`, or `None` if none of
    /// them can be in a vendor call. Every slot is frozen, and none is idle.
    fn gate_deadline(&self, wait: GateWait, excused: &[ThreadId]) -> Option<Deadline> {
        let finisher = match self.phase {
            Phase::Finishing(thread) => Some(thread),
            _ => None,
        };
        let has_caller = self.callers.iter().chain(&finisher).any(|it| !excused.contains(it));
        let holders =
            self.pools().flat_map(|pool| &pool.handles).filter_map(|it| match it.slot.peek() {
                SlotState::Held(thread) if excused.contains(&thread) => None,
                _ => wait.for_holder(|| it.slot.activity()),
            });
        holders.chain(has_caller.then_some(wait.for_calls())).max()
    }
}

impl<N: Native> SharedContext<N> {
    /// The first half of the gate: no vendor call is begun for this context again.
    pub(crate) fn shut_gate(&self) {
        self.abandon_as(Fate::Exit);
    }

    /// One round of the second half. Says whether the other threads' calls have ended in time, or
    /// waits for a change and returns `None`.
    pub(crate) fn await_gate(&self, wait: GateWait, excused: &[ThreadId]) -> Option<bool> {
        let state = self.relock();
        let Some(deadline) = state.gate_deadline(wait, excused) else { return Some(true) };
        if deadline.has_passed(now()) {
            return Some(false);
        }
        drop(state.wait(&self.changed, wait.next_look(deadline)));
        None
    }

    /// Returns the error of a call that has failed, after the sleep that is due if the process is
    /// exiting. Call it under no lock.
    #[cold]
    #[inline(never)]
    pub(crate) fn refuse(&self, error: Error<N::Error>, patience: Patience) -> Error<N::Error> {
        self.refuse_by(error, patience.deadline())
    }

    pub(crate) fn refuse_by(&self, error: Error<N::Error>, deadline: Deadline) -> Error<N::Error> {
        if let Some(registration) = &self.registration
            && self.check_fork().is_ok()
            && self.is_abandoned()
        {
            registration.table.sleep_at_gate(deadline);
        }
        error
    }
}
