//! Interchangeable handles, and the queue for them. All of it runs under the context's lock.

use super::assignment::Assignment;
use crate::slot::AnySlot;
use crate::slot::SlotState;
use crate::sync::Condvar;
use crate::thread::Binding;
use crate::thread::ThreadId;
use crate::{Native, Policy};
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) struct Pool<N: Native> {
    /// Shared with the slots and waiters, so that it is never dropped under the lock.
    pub(crate) key: Arc<dyn Any + Send + Sync>,
    members: Vec<Member<N>>,
    /// Oldest first. While any thread waits, every member is frozen, so none is taken out of turn.
    waiters: VecDeque<Arc<Condvar>>,
    /// Where the round-robin search for a handle to rebind starts.
    cursor: usize,
}

struct Member<N: Native> {
    slot: Arc<dyn AnySlot<N>>,
    stream: Assignment,
    /// Warmed up and never leased: no work of its stream depends on it.
    spare: bool,
}

/// What a cold lease does next.
#[must_use]
pub(crate) enum Choice {
    /// Take this member, which is idle and frozen.
    Take(usize),
    Create,
}

impl<N: Native> Pool<N> {
    pub(crate) fn new(key: Arc<dyn Any + Send + Sync>) -> Self {
        Self { key, members: Vec::new(), waiters: VecDeque::new(), cursor: 0 }
    }

    /// Picks a handle for a stream, or `None` at the cap.
    ///
    /// A search freezes each busy slot that it passes, so all of those are in use at one moment:
    /// a thread that moves from one to the next is not counted twice (Bounded).
    pub(crate) fn choose(&mut self, wanted: Binding, policy: Policy) -> Option<Choice> {
        let is_bound = |member: &Member<N>| member.stream.binding == wanted;
        let is_free =
            |member: &Member<N>| !is_bound(member) && (member.spare || member.stream.is_gone());
        if let Some(index) = self.find_idle(0, is_bound).or_else(|| self.find_idle(0, is_free)) {
            return Some(Choice::Take(index));
        }
        if self.members.len() < policy.soft_limit() {
            return Some(Choice::Create);
        }
        if let Some(index) = self.find_idle(self.cursor, |member| !is_bound(member)) {
            self.cursor = index + 1;
            return Some(Choice::Take(index));
        }
        (self.members.len() < policy.hard_limit()).then_some(Choice::Create)
    }

    /// Any idle member, now frozen.
    pub(crate) fn any_idle(&self) -> Option<usize> {
        self.find_idle(0, |_| true)
    }

    fn find_idle(&self, start: usize, suits: impl Fn(&Member<N>) -> bool) -> Option<usize> {
        let count = self.members.len();
        (start..start + count).map(|index| index % count).find(|&index| {
            let member = &self.members[index];
            suits(member) && member.slot.word().freeze() == SlotState::Idle
        })
    }

    /// Makes `me` the holder of a member that a search just found, and assigns it to `stream`.
    pub(crate) fn take(
        &mut self,
        index: usize,
        me: ThreadId,
        stream: &Assignment,
    ) -> Arc<dyn AnySlot<N>> {
        let frozen = self.has_waiters();
        let member = &mut self.members[index];
        member.slot.word().take(me, frozen);
        member.stream = stream.clone();
        member.spare = false;
        Arc::clone(&member.slot)
    }

    pub(crate) fn add(&mut self, slot: Arc<dyn AnySlot<N>>, stream: &Assignment, spare: bool) {
        self.members.push(Member { slot, stream: stream.clone(), spare });
    }

    /// Whether a warm-up to `count` handles for a stream must, and may, create another.
    pub(crate) fn lacks(&self, count: usize, wanted: Binding, policy: Policy) -> bool {
        let serves =
            |member: &&Member<N>| member.stream.binding == wanted || member.stream.is_gone();
        self.members.len() < policy.hard_limit()
            && self.members.iter().filter(serves).count() < count
    }

    /// Ends and unlists a slot that the caller holds, or has frozen while idle.
    pub(crate) fn remove(&mut self, slot: &dyn AnySlot<N>) {
        slot.word().end();
        self.members.retain(|member| !std::ptr::addr_eq(&raw const *member.slot, slot));
        self.wake_next();
    }

    pub(crate) fn freeze_all(&self) {
        self.members.iter().for_each(|member| _ = member.slot.word().freeze());
    }

    /// Freezes every member, and moves the idle ones to `ended`.
    pub(crate) fn remove_idle(&mut self, ended: &mut Vec<Arc<dyn AnySlot<N>>>) {
        for member in
            self.members.extract_if(.., |member| member.slot.word().freeze() == SlotState::Idle)
        {
            member.slot.word().end();
            ended.push(member.slot);
        }
    }

    /// The state of each member.
    pub(crate) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.members.iter().map(|member| member.slot.word().peek())
    }

    pub(crate) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether nobody is ahead of the holder of `ticket`, or of a newcomer without one.
    pub(crate) fn is_turn_of(&self, ticket: Option<&Arc<Condvar>>) -> bool {
        self.waiters.front().map(Arc::as_ptr) == ticket.map(Arc::as_ptr)
    }

    pub(crate) fn join_queue(&mut self) -> Arc<Condvar> {
        let ticket = Arc::new(Condvar::new());
        self.waiters.push_back(Arc::clone(&ticket));
        ticket
    }

    /// The first waiter leaves, and the next one looks for itself.
    pub(crate) fn leave_queue(&mut self) {
        self.waiters.pop_front();
        self.wake_next();
    }

    pub(crate) fn wake_next(&self) {
        if let Some(first) = self.waiters.front() {
            first.notify_all();
        }
    }

    /// Sends every waiter away; each will find the context closed.
    pub(crate) fn wake_all(&mut self) {
        self.waiters.drain(..).for_each(|waiter| waiter.notify_all());
    }
}
