//! Which streams use which handles.

use super::{Milestone::*, Pool, Reference, Request, Stream, Use};

/// The lane of the handles that nested leases make past *keep*, and of the nested leases that wait.
/// Any other lane is named by the tick at which it began.
pub(super) const NESTED: usize = 0;

/// A stream's lane. A pool does not see warm leases, so it takes the stream to have been last used at
/// some tick from `surely_used` to `perhaps_used`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    lane: usize,
    surely_used: usize,
    perhaps_used: usize,
}

impl Reference {
    pub(super) fn lane_of(&mut self, request: Request) -> Option<usize> {
        self.history(request).places.get(&request.stream).map(|it| it.lane)
    }

    pub(super) fn handles_in(&self, request: Request, lane: usize) -> usize {
        self.members(request, |it| it.lane == Some(lane)).len()
    }

    pub(super) fn streams_in(&self, request: Request, lane: usize) -> usize {
        self.pools[&self.pool_of(request)].places.values().filter(|it| it.lane == lane).count()
    }

    /// The streams in the lanes that have room for another.
    pub(super) fn with_room(&mut self, request: Request) -> Vec<(Stream, Place)> {
        let mut places = Vec::from_iter(self.history(request).places.clone());
        places.retain(|(_, it)| self.streams_in(request, it.lane) < self.limits(request).streams);
        places
    }

    /// Puts a stream in a lane with room, or else in the place of the stream that has been unused
    /// longest. A lane with an idle handle comes first, and one that has had waiters may be spared.
    pub(super) fn place(&mut self, request: Request) -> Option<usize> {
        let (history, with_room) = (self.history(request).clone(), self.with_room(request));
        let are_full = with_room.is_empty();
        let mut choices = if are_full { Vec::from_iter(history.places) } else { with_room };
        let has_idle = |lane| !self.idle(request, |it| it.lane == Some(lane)).is_empty();
        if choices.iter().any(|(_, it)| has_idle(it.lane)) {
            choices.retain(|(_, it)| has_idle(it.lane));
        }
        for (_, rival) in choices.clone().into_iter().filter(|_| are_full) {
            let is_spared = |lane| lane != rival.lane && history.waited_in.contains(&rival.lane);
            choices.retain(|(_, it)| it.surely_used <= rival.perhaps_used || is_spared(it.lane));
        }
        choices.dedup_by(|(_, it), (_, other)| !are_full && it.lane == other.lane);
        let (partner, Place { lane, .. }) = self.pick(&choices)?;
        self.history(request).places.retain(|&it, _| !(are_full && it == partner));
        self.milestones.push(if are_full { PushedOut } else { JoinedLane });
        self.move_to(request, lane);
        Some(lane)
    }

    /// Notes that a lease gets this handle. A warm one leaves no trace in the pool.
    pub(super) fn note_use(&mut self, request: Request, handle: usize, may_be_warm: bool) {
        let (now, last) = (self.tick, self.handles[handle].stream);
        for (&stream, place) in &mut self.history(request).places {
            if stream == request.stream {
                place.perhaps_used = now;
                place.surely_used = if may_be_warm { place.surely_used } else { now };
            } else if stream == last {
                place.perhaps_used = now - 1;
            }
        }
        let (own, lane) = (self.lane_of(request), self.handles[handle].lane);
        let stays =
            self.handles[handle].is_adrift || lane.is_some_and(|it| it == NESTED || lane == own);
        if stays || (may_be_warm && self.either()) {
            return;
        }
        let Some(lane) = lane else {
            // The handle joins the stream's lane, unless that is shared: then the two begin a new one.
            let lane = own.filter(|&it| self.streams_in(request, it) == 1).unwrap_or(now);
            self.handles[handle].lane = Some(lane);
            self.move_to(request, lane);
            return self.forget_ended(self.pool_of(request));
        };
        let has_room = self.streams_in(request, lane) < self.limits(request).streams;
        if has_room && own.is_none_or(|own| self.is_stalled(request, own)) {
            self.move_to(request, lane);
        }
    }

    /// Nothing tells a pool that a stream has ended, so it need not know before it runs out of handles.
    pub(super) fn perhaps_forget_ended(&mut self, pool: Pool) {
        let before = (self.pools[&pool].clone(), self.handles.clone());
        self.forget_ended(pool);
        if (&self.pools[&pool], &self.handles) != (&before.0, &before.1) && self.either() {
            (*self.pools.entry(pool).or_default(), self.handles) = before;
        }
    }

    /// Ends the places of streams that are gone or have no handle, and then the lanes that nobody uses.
    pub(super) fn forget_ended(&mut self, pool: Pool) {
        let handles = self.find(|it| it.is_in(pool));
        let lanes: Vec<_> = handles.iter().map(|&it| self.handles[it].lane).collect();
        let mut places = std::mem::take(&mut self.pools.entry(pool).or_default().places);
        places.retain(|&stream, it| !self.is_gone(stream) && lanes.contains(&Some(it.lane)));
        for (handle, lane) in handles.into_iter().zip(&lanes) {
            self.handles[handle].lane = lane.filter(|&lane| match lane {
                NESTED => lanes.iter().any(|&it| it != Some(NESTED)),
                _ => places.values().any(|it| it.lane == lane) || self.has_queue(pool, lane),
            });
        }
        self.pools.entry(pool).or_default().places = places;
    }

    /// A lease keeps its stream alive, and so does a call that waits for one.
    pub(super) fn is_gone(&self, stream: Stream) -> bool {
        stream != Stream::Default
            && !self.live.contains(&stream)
            && !self.fading.contains(&stream)
            && !self.handles.iter().any(|it| it.state == Use::Leased && it.stream == stream)
            && !self.waiters.iter().any(|it| it.request.stream == stream)
    }

    fn move_to(&mut self, request: Request, lane: usize) {
        let place = Place { lane, surely_used: self.tick, perhaps_used: self.tick };
        self.history(request).places.insert(request.stream, place);
    }
}
