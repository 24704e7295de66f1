//! Whether a lease takes a handle, creates one, waits or fails.

use super::creating::{Failure, Need};
use super::lanes::NESTED;
use super::{Due, Handle, Milestone, Milestone::*, Phase, Reference, Request, Use};
use crate::terms::{Answer, Limits, Memory, Patience, Rule};

/// One call for a lease.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Attempt {
    pub(super) request: Request,
    pub(super) patience: Patience,
    pub(super) is_nested: bool,
    pub(super) is_late: bool,
    pub(super) hook_calls: usize,
    /// It must get its answer in this step.
    pub(super) is_due: bool,
    pub(super) so_far: SoFar,
}

/// How a lease has fared since it began, or since its hook asked for another try.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct SoFar {
    pub(super) has_waited: bool,
    pub(super) queue: Option<usize>,
    /// The greatest need for which its create has come to nothing, and how its latest one failed.
    refused: Option<Need>,
    failure: Option<Failure>,
    pub(super) was_refused_waiting: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Next {
    Look,
    Take(Milestone, usize),
    /// The handle leaves its lane first.
    TakeOver(Milestone, usize),
    Create(Need),
    GiveUp,
    /// It waits for a later step.
    Park,
}

impl Reference {
    pub(crate) fn lease(&mut self, request: Request, patience: Patience) {
        if self.entries[request.entry].phase != Phase::Open {
            return self.expect(request.worker, Answer::Closed);
        }
        let (is_nested, is_late) = (self.leases_of(request.worker) > 0, patience == Patience::Zero);
        // No timeout is worth waiting out for a handle that only this thread can give back.
        let is_own = self.rule(request) == Rule::PerThread && !is_late;
        let patience = if is_own { Patience::Unlimited } else { patience };
        let (hook_calls, is_due, so_far) = Default::default();
        self.pursue(Attempt { request, patience, is_nested, is_late, hook_calls, is_due, so_far });
    }

    /// Follows a lease until it has its answer, or is left to wait.
    pub(super) fn pursue(&mut self, mut it: Attempt) {
        let (request, mut next) = (it.request, Next::Look);
        let answer = loop {
            next = match next {
                Next::Look => self.look(&mut it),
                Next::Take(why, handle) => return self.take(it, why, handle),
                Next::TakeOver(why, handle) => {
                    self.handles[handle].lane = None;
                    Next::Take(why, handle)
                }
                Next::Create(need) => match self.bring_back(request) {
                    Some(handle) => Next::Take(RetiredReused, handle),
                    None => match self.create(request, need) {
                        Ok(handle) => Next::Take(Created, handle),
                        Err(Failure::Dead) => break Answer::Closed,
                        Err(failure) => self.after_refusal(&mut it, need, failure),
                    },
                },
                Next::GiveUp if self.retries(request, it.so_far.failure, &mut it.hook_calls) => {
                    it.so_far = SoFar::default();
                    Next::Look
                }
                Next::GiveUp if it.so_far.failure.is_some() => break Answer::Failed,
                Next::GiveUp if it.patience == Patience::Unlimited => break Answer::WouldDeadlock,
                Next::GiveUp => break Answer::Exhausted,
                Next::Park => return self.waiters.push(it),
            };
        };
        self.reach(OwnedFilledCap, answer == Answer::Exhausted && self.size(request) == 0);
        self.reach(RanOut, it.so_far.has_waited && answer == Answer::Exhausted);
        self.expect(request.worker, answer);
    }

    /// The rules of "Which handle a lease gets", in their order.
    fn look(&mut self, attempt: &mut Attempt) -> Next {
        let Attempt { request, patience, so_far: SoFar { queue, .. }, .. } = *attempt;
        if patience == Patience::Brief && !attempt.is_late {
            attempt.is_late = self.has_passed(self.in_time(Patience::BRIEF));
        }
        if self.is_below(request, 1) {
            return Next::Create(Need::LastResort);
        }
        // A thread may still have such a handle in its cache, from an earlier lease on this stream.
        let adrift = self.idle(request, |it| it.is_adrift && it.stream == request.stream);
        if !adrift.is_empty() && !request.is_owned && !attempt.so_far.has_waited && self.either() {
            return Next::Take(Reused, self.pick(&adrift).unwrap());
        }
        self.perhaps_forget_ended(self.pool_of(request));
        let own = queue.filter(|&it| it == NESTED || self.handles_in(request, it) > 0);
        let own = own.or(self.lane_of(request));
        let is_bound =
            |it: &Handle| it.stream == request.stream && !it.is_adrift && attempt.may_use(it);
        let found = (self.offer(request, Reused, is_bound))
            .or_else(|| self.offer(request, TookFromLane, |it| own.is_some() && it.lane == own))
            .or_else(|| {
                self.forget_ended(self.pool_of(request));
                self.offer(request, TookUnused, |it| it.lane.is_none())
            })
            .or_else(|| own.is_none().then(|| self.for_new_stream(attempt))?);
        found.unwrap_or_else(|| {
            // If no handle has a stream, the lease waits in a lane that has no handle.
            let own = own.or_else(|| self.place(request)).unwrap_or(self.tick - 1);
            (self.offer(request, TookFromLane, |it| it.lane == Some(own)))
                .or_else(|| self.instead_of_waiting(attempt))
                .or_else(|| self.borrow(request, queue.unwrap_or(own)))
                .unwrap_or_else(|| self.wait(attempt, own))
        })
    }

    fn for_new_stream(&mut self, attempt: &Attempt) -> Option<Next> {
        let (request, limits) = (attempt.request, self.limits(attempt.request));
        let is_rich =
            |it| it != NESTED && self.handles_in(request, it) > self.streams_in(request, it);
        let spare = self.idle(request, |it| it.lane.is_some_and(is_rich));
        let limit = if self.with_room(request).is_empty() { limits.keep } else { limits.unshared };
        let taken = self.pick(&spare).map(|it| Next::TakeOver(TookSpare, it));
        let next = taken.or_else(|| self.optional_create(attempt, limit))?;
        self.reach(GrewWhenFull, taken.is_none() && self.size(request) >= limits.unshared);
        Some(next)
    }

    fn instead_of_waiting(&mut self, it: &Attempt) -> Option<Next> {
        let (request, Limits { keep, cap, memory, .. }) = (it.request, self.limits(it.request));
        let (is_free, is_retry) = (memory == Memory::None || request.is_owned, it.hook_calls > 0);
        (it.is_nested || it.is_late || is_free || is_retry).then_some(())?;
        let sooner = (self.optional_create(it, keep))
            .or_else(|| self.offer(request, TookAny, |any| it.may_use(any)));
        sooner.or_else(|| {
            let (all, held) = (self.members(request, |_| true), &self.workers[request.worker]);
            let (holds_all, size) = (all.iter().all(|it| held.leases.contains(it)), all.len());
            let need = if holds_all || is_retry { Need::LastResort } else { Need::Required };
            let is_unbounded =
                is_free || cap < usize::MAX || (need == Need::LastResort && !it.is_late);
            if self.is_below(request, cap) && it.so_far.refused < Some(need) {
                self.reach([AtTwiceKeep, PastTwiceKeep][is_unbounded as usize], size >= 2 * keep);
                return (size < 2 * keep || is_unbounded).then_some(Next::Create(need));
            }
            // Any thread may end an owned lease.
            let is_hopeless = holds_all && self.owned_in(request) == 0;
            (is_hopeless && it.patience == Patience::Unlimited).then_some(Next::GiveUp)
        })
    }

    fn optional_create(&mut self, it: &Attempt, limit: usize) -> Option<Next> {
        let is_wanted = self.is_below(it.request, limit) && it.so_far.refused.is_none();
        (is_wanted && !self.backs_off(it.request)).then_some(Next::Create(Need::Optional))
    }

    fn after_refusal(&mut self, it: &mut Attempt, need: Need, failure: Failure) -> Next {
        let Attempt { request, patience, is_due, ref mut so_far, .. } = *it;
        so_far.failure = Some(failure).filter(|&it| it != Failure::CalledOff);
        so_far.refused = so_far.refused.max(Some(need));
        so_far.was_refused_waiting |= so_far.queue.take().is_some();
        // A stream that set out to leave a shared lane for a new handle may not get its place back.
        let is_shared = self.lane_of(request).is_some_and(|it| self.streams_in(request, it) > 1);
        if is_shared && self.either() {
            self.history(request).places.remove(&request.stream);
        }
        self.forget_ended(self.pool_of(request));
        // The next step may begin during a waiter's create.
        let may_park = so_far.has_waited && patience != Patience::Brief && !is_due;
        match need {
            Need::LastResort => Next::GiveUp,
            _ if may_park && self.either() => Next::Park,
            _ => Next::Look,
        }
    }

    fn offer(&mut self, to: Request, why: Milestone, f: impl Fn(&Handle) -> bool) -> Option<Next> {
        self.pick(&self.idle(to, f)).map(|handle| Next::Take(why, handle))
    }

    fn take(&mut self, it: Attempt, why: Milestone, handle: usize) {
        let (request, Limits { keep, memory, .. }) = (it.request, self.limits(it.request));
        let is_past_keep = why == Created && self.size(request) > keep && memory != Memory::None;
        if is_past_keep && it.is_nested && !request.is_owned {
            self.handles[handle].lane = Some(NESTED);
        }
        self.handles[handle].is_adrift &= why == Reused;
        self.note_use(request, handle, why == Reused && self.handles[handle].label.is_some());
        if !self.bind(request, handle) {
            return self.expect(request.worker, Answer::Closed);
        }
        self.milestones.push(why);
        self.reach(KeptForNested, self.handles[handle].lane == Some(NESTED));
        self.reach(NestedServed, it.so_far.has_waited && it.is_nested);
        self.reach(TimedServed, it.so_far.has_waited && it.patience == Patience::Long);
        self.reach(ServedAfterFailure, it.so_far.has_waited && it.so_far.refused.is_some());
        self.reach(ServedAfterHook, it.hook_calls > 0);
        self.reach(PoolLeased, request.source.pool > 0);
        let marks = self.settings(request).marks();
        let is_new_setup = std::mem::replace(&mut self.handles[handle].marks, marks) != marks;
        self.reach(OldHandleGotSetup, is_new_setup && self.handles[handle].label.is_some());
        self.due.push((request.worker, Due::Grant(handle, marks)));
        if request.is_owned {
            self.reach(OwnedPastKeep, is_past_keep);
            self.reach(OwnedUnderPerThread, self.settings(request).rule() == Rule::PerThread);
            let taken = &mut self.handles[handle];
            (taken.state, taken.lane, taken.is_adrift) = (Use::Owned, None, true);
            self.owned.push(handle);
            self.forget_ended(self.pool_of(request));
        } else {
            self.handles[handle].state = Use::Leased;
            self.workers[request.worker].leases.push(handle);
        }
    }

    /// Gives a handle to the request's stream. Says `false` if the context turns out to be dead.
    pub(super) fn bind(&mut self, request: Request, handle: usize) -> bool {
        let before = std::mem::replace(&mut self.handles[handle].stream, request.stream);
        self.entries[request.entry].counts.rebinds += u64::from(before != request.stream);
        self.history(request).last_use = self.tick;
        !self.notices_death(request.entry)
    }

    pub(crate) fn call(&mut self, worker: usize, which: usize) -> Answer {
        let entry = self.handles[self.workers[worker].leases[which]].pool.entry;
        let is_closed = self.entries[entry].given_up || self.notices_death(entry);
        if is_closed { Answer::Closed } else { Answer::Done }
    }
}

impl Attempt {
    fn may_use(&self, handle: &Handle) -> bool {
        handle.lane != Some(NESTED) || self.is_nested || self.is_late
    }
}
