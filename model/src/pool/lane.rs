//! Which streams use which handles.

use super::growth::Period;
use super::queue::Waiter;
use super::{Ask, Pool, Slot};
use crate::thread::{Binding, KnownStream};
use std::collections::VecDeque;
use std::time::Instant;

pub(crate) type LaneId = u64;

/// The lane of the threads that hold a lease and wait for another. It has no streams. Its handles are
/// those that such threads made past *keep*, and no other thread waits for them: that one might then
/// wait for a second lease in turn, and the pool would have to grow again.
pub(crate) const NESTED: LaneId = 0;

/// Stands for the lane of a handle whose lease belongs to no thread, and may last as long as the program.
pub(crate) const OWNED: LaneId = LaneId::MAX;

/// A few streams, the handles that they use, and the leases that wait for those. Most lanes have one handle.
pub(crate) struct Lane<W> {
    pub(crate) id: LaneId,
    /// Each stream, with a number that is greater if it was seen later. Least recently seen first.
    pub(super) streams: Vec<(KnownStream, u64)>,
    /// In order of arrival.
    pub(crate) queue: VecDeque<Waiter<W>>,
    /// When the first waiter became first, or the queue became empty.
    pub(super) changed_at: Instant,
    /// From when the first waiter may no longer be overtaken.
    pub(crate) hand_off_at: Instant,
    /// Set from when its own handles are found not to come back, until one does.
    pub(crate) is_stalled: bool,
    pub(super) period: Period,
}

impl<W> Lane<W> {
    /// Whether this lane's waiters may take a handle of lane `owner`.
    pub(crate) fn may_take(&self, owner: Option<LaneId>) -> bool {
        self.id == NESTED
            || owner.is_none_or(|owner| owner == self.id || (self.is_stalled && owner != NESTED))
    }
}

impl<S: Slot, W: Clone> Pool<S, W> {
    pub(super) fn lane(&mut self, id: LaneId) -> &mut Lane<W> {
        self.find_lane(Some(id)).expect("a lane with a stream or a waiter is not removed")
    }

    pub(super) fn find_lane(&mut self, id: Option<LaneId>) -> Option<&mut Lane<W>> {
        self.lanes.iter_mut().find(|lane| Some(lane.id) == id)
    }

    pub(super) fn lane_of(&self, stream: Binding) -> Option<&Lane<W>> {
        self.lanes.iter().find(|lane| lane.streams.iter().any(|(it, _)| it.binding == stream))
    }

    pub(super) fn handles_of(&self, lane: LaneId) -> usize {
        self.handles.iter().filter(|handle| handle.lane == Some(lane)).count()
    }

    /// Like `handles_of`, for a caller that asks about every lane.
    pub(super) fn count_handles(&self) -> impl Fn(LaneId) -> usize + use<S, W> {
        let mut owners: Vec<LaneId> =
            self.handles.iter().filter_map(|handle| handle.lane).collect();
        owners.sort_unstable();
        move |id| owners.partition_point(|&it| it <= id) - owners.partition_point(|&it| it < id)
    }

    pub(super) fn open_lane(&mut self, id: LaneId, now: Instant) -> &mut Lane<W> {
        if self.find_lane(Some(id)).is_none() {
            let (streams, queue, period) = (Vec::new(), VecDeque::new(), Period::new(now));
            let is_stalled = self.handles_of(id) == 0;
            let (changed_at, hand_off_at) = (now, now);
            let lane = Lane { id, streams, queue, changed_at, hand_off_at, is_stalled, period };
            self.lanes.push(lane);
        }
        self.lane(id)
    }

    /// Notes that `ask` gets this handle.
    pub(super) fn give(&mut self, index: usize, ask: &Ask, now: Instant) {
        let last = std::mem::replace(&mut self.handles[index].stream, ask.stream.clone());
        if ask.is_warm_up {
            return;
        }
        // The pool does not see warm leases, so the last stream may have used the handle just now.
        self.mark_seen(last.binding);
        self.mark_seen(ask.stream.binding);

        let own = self.lane_of(ask.stream.binding);
        let is_settled = own.is_some_and(|lane| !lane.is_stalled);
        let alone = own.filter(|lane| lane.streams.len() == 1).map(|lane| lane.id);
        if let Some(id) = self.handles[index].lane {
            let is_open = id != NESTED && !is_settled;
            if is_open && self.lane(id).streams.len() < ask.limits.streams_per_handle {
                self.seat(ask, id);
            }
        } else {
            // A stream that shared a lane leaves it, so that no handle has more streams than before.
            let id = alone.unwrap_or_else(|| self.next_number());
            self.handles[index].lane = Some(id);
            self.open_lane(id, now);
            self.seat(ask, id);
            self.tidy();
        }
    }

    fn mark_seen(&mut self, stream: Binding) {
        let number = self.next_number();
        for lane in &mut self.lanes {
            if let Some(at) = lane.streams.iter().position(|(it, _)| it.binding == stream) {
                lane.streams[at].1 = number;
                return lane.streams[at..].rotate_left(1);
            }
        }
    }

    /// Moves a stream to a lane. If that is full, its least recently seen stream has to leave.
    pub(super) fn seat(&mut self, ask: &Ask, lane: LaneId) {
        self.unseat(ask.stream.binding);
        let (number, streams) = (self.next_number(), &mut self.lane(lane).streams);
        if streams.len() >= ask.limits.streams_per_handle {
            streams.remove(0);
        }
        streams.push((ask.stream.clone(), number));
    }

    pub(super) fn unseat(&mut self, stream: Binding) {
        self.lanes.iter_mut().for_each(|lane| lane.streams.retain(|(it, _)| it.binding != stream));
    }

    /// Forgets the streams that are gone or have no handle left, and then the lanes that nobody uses.
    pub(super) fn tidy(&mut self) {
        let handles_of = self.count_handles();
        let (mut has_changed, mut unused) = (false, Vec::new());
        self.lanes.retain_mut(|lane| {
            let has_handle = handles_of(lane.id) > 0;
            lane.streams.retain(|(stream, _)| has_handle && !stream.is_gone());
            has_changed |= !has_handle && !std::mem::replace(&mut lane.is_stalled, true);
            let is_used = !lane.streams.is_empty() || !lane.queue.is_empty();
            unused.extend((!is_used && lane.id != NESTED).then_some(lane.id));
            is_used
        });
        // Leases that are not nested must be left at least one handle to wait for.
        unused.extend((handles_of(NESTED) == self.size()).then_some(NESTED));
        for handle in &mut self.handles {
            has_changed |= handle.lane.take_if(|id| unused.contains(id)).is_some();
        }
        if has_changed {
            self.wake_firsts(|_| true);
        }
    }
}
