//! When waiting leads to another handle (guarantee Bounded).

use super::lane::{LaneId, NESTED, OWNED};
use super::{Age, Ask, Handle, Holder, Limits, Pool, Slot, Step, TimeLeft};
use std::time::{Duration, Instant};

/// How long a lane's leases are counted before it may get another handle, and the least time between
/// two such creates. It is several of the scheduler's time slices, so a holder that has only lost its
/// processor costs no handle. A longer one would slow a pool's answer to a new load.
pub(super) const WINDOW: Duration = Duration::from_millis(32);

/// How long a lease waits with no lease ending, before it takes that for a deadlock. One library
/// call can take many seconds, and giving up during one would fail a program that was right.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// A handle that ends this many leases in a window is held for little more than a launch each time,
/// of which a stream takes 1,000 to 2,300. The driver is the limit then, and more handles gain nothing.
pub(super) const BRISK: u64 = 500;

/// How badly a lease needs a create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// It is only for speed, so it is called off unless memory is plentiful.
    Optional,
    /// It is called off if it would use the reserve.
    Required,
    /// The lease fails if the create does.
    LastResort,
}

/// What a lane has seen in its current window.
pub(super) struct Period {
    began: Instant,
    /// For how long nobody has waited.
    breaks: Duration,
    leases: u64,
    pub(super) has_ended_one: bool,
    /// The lane's handles and leases in the window that last got it another handle.
    before_growth: Option<(u64, u64)>,
    /// Whether the last window has shown that handle to gain too little.
    is_in_vain: bool,
}

impl Period {
    /// The first waiter will begin a window of its own.
    pub(super) fn new(began: Instant) -> Self {
        let (breaks, before_growth) = (Duration::MAX, None);
        Self { began, breaks, leases: 0, has_ended_one: false, before_growth, is_in_vain: false }
    }

    fn restart(&mut self, now: Instant) {
        (self.began, self.breaks, self.leases, self.has_ended_one) =
            (now, Duration::ZERO, 0, false);
    }

    pub(super) fn end(&self) -> Instant {
        self.began + WINDOW
    }

    /// Stops the window's clock for a time in which nobody waited. If threads wait for less than a ninth
    /// of the time, no handle is missing. So this may begin a new window, and says whether it has.
    pub(super) fn count_break(&mut self, from: Instant, now: Instant) -> bool {
        let gap = now.saturating_duration_since(from.max(self.began));
        (self.began, self.breaks) = (self.began + gap, self.breaks.saturating_add(gap));
        if gap > WINDOW && !self.is_in_vain {
            // The last handle added has ended the waiting, so the count can say nothing against it.
            self.before_growth = None;
        }
        (self.breaks > 8 * WINDOW).then(|| self.restart(now)).is_some()
    }

    /// Whether leases are long, and the last handle added has gained at least half of what it could.
    /// A count that has halved since then comes from another load, and so says nothing of that.
    fn is_slow(&mut self, handles: u64) -> bool {
        let before = self.before_growth.filter(|&(had, _)| (1..handles).contains(&had));
        self.is_in_vain = before.is_some_and(|(had, leases)| {
            (leases / 2..leases + leases / (2 * had)).contains(&self.leases)
        });
        self.leases < BRISK * handles && !self.is_in_vain
    }
}

/// What a pool remembers of its creates.
#[derive(Default)]
pub(super) struct History {
    /// When a create last succeeded, and when one last came to nothing.
    created_at: Option<Instant>,
    refused_at: Option<Instant>,
    /// When the pool began to create for a deadlock, if no lease has ended since.
    silent_since: Option<Instant>,
    /// How long leases have gone on after that and then ended while others still waited, so were only long.
    longest_silence: Duration,
}

impl<S: Slot, W: Clone> Pool<S, W> {
    /// Counts the leases that a handle has had since the last call, warm ones included.
    pub(crate) fn count_leases(&mut self, index: usize, leases: u32) {
        if let Some(lane) = self.find_lane(self.handles[index].lane) {
            lane.period.leases += u64::from(leases);
        }
    }

    pub(crate) fn created(&mut self, index: usize, now: Instant) {
        self.handles[index].age = Age::FirstLease;
        self.history.created_at = Some(now);
        // These lanes' next windows end just as the pool may grow again.
        let owner = self.handles[index].lane;
        let lanes = self.lanes.iter_mut().filter(|it| it.is_stalled || Some(it.id) == owner);
        lanes.filter(|lane| !lane.queue.is_empty()).for_each(|lane| lane.period.restart(now));
    }

    /// Removes the slot of a create that has failed, or was called off.
    pub(crate) fn not_created(&mut self, index: usize, ask: &mut Ask, need: Need, now: Instant) {
        (ask.refused, self.history.refused_at) = (ask.refused.max(Some(need)), Some(now));
        self.remove(index);
    }

    /// Whether optional creates are left out, because a create has just come to nothing.
    pub(super) fn is_backing_off(&self, now: Instant) -> bool {
        self.history.refused_at.is_some_and(|at| now < at + WINDOW)
    }

    pub(super) fn check_spent(&self, ask: &mut Ask) {
        let times = ask.arrival.zip(self.history.refused_at);
        if times.is_some_and(|((_, arrived), refused)| arrived + PATIENCE <= refused) {
            (ask.is_spent, ask.refused) = (true, ask.refused.max(Some(Need::Required)));
        }
    }

    /// A spent lease does not wait for the creates of others, since newcomers may go on failing for ever.
    pub(super) fn stop_hoping(&mut self, ask: &Ask, id: LaneId, now: Instant) -> Option<Step> {
        (ask.is_spent && ask.time_left != TimeLeft::None).then_some(())?;
        let is_stalled = self.find_lane(Some(id)).is_some_and(|lane| lane.is_stalled);
        let will_serve = |it: &Handle<S>| {
            let exists = it.age != Age::Creating && it.aside.is_none() && it.lane != Some(OWNED);
            exists
                && (id == NESTED || it.lane == Some(id) || (is_stalled && it.lane != Some(NESTED)))
        };
        (!self.handles.iter().any(will_serve)).then_some(())?;
        let has_room = self.handles.len() < ask.limits.cap;
        let last = if has_room { Step::Create(Need::LastResort) } else { Step::GiveUp };
        Some(self.find_idle(now, |_| true).map_or(last, Step::Take))
    }

    /// A lane's first waiter does this at the end of each window. It may get the lane another handle.
    pub(super) fn review(&mut self, ask: &Ask, now: Instant) -> Option<Step> {
        let id = ask.queue.filter(|_| ask.time_left != TimeLeft::None)?;
        (self.lane(id).period.end() <= now).then_some(())?;
        let (handles, lane) = (self.handles_of(id) as u64, self.lane(id));
        let (leases, is_stalled) = (lane.period.leases, !lane.period.has_ended_one);
        let is_constant = lane.period.breaks <= WINDOW / 2;
        let is_shared = lane.streams.len() as u64 > handles;
        let is_slow = is_stalled || lane.period.is_slow(handles);
        lane.is_stalled |= is_stalled;
        lane.period.restart(now);
        if !is_slow && !is_shared {
            return None;
        }
        let Limits { unshared, keep, .. } = ask.limits;
        // With most handles idle, the driver is not what keeps two streams waiting for each other.
        let idle =
            self.handles.iter_mut().map(|it| it.look(now)).filter(|&it| it == Holder::Nobody);
        let (idle, size) = (idle.count(), self.size());
        let limit = if is_slow || (is_constant && 2 * idle > size) { keep } else { unshared };
        let is_optional = self.is_below(limit, ask)
            && self.may_grow(now)
            && !self.is_backing_off(now)
            && !ask.is_spent;
        let step = (self.take_unused(id, now))
            .or_else(|| is_stalled.then(|| self.break_deadlock(ask, id, now))?)
            .or(is_optional.then_some(Step::Create(Need::Optional)))?;
        self.lane(id).period.before_growth = (!is_shared).then_some((handles, leases));
        Some(step)
    }

    /// Takes over a handle of another lane, that has been idle for a whole window.
    fn take_unused(&mut self, id: LaneId, now: Instant) -> Option<Step> {
        let Self { handles, lanes, .. } = self;
        let index = handles.iter_mut().position(|handle| {
            let owner = handle.lane;
            owner != Some(id)
                && handle.look(now) == Holder::Nobody
                && handle.is_unchanged_for(WINDOW, now)
                && lanes.iter().all(|it| Some(it.id) != owner || it.queue.is_empty())
        })?;
        handles[index].lane = None;
        Some(Step::Take(index))
    }

    /// Waiting adds one handle at a time, and one in a window. A create is passed over after a second,
    /// since it may need the loader's lock, and a waiter may be a constructor that has it.
    fn may_grow(&self, now: Instant) -> bool {
        let is_creating =
            |it: &Handle<S>| it.age == Age::Creating && !it.is_unchanged_for(32 * WINDOW, now);
        self.history.created_at.is_none_or(|at| at + WINDOW <= now)
            && !self.handles.iter().any(is_creating)
    }

    /// Learns from the handle that comes back first. If it is an older one, and leases still wait, then
    /// leases were only long. Otherwise they did need to end together.
    pub(super) fn end_silence(&mut self, held_since: Option<Instant>, now: Instant) {
        let Some(since) = self.history.silent_since.take() else { return };
        let were_long = held_since.is_some_and(|it| it < since) && self.has_waiters();
        let longer =
            self.history.longest_silence.max(WINDOW) + now.saturating_duration_since(since);
        self.history.longest_silence = if were_long { longer } else { Duration::ZERO };
    }

    /// Leases may only be able to end together. So once none that could serve a waiter ends, it gets a
    /// handle whatever *keep* is. That takes two windows, or twice as long as leases have been seen
    /// to take, or else each burst of long calls would add handles.
    fn break_deadlock(&mut self, ask: &Ask, id: LaneId, now: Instant) -> Option<Step> {
        let (has_room, may_grow) = (self.handles.len() < ask.limits.cap, self.may_grow(now));
        let Self { handles, lanes, .. } = self;
        let (lane, (_, arrived)) = (lanes.iter().find(|it| it.id == id)?, ask.arrival?);
        let mut quiet_since = arrived;
        for handle in handles.iter_mut().filter(|handle| lane.may_take(handle.lane)) {
            if handle.look(now) == Holder::Nobody {
                return None;
            } else if handle.age == Age::Used {
                quiet_since = quiet_since.max(handle.unchanged_since?);
            }
        }
        let is_hopeless = quiet_since + PATIENCE <= now;
        if has_room {
            let need = if is_hopeless { Need::LastResort } else { Need::Required };
            let is_silent = quiet_since + 2 * WINDOW.max(self.history.longest_silence) <= now;
            let is_due = is_hopeless || (is_silent && !ask.is_spent);
            (may_grow && is_due).then(|| {
                self.history.silent_since.get_or_insert(now);
                Step::Create(need)
            })
        } else {
            // This thread may be the one that would end an owned lease.
            let could_deadlock =
                (ask.is_nested || self.size() == 0) && ask.time_left == TimeLeft::Unlimited;
            (is_hopeless && could_deadlock).then_some(Step::GiveUp)
        }
    }
}
