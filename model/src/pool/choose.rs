//! What a lease that is not warm does next.

use super::lane::{LaneId, NESTED, OWNED};
use super::{Handle, Holder, Lane, Limits, Need, Pool, Slot};
use crate::thread::KnownStream;
use std::time::Instant;

/// One lease or warm-up, from its first look at a pool until it has a handle or gives up.
pub(crate) struct Ask {
    pub(crate) stream: KnownStream,
    pub(crate) limits: Limits,
    pub(crate) is_warm_up: bool,
    /// Whether the lease will belong to no thread, and so may move to any stream.
    pub(crate) is_owned: bool,
    /// Whether its thread holds a lease, or is inside a backend call or callback.
    pub(crate) is_nested: bool,
    /// Whether it has already failed once, and an out-of-memory hook has asked for another try.
    pub(crate) is_retry: bool,
    pub(crate) time_left: TimeLeft,
    /// The greatest need for which its create has come to nothing.
    pub(super) refused: Option<Need>,
    /// Whether creates still came to nothing a minute after it began to wait. It could be passed for as long as
    /// it left its queue for more, so its only further create is its last resort (guarantee Progress).
    pub(crate) is_spent: bool,
    /// Its number in the order of arrival, and when it first had to wait.
    pub(crate) arrival: Option<(u64, Instant)>,
    /// The lane in whose queue it is.
    pub(super) queue: Option<LaneId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeLeft {
    Unlimited,
    Some,
    None,
}

impl Ask {
    pub(crate) fn new(stream: KnownStream, limits: Limits) -> Self {
        Self {
            stream,
            limits,
            is_warm_up: false,
            is_owned: false,
            is_nested: false,
            is_retry: false,
            time_left: TimeLeft::Unlimited,
            refused: None,
            is_spent: false,
            arrival: None,
            queue: None,
        }
    }

    fn may_use<S>(&self, handle: &Handle<S>) -> bool {
        self.is_nested || self.time_left == TimeLeft::None || handle.lane != Some(NESTED)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Step {
    /// Take the handle at this index, which is idle.
    Take(usize),
    /// [`add`](Pool::add) a slot before dropping the lock, and then create its handle.
    Create(Need),
    /// Sleep until woken, or until this time, and then ask again.
    Wait(Option<Instant>),
    GiveUp,
}

impl<S: Slot, W: Clone> Pool<S, W> {
    /// The next step of a lease. If it has to join a queue, `waker` makes what wakes it there.
    pub(crate) fn next_step(
        &mut self,
        ask: &mut Ask,
        now: Instant,
        waker: impl FnOnce() -> W,
    ) -> Step {
        let is_first = self.awake(ask);
        self.check_spent(ask);
        let is_late = ask.time_left == TimeLeft::None;
        let number = ask.arrival.map(|(number, _)| number);
        let promised = self.handles.iter().position(|it| number.is_some() && it.promised == number);
        let step = match (promised, ask.queue) {
            (Some(index), _) => Step::Take(index),
            (None, Some(_)) if !is_first && !is_late => return self.sleep(ask, now),
            _ => match self.choose(ask, now) {
                Ok(step) => self.reuse_aside(step),
                Err(_) if is_late => Step::GiveUp,
                Err(lane) => {
                    if ask.queue.is_none() {
                        self.join(ask, if ask.is_nested { NESTED } else { lane }, now, waker());
                    }
                    return self.sleep(ask, now);
                }
            },
        };
        self.leave(ask, now);
        if let Step::Take(index) = step {
            self.take(index, ask, now);
        }
        step
    }

    /// The next step of a warm-up to `count` handles for a stream. It gives up once it is done.
    pub(crate) fn next_warm_up_step(&mut self, ask: &Ask, count: usize, now: Instant) -> Step {
        self.tidy();
        let is_its =
            |it: &&Handle<S>| it.stream.binding == ask.stream.binding && it.lane != Some(OWNED);
        let has = self.handles.iter().filter(is_its).count();
        let is_unused = |it: &Handle<S>| {
            it.lane.is_none() && it.stream.is_gone() && it.stream.binding != ask.stream.binding
        };
        if has < count
            && let Some(index) = self.find_idle(now, is_unused)
        {
            self.take(index, ask, now);
            return Step::Take(index);
        }
        if has >= count || self.handles.len() >= ask.limits.cap {
            return Step::GiveUp;
        }
        let step = self.reuse_aside(Step::Create(Need::LastResort));
        if let Step::Take(index) = step {
            self.take(index, ask, now);
        }
        step
    }

    fn take(&mut self, index: usize, ask: &Ask, now: Instant) {
        let handle = &mut self.handles[index];
        (handle.promised, handle.unchanged_since) = (None, None);
        self.give(index, ask, now);
    }

    /// A step other than waiting, or else the lane to wait in. In that case it has looked at every
    /// handle that the lease could be given there.
    fn choose(&mut self, ask: &Ask, now: Instant) -> Result<Step, LaneId> {
        if let Some(step) = self.take_own_aside(ask) {
            return Ok(step);
        } else if self.is_below(1, ask) {
            return Ok(Step::Create(Need::LastResort));
        } else if let Some(step) = self.replace_aside(ask) {
            return Ok(step);
        }
        let own = self.own_lane(ask);
        let idle = (self.find_idle(now, |it| it.is_bound_to(&ask.stream) && ask.may_use(it)))
            .or_else(|| self.find_idle(now, |it| own.is_some() && it.lane == own));
        if let Some(index) = idle {
            return Ok(Step::Take(index));
        }
        self.tidy();
        if let Some(index) = self.find_idle(now, |it| it.lane.is_none()) {
            return Ok(Step::Take(index));
        }
        let own = match self.own_lane(ask).ok_or(()).or_else(|()| self.place_stream(ask, now)) {
            Ok(own) => own,
            Err(step) => return Ok(step),
        };
        let lane = ask.queue.unwrap_or(own);
        (self.avoid_waiting(ask, now))
            .or_else(|| self.review(ask, now))
            .or_else(|| self.borrow(ask, lane, now))
            .or_else(|| self.stop_hoping(ask, if ask.is_nested { NESTED } else { lane }, now))
            .ok_or(lane)
    }

    fn own_lane(&self, ask: &Ask) -> Option<LaneId> {
        let queue = ask.queue.filter(|&lane| lane == NESTED || self.handles_of(lane) > 0);
        queue.or_else(|| self.lane_of(ask.stream.binding).map(|lane| lane.id))
    }

    /// Puts a stream in a lane whose handles are in use, unless there is a step to take at once.
    fn place_stream(&mut self, ask: &Ask, now: Instant) -> Result<LaneId, Step> {
        let Limits { unshared, keep, streams_per_handle, .. } = ask.limits;
        let handles_of = self.count_handles();
        let has_spare = |it: &&Lane<W>| it.id != NESTED && handles_of(it.id) > it.streams.len();
        let spare: Vec<_> = self.lanes.iter().filter(has_spare).map(|it| Some(it.id)).collect();
        if let Some(index) = self.find_idle(now, |it| spare.contains(&it.lane)) {
            self.handles[index].lane = None;
            return Err(Step::Take(index));
        }

        // Best first: a lane with room, that moves, that is least wanted, and that is longest unused.
        let rank = |it: &Lane<W>| {
            let (streams, seen) = (it.streams.len(), it.streams.first()?.1);
            let is_full = streams >= streams_per_handle;
            Some((is_full, it.is_stalled, it.queue.len(), streams, seen, it.id))
        };
        let mut ranked: Vec<_> = self.lanes.iter().filter_map(rank).collect();
        ranked.sort_unstable();
        let all_are_full = ranked.first().is_none_or(|&(is_full, ..)| is_full);
        let limit = if all_are_full { keep } else { unshared };
        if self.is_below(limit, ask) && ask.refused.is_none() && !self.is_backing_off(now) {
            return Err(Step::Create(Need::Optional));
        }
        let Some(&(.., best)) = ranked.first() else {
            // No handle has a stream, so the lease waits for any of them.
            let id = ask.queue.unwrap_or_else(|| self.next_number());
            return Ok(self.open_lane(id, now).id);
        };
        for &(is_full, _, waiters, .., id) in &ranked {
            if is_full == all_are_full
                && (waiters == 0 || id == best)
                && let Some(index) = self.find_idle(now, |it| it.lane == Some(id))
            {
                self.seat(ask, id);
                return Err(Step::Take(index));
            }
        }
        self.seat(ask, best);
        Ok(best)
    }

    /// For a lease that should not wait, although the handles of its own lane are in use.
    fn avoid_waiting(&mut self, ask: &Ask, now: Instant) -> Option<Step> {
        let Limits { keep, cap, is_free, .. } = ask.limits;
        let is_late = ask.time_left == TimeLeft::None;
        if !(is_late || is_free || ask.is_nested || ask.is_retry) {
            return None;
        }
        // Another stream's handle comes second, since one stream too many can change results' bits.
        if self.is_below(keep, ask) && ask.refused.is_none() && !self.is_backing_off(now) {
            return Some(Step::Create(Need::Optional));
        }
        if let Some(index) = self.find_idle(now, |it| ask.may_use(it)) {
            return Some(Step::Take(index));
        }
        let is_own =
            |it: &mut Handle<S>| it.lane == Some(OWNED) || it.look(now) == Holder::ThisThread;
        let holds_all = self.handles.iter_mut().all(is_own);
        let need = if holds_all || ask.is_retry { Need::LastResort } else { Need::Required };
        let is_unlimited = is_free || (need == Need::LastResort && !is_late);
        let limit = if is_unlimited || cap < usize::MAX { cap } else { keep.saturating_mul(2) };
        if self.is_below(limit, ask) && ask.refused < Some(need) {
            return Some(Step::Create(need));
        }
        // Any thread may end an owned lease.
        (holds_all && self.handles_of(OWNED) == 0 && ask.time_left == TimeLeft::Unlimited)
            .then_some(Step::GiveUp)
    }

    /// Another lane's idle handle, if this lane is stalled. Nor does a lease join the queue for a handle
    /// that a stalled lane has borrowed, and may never stop using.
    fn borrow(&mut self, ask: &Ask, lane: LaneId, now: Instant) -> Option<Step> {
        let is_stalled =
            |it: &Handle<S>| self.lane_of(it.stream.binding).is_some_and(|own| own.is_stalled);
        let is_lent = ask.queue.is_none()
            && self.handles.iter().any(|it| it.lane == Some(lane) && is_stalled(it));
        (is_lent || self.lane(lane).is_stalled).then_some(())?;
        self.find_idle(now, |it| it.lane != Some(NESTED)).map(Step::Take)
    }
}
