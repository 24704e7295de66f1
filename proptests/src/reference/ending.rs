//! How handles, threads and entries end.

use super::{Milestone, Phase, Pool, Reference, Use};
use crate::terms::{Answer, Call, Library};

impl Reference {
    pub(crate) fn exit(&mut self, worker: usize) {
        while self.leases_of(worker) > 0 {
            self.milestones.push(Milestone::LeaseInDestructor);
            self.release(worker, 0);
        }
        self.drop_stream(self.thread_stream(worker));
        self.fading.push(self.thread_stream(worker));
        for handle in self.owned_by(worker) {
            self.milestones.push(Milestone::EndedAtExit);
            self.end(handle);
        }
    }

    /// Whether nothing says which destroy comes first if this worker exits, or on which thread.
    pub(crate) fn exit_is_unordered(&self, worker: usize) -> bool {
        let leases = self.workers[worker].leases.iter();
        let pools = leases.map(|&handle| self.handles[handle].pool);
        let ending = pools.filter(|it| self.has_closer(it.entry) || self.is_dropped(it.source));
        self.owned_by(worker).len() + ending.count() > 1
    }

    pub(crate) fn close(&mut self, worker: usize, entry: usize, wait: bool) {
        if wait && self.leases_of(worker) > 0 {
            return self.expect(worker, Answer::WouldDeadlock);
        }
        self.begin_closing(entry);
        let leased = self.leased(entry);
        if wait || leased.is_empty() {
            self.milestones.extend(leased.first().map(|_| Milestone::CloserWaited));
            self.reach(
                Milestone::CloserWaitedForOwned,
                leased.iter().any(|it| self.owned.contains(it)),
            );
            self.entries[entry].closer = Some((worker, false));
        } else {
            self.end_idle(entry);
            let library_of = |handle: usize| self.handles[handle].pool.source.library;
            let count = |of| leased.iter().filter(|&&it| library_of(it) == of).count();
            self.expect(worker, Answer::TimedOut(Library::ALL.map(count)));
        }
    }

    pub(crate) fn abandon(&mut self, entry: usize) {
        self.entries[entry].given_up = true;
        self.begin_closing(entry);
    }

    /// Leasehold is about to need the native context; if that has died, it gives the entry up.
    pub(super) fn notices_death(&mut self, entry: usize) -> bool {
        if self.entries[entry].dead && !self.entries[entry].given_up {
            self.milestones.push(Milestone::ResetNoticed);
            self.abandon(entry);
        }
        self.entries[entry].dead
    }

    /// Does all that follows from a step by itself: wakes waiters, and moves each close along.
    pub(crate) fn settle(&mut self) {
        self.wake_waiters();
        self.fading.clear();
        for entry in 0..self.entries.len() {
            if !self.entries[entry].given_up && !self.has_closer(entry) {
                continue;
            }
            let failed = self.end_idle(entry);
            if let Some((_, has_failed)) = &mut self.entries[entry].closer {
                *has_failed |= failed;
            }
            if self.leased(entry).is_empty() {
                self.finish(entry);
            }
        }
    }

    fn finish(&mut self, entry: usize) {
        let entry = &mut self.entries[entry];
        let (closer, callbacks) = (entry.closer.take(), std::mem::take(&mut entry.callbacks));
        let orderly = !entry.given_up && !entry.dead;
        if entry.phase == Phase::Closing {
            entry.phase = Phase::Closed(orderly);
        }
        let Some((worker, failed)) = closer else { return };
        for callback in callbacks.into_iter().rev().filter(|_| orderly) {
            self.milestones.push(Milestone::CallbackRan);
            self.ran.push((callback, worker));
        }
        self.expect(worker, if failed { Answer::Failed } else { Answer::Done });
    }

    fn begin_closing(&mut self, entry: usize) {
        self.entries[entry].phase = self.entries[entry].phase.max(Phase::Closing);
    }

    /// Says whether a destroy failed.
    fn end_idle(&mut self, entry: usize) -> bool {
        self.unleased(entry).into_iter().filter(|&handle| self.end(handle)).count() > 0
    }

    pub(super) fn end(&mut self, handle: usize) -> bool {
        let pool @ Pool { entry, .. } = self.handles[handle].pool;
        let is_abandoned = self.entries[entry].given_up || self.notices_death(entry);
        self.reach(Milestone::Abandoned, is_abandoned);
        let end = if is_abandoned { Use::Abandoned } else { Use::Destroyed };
        if std::mem::replace(&mut self.handles[handle].state, end) != Use::Retired {
            self.forget_ended(pool);
        }
        !is_abandoned && self.fails(entry, Call::Destroy)
    }

    pub(super) fn leased(&self, entry: usize) -> Vec<usize> {
        self.find(|it| it.pool.entry == entry && matches!(it.state, Use::Leased | Use::Owned))
    }

    pub(super) fn unleased(&self, entry: usize) -> Vec<usize> {
        self.find(|it| it.pool.entry == entry && matches!(it.state, Use::Idle | Use::Retired))
    }

    fn owned_by(&self, worker: usize) -> Vec<usize> {
        let thread = Some(self.workers[worker].thread);
        self.find(|it| it.pool.owner == thread && it.exists())
    }
}
