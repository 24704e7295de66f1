//! How leases wait, and how a handle that comes back reaches them (guarantee Progress).
//!
//! Only the first waiter of a lane looks for a handle. While it sleeps, each handle that it may take
//! is in use or promised, and will come back through [`Pool::give_back`].

use super::growth::WINDOW;
use super::lane::{LaneId, OWNED};
use super::{Age, Ask, Lane, Pool, Slot, Step};
use std::time::{Duration, Instant};

/// How long running threads may overtake a first waiter. A hand-off leaves the handle idle for some
/// 100 µs while the waiter wakes, so at a quarter of this time they cost a fifth of the speed. A longer
/// time gains little, and lengthens every wait.
pub(super) const HAND_OFF: Duration = Duration::from_millis(2);

pub(crate) struct Waiter<W> {
    pub(crate) number: u64,
    pub(crate) waker: W,
    /// Whether it relies on being woken. During a nap it does not.
    pub(crate) is_asleep: bool,
    /// Whether a handle has come back while it was first. If it still waits, it has been overtaken.
    has_raced: bool,
}

impl<W: Clone> Waiter<W> {
    fn wake(&mut self, woken: &mut Vec<W>) {
        if std::mem::take(&mut self.is_asleep) {
            woken.push(self.waker.clone());
        }
    }
}

impl<W> Lane<W> {
    /// Notes that another waiter is first. A long queue hands off sooner, to be through in about a window.
    fn begin_turn(&mut self, now: Instant) {
        let share = WINDOW / u32::try_from(self.queue.len().max(1)).unwrap_or(u32::MAX);
        (self.changed_at, self.hand_off_at) = (now, now + share.clamp(HAND_OFF / 4, HAND_OFF));
    }
}

impl<S: Slot, W: Clone> Pool<S, W> {
    /// The lane in which `ask` waits, and its place in the queue.
    fn place_of(&mut self, ask: &Ask) -> Option<(&mut Lane<W>, usize)> {
        let ((number, _), lane) = (ask.arrival?, self.find_lane(ask.queue)?);
        let place = lane.queue.binary_search_by_key(&number, |it| it.number).ok()?;
        Some((lane, place))
    }

    /// Notes that `ask` is running, and says whether it is a first waiter.
    pub(super) fn awake(&mut self, ask: &Ask) -> bool {
        self.place_of(ask).is_some_and(|(lane, place)| {
            lane.queue[place].is_asleep = false;
            place == 0
        })
    }

    /// A waiter that has been overtaken would probably be so again, and waking it at the end of each
    /// short lease costs the running thread an eighth of its speed. So it naps instead, and looks for
    /// itself a few times before the hand-off.
    pub(super) fn sleep(&mut self, ask: &Ask, now: Instant) -> Step {
        let (lane, place) = self.place_of(ask).expect("a lease sleeps only in a queue");
        if place == 0 && lane.queue[0].has_raced && now < lane.hand_off_at {
            return Step::Wait(Some(lane.hand_off_at.min(now + HAND_OFF / 4)));
        }
        lane.queue[place].is_asleep = true;
        Step::Wait((place == 0).then(|| lane.period.end()))
    }

    /// Puts `ask` in a queue. After a create that came to nothing, it is again ahead of later arrivals.
    pub(super) fn join(&mut self, ask: &mut Ask, id: LaneId, now: Instant, waker: W) {
        ask.queue = Some(id);
        let (number, _) = *ask.arrival.get_or_insert((self.next_number(), now));
        let lane = self.open_lane(id, now);
        let is_new_window = lane.queue.is_empty() && lane.period.count_break(lane.changed_at, now);
        let place = lane.queue.partition_point(|it| it.number < number);
        let waiter = Waiter { number, waker, is_asleep: false, has_raced: false };
        lane.queue.insert(place, waiter);
        if place == 0 {
            lane.begin_turn(now);
        }
        if is_new_window {
            // By its end, the pool then knows which handles have gone unused.
            self.handles.iter_mut().for_each(|handle| _ = handle.look(now));
        }
    }

    /// Takes `ask` out of its queue. If it was first, the next waiter is woken to look for itself.
    pub(super) fn leave(&mut self, ask: &mut Ask, now: Instant) {
        if let Some((lane, place)) = self.place_of(ask) {
            lane.queue.remove(place);
            if place == 0 {
                lane.begin_turn(now);
                self.wake_firsts(|lane| Some(lane.id) == ask.queue);
            }
        }
        ask.queue = None;
    }

    pub(super) fn wake_firsts(&mut self, of: impl Fn(&Lane<W>) -> bool) {
        let firsts =
            self.lanes.iter_mut().filter(|it| of(it)).filter_map(|it| it.queue.front_mut());
        firsts.for_each(|first| first.wake(&mut self.woken));
    }

    /// Wakes every waiter and forgets it, because the pool grants no more leases.
    pub(crate) fn dismiss_waiters(&mut self) {
        let waiters = self.lanes.iter_mut().flat_map(|lane| lane.queue.drain(..));
        waiters.for_each(|mut waiter| waiter.wake(&mut self.woken));
        self.handles.iter_mut().for_each(|handle| handle.promised = None);
    }

    /// Whether the next taking or giving back of this handle must go through the pool.
    pub(crate) fn is_watched(&self, index: usize) -> bool {
        let handle = &self.handles[index];
        let sleeps_for_it = |lane: &Lane<W>| {
            lane.queue.front().is_some_and(|first| first.is_asleep) && lane.may_take(handle.lane)
        };
        handle.promised.is_some()
            || handle.aside.is_some()
            || self.is_beyond_cap()
            || self.lanes.iter().any(sleeps_for_it)
    }

    /// Notes the end of a lease. The handle is promised to the oldest waiter that has been first for
    /// too long. If there is none, waiters are woken to race for it with the running threads.
    pub(crate) fn give_back(&mut self, index: usize, now: Instant) {
        let handle = &mut self.handles[index];
        handle.lane.take_if(|lane| *lane == OWNED);
        let (owner, held_since) = (handle.lane, handle.unchanged_since.take());
        handle.age = Age::Used;
        self.end_silence(held_since, now);
        if let Some(lane) = self.find_lane(owner) {
            (lane.is_stalled, lane.period.has_ended_one) = (false, true);
        }
        let is_overdue = |it: &&Lane<W>| it.may_take(owner) && it.hand_off_at <= now;
        let overdue = self.lanes.iter().filter(is_overdue).filter_map(|lane| lane.queue.front());
        let has_no_promise =
            |&number: &u64| self.handles.iter().all(|it| it.promised != Some(number));
        let heir = overdue.map(|first| first.number).filter(has_no_promise).min();
        self.handles[index].promised = heir;
        let lanes = self.lanes.iter_mut().filter(|lane| lane.may_take(owner));
        for first in lanes.filter_map(|lane| lane.queue.front_mut()) {
            if heir.is_none_or(|heir| heir == first.number) {
                first.has_raced = true;
                first.wake(&mut self.woken);
            }
        }
    }
}
