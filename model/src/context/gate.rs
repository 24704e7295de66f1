//! One context's part in the exit gate.

use super::SharedContext;
use super::state::{Fate, Phase};
use crate::deadline::{Deadline, Patience};
use crate::gate::{GateWait, Look};
use crate::thread::ThreadId;
use crate::{Error, Native};

impl<N: Native> SharedContext<N> {
    /// The first half of the gate: no vendor call is begun for this context again.
    pub(crate) fn shut_gate(&self) {
        self.abandon_as(Fate::Exit);
    }

    /// One round of the second half, in which every slot is frozen and none is idle. If the gate must
    /// look again, this has waited for that.
    pub(crate) fn await_gate(&self, wait: GateWait, excused: &[ThreadId]) -> Look {
        let state = self.relock();
        let finisher = match state.phase {
            Phase::Finishing(thread) => Some(thread),
            _ => None,
        };
        let callers = state.callers.iter().copied().chain(finisher);
        let slots = state.pools().flat_map(|pool| pool.slots());
        let holders = slots.map(|slot| (slot.peek().holder(), || slot.activity()));
        let look = wait.look(callers, holders, excused);
        if let Look::Again(deadline) = look {
            drop(state.wait(&self.changed, deadline));
        }
        look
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
