//! How a wait ends: by a release, a timeout or the end of a window.

use super::creating::Need;
use super::lanes::NESTED;
use super::leasing::{Attempt, Next};
use super::{Handle, Milestone::*, Phase, Pool, Reference, Request, Use, WINDOW};
use crate::terms::{Answer, Patience, WORKERS};

impl Reference {
    pub(super) fn wait(&mut self, it: &mut Attempt, lane: usize) -> Next {
        if it.is_late {
            return Next::GiveUp;
        }
        let queue = *it.so_far.queue.get_or_insert(if it.is_nested { NESTED } else { lane });
        self.entries[it.request.entry].counts.waits += u64::from(!it.so_far.has_waited);
        it.so_far.has_waited = true;
        // A window counts only if leases have waited for most of it.
        let (earliest, history) = (self.in_time(WINDOW / 2), self.history(it.request));
        history.waited_in.insert(queue);
        let window_end = *history.first_window_end.get_or_insert(earliest);

        let ways = self.ways_out(it);
        if !ways.is_empty() && (it.is_due || self.has_passed(window_end)) {
            let next = self.pick(&ways).unwrap();
            let is_past_keep = matches!(next, Next::Create(Need::Required));
            self.wait_until(if is_past_keep { self.in_time(2 * WINDOW) } else { window_end });
            self.reach(GrewByWaiting, matches!(next, Next::Create(_)));
            return next;
        }
        if it.patience != Patience::Brief {
            return Next::Park;
        }
        self.wait_until(self.in_time(Patience::BRIEF));
        it.is_late = true;
        Next::Look
    }

    /// What the end of a window may bring. Which it is depends on the clock.
    fn ways_out(&self, it: &Attempt) -> Vec<Next> {
        let (request, limits) = (it.request, self.limits(it.request));
        let idle = self.idle(request, |_| true);
        let lent = self.idle(request, |it| it.lane != Some(NESTED));
        let mut creates = vec![(limits.keep, Need::Optional)];
        creates.extend(lent.is_empty().then_some((limits.cap, Need::Required)));
        // To be called off at the end of one window after another comes to the same as once.
        let is_futile = |need| it.so_far.was_refused_waiting && !self.has_room(request, need);
        creates.retain(|&(limit, need)| self.is_below(request, limit) && !is_futile(need));
        (creates.into_iter().map(|(_, need)| Next::Create(need)))
            .chain(lent.into_iter().map(|it| Next::Take(TookAfterWindow, it)))
            .chain(idle.into_iter().map(|it| Next::TakeOver(TookAfterWindow, it)))
            .collect()
    }

    /// Any idle handle, if the lane is stalled or a stalled one has borrowed from it.
    pub(super) fn borrow(&mut self, request: Request, lane: usize) -> Option<Next> {
        let (idle, mut lanes) = (self.idle(request, |it| it.lane != Some(NESTED)), vec![lane]);
        for it in self.members(request, |it| it.lane == Some(lane)) {
            let stream = self.handles[it].stream;
            lanes.extend(self.lane_of(Request { stream, ..request }).filter(|&it| it != lane));
        }
        lanes.into_iter().find(|&it| !idle.is_empty() && self.is_stalled(request, it))?;
        self.pick(&idle).map(|it| Next::Take(TookAfterWindow, it))
    }

    pub(super) fn is_stalled(&mut self, request: Request, lane: usize) -> bool {
        let history = self.history(request);
        let since = history.first_window_end.filter(|_| history.waited_in.contains(&lane));
        self.handles_in(request, lane) == 0 || since.is_some_and(|time| self.has_passed(time))
    }

    pub(crate) fn release(&mut self, worker: usize, which: usize) {
        let handle = self.workers[worker].leases.remove(which);
        self.fading.push(self.handles[handle].stream);
        self.give_back(handle);
    }

    /// Returns the handle's label.
    pub(crate) fn release_elsewhere(&mut self, holder: usize, which: usize) -> u64 {
        let Handle { pool, label, .. } = self.handles[self.workers[holder].leases[which]];
        let is_awaited = self.queues().any(|it| it.0 == pool);
        self.milestones.push(ReleasedElsewhere);
        self.reach(ReleasedElsewhereForWaiter, is_awaited);
        self.release(holder, which);
        label.expect("a lease has shown its handle")
    }

    /// Returns the handle's label.
    pub(crate) fn release_owned(&mut self, which: usize) -> u64 {
        let handle = self.owned.remove(which);
        self.milestones.push(OwnedReleased);
        self.give_back(handle);
        self.handles[handle].label.expect("a lease has shown its handle")
    }

    fn give_back(&mut self, handle: usize) {
        self.handles[handle].state = Use::Idle;
        let Handle { pool, lane, .. } = self.handles[handle];
        if self.is_dropped(pool.source) {
            self.milestones.push(EndedAfterPool);
            self.end(handle);
            return;
        } else if self.is_beyond_cap(pool) {
            self.milestones.push(RetiredOnRelease);
            return self.retire(handle);
        }
        // A lane is not stalled once all its handles have come back, unless somebody still waits.
        let leased = self.find(|it| (it.pool, it.lane, it.state) == (pool, lane, Use::Leased));
        if let Some(lane) = lane.filter(|&it| leased.is_empty() && !self.has_queue(pool, it)) {
            self.pools.entry(pool).or_default().waited_in.remove(&lane);
        }
    }

    /// Sends away the waiters whose context has begun to close, and serves those that need no further
    /// release. Only the first of a queue is served, but the first of any queue may be.
    pub(super) fn wake_waiters(&mut self) {
        // A waiter races with the rest of a release, which may end a stream.
        for stream in std::mem::take(&mut self.fading) {
            if !self.waiters.is_empty() && self.is_gone(stream) && self.either() {
                self.fading.push(stream);
            }
        }
        loop {
            let is_closed = |it: &mut Attempt| self.entries[it.request.entry].phase != Phase::Open;
            for it in Vec::from_iter(self.waiters.extract_if(.., is_closed)) {
                self.milestones.push(WaiterDismissed);
                self.expect(it.request.worker, Answer::Closed);
            }
            let queues = Vec::from_iter(self.queues());
            let is_first = |it: usize| !queues[..it].contains(&queues[it]);
            let mut firsts = Vec::from_iter((0..queues.len()).filter(|&it| is_first(it)));
            firsts.retain(|&it| !self.is_used_up(self.waiters[it].request));
            let Some(place) = self.pick(&firsts) else {
                // Those that are left look at their pools at the end of each window.
                return queues.iter().for_each(|&(pool, _)| self.perhaps_forget_ended(pool));
            };
            self.reach(ServedInOrder, queues[place + 1..].contains(&queues[place]));
            let attempt = self.waiters.remove(place);
            self.fading.push(attempt.request.stream);
            self.pursue(Attempt { is_due: true, ..attempt });
        }
    }

    fn queues(&self) -> impl Iterator<Item = (Pool, Option<usize>)> {
        self.waiters.iter().map(|it| (self.pool_of(it.request), it.so_far.queue))
    }

    pub(super) fn has_queue(&self, pool: Pool, lane: usize) -> bool {
        self.queues().any(|it| it == (pool, Some(lane)))
    }

    /// Whether the pool is at its cap with no idle handle, so that only a release helps a waiter.
    pub(crate) fn is_used_up(&self, request: Request) -> bool {
        let leased = self.members(request, |it| it.state == Use::Leased).len();
        leased + self.owned_in(request) >= self.limits(request).cap
    }

    /// Whether the next handle that comes back will be beyond the cap.
    pub(crate) fn is_retiring(&self, request: Request) -> bool {
        self.is_beyond_cap(self.pool_of(request))
    }

    /// A running worker, and the place among its leases of one that the newest waiter may take.
    pub(crate) fn rescuer(&self) -> Option<(usize, usize)> {
        let Attempt { request, so_far, is_nested, .. } = *self.waiters.last()?;
        let wanted = self.members(request, |it| is_nested || it.lane == so_far.queue);
        let place = |it: usize| self.workers[it].leases.iter().position(|it| wanted.contains(it));
        (0..WORKERS).filter(|&it| !self.is_waiting(it)).find_map(|it| Some((it, place(it)?)))
    }
}
