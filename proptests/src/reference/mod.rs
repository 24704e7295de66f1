//! The reference model: what Leasehold promises, as plain sequential code. It uses nothing of
//! Leasehold's, and knows of no locks, caches or state words.
//!
//! It fixes every answer and count, but for what depends on the clock, on a race, or on a choice
//! among equals. [`Worlds`] follows each of the outcomes that those allow.

mod creating;
mod ending;
mod leasing;
mod seating;
mod settings;
mod worlds;

pub(crate) use worlds::Worlds;

use crate::terms::{Answer, Call, Fault, Library, Rule, Settings, Snapshot, View, WORKERS};
use settings::Own;
use std::time::Instant;

macro_rules! milestones {
    ($($name:ident),*) => {
        /// A situation that the lifecycles must reach, or they show too little.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Milestone { $($name),* }

        impl Milestone {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

milestones! {
    Step, Reused, TookFree, Rebound, Created, Nested, FellBack, CreateFailed, DestroyFailed,
    Exhausted, WouldDeadlock, WaiterServed, WaiterDismissed, CloserWaited, TimedOut, CallbackRan,
    EndedAtExit, LeaseInDestructor, Trimmed, Abandoned, ResetNoticed, Reopened, DropNoticed,
    CreatedAfterStall, BusyCreatedAtOnce, ZeroCreatedAtOnce, TimedCreated, RanOut, RanOutHolding,
    TimedServed, HandedOver, ServedInOrder, WentHome, WentBack, LeastLoaded, MovedHome,
    WaitedForHome, ServedAfterFailure, BackedOff, ShortOfMemory, ServedAfterHook, HookSpent,
    EvictedOldest, KeysAllLeased, TrimmedOneLibrary, DefaultApplied, DefaultInherited, Reconfigured
}

/// Names a stream of a device, and never a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Default,
    Created(usize),
    OfThread(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) worker: usize,
    pub(crate) entry: usize,
    pub(crate) library: Library,
    pub(crate) key: u8,
    pub(crate) stream: Stream,
}

/// What a worker must answer in this step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Due {
    Exactly(Answer),
    /// A lease of this handle.
    Grant(usize),
}

/// Names a set of interchangeable handles.
#[derive(Clone, Copy, PartialEq)]
struct Pool {
    entry: usize,
    library: Library,
    key: u8,
    /// Its thread, under `PerThread`.
    owner: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
struct Handle {
    pool: Pool,
    stream: Stream,
    /// Unknown until its first lease.
    label: Option<u64>,
    state: Use,
}

impl Handle {
    fn exists(&self) -> bool {
        matches!(self.state, Use::Idle | Use::Leased)
    }

    fn is_in(&self, pool: Pool) -> bool {
        self.exists() && self.pool == pool
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Use {
    Idle,
    Leased,
    Destroyed,
    Abandoned,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    Closing,
    Closed { orderly: bool },
}

#[derive(Clone, PartialEq)]
struct Entry {
    device: usize,
    phase: Phase,
    /// The device has been reset since this entry was opened, or its context was dropped.
    dead: bool,
    dropped: bool,
    /// It was abandoned, or its death was noticed.
    given_up: bool,
    libraries: [(Settings, Own); 2],
    peak: usize,
    waits: u64,
    rebinds: u64,
    evictions: u64,
    has_error: bool,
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
    pools: Vec<creating::Growth>,
    seats: Vec<seating::Seat>,
    /// Each thread, stream and handle that have met in a lease.
    visits: Vec<(usize, Stream, usize)>,
    workers: [Worker; WORKERS],
    /// The leases that wait for a later step, oldest first.
    waiters: Vec<leasing::Claim>,
    defaults: [Settings; 2],
    /// The created streams and the threads that the program still has.
    live: Vec<Stream>,
    /// The streams that this step lets go of, and that a waiter may still see alive.
    fading: Vec<Stream>,
    last_name: usize,
    armed: [Fault; 2],
    hook_calls: u64,
    calls: [u64; 2],
    ran: Vec<(usize, usize)>,
    pub(crate) due: Vec<(usize, Due)>,
    milestones: Vec<Milestone>,
    step_began: Option<Instant>,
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

    pub(crate) fn arm(&mut self, call: Call, fault: Fault) {
        self.armed[call as usize] = fault;
    }

    pub(crate) fn reset(&mut self, device: usize) {
        self.entries.iter_mut().for_each(|entry| entry.dead |= entry.device == device);
    }

    pub(crate) fn drop_context(&mut self, device: usize) {
        self.reset(device);
        self.entries.iter_mut().for_each(|entry| entry.dropped |= entry.device == device);
    }

    pub(crate) fn has_leases_on(&self, device: usize) -> bool {
        self.entries_of(device).into_iter().any(|it| !self.in_state(it, Use::Leased).is_empty())
    }

    /// The device's entry, which is the next new one if it has none.
    pub(crate) fn open(&mut self, device: usize) -> usize {
        if let Some(newest) = self.entries_of(device).pop() {
            let entry = &self.entries[newest];
            let listed = !entry.given_up && !matches!(entry.phase, Phase::Closed { .. });
            if listed && !self.notices_death(newest) {
                return newest;
            }
            self.milestones.push(Milestone::Reopened);
        }
        // Each new entry looks for contexts that their users have dropped.
        for entry in 0..self.entries.len() {
            let Entry { dropped, given_up, phase, .. } = self.entries[entry];
            if dropped && !given_up && !matches!(phase, Phase::Closed { .. }) {
                self.milestones.push(Milestone::DropNoticed);
                self.abandon(entry);
            }
        }
        let inherits = self.defaults != [Settings::default(); 2];
        self.milestones.extend(inherits.then_some(Milestone::DefaultInherited));
        self.entries.push(Entry {
            device,
            phase: Phase::Open,
            dead: false,
            given_up: false,
            dropped: false,
            libraries: self.defaults.map(|settings| (settings, Own::Nothing)),
            peak: 0,
            waits: 0,
            rebinds: 0,
            evictions: 0,
            has_error: false,
            callbacks: Vec::new(),
            closer: None,
        });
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

    /// Whether a closed entry ran its callbacks and released its context.
    pub(crate) fn was_orderly(&self, entry: usize) -> bool {
        self.entries[entry].phase == Phase::Closed { orderly: true }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let view = |entry: &Entry| View {
            open: entry.phase == Phase::Open,
            peak: entry.peak,
            waits: entry.waits,
            rebinds: entry.rebinds,
            evictions: entry.evictions,
            has_error: entry.has_error,
            ..View::default()
        };
        let mut entries: Vec<View> = self.entries.iter().map(view).collect();
        for handle in &self.handles {
            let view = &mut entries[handle.pool.entry];
            view.created += 1;
            match handle.state {
                Use::Idle => view.idle += 1,
                Use::Leased => view.leased += 1,
                Use::Destroyed => view.destroyed += 1,
                Use::Abandoned => view.abandoned += 1,
            }
        }
        Snapshot {
            entries,
            calls: self.calls,
            hook_calls: self.hook_calls,
            callbacks: self.ran.clone(),
        }
    }

    pub(crate) fn expect(&mut self, worker: usize, answer: Answer) {
        self.milestones.extend(match answer {
            Answer::Exhausted => Some(Milestone::Exhausted),
            Answer::WouldDeadlock => Some(Milestone::WouldDeadlock),
            Answer::TimedOut(_) => Some(Milestone::TimedOut),
            Answer::Trimmed(1..) => Some(Milestone::Trimmed),
            _ => None,
        });
        self.due.push((worker, Due::Exactly(answer)));
    }

    /// Ticks off a worker's answer, or returns what was due instead.
    fn hear(&mut self, worker: usize, answer: &Answer) -> Result<(), Option<Due>> {
        let index = self.due.iter().position(|(it, _)| *it == worker).ok_or(None)?;
        let (_, due) = self.due.remove(index);
        let agrees = match (&due, answer) {
            (Due::Exactly(expected), _) => expected == answer,
            (&Due::Grant(handle), &Answer::Granted(label)) => {
                let is_known = self.handles.iter().any(|it| it.label == Some(label));
                self.handles[handle].label.replace(label) == is_known.then_some(label)
            }
            (Due::Grant(_), _) => false,
        };
        if agrees { Ok(()) } else { Err(Some(due)) }
    }

    fn pool_of(&self, request: Request) -> Pool {
        let Request { worker, entry, library, key, .. } = request;
        let per_thread = self.settings(request).rule == Rule::PerThread;
        Pool { entry, library, key, owner: per_thread.then_some(self.workers[worker].thread) }
    }

    /// The handles that could serve a request, and that suit.
    fn members(&self, request: Request, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        let pool = self.pool_of(request);
        self.find(|it| it.is_in(pool) && suits(it))
    }

    fn size(&self, request: Request) -> usize {
        self.members(request, |_| true).len()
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
        self.entries[entry].has_error |= fails;
        self.milestones.extend(fails.then_some(match call {
            Call::Create => Milestone::CreateFailed,
            Call::Destroy => Milestone::DestroyFailed,
        }));
        fails
    }
}
