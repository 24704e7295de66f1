//! Which handle a cold lease gets, or whether it creates one. All of it runs under the lock.

use super::member::Member;
use super::pool::Pool;
use crate::slot::SlotState;
use crate::thread::Binding;
use crate::{Native, Policy};
use std::time::Instant;

/// What a cold lease or a warm-up does next.
#[derive(Clone, Copy)]
#[must_use]
pub(super) enum Choice {
    /// Take this member, which is idle and frozen.
    Take(usize),
    Create(Need),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// The lease could share a handle instead, and does so if memory is short.
    Convenience,
    Necessity,
}

/// What a lease will settle for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Haste {
    /// It would rather wait than be a third stream on a handle.
    Choosy,
    /// It takes any idle handle.
    AnyHandle,
    /// It cannot wait, and so creates a handle if none is idle.
    Urgent,
    /// Its create has failed. It takes any idle handle, and creates only if the pool has none at all.
    AfterFailure,
}

impl<N: Native> Pool<N> {
    /// Picks a handle for a stream. On `None` the lease must wait, and every member is frozen.
    ///
    /// A search freezes each busy slot that it passes, so all of those are in use at one moment,
    /// and a thread that moves from one to the next is not counted twice (guarantee Bounded).
    pub(super) fn choose(
        &mut self,
        wanted: Binding,
        policy: Policy,
        haste: Haste,
        now: Instant,
    ) -> Option<Choice> {
        if self.members.is_empty() {
            return Some(Choice::Create(Need::Necessity));
        }
        let is_bound = |it: &Member<N>| it.stream.binding == wanted;
        let is_own = |it: &Member<N>| is_bound(it) || (it.is_free_for(wanted) && it.seats(wanted));
        let unshared = (self.find_idle(is_bound))
            .or_else(|| self.find_idle(|it| !is_bound(it) && is_own(it)))
            .or_else(|| self.find_idle(|it| !is_own(it) && it.is_free_for(wanted)));
        if let Some(index) = unshared {
            return Some(Choice::Take(index));
        }

        let may_create = haste != Haste::AfterFailure;
        // The waiters of a stream that has a handle create more for it one at a time.
        let waits_for_create = haste < Haste::Urgent
            && self.growth.is_creating(now)
            && self.members.iter().any(is_own);
        let is_small = self.members.len() < policy.soft_limit();
        if may_create && is_small && !waits_for_create && !self.growth.is_backing_off(now) {
            return Some(Choice::Create(Need::Convenience));
        }

        let stalled = self.growth.is_stalled(now);
        let haste = if stalled { haste.max(Haste::AnyHandle) } else { haste };
        if let Some(index) = self.find_to_share(wanted, haste) {
            return Some(Choice::Take(index));
        }
        if may_create && self.members.len() < policy.hard_limit() {
            if haste == Haste::Urgent {
                return Some(Choice::Create(Need::Necessity));
            } else if stalled {
                self.growth.relieve_stall(now);
                return Some(Choice::Create(Need::Necessity));
            }
        }
        None
    }

    /// A handle for a newcomer that finds a queue: the second idle one of its stream, which leaves
    /// one for the first waiter. Short leases would otherwise rejoin the queue as fast as it wakes
    /// its threads, and so keep it for ever, beside idle handles.
    pub(super) fn choose_spare(&self, wanted: Binding) -> Option<Choice> {
        let is_spare =
            |it: &Member<N>| it.stream.binding == wanted && it.slot.freeze() == SlotState::Idle;
        let mut spare = self.members.iter().enumerate().filter(|(_, it)| is_spare(it));
        spare.nth(1).map(|(index, _)| Choice::Take(index))
    }

    /// An idle member that other streams use: one that this stream uses too, or else the one with
    /// the fewest residents. On `None` every member is frozen.
    fn find_to_share(&mut self, wanted: Binding, haste: Haste) -> Option<usize> {
        self.members.iter_mut().for_each(Member::forget_gone_streams);
        let home = self.members.iter().find(|member| member.is_home_of(wanted));
        // A stream leaves a crowded home as soon as that would even out the load.
        let crowd = home.filter(|home| home.is_overfull()).map_or(0, Member::load);
        let may_move = self.members.iter().any(|member| member.load() + 1 < crowd);
        if !may_move && let Some(index) = self.find_idle(|member| member.seats(wanted)) {
            return Some(index);
        }
        // Waiting is worth it only for a home that has no third stream already.
        let choosy = haste == Haste::Choosy && home.is_some_and(|home| !home.is_overfull());

        let count = self.members.len();
        let mut order: Vec<usize> =
            (self.cursor..self.cursor + count).map(|at| at % count).collect();
        order.sort_by_key(|&index| {
            (self.members[index].load(), !self.members[index].has_spare_seat())
        });
        let index = order.into_iter().find(|&index| {
            let member = &self.members[index];
            member.slot.freeze() == SlotState::Idle
                && (!choosy || member.has_spare_seat() || member.seats(wanted))
        })?;
        self.cursor = index + 1;
        Some(index)
    }

    /// The next step of a warm-up to `count` handles for a stream, or `None` if it is done.
    pub(super) fn choose_for_warm_up(
        &self,
        count: usize,
        wanted: Binding,
        policy: Policy,
    ) -> Option<Choice> {
        if self.members.iter().filter(|member| member.stream.binding == wanted).count() >= count {
            return None;
        }
        // Idle handles belong to the waiters, and so does a place under the cap for each of them.
        let is_unused = |it: &Member<N>| it.stream.is_gone() && it.is_free_for(wanted);
        let unused = self.queue.is_empty().then(|| self.find_idle(is_unused)).flatten();
        let has_room = self.members.len() + self.queue.len() < policy.hard_limit();
        unused.map(Choice::Take).or(has_room.then_some(Choice::Create(Need::Necessity)))
    }

    fn find_idle(&self, suits: impl Fn(&Member<N>) -> bool) -> Option<usize> {
        self.members.iter().position(|it| suits(it) && it.slot.freeze() == SlotState::Idle)
    }
}
