//! Which streams use which handle, and so which idle handle suits a lease.
//!
//! A stream has one home in a pool. It may also be a guest on other handles, while those have fewer
//! than two streams.

use super::{Milestone, Reference, Request, Stream, Use};

const SEATS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Seat {
    handle: usize,
    stream: Stream,
    is_home: bool,
}

/// Handles that are equally good for a lease, and the reason.
pub(super) type Offer = (Milestone, Vec<usize>);

impl Reference {
    /// The idle handles that the stream had last, or would share with no other.
    pub(super) fn unshared(&self, request: Request) -> Option<Offer> {
        let stream = request.stream;
        let is_free = |handle| self.is_free_for(handle, stream);
        (self.offer(request, Milestone::Reused, |it| self.handles[it].stream == stream))
            .or_else(|| {
                self.offer(request, Milestone::TookFree, |it| is_free(it) && self.seats(it, stream))
            })
            .or_else(|| self.offer(request, Milestone::TookFree, is_free))
    }

    /// The idle handles that the stream uses already, or else those that are home to the fewest.
    /// A `choosy` lease would rather wait for its home than be a third stream elsewhere.
    pub(super) fn shared(&self, request: Request, choosy: bool) -> Option<Offer> {
        let known = self.offer(request, Milestone::WentBack, |it| self.seats(it, request.stream));
        let crowd = self.home(request).map(|home| self.load(home)).filter(|&load| load > SEATS);
        let loads = self.members(request, |_| true).into_iter().map(|it| self.load(it));
        let may_move = loads.min().zip(crowd).is_some_and(|(least, crowd)| least + 1 < crowd);
        if known.is_some() && !may_move {
            return known;
        }
        let choosy = choosy && self.home(request).is_some_and(|home| self.load(home) <= SEATS);
        let is_full = |handle| self.users(handle).count() >= SEATS;
        let (_, mut handles) =
            self.offer(request, Milestone::Rebound, |it| !(choosy && is_full(it)))?;
        let rank = |handle| (self.load(handle), is_full(handle));
        let (best, offered) = (handles.iter().map(|&it| rank(it)).min()?, handles.len());
        handles.retain(|&it| rank(it) == best);
        let why = if handles.len() < offered { Milestone::LeastLoaded } else { Milestone::Rebound };
        Some((why, handles))
    }

    /// Makes `handle` the stream's home if it has none, or if the move evens out the load.
    pub(super) fn seat(&mut self, request: Request, handle: usize) {
        let (stream, home) = (request.stream, self.home(request));
        if home == Some(handle) {
            return;
        }
        let mut seats = self.seats.clone();
        seats.retain(|seat| seat.handle != handle || !self.is_gone(seat.stream));
        self.seats = seats;
        if let Some(home) = home {
            // Streams that are gone may still count towards the load of the old home.
            let at_most = self.seats.iter().filter(|it| it.handle == home && it.is_home).count();
            let even = self.load(handle) + 1;
            if self.load(home) <= even && (at_most <= even || self.either()) {
                if self.users(handle).count() < SEATS && !self.seats(handle, stream) {
                    self.seats.push(Seat { handle, stream, is_home: false });
                }
                return;
            }
            self.milestones.push(Milestone::MovedHome);
            self.seats
                .retain(|it| it.stream != stream || (it.handle != home && it.handle != handle));
        }
        self.seats.retain(|it| (it.handle, it.stream) != (handle, stream));
        let last_guest = self.seats.iter().rposition(|it| it.handle == handle && !it.is_home);
        if let Some(guest) = last_guest.filter(|_| self.users(handle).count() >= SEATS) {
            self.seats.remove(guest);
        }
        self.seats.push(Seat { handle, stream, is_home: true });
    }

    pub(super) fn is_free_for(&self, handle: usize, stream: Stream) -> bool {
        self.users(handle).all(|seat| seat.stream == stream)
    }

    /// A lease keeps its stream alive, and so does a call that waits for one.
    pub(super) fn is_gone(&self, stream: Stream) -> bool {
        stream != Stream::Default
            && !self.live.contains(&stream)
            && !self.fading.contains(&stream)
            && !self.handles.iter().any(|it| it.state == Use::Leased && it.stream == stream)
            && !self.waiters.iter().any(|it| it.request.stream == stream)
    }

    pub(super) fn home(&self, request: Request) -> Option<usize> {
        let pool = self.pool_of(request);
        let homes = self.seats.iter().filter(|it| it.is_home && it.stream == request.stream);
        homes.map(|it| it.handle).find(|&it| self.handles[it].is_in(pool))
    }

    fn offer(
        &self,
        request: Request,
        why: Milestone,
        suits: impl Fn(usize) -> bool,
    ) -> Option<Offer> {
        let mut handles = self.members(request, |it| it.state == Use::Idle);
        handles.retain(|&it| suits(it));
        (!handles.is_empty()).then_some((why, handles))
    }

    fn users(&self, handle: usize) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(move |it| it.handle == handle && !self.is_gone(it.stream))
    }

    fn seats(&self, handle: usize, stream: Stream) -> bool {
        self.users(handle).any(|seat| seat.stream == stream)
    }

    fn load(&self, handle: usize) -> usize {
        self.users(handle).filter(|seat| seat.is_home).count()
    }
}
