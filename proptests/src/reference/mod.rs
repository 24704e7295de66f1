//! The reference model: what Leasehold promises, as plain sequential code. It uses nothing of
//! Leasehold's, and knows of no locks, caches or state words.
//!
//! It fixes every answer and count. All it leaves open is which of several equally good idle
//! handles a lease gets: it names them, and then follows the choice that was made.

mod ending;
mod leasing;

use crate::terms::{Answer, Call, Library, Rule, Snapshot, View, WORKERS};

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
    EndedAtExit, LeaseInDestructor, Trimmed, Abandoned, ResetNoticed, Reopened
}

/// Names a stream of a device, and never a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Default,
    Created(usize),
    OfThread(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) worker: usize,
    pub(crate) entry: usize,
    pub(crate) library: Library,
    pub(crate) stream: Stream,
}

/// What a worker must answer in this step.
#[derive(Debug)]
pub(crate) enum Due {
    Exactly(Answer),
    /// A lease of one of these handles.
    Grant(Request, Vec<usize>),
}

#[derive(Debug)]
struct Handle {
    entry: usize,
    library: Library,
    /// Its thread, under `PerThread`.
    owner: Option<usize>,
    stream: Stream,
    /// Unknown until its first lease.
    label: Option<u64>,
    /// It has had no lease since it was created or warmed up.
    spare: bool,
    state: Use,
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

struct Entry {
    device: usize,
    phase: Phase,
    /// The device has been reset since this entry was opened.
    dead: bool,
    /// It was abandoned, or its death was noticed.
    given_up: bool,
    rules: [Rule; 2],
    has_error: bool,
    callbacks: Vec<usize>,
    /// The worker that waits in `close`, and whether a destroy of its own has failed.
    closer: Option<(usize, bool)>,
}

#[derive(Default)]
struct Worker {
    thread: usize,
    leases: Vec<usize>,
    waits_for: Option<Request>,
}

#[derive(Default)]
pub(crate) struct Reference {
    entries: Vec<Entry>,
    /// Every handle there has been.
    handles: Vec<Handle>,
    workers: [Worker; WORKERS],
    /// The created streams and the threads that the program still has.
    live: Vec<Stream>,
    last_name: usize,
    armed: [bool; 2],
    calls: [u64; 2],
    ran: Vec<(usize, usize)>,
    pub(crate) due: Vec<(usize, Due)>,
    pub(crate) milestones: Vec<Milestone>,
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

    pub(crate) fn arm(&mut self, call: Call, fails: bool) {
        self.armed[call as usize] = fails;
    }

    pub(crate) fn reset(&mut self, device: usize) {
        self.entries.iter_mut().for_each(|entry| entry.dead |= entry.device == device);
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
        self.entries.push(Entry {
            device,
            phase: Phase::Open,
            dead: false,
            given_up: false,
            rules: [Rule::DEFAULT; 2],
            has_error: false,
            callbacks: Vec::new(),
            closer: None,
        });
        self.entries.len() - 1
    }

    pub(crate) fn configure(&mut self, entry: usize, library: Library, rule: Rule) -> Answer {
        // A keep above the cap has no effect, and so makes no other policy.
        let rule = match rule {
            Rule::Pooled { keep, cap: Some(cap) } if keep > cap => {
                Rule::Pooled { keep: cap, cap: Some(cap) }
            }
            rule => rule,
        };
        let used = self.handles.iter().any(|it| it.entry == entry && it.library == library);
        let entry = &mut self.entries[entry];
        if entry.phase != Phase::Open {
            Answer::Closed
        } else if used && entry.rules[library as usize] != rule {
            Answer::PolicyFixed
        } else {
            entry.rules[library as usize] = rule;
            Answer::Done
        }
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
        self.workers[worker].waits_for.is_some() || self.entries.iter().any(closes)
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
            has_error: entry.has_error,
            ..View::default()
        };
        let mut entries: Vec<View> = self.entries.iter().map(view).collect();
        for handle in &self.handles {
            let view = &mut entries[handle.entry];
            view.created += 1;
            match handle.state {
                Use::Idle => view.idle += 1,
                Use::Leased => view.leased += 1,
                Use::Destroyed => view.destroyed += 1,
                Use::Abandoned => view.abandoned += 1,
            }
        }
        Snapshot { entries, calls: self.calls, callbacks: self.ran.clone() }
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

    fn find(&self, suits: impl Fn(&Handle) -> bool) -> Vec<usize> {
        (0..self.handles.len()).filter(|&handle| suits(&self.handles[handle])).collect()
    }

    /// Makes a vendor call, and says whether it fails.
    fn fails(&mut self, entry: usize, call: Call) -> bool {
        self.calls[call as usize] += 1;
        let fails = std::mem::take(&mut self.armed[call as usize]);
        self.entries[entry].has_error |= fails;
        self.milestones.extend(fails.then_some(match call {
            Call::Create => Milestone::CreateFailed,
            Call::Destroy => Milestone::DestroyFailed,
        }));
        fails
    }
}
