//! Which handle a lease gets, when it waits, and when a pool grows.
//!
//! A pool is plain data. Its caller holds the context's lock, tells it the time, and carries out the
//! [`Step`] that it returns. [`internals`](crate::internals) explains the rules as a whole.

mod aside;
mod choose;
mod growth;
mod lane;
mod pause;
mod queue;
#[cfg(test)]
mod tests;

pub use aside::Aside;
pub(crate) use aside::Until;
pub(crate) use choose::{Ask, Step, TimeLeft};
pub(crate) use growth::Need;
pub(crate) use lane::{Lane, NESTED};
pub(crate) use pause::Creates;

use crate::thread::{Binding, KnownStream};
use lane::{LaneId, OWNED};
use std::time::{Duration, Instant};

/// The place of a handle, as a pool sees it.
pub(crate) trait Slot {
    /// Says who holds the handle. From then on, the pool is told before anyone takes it or gives it back.
    fn look(&self) -> Holder;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Nobody,
    ThisThread,
    AnotherThread,
}

/// What a library and its policy allow a pool.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Up to this many handles, a new stream gets one to itself.
    pub(crate) unshared: usize,
    /// The most handles that are made for speed alone.
    pub(crate) keep: usize,
    pub(crate) cap: usize,
    pub(crate) streams_per_handle: usize,
    /// Whether a handle costs so little that no lease should wait for one.
    pub(crate) is_free: bool,
}

pub(crate) struct Handle<S> {
    pub(crate) slot: S,
    /// `None` if no stream has leased it yet, or all that did are gone.
    pub(crate) lane: Option<LaneId>,
    /// The stream that it was last given to.
    pub(crate) stream: KnownStream,
    /// The number of the waiter that it is kept for.
    pub(crate) promised: Option<u64>,
    /// Nobody has taken it or given it back since this time, if such a time is known.
    unchanged_since: Option<Instant>,
    age: Age,
    aside: Option<(Aside, Until)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    Creating,
    FirstLease,
    Used,
}

impl<S: Slot> Handle<S> {
    fn look(&mut self, now: Instant) -> Holder {
        self.unchanged_since.get_or_insert(now);
        if self.promised.is_some() { Holder::AnotherThread } else { self.slot.look() }
    }

    fn is_unchanged_for(&self, time: Duration, now: Instant) -> bool {
        self.unchanged_since.is_some_and(|since| since + time <= now)
    }

    fn is_bound_to(&self, stream: &KnownStream) -> bool {
        self.stream.binding == stream.binding && !self.stream.is_gone()
    }
}

/// Handles that can stand in for each other. `W` is what wakes a waiter.
pub(crate) struct Pool<S, W> {
    pub(crate) handles: Vec<Handle<S>>,
    /// The idle handles that have been set aside, or are beyond the cap. Their slots are frozen.
    aside: Vec<Handle<S>>,
    pub(crate) lanes: Vec<Lane<W>>,
    /// The waiters that the caller must wake.
    pub(crate) woken: Vec<W>,
    /// What the cap was last changed to. A lease never passes a cap, so only a change can leave a pool above it.
    cap: usize,
    last_number: u64,
    history: growth::History,
}

impl<S: Slot, W: Clone> Pool<S, W> {
    pub(crate) fn new() -> Self {
        let (handles, aside, lanes, woken) = Default::default();
        Self {
            handles,
            aside,
            lanes,
            woken,
            cap: usize::MAX,
            last_number: 0,
            history: Default::default(),
        }
    }

    /// A number that is greater than all before it.
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn find_idle(&mut self, now: Instant, suits: impl Fn(&Handle<S>) -> bool) -> Option<usize> {
        self.handles.iter_mut().position(|it| suits(it) && it.look(now) == Holder::Nobody)
    }

    /// Lists a slot after [`Step::Create`]. The pool must be told of the end of its first lease.
    pub(crate) fn add(&mut self, slot: S, ask: &Ask, now: Instant) {
        let (index, limits) = (self.handles.len(), ask.limits);
        let is_nested =
            ask.is_nested && !ask.is_warm_up && !limits.is_free && self.size() >= limits.keep;
        self.handles.push(Handle {
            slot,
            lane: is_nested.then_some(NESTED),
            stream: ask.stream.clone(),
            promised: None,
            unchanged_since: Some(now),
            age: Age::Creating,
            aside: None,
        });
        self.give(index, ask, now);
    }

    /// The handles that count towards *keep*.
    fn size(&self) -> usize {
        self.handles.len() - self.handles_of(OWNED)
    }

    /// Those of them that exist. A create in progress may yet fail.
    pub(crate) fn serving(&self) -> usize {
        self.size() - self.handles.iter().filter(|it| it.age == Age::Creating).count()
    }

    /// Whether the cap allows another handle, and fewer than `limit` count towards *keep*.
    fn is_below(&self, limit: usize, ask: &Ask) -> bool {
        self.handles.len() < ask.limits.cap && self.size() < limit
    }

    /// Takes a leased handle from its lane until it is given back, which makes room for another.
    pub(crate) fn make_owned(&mut self, index: usize) {
        self.handles[index].lane = Some(OWNED);
        self.handles[index].stream.forget();
        self.tidy();
        self.wake_firsts(|_| true);
    }

    /// Whether only a thread that holds a lease may take this handle.
    pub(crate) fn is_for_nested_leases(&self, index: usize) -> bool {
        self.handles[index].lane == Some(NESTED)
    }

    /// Takes a handle off the list, which makes room for another.
    pub(crate) fn remove(&mut self, index: usize) -> Handle<S> {
        let removed = self.handles.remove(index);
        self.tidy();
        self.wake_firsts(|_| true);
        removed
    }

    /// Takes idle handles that nobody waits for or needs off the lists, newest first, and counts `surplus` down
    /// for those that could still be leased. It looks at every handle.
    pub(crate) fn remove_idle(&mut self, surplus: &mut usize) -> Vec<S> {
        let mut idle = Vec::new();
        for index in (0..self.handles.len()).rev() {
            let handle = &self.handles[index];
            let is_awaited = |lane: &Lane<W>| !lane.queue.is_empty() && lane.may_take(handle.lane);
            if handle.slot.look() == Holder::Nobody
                && *surplus > 0
                && handle.promised.is_none()
                && !self.lanes.iter().any(is_awaited)
            {
                *surplus -= 1;
                idle.insert(0, self.handles.remove(index).slot);
            }
        }
        if !idle.is_empty() {
            self.tidy();
            self.wake_firsts(|_| true);
        }
        idle.extend(self.aside.extract_if(.., |it| !it.is_needed()).map(|it| it.slot));
        idle
    }

    /// Frees the place of a stream that has ended.
    pub(crate) fn forget_stream(&mut self, stream: Binding) {
        let handles = self.handles.iter_mut().chain(&mut self.aside);
        for handle in handles.filter(|it| it.stream.binding == stream) {
            handle.stream.forget();
            // A later stream with this number then comes to the pool, and gets a place of its own.
            handle.slot.look();
        }
        self.unseat(stream);
        self.tidy();
    }

    /// Every slot, those that are set aside too.
    pub(crate) fn slots(&self) -> impl Iterator<Item = &S> {
        self.handles.iter().chain(&self.aside).map(|handle| &handle.slot)
    }

    /// How many slots have a handle.
    pub(crate) fn filled(&self) -> usize {
        self.handles.iter().chain(&self.aside).filter(|it| it.age != Age::Creating).count()
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.queue.is_empty())
    }
}
