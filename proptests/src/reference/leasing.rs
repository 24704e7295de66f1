//! Which handle a lease gets.

use super::{Due, Handle, Milestone, Phase, Reference, Request, Stream, Use};
use crate::terms::{Answer, Call, Rule};

enum Verdict {
    Take(Milestone, Vec<usize>),
    Create,
    Refuse(Answer),
    Wait,
}

impl Reference {
    pub(crate) fn lease(&mut self, request: Request, wait: bool) {
        let Request { worker, entry, .. } = request;
        let (milestone, choices) = match self.judge(request, wait) {
            Verdict::Refuse(answer) => return self.expect(worker, answer),
            Verdict::Wait => return self.workers[worker].waits_for = Some(request),
            _ if self.notices_death(entry) => return self.expect(worker, Answer::Closed),
            Verdict::Take(milestone, choices) => (milestone, choices),
            Verdict::Create => match self.create(request) {
                Some(handle) => (Milestone::Created, vec![handle]),
                None => (Milestone::FellBack, self.pool(request, |it| it.state == Use::Idle)),
            },
        };
        if choices.is_empty() {
            return self.expect(worker, Answer::Failed);
        }
        self.milestones.push(milestone);
        self.due.push((worker, Due::Grant(request, choices)));
    }

    fn judge(&self, request: Request, wait: bool) -> Verdict {
        let rule = self.rule(request);
        if self.entries[request.entry].phase != Phase::Open {
            return Verdict::Refuse(Answer::Closed);
        }
        let capped = matches!(rule, Rule::Pooled { cap: Some(_), .. });
        if wait && capped && self.leases_of(request.worker) > 0 {
            return Verdict::Refuse(Answer::WouldDeadlock);
        }
        let idle = |suits: &dyn Fn(&Handle) -> bool| {
            Some(self.pool(request, |it| it.state == Use::Idle && suits(it)))
                .filter(|found| !found.is_empty())
        };
        let (size, (keep, cap)) = (self.pool(request, |_| true).len(), limits(rule));
        if let Some(bound) = idle(&|it| it.stream == request.stream) {
            Verdict::Take(Milestone::Reused, bound)
        } else if let Some(free) = idle(&|it| it.spare || self.is_gone(it.stream)) {
            Verdict::Take(Milestone::TookFree, free)
        } else if size < keep {
            Verdict::Create
        } else if let Some(any) = idle(&|_| true) {
            Verdict::Take(Milestone::Rebound, any)
        } else if size < cap {
            Verdict::Create
        } else if !wait {
            Verdict::Refuse(Answer::Exhausted)
        } else if capped {
            Verdict::Wait
        } else {
            Verdict::Refuse(Answer::WouldDeadlock)
        }
    }

    /// Follows the choice that was made, or says `false` if it was none of `choices`.
    pub(crate) fn confirm(&mut self, request: Request, choices: &[usize], label: u64) -> bool {
        let known = self.handles.iter().any(|handle| handle.label == Some(label));
        let wanted = known.then_some(label);
        let Some(&chosen) = choices.iter().find(|&&it| self.handles[it].label == wanted) else {
            return false;
        };
        let handle = &mut self.handles[chosen];
        (handle.label, handle.stream, handle.state) = (Some(label), request.stream, Use::Leased);
        handle.spare = false;
        let leases = &mut self.workers[request.worker].leases;
        self.milestones.extend(leases.first().map(|_| Milestone::Nested));
        leases.push(chosen);
        true
    }

    pub(crate) fn release(&mut self, worker: usize, which: usize) {
        let handle = self.workers[worker].leases.remove(which);
        self.handles[handle].state = Use::Idle;
    }

    pub(crate) fn call(&mut self, worker: usize, which: usize) -> Answer {
        let entry = self.handles[self.workers[worker].leases[which]].entry;
        if self.entries[entry].given_up || self.notices_death(entry) {
            Answer::Closed
        } else {
            Answer::Done
        }
    }

    pub(crate) fn warm_up(&mut self, request: Request, count: usize) -> Answer {
        let (_, cap) = limits(self.rule(request));
        if self.entries[request.entry].phase != Phase::Open {
            return Answer::Closed;
        } else if count > cap {
            return Answer::BeyondCap;
        }
        let ready = self.pool(request, |it| it.stream == request.stream);
        for _ in ready.len()..count {
            let unused = self.pool(request, |it| it.state == Use::Idle && self.is_gone(it.stream));
            if unused.is_empty() && self.pool(request, |_| true).len() == cap {
                break;
            } else if self.notices_death(request.entry) {
                return Answer::Closed;
            } else if let Some(&handle) = unused.first() {
                (self.handles[handle].stream, self.handles[handle].spare) = (request.stream, true);
            } else if self.create(request).is_none() {
                return Answer::Failed;
            }
        }
        Answer::Done
    }

    /// Lets each waiting worker try again.
    pub(super) fn wake_waiters(&mut self) {
        for worker in 0..self.workers.len() {
            let Some(request) = self.workers[worker].waits_for.take() else { continue };
            self.lease(request, true);
            if self.workers[worker].waits_for.is_none() {
                self.milestones.push(match self.entries[request.entry].phase {
                    Phase::Open => Milestone::WaiterServed,
                    _ => Milestone::WaiterDismissed,
                });
            }
        }
    }

    pub(crate) fn would_wait(&self, request: Request) -> bool {
        matches!(self.judge(request, true), Verdict::Wait)
    }

    pub(crate) fn has_waiter(&self, request: Request) -> bool {
        let mut waiting = self.workers.iter().filter_map(|worker| worker.waits_for);
        waiting.any(|other| (other.entry, other.library) == (request.entry, request.library))
    }

    /// Whether the pool has a warmed handle, never leased, that is bound to another stream.
    pub(crate) fn has_other_spare(&self, request: Request) -> bool {
        !self.pool(request, |it| it.label.is_none() && it.stream != request.stream).is_empty()
    }

    fn create(&mut self, request: Request) -> Option<usize> {
        let Request { entry, library, stream, .. } = request;
        if self.fails(entry, Call::Create) {
            return None;
        }
        let owner = self.owner(request);
        self.handles.push(Handle {
            entry,
            library,
            owner,
            stream,
            label: None,
            spare: true,
            state: Use::Idle,
        });
        Some(self.handles.len() - 1)
    }

    /// The live handles that could serve a request, and that suit.
    fn pool(&self, request: Request, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        let name = (request.entry, request.library, self.owner(request));
        self.find(|it| {
            (it.entry, it.library, it.owner) == name
                && matches!(it.state, Use::Idle | Use::Leased)
                && suits(it)
        })
    }

    fn rule(&self, request: Request) -> Rule {
        self.entries[request.entry].rules[request.library as usize]
    }

    fn owner(&self, request: Request) -> Option<usize> {
        (self.rule(request) == Rule::PerThread).then_some(self.workers[request.worker].thread)
    }

    /// A lease keeps its stream alive, and so does a call that waits for one.
    fn is_gone(&self, stream: Stream) -> bool {
        stream != Stream::Default
            && !self.live.contains(&stream)
            && !self.handles.iter().any(|it| it.state == Use::Leased && it.stream == stream)
            && !self.workers.iter().any(|it| it.waits_for.is_some_and(|it| it.stream == stream))
    }
}

/// Keep and cap.
fn limits(rule: Rule) -> (usize, usize) {
    match rule {
        Rule::Pooled { keep, cap } => (keep, cap.unwrap_or(usize::MAX)),
        Rule::PerThread => (1, 1),
    }
}
