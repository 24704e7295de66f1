//! Whether a lease takes a handle, creates one, waits or fails.

use super::creating::Failure;
use super::seating::Offer;
use super::{Due, Milestone, Phase, Reference, Request, Use};
use crate::terms::{Answer, Patience, Rule};
use std::time::{Duration, Instant};

/// How long a lease waits for its stream's own handle, rather than crowd another.
const CHOOSY: Duration = Duration::from_millis(10);
/// How long a lease in a pool at `keep` waits for another to end, before it creates a handle.
const STALL: Duration = Duration::from_millis(32);
/// How long a lease whose create has failed waits for a busy handle.
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// One call for a lease, and how it has fared.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Claim {
    pub(super) request: Request,
    patience: Patience,
    /// It holds another lease.
    busy: bool,
    queued: bool,
    out_of_time: bool,
    failure: Option<Failure>,
    hook_calls: usize,
    gives_up_at: Instant,
}

/// What one look at the pool leads to.
enum Next {
    LookAgain,
    Take(Offer),
    Create,
    Refuse(Answer),
    GiveUp,
    /// It waits for a later step.
    Park,
}

impl Reference {
    pub(crate) fn lease(&mut self, request: Request, patience: Patience) {
        let Request { worker, entry, .. } = request;
        let busy = self.leases_of(worker) > 0;
        let capped = matches!(self.settings(request).rule, Rule::Pooled { cap: Some(_), .. });
        if self.entries[entry].phase != Phase::Open {
            return self.expect(worker, Answer::Closed);
        } else if capped && busy && patience == Patience::Unlimited {
            return self.expect(worker, Answer::WouldDeadlock);
        }
        let mut claim = Claim {
            request,
            patience,
            busy,
            queued: false,
            out_of_time: patience == Patience::Zero,
            failure: None,
            hook_calls: 0,
            gives_up_at: self.in_time(AFTER_FAILURE),
        };
        loop {
            match self.look(&mut claim) {
                Next::LookAgain => (),
                Next::Take(offer) => return self.take(claim, offer),
                Next::Create => match self.create(request) {
                    Ok(handle) => return self.take(claim, (Milestone::Created, vec![handle])),
                    Err(Failure::Dead) => return self.expect(worker, Answer::Closed),
                    Err(failure) => claim.failure = Some(failure),
                },
                Next::Refuse(answer) => return self.expect(worker, answer),
                Next::GiveUp => {
                    if !self.retries(request, claim.failure.take(), &mut claim.hook_calls) {
                        return self.expect(worker, Answer::Failed);
                    }
                }
                Next::Park => return self.waiters.push(claim),
            }
        }
    }

    fn look(&mut self, claim: &mut Claim) -> Next {
        let request = claim.request;
        let (size, (keep, cap)) = (self.size(request), self.settings(request).rule.limits());
        if let Some(offer) = self.unshared(request) {
            return Next::Take(offer);
        } else if claim.failure.is_some() {
            return self.look_after_failure(claim);
        } else if size == 0 || (size < keep && self.may_grow_freely(request)) {
            return Next::Create;
        }

        let urgent = self.is_out_of_time(claim) || claim.busy || claim.hook_calls > 0;
        if let Some(offer) = self.shared(request, !urgent && !claim.queued) {
            return Next::Take(offer);
        } else if urgent && size < cap {
            self.milestones.push(match (claim.busy, claim.patience) {
                (true, _) => Milestone::BusyCreatedAtOnce,
                (_, Patience::Zero) => Milestone::ZeroCreatedAtOnce,
                _ => Milestone::TimedCreated,
            });
            return Next::Create;
        } else if self.settings(request).rule == Rule::PerThread && claim.patience != Patience::Zero
        {
            return Next::Refuse(Answer::WouldDeadlock);
        } else if claim.out_of_time {
            let milestone = if claim.busy { Milestone::RanOutHolding } else { Milestone::RanOut };
            self.milestones.extend(claim.queued.then_some(milestone));
            return Next::Refuse(Answer::Exhausted);
        }
        self.wait(claim, size < cap)
    }

    fn look_after_failure(&mut self, claim: &mut Claim) -> Next {
        if let Some(offer) = self.shared(claim.request, false) {
            return Next::Take(offer);
        }
        let could_deadlock = claim.busy && claim.patience == Patience::Unlimited;
        if self.size(claim.request) == 0 || could_deadlock || self.is_out_of_time(claim) {
            return Next::GiveUp;
        }
        if claim.patience == Patience::Brief {
            return self.run_out(claim);
        }
        if claim.queued || !self.has_passed(claim.gives_up_at) {
            self.queue(claim);
        }
        Next::Park
    }

    /// No lease ends during this step, so a wait that the clock does not end outlasts the step.
    fn wait(&mut self, claim: &mut Claim, has_room: bool) -> Next {
        let has_idle = self.shared(claim.request, false).is_some();
        // A stall that an earlier lease began to count may be complete by now.
        let was_dry = self.growth(claim.request).is_dry;
        if has_room && was_dry && self.either() {
            return Next::Create;
        } else if claim.patience == Patience::Brief {
            return self.run_out(claim);
        }
        self.queue(claim);
        if has_idle {
            self.milestones.push(Milestone::WaitedForHome);
            self.wait_until(self.in_time(CHOOSY));
            Next::LookAgain
        } else if has_room {
            self.milestones.push(Milestone::CreatedAfterStall);
            self.wait_until(self.in_time(if was_dry { Duration::ZERO } else { STALL }));
            Next::Create
        } else {
            Next::Park
        }
    }

    fn is_out_of_time(&mut self, claim: &mut Claim) -> bool {
        if claim.patience == Patience::Brief && !claim.out_of_time {
            claim.out_of_time = self.has_passed(self.in_time(Patience::BRIEF));
        }
        claim.out_of_time
    }

    fn run_out(&mut self, claim: &mut Claim) -> Next {
        self.queue(claim);
        self.wait_until(self.in_time(Patience::BRIEF));
        claim.out_of_time = true;
        Next::LookAgain
    }

    fn queue(&mut self, claim: &mut Claim) {
        self.growth(claim.request).is_dry = true;
        self.entries[claim.request.entry].waits += u64::from(!claim.queued);
        claim.queued = true;
    }

    fn take(&mut self, claim: Claim, (why, mut choices): Offer) {
        let request @ Request { worker, stream, .. } = claim.request;
        // Handles that have had no lease are all alike.
        let unknown = choices.iter().copied().find(|&it| self.handles[it].label.is_none());
        choices.retain(|&it| self.handles[it].label.is_some() || Some(it) == unknown);
        let handle = self.pick(&choices).expect("an offer has a handle");
        if !self.bind(request, handle) {
            return self.expect(worker, Answer::Closed);
        }
        self.handles[handle].state = Use::Leased;
        self.growth(request).is_dry &= why == Milestone::Created;
        let at_home = self.home(request) == Some(handle);
        self.milestones.push(if why == Milestone::WentBack && at_home {
            Milestone::WentHome
        } else {
            why
        });
        self.milestones.extend(claim.busy.then_some(Milestone::Nested));
        self.milestones
            .extend(claim.failure.filter(|_| !claim.queued).map(|_| Milestone::FellBack));
        self.milestones.extend((claim.hook_calls > 0).then_some(Milestone::ServedAfterHook));

        // A thread that has had this handle on this stream may take it again and leave no trace.
        let visit = (self.workers[worker].thread, stream, handle);
        if !self.visits.contains(&visit) {
            self.visits.push(visit);
            self.seat(request, handle);
        } else if !at_home && (why != Milestone::Reused || self.either()) {
            self.seat(request, handle);
        }
        self.workers[worker].leases.push(handle);
        self.due.push((worker, Due::Grant(handle)));
    }

    /// Gives a handle to the request's stream. Says `false` if the context turns out to be dead.
    pub(super) fn bind(&mut self, request: Request, handle: usize) -> bool {
        let before = std::mem::replace(&mut self.handles[handle].stream, request.stream);
        self.entries[request.entry].rebinds += u64::from(before != request.stream);
        self.mark_used(request);
        !self.notices_death(request.entry)
    }

    pub(crate) fn release(&mut self, worker: usize, which: usize) {
        let handle = &mut self.handles[self.workers[worker].leases.remove(which)];
        handle.state = Use::Idle;
        self.fading.push(handle.stream);
        self.pools.iter_mut().filter(|it| it.pool == handle.pool).for_each(|it| it.is_dry = false);
    }

    pub(crate) fn call(&mut self, worker: usize, which: usize) -> Answer {
        let entry = self.handles[self.workers[worker].leases[which]].pool.entry;
        if self.entries[entry].given_up || self.notices_death(entry) {
            Answer::Closed
        } else {
            Answer::Done
        }
    }

    /// Serves the waiters, oldest first, and sends away those whose context has begun to close.
    pub(super) fn wake_waiters(&mut self) {
        let is_open =
            |model: &Self, claim: &Claim| model.entries[claim.request.entry].phase == Phase::Open;
        let has_idle = |model: &Self, claim: &Claim| model.shared(claim.request, false).is_some();
        while let Some(place) =
            self.waiters.iter().position(|it| !is_open(self, it) || has_idle(self, it))
        {
            let claim = self.waiters.remove(place);
            if !is_open(self, &claim) {
                self.milestones.push(Milestone::WaiterDismissed);
                self.expect(claim.request.worker, Answer::Closed);
            } else if claim.failure.is_some() && self.has_passed(claim.gives_up_at) {
                self.expect(claim.request.worker, Answer::Failed);
            } else {
                self.serve(claim);
            }
        }
    }

    fn serve(&mut self, claim: Claim) {
        // The waiter races with the rest of the release, which may end a stream.
        for stream in std::mem::take(&mut self.fading) {
            if self.is_gone(stream) && self.either() {
                self.fading.push(stream);
            }
        }
        let pool = self.pool_of(claim.request);
        let is_ahead = self.waiters.iter().any(|it| self.pool_of(it.request) == pool);
        self.milestones.extend(is_ahead.then_some(Milestone::ServedInOrder));
        self.milestones.push(match (claim.failure, claim.patience) {
            (Some(_), _) => Milestone::ServedAfterFailure,
            (_, Patience::Long) => Milestone::TimedServed,
            _ => Milestone::WaiterServed,
        });
        let idle = self.members(claim.request, |it| it.state == Use::Idle);
        self.take(claim, (Milestone::HandedOver, idle));
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether the step that is under way waits for a stall.
    pub(crate) fn stalls(&self) -> bool {
        self.milestones.contains(&Milestone::CreatedAfterStall)
    }

    /// Whether a waiter would call a hook if it gave up now.
    pub(crate) fn has_waiter_with_hook(&self) -> bool {
        self.waiters.iter().any(|it| self.hook_for(it.request, it.failure).is_some())
    }

    /// A worker, and the place among its leases of one that a waiter with a failed create could use.
    pub(crate) fn rescuer(&self) -> Option<(usize, usize)> {
        let pool = self.pool_of(self.waiters.iter().find(|it| it.failure.is_some())?.request);
        self.workers.iter().enumerate().find_map(|(worker, it)| {
            Some((worker, it.leases.iter().position(|&it| self.handles[it].pool == pool)?))
        })
    }
}
