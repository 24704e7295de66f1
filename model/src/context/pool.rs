//! Interchangeable handles, and the queue for them. All of it runs under the context's lock.

use super::assignment::Assignment;
use super::end::Ended;
use crate::slot::{Access, AnySlot, Held, SlotState};
use crate::sync::Condvar;
use crate::thread::Binding;
use crate::{Backend, Native, Policy};
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

pub(super) struct Pool<N: Native> {
    pub(super) key: Arc<dyn Any + Send + Sync>,
    members: Vec<Member<N>>,
    /// Oldest first. While any thread waits, every member is frozen, so none is taken out of turn.
    waiters: VecDeque<Arc<Condvar>>,
    /// Where the round-robin search for a handle to rebind starts.
    cursor: usize,
}

/// A slot, and what its pool knows of it.
struct Member<N: Native> {
    slot: Arc<dyn AnySlot<N>>,
    stream: Assignment,
    purpose: Purpose,
    /// Its owner under `per_thread` has exited, so the slot ends when it is given back.
    orphan: bool,
}

/// What a slot was last taken for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Lease,
    /// No work depends on the handle yet, so any stream may have it.
    WarmUp,
}

/// What a cold lease or a warm-up does next.
#[must_use]
pub(super) enum Choice {
    /// Take this member, which is idle and frozen.
    Take(usize),
    Create,
}

impl<N: Native> Pool<N> {
    pub(super) fn new(key: Arc<dyn Any + Send + Sync>) -> Self {
        Self { key, members: Vec::new(), waiters: VecDeque::new(), cursor: 0 }
    }

    /// Picks a handle for a stream, or `None` at the cap.
    ///
    /// A search freezes each busy slot that it passes, so all of those are in use at one moment,
    /// and a thread that moves from one to the next is not counted twice (guarantee Bounded).
    pub(super) fn choose(&mut self, wanted: Binding, policy: Policy) -> Option<Choice> {
        let is_bound = |member: &Member<N>| member.stream.binding == wanted;
        let is_free = |member: &Member<N>| {
            !is_bound(member) && (member.purpose == Purpose::WarmUp || member.stream.is_gone())
        };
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
        let unused = (!self.has_waiters()).then(|| self.find_idle(0, |it| it.stream.is_gone()));
        let has_room = self.members.len() + self.waiters.len() < policy.hard_limit();
        unused.flatten().map(Choice::Take).or(has_room.then_some(Choice::Create))
    }

    /// Any idle member, now frozen.
    pub(super) fn any_idle(&self) -> Option<usize> {
        self.find_idle(0, |_| true)
    }

    fn find_idle(&self, start: usize, suits: impl Fn(&Member<N>) -> bool) -> Option<usize> {
        let count = self.members.len();
        (start..start + count).map(|index| index % count).find(|&index| {
            let member = &self.members[index];
            suits(member) && member.slot.freeze() == SlotState::Idle
        })
    }

    /// How a slot of this pool must be left, so that nobody passes a waiter.
    pub(super) fn access(&self) -> Access {
        if self.has_waiters() { Access::Frozen } else { Access::LockFree }
    }

    /// Takes a member that a search has just found, and assigns it to `stream`.
    pub(super) fn take<B: Backend<Native = N>>(
        &mut self,
        index: usize,
        stream: &Assignment,
        purpose: Purpose,
    ) -> Held<B> {
        let access = self.access();
        let member = &mut self.members[index];
        (member.stream, member.purpose) = (stream.clone(), purpose);
        Held::take_frozen(&*member.slot, access)
    }

    pub(super) fn add(&mut self, slot: Arc<dyn AnySlot<N>>, stream: &Assignment, purpose: Purpose) {
        self.members.push(Member { slot, stream: stream.clone(), purpose, orphan: false });
    }

    /// Marks a held slot to end when it is given back. Freezing it brings its holder to the lock.
    pub(super) fn mark_orphan(&mut self, slot: &dyn AnySlot<N>) {
        let _ = slot.freeze();
        self.members.iter_mut().filter(|it| it.is(slot)).for_each(|member| member.orphan = true);
    }

    pub(super) fn is_orphan(&self, slot: &dyn AnySlot<N>) -> bool {
        self.members.iter().any(|member| member.orphan && member.is(slot))
    }

    /// Takes a slot that has ended off the list, which makes room for a waiter.
    pub(super) fn remove(&mut self, slot: &dyn AnySlot<N>) {
        self.members.retain(|member| !member.is(slot));
        self.wake_next();
    }

    pub(super) fn freeze_all(&self) {
        self.members.iter().for_each(|member| _ = member.slot.freeze());
    }

    /// Freezes every member, and ends the idle ones. No waiter needs waking: if one waits beside an
    /// idle slot, whoever gave that slot back has woken it.
    pub(super) fn end_idle(&mut self, ended: &mut Ended<N>) {
        let idle = self.members.extract_if(.., |member| member.slot.freeze() == SlotState::Idle);
        ended.extend(idle.map(|member| member.slot.end_idle()));
    }

    /// The state of each member.
    pub(super) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.members.iter().map(|member| member.slot.peek())
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn is_unused(&self) -> bool {
        !self.has_members() && !self.has_waiters()
    }

    fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether nobody is ahead of the holder of `ticket`, or of a newcomer without one.
    pub(super) fn is_turn_of(&self, ticket: Option<&Arc<Condvar>>) -> bool {
        self.waiters.front().map(Arc::as_ptr) == ticket.map(Arc::as_ptr)
    }

    pub(super) fn join_queue(&mut self) -> Arc<Condvar> {
        let ticket = Arc::new(Condvar::new());
        self.waiters.push_back(Arc::clone(&ticket));
        ticket
    }

    /// Removes the first waiter, and wakes the next one to look for itself.
    pub(super) fn leave_queue(&mut self) {
        self.waiters.pop_front();
        self.wake_next();
    }

    pub(super) fn wake_next(&self) {
        if let Some(first) = self.waiters.front() {
            first.notify_all();
        }
    }

    /// Empties the queue. Each waiter wakes, and finds the context closed.
    pub(super) fn wake_all(&mut self) {
        self.waiters.drain(..).for_each(|waiter| waiter.notify_all());
    }
}

impl<N: Native> Member<N> {
    fn is(&self, slot: &dyn AnySlot<N>) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.slot), slot)
    }
}
