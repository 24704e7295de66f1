//! The reference model: what Leasehold promises, as plain sequential code. It uses nothing of
//! Leasehold's, and knows of no locks, caches or state words.
//!
//! It fixes every answer and count, but for what depends on the clock, on a race, or on a choice
//! among equals. [`Worlds`] follows each of the outcomes that those allow.

mod creating;
mod ending;
mod lanes;
mod leasing;
mod settings;
mod trimming;
mod waiting;
mod worlds;

pub(crate) use worlds::Worlds;

use crate::milestone::Milestone;
use crate::terms::{DEVICES, Snapshot, WORKERS};
use crate::{Answer, Call, Declared, Fault, Library, Marks, Rule, Settings, View};
use settings::Layers;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// From the guarantee Bounded. The model uses it only for how soon something can happen.
const WINDOW: Duration = Duration::from_millis(32);

/// Names a stream of a device, and never a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    Default,
    Created(usize),
    OfThread(usize),
}

/// What has a configuration: a library, for the process or in a pool of one's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    /// Counts the pools of one's own from one. Zero is the process's.
    pub(crate) pool: usize,
    pub(crate) library: Library,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) worker: usize,
    pub(crate) entry: usize,
    pub(crate) source: Source,
    pub(crate) key: u8,
    pub(crate) stream: Stream,
    pub(crate) is_owned: bool,
}

/// What a worker must answer in this step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Due {
    Exactly(Answer),
    /// A lease of this handle.
    Grant(usize, Marks),
}

/// Names a set of interchangeable handles.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    entry: usize,
    source: Source,
    key: u8,
    /// Its thread, under `PerThread`.
    owner: Option<usize>,
}

/// What a pool remembers for as long as it has a handle.
#[derive(Clone, Default, PartialEq)]
struct History {
    places: BTreeMap<Stream, lanes::Place>,
    /// The lanes that may be stalled, and the earliest time at which a window can have ended.
    waited_in: BTreeSet<usize>,
    first_window_end: Option<Instant>,
    /// The back-off lasts at least until then.
    backs_off_until: Option<Instant>,
    /// Greater for a key that was used later. Zero if it has not been used under the limit on keys.
    last_use: usize,
    /// The cap that the latest change of its settings has left it with.
    cap: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
struct Handle {
    pool: Pool,
    stream: Stream,
    lane: Option<usize>,
    /// Unknown until its first lease.
    label: Option<u64>,
    state: Use,
    /// Greater for a handle that was created, retired or brought back later.
    enlisted: usize,
    /// The pool does not know its stream, because its last lease there was owned.
    is_adrift: bool,
    /// Those of its last lease.
    marks: Marks,
}

impl Handle {
    fn exists(&self) -> bool {
        !matches!(self.state, Use::Destroyed | Use::Abandoned)
    }

    /// Whether it serves this pool's leases, and so counts towards *keep*.
    fn is_in(&self, pool: Pool) -> bool {
        matches!(self.state, Use::Idle | Use::Leased) && self.pool == pool
    }

    fn is_owned_from(&self, pool: Pool) -> bool {
        self.state == Use::Owned && self.pool == pool
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Use {
    Idle,
    Leased,
    Owned,
    /// It is beyond a lowered cap. Only a lease that would otherwise create gets it.
    Retired,
    Destroyed,
    Abandoned,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    #[default]
    Open,
    Closing,
    /// Whether it ran its callbacks and released its context.
    Closed(bool),
}

#[derive(Clone, Default, PartialEq)]
struct Entry {
    device: usize,
    phase: Phase,
    /// The device has been reset since this entry was opened, or its context was dropped.
    dead: bool,
    dropped: bool,
    /// It was abandoned, or its death was noticed.
    given_up: bool,
    libraries: BTreeMap<Source, Layers>,
    /// All but the counts of handles, which `snapshot` adds.
    counts: View,
    callbacks: Vec<usize>,
    /// The worker that waits in `close`, and whether a destroy of its own has failed.
    closer: Option<(usize, bool)>,
}

#[derive(Clone, Default, PartialEq)]
struct Worker {
    thread: usize,
    leases: Vec<usize>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Reference {
    entries: Vec<Entry>,
    /// Every handle there has been.
    handles: Vec<Handle>,
    pools: BTreeMap<Pool, History>,
    workers: [Worker; WORKERS],
    /// The leases that wait for a later step, oldest first.
    waiters: Vec<leasing::Attempt>,
    /// The handles of the owned leases, oldest first.
    pub(crate) owned: Vec<usize>,
    /// A pool of one's own is listed until it is dropped.
    defaults: BTreeMap<Source, Settings>,
    declared: [Declared; 2],
    /// The created streams and the threads that the program still has.
    live: Vec<Stream>,
    /// The streams that this step lets go of, and that a waiter may still see alive.
    fading: Vec<Stream>,
    last_name: usize,
    /// Goes up by two at each step that may fork, which leaves a tick for "just before this step".
    tick: usize,
    pub(crate) armed: [Fault; 2],
    hook_calls: u64,
    calls: [u64; 2],
    ran: Vec<(usize, usize)>,
    pub(crate) due: Vec<(usize, Due)>,
    milestones: Vec<Milestone>,
    course: worlds::Course,
}

impl Reference {
    pub(crate) fn spawn(&mut self, worker: usize) {
        self.last_name += 1;
        self.workers[worker].thread = self.last_name;
        self.live.push(Stream::OfThread(self.last_name));
    }

    pub(crate) fn thread_stream(&self, worker: usize) -> Stream {
        Stream::OfThread(self.workers[worker].thread)
    }

    pub(crate) fn new_stream(&mut self) -> Stream {
        self.last_name += 1;
        self.live.push(Stream::Created(self.last_name));
        Stream::Created(self.last_name)
    }

    pub(crate) fn drop_stream(&mut self, stream: Stream) {
        self.live.retain(|&live| live != stream);
    }

    pub(crate) fn reset(&mut self, device: usize) {
        self.entries.iter_mut().for_each(|entry| entry.dead |= entry.device == device);
    }

    pub(crate) fn drop_context(&mut self, device: usize) {
        self.reset(device);
        self.entries.iter_mut().for_each(|entry| entry.dropped |= entry.device == device);
    }

    pub(crate) fn has_leases_on(&self, device: usize) -> bool {
        self.entries_of(device).into_iter().any(|it| !self.leased(it).is_empty())
    }

    /// The device's entry, which is the next new one if it has none.
    pub(crate) fn open(&mut self, device: usize) -> usize {
        if let Some(newest) = self.entries_of(device).pop() {
            let entry = &self.entries[newest];
            let listed = !entry.given_up && !matches!(entry.phase, Phase::Closed(_));
            if listed && !self.notices_death(newest) {
                return newest;
            }
            self.milestones.push(Milestone::Reopened);
        }
        // Each new entry looks for contexts that their users have dropped.
        for entry in 0..self.entries.len() {
            let Entry { dropped, given_up, phase, .. } = self.entries[entry];
            if dropped && !given_up && !matches!(phase, Phase::Closed(_)) {
                self.milestones.push(Milestone::DropNoticed);
                self.abandon(entry);
            }
        }
        self.reach(Milestone::DefaultInherited, !self.defaults.is_empty());
        let layers = |default| Layers { default, own: Settings::default() };
        let libraries = self.defaults.iter().map(|(&source, &it)| (source, layers(it))).collect();
        self.entries.push(Entry { device, libraries, ..Entry::default() });
        self.entries.len() - 1
    }

    pub(crate) fn on_close(&mut self, entry: usize, callback: usize) -> Answer {
        if self.entries[entry].phase != Phase::Open {
            return Answer::Closed;
        }
        self.entries[entry].callbacks.push(callback);
        Answer::Done
    }

    pub(crate) fn remove_callback(&mut self, callback: usize) -> Answer {
        let pending = self.entries.iter().any(|entry| entry.callbacks.contains(&callback));
        self.entries.iter_mut().for_each(|entry| entry.callbacks.retain(|&it| it != callback));
        Answer::Removed(pending)
    }

    /// Oldest first.
    pub(crate) fn entries_of(&self, device: usize) -> Vec<usize> {
        (0..self.entries.len()).filter(|&entry| self.entries[entry].device == device).collect()
    }

    /// The entries that have not closed, in the table's order.
    pub(crate) fn listed(&self) -> Vec<usize> {
        let all = (0..DEVICES).flat_map(|device| self.entries_of(device));
        all.filter(|&it| !matches!(self.entries[it].phase, Phase::Closed(_))).collect()
    }

    pub(crate) fn is_awaited(&self, source: Source) -> bool {
        self.waiters.iter().any(|it| it.request.source == source)
    }

    pub(crate) fn leases_of(&self, worker: usize) -> usize {
        self.workers[worker].leases.len()
    }

    pub(crate) fn is_waiting(&self, worker: usize) -> bool {
        let closes = |entry: &Entry| entry.closer.is_some_and(|(closer, _)| closer == worker);
        self.waiters.iter().any(|it| it.request.worker == worker) || self.entries.iter().any(closes)
    }

    pub(crate) fn has_closer(&self, entry: usize) -> bool {
        self.entries[entry].closer.is_some()
    }

    pub(crate) fn was_orderly(&self, entry: usize) -> bool {
        self.entries[entry].phase == Phase::Closed(true)
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let view = |it: &Entry| View { open: it.phase == Phase::Open, ..it.counts };
        let mut entries: Vec<View> = self.entries.iter().map(view).collect();
        self.handles.iter().for_each(|it| self.count(it, &mut entries[it.pool.entry]));
        let pools = Library::ALL.map(|library| {
            let source = *self.defaults.keys().find(|it| it.pool > 0 && it.library == library)?;
            let (handles, mut view) = (self.handles.iter(), View::default());
            handles.filter(|it| it.pool.source == source).for_each(|it| self.count(it, &mut view));
            Some([view.idle, view.leased, view.device_bytes])
        });
        let Self { calls, hook_calls, .. } = *self;
        Snapshot { entries, pools, calls, hook_calls, callbacks: self.ran.clone() }
    }

    fn count(&self, handle: &Handle, view: &mut View) {
        view.created += 1;
        match handle.state {
            Use::Idle | Use::Retired => view.idle += 1,
            Use::Leased | Use::Owned => view.leased += 1,
            Use::Destroyed => view.destroyed += 1,
            Use::Abandoned => view.abandoned += 1,
        }
        if handle.exists() {
            view.device_bytes += self.declared[handle.pool.source.library as usize].bytes;
        }
    }

    pub(crate) fn expect(&mut self, worker: usize, answer: Answer) {
        self.reach(Milestone::Exhausted, answer == Answer::Exhausted);
        self.reach(Milestone::WouldDeadlock, answer == Answer::WouldDeadlock);
        self.reach(Milestone::TimedOut, matches!(answer, Answer::TimedOut(_)));
        self.reach(Milestone::Trimmed, matches!(answer, Answer::Trimmed(1..)));
        self.due.push((worker, Due::Exactly(answer)));
    }

    /// Ticks off a worker's answer, or returns what was due instead.
    fn hear(&mut self, worker: usize, answer: &Answer) -> Result<(), Option<Due>> {
        let index = self.due.iter().position(|(it, _)| *it == worker).ok_or(None)?;
        let (_, due) = self.due.remove(index);
        let agrees = match (&due, answer) {
            (Due::Exactly(expected), _) => expected == answer,
            (&Due::Grant(handle, due), &Answer::Granted(label, marks)) => {
                let is_known = self.handles.iter().any(|it| it.label == Some(label));
                self.handles[handle].label.replace(label) == is_known.then_some(label)
                    && marks == due
            }
            (Due::Grant(..), _) => false,
        };
        if agrees { Ok(()) } else { Err(Some(due)) }
    }

    fn pool_of(&self, request: Request) -> Pool {
        let Request { worker, entry, source, key, .. } = request;
        let per_thread = self.rule(request) == Rule::PerThread;
        Pool { entry, source, key, owner: per_thread.then_some(self.workers[worker].thread) }
    }

    /// The handles that could serve a request, and that suit.
    fn members(&self, request: Request, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        let pool = self.pool_of(request);
        self.by_age(|it| it.is_in(pool) && suits(it))
    }

    fn idle(&self, request: Request, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        let mut idle = self.members(request, |it| it.state == Use::Idle && suits(it));
        // Handles that have had no lease are all alike.
        idle.dedup_by_key(|it| self.handles[*it].label);
        idle
    }

    fn history(&mut self, request: Request) -> &mut History {
        self.pools.entry(self.pool_of(request)).or_default()
    }

    fn reach(&mut self, milestone: Milestone, holds: bool) {
        self.milestones.extend(holds.then_some(milestone));
    }

    pub(crate) fn size(&self, request: Request) -> usize {
        self.members(request, |_| true).len()
    }

    fn owned_in(&self, request: Request) -> usize {
        self.find(|it| it.is_owned_from(self.pool_of(request))).len()
    }

    /// Whether the cap allows another handle, and fewer than `limit` count towards *keep*.
    fn is_below(&self, request: Request, limit: usize) -> bool {
        let size = self.size(request);
        size < limit && size + self.owned_in(request) < self.limits(request).cap
    }

    /// Makes a handle the newest in service, or the newest that is retired.
    fn enlist(&mut self, handle: usize, state: Use) {
        let enlisted = self.handles.iter().map(|it| it.enlisted + 1).max().unwrap_or(0);
        self.handles[handle] = Handle { state, enlisted, lane: None, ..self.handles[handle] };
    }

    /// Oldest first.
    fn by_age(&self, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        let mut found = self.find(suits);
        found.sort_by_key(|&it| self.handles[it].enlisted);
        found
    }

    fn find(&self, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        (0..self.handles.len()).filter(|&handle| suits(&self.handles[handle])).collect()
    }

    /// Makes a vendor call, and says whether it fails.
    fn fails(&mut self, entry: usize, call: Call) -> bool {
        self.calls[call as usize] += 1;
        let times = &mut self.armed[call as usize].times;
        let fails = *times > 0;
        *times -= u64::from(fails);
        self.entries[entry].counts.has_error |= fails;
        self.reach([Milestone::CreateFailed, Milestone::DestroyFailed][call as usize], fails);
        fails
    }
}
