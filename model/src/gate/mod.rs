//! The exit gate, which keeps vendor calls and the vendor's exit handlers apart.
//!
//! Its state and its decisions are here. A table and its contexts take the locks, and wait for as long
//! as they are told to. [`internals`](crate::internals) explains the gate as a whole.

mod activity;
mod limits;
mod wait;

pub(crate) use activity::{Activity, ActivityFlags};
pub use limits::ExitLimits;
pub(crate) use wait::{GateWait, Look};

use crate::deadline::Deadline;
use crate::thread::ThreadId;
use std::time::Duration;

/// The gate's state, under its table's lock.
#[derive(Default)]
pub(crate) struct Gate {
    limits: ExitLimits,
    pub(crate) stage: Stage,
    /// Whether the user has called `exit` or `shutdown`, and so expects errors at once.
    asked_for: bool,
    /// The threads that are exiting the process, or sleep or have slept at the gate. They make no
    /// vendor call while it waits, so it does not wait for them. None of them sleeps again.
    excused: Vec<ThreadId>,
    /// How many [`Pending`](crate::Pending) values there are.
    pub(crate) pending: usize,
}

/// How far the gate is with shutting by itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Open,
    /// This many threads are exiting the process, and waiting at the gate.
    Waiting(usize),
    Passed,
    GaveUp,
}

impl Gate {
    pub(crate) fn set_limits(&mut self, limits: ExitLimits) {
        self.limits = limits;
    }

    /// Notes that the user has shut the table, after which nobody begins to sleep.
    pub(crate) fn mark_asked_for(&mut self) {
        self.asked_for = true;
    }

    pub(crate) fn begin_pending(&mut self) {
        self.pending += 1;
    }

    pub(crate) fn end_pending(&mut self) {
        self.pending -= 1;
    }

    pub(crate) fn excused(&self) -> &[ThreadId] {
        &self.excused
    }

    pub(crate) fn is_exiting(&self) -> bool {
        self.stage != Stage::Open
    }

    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting(_))
    }

    pub(crate) fn gave_up(&self) -> bool {
        self.stage == Stage::GaveUp
    }

    /// Notes that `thread` is exiting the process. Unless the gate has stopped waiting already, the
    /// thread must wait within the limits that this returns, and then call `end_exit`.
    pub(crate) fn begin_exit(&mut self, thread: ThreadId) -> Option<ExitLimits> {
        if !self.excused.contains(&thread) {
            self.excused.push(thread);
        }
        self.stage = match self.stage {
            Stage::Open => Stage::Waiting(1),
            Stage::Waiting(threads) => Stage::Waiting(threads + 1),
            Stage::Passed | Stage::GaveUp => return None,
        };
        Some(self.limits)
    }

    /// Notes that an exiting thread has stopped waiting. The caller must wake the sleepers.
    pub(crate) fn end_exit(&mut self, passed: bool) {
        self.stage = match self.stage {
            Stage::Waiting(threads @ 2..) => Stage::Waiting(threads - 1),
            _ if passed => Stage::Passed,
            _ => Stage::GaveUp,
        };
    }

    /// Looks at a table: at the threads that are inside `admit`, and the work that they have left.
    pub(crate) fn look(&self, wait: GateWait, admitted: &[ThreadId], excused: &[ThreadId]) -> Look {
        let ended = self.pending == 0 && admitted.iter().all(|thread| excused.contains(thread));
        wait.until((!ended).then_some(wait.for_calls()))
    }

    /// The sleep that is due, if any, for a refused thread whose call has this deadline.
    pub(crate) fn begin_sleep(&mut self, thread: ThreadId, deadline: Deadline) -> Option<Sleep> {
        let time = self.limits.sleep;
        if !self.is_exiting() || self.asked_for || self.excused.contains(&thread) || time.is_zero()
        {
            return None;
        }
        // A thread with a timeout could wake while the gate still waits, so it cannot be excused.
        let is_excused = deadline == Deadline::Never;
        if is_excused {
            self.excused.push(thread);
        }
        Some(Sleep { is_excused, time, deadline })
    }
}

/// The sleep of a refused thread. If it is excused, it first waits for the gate. Then it sleeps for a time.
pub(crate) struct Sleep {
    is_excused: bool,
    time: Duration,
    deadline: Deadline,
}

impl Sleep {
    pub(crate) fn waits_for(&self, gate: &Gate) -> bool {
        self.is_excused && gate.is_waiting()
    }

    /// When the sleep ends, if its time begins now.
    pub(crate) fn end(&self) -> Deadline {
        self.deadline.min(Deadline::after(self.time))
    }
}
