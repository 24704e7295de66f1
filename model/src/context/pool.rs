//! A list of interchangeable handles. All of it runs under the context's lock.

use super::growth::Growth;
use super::member::{KnownStream, Member};
use super::queue::Queue;
use crate::key::SharedKey;
use crate::slot::{Access, AnySlot, Ended, Held, SlotState};
use crate::thread::Binding;
use crate::{Backend, Native};
use std::any::Any;
use std::sync::Arc;

pub(crate) struct Pool<N: Native> {
    /// A `SharedKey` of the library's key type.
    pub(super) key: Arc<dyn Any + Send + Sync>,
    pub(super) members: Vec<Member<N>>,
    /// While any thread waits here, every member is frozen, so no warm lease passes it.
    pub(crate) queue: Queue,
    pub(crate) growth: Growth,
    /// Where the search for a handle to share starts, so that equal ones take turns.
    pub(super) cursor: usize,
}

/// What a slot is taken for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Lease,
    /// No work will depend on the handle, so it stays free for any stream.
    WarmUp,
}

impl<N: Native> Pool<N> {
    pub(super) fn new(key: Arc<dyn Any + Send + Sync>) -> Self {
        Self {
            key,
            members: Vec::new(),
            queue: Queue::default(),
            growth: Growth::default(),
            cursor: 0,
        }
    }

    pub(super) fn key<K: 'static>(&self) -> Option<&SharedKey<K>> {
        self.key.downcast_ref()
    }

    /// How a slot of this pool must be left, so that nobody passes a waiter, and the end of a lease
    /// is seen if the pool awaits one.
    pub(super) fn access(&self) -> Access {
        let watched = !self.queue.is_empty() || self.growth.awaits_lease_end();
        if watched { Access::Frozen } else { Access::LockFree }
    }

    /// Takes a member that a search has just found idle, and gives it to `stream`.
    pub(super) fn take<B: Backend<Native = N>>(
        &mut self,
        index: usize,
        stream: &KnownStream,
        purpose: Purpose,
    ) -> Held<B> {
        self.members[index].stream = stream.clone();
        if purpose == Purpose::Lease {
            self.seat(index, stream);
        }
        Held::take_frozen(&*self.members[index].slot, self.access())
    }

    /// Lists a new slot, which was made with this pool's `access`.
    pub(super) fn add(&mut self, slot: Arc<dyn AnySlot<N>>, stream: &KnownStream) {
        self.members.push(Member::new(slot, stream.clone()));
    }

    /// Makes a member the home of `stream` if that has none, or if the move evens out the load.
    pub(super) fn seat(&mut self, index: usize, stream: &KnownStream) {
        if self.members[index].is_home_of(stream.binding) {
            return;
        }
        self.members[index].forget_gone_streams();
        if let Some(home) = self.members.iter().position(|it| it.is_home_of(stream.binding)) {
            if self.members[home].load() <= self.members[index].load() + 1 {
                return self.members[index].add_guest(stream);
            }
            self.members[home].move_out(stream.binding);
        }
        self.members[index].move_in(stream);
    }

    /// Frees the seats of a stream that has ended. A waiter may have been holding out for one.
    pub(super) fn forget_stream(&mut self, stream: Binding) {
        for member in &mut self.members {
            if member.forget_stream(stream) {
                // A later stream with this number then comes to the lock, and is seated there.
                let _ = member.slot.freeze();
            }
        }
        self.queue.wake_first();
    }

    pub(super) fn position(&self, slot: &dyn AnySlot<N>) -> usize {
        self.members.iter().position(|it| it.is(slot)).expect("a slot is listed until it ends")
    }

    /// Marks a held slot to end when it is given back. Freezing it brings its holder to the lock.
    pub(super) fn mark_orphan(&mut self, slot: &dyn AnySlot<N>) {
        let _ = slot.freeze();
        let index = self.position(slot);
        self.members[index].orphan = true;
    }

    pub(super) fn is_orphan(&self, slot: &dyn AnySlot<N>) -> bool {
        self.members.iter().any(|member| member.orphan && member.is(slot))
    }

    /// Takes a slot that has ended off the list, which makes room for a waiter.
    pub(super) fn remove(&mut self, slot: &dyn AnySlot<N>) {
        self.members.retain(|member| !member.is(slot));
        self.queue.wake_first();
    }

    pub(super) fn freeze_all(&self) {
        self.members.iter().for_each(|member| _ = member.slot.freeze());
    }

    /// Whether nobody holds or waits for any member. If so, all of them are now frozen.
    pub(super) fn freeze_if_unleased(&self) -> bool {
        self.queue.is_empty() && self.members.iter().all(|it| it.slot.freeze() == SlotState::Idle)
    }

    /// Freezes every member, and ends the idle ones.
    pub(super) fn end_idle(&mut self, ended: &mut Ended<N>) {
        let before = ended.len();
        let idle = self.members.extract_if(.., |member| member.slot.freeze() == SlotState::Idle);
        ended.extend(idle.map(|member| member.slot.end_idle()));
        if ended.len() > before {
            self.queue.wake_first();
        }
    }

    /// The state of each member.
    pub(crate) fn peek(&self) -> impl Iterator<Item = SlotState> {
        self.members.iter().map(|member| member.slot.peek())
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.members.is_empty() && self.queue.is_empty()
    }
}
