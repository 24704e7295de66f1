//! A log of what happens to each context, taken from the primitives, the platform and the callers.
//! The core declares nothing about itself.

use crate::dice::me;
use crate::platform::Watched;
use leasehold_model::control::{self, Event, Guarded};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

/// What a word's bits say, apart from the frozen flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Idle,
    Held(usize),
    Ended,
}

/// What a thread does with a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Create,
    Lease,
    Destroy,
    Abandon,
}

/// What a caller may expect of one call for a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The longest that it may wait.
    pub patience: Duration,
    /// How long it must have waited before it may pass the queue.
    pub passes_after: Duration,
    /// Whether its pool has a cap.
    pub capped: bool,
    /// Whether its thread holds a lease, or is inside a call from the core.
    pub busy: bool,
}

/// Slots are numbered from zero in each context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Lock,
    Unlock(Guarded),
    /// A word was made or written.
    Word {
        slot: usize,
        word: Word,
        frozen: bool,
    },
    Begin(Use, usize),
    /// A create returned a handle.
    Created(usize),
    /// Any other use of a handle ended.
    End(usize),
    BeginCallback,
    BeginRelease,
    EndCallbackOrRelease,
    /// Foreign code reset the context.
    Died,
    /// The thread is about to ask for a lease.
    Asks(Terms),
    /// Its latest call for a lease has returned.
    Answered,
    /// It is about to sleep for at most this long.
    Waits(Duration),
    /// The time of the facts that follow.
    Clock(Duration),
    /// A close returned, and said that the context is closed.
    CloseReturned,
    /// The exit gate returned, and said that all other threads are done.
    GateReturned,
    /// The thread has been joined.
    Exited,
}

/// Each fact about one context, with its thread.
pub type Log = Vec<(usize, Fact)>;

#[derive(Default)]
struct Recorder {
    logs: BTreeMap<usize, Log>,
    /// By thread: the context that it is opening.
    opening: BTreeMap<usize, usize>,
    /// By mutex: its context.
    locks: BTreeMap<usize, usize>,
    /// By atomic: its context and slot.
    words: BTreeMap<usize, (usize, usize)>,
    /// By thread: the words of the slots that it has added, and neither begun to fill nor ended.
    vacant: BTreeMap<usize, Vec<usize>>,
    /// By context: the last time in its log.
    clocks: BTreeMap<usize, Duration>,
}

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

fn with<R: Default>(access: impl FnOnce(&mut Recorder) -> R) -> R {
    RECORDER.with_borrow_mut(|recorder| recorder.as_mut().map(access).unwrap_or_default())
}

pub fn begin_schedule(recording: bool) {
    RECORDER.set(recording.then(Recorder::default));
    control::begin_schedule(recording.then_some(|event| with(|recorder| recorder.observe(event))));
}

pub fn end_schedule() -> Vec<Log> {
    RECORDER.take().map_or_else(Vec::new, |recorder| recorder.logs.into_values().collect())
}

/// If this thread now makes a context's lock, it is that of `context`.
pub fn opening(context: usize) {
    with(|recorder| recorder.opening.insert(me(), context));
}

/// The slot that a create on this thread is for. An eviction comes between adding a slot and its
/// create, and may re-enter and add others, so it is the newest one that is still vacant.
pub fn slot_to_fill() -> usize {
    with(|recorder| {
        let word = recorder.vacant.get_mut(&me()).and_then(Vec::pop);
        recorder.words[&word.expect("a create has a slot")].1
    })
}

pub fn note(context: usize, fact: Fact) {
    with(|recorder| recorder.push(context, fact));
}

pub fn note_exit(thread: usize) {
    with(|recorder| recorder.logs.values_mut().for_each(|log| log.push((thread, Fact::Exited))));
}

impl Recorder {
    fn push(&mut self, context: usize, fact: Fact) {
        let (log, now) = (self.logs.entry(context).or_default(), control::elapsed());
        if self.clocks.insert(context, now).unwrap_or_default() != now {
            log.push((me(), Fact::Clock(now)));
        }
        log.push((me(), fact));
    }

    fn observe(&mut self, event: Event) {
        match event {
            Event::NewLock { lock, data } if Guarded::read::<Watched>(data).is_some() => {
                self.locks.insert(lock, self.opening[&me()]);
            }
            Event::Lock { lock } if self.locks.contains_key(&lock) => {
                self.push(self.locks[&lock], Fact::Lock);
            }
            Event::Unlock { lock, data } if self.locks.contains_key(&lock) => {
                let mut guarded = Guarded::read::<Watched>(data).expect("a context's lock");
                for word in &mut guarded.listed {
                    *word = self.words.get(word).expect("a word was made outside the lock").1;
                }
                self.push(self.locks[&lock], Fact::Unlock(guarded));
            }
            Event::Wait { lock, limit } if self.locks.contains_key(&lock) => {
                self.push(self.locks[&lock], Fact::Waits(limit));
            }
            // A word is an atomic that is made under a context's lock.
            Event::NewAtomic { atomic, value } => {
                if let Some(&context) = control::held_lock().and_then(|it| self.locks.get(&it)) {
                    let slot = self.words.values().filter(|word| word.0 == context).count();
                    self.words.insert(atomic, (context, slot));
                    self.vacant.entry(me()).or_default().push(atomic);
                    self.observe(Event::Write { atomic, value });
                }
            }
            Event::Write { atomic, value } if self.words.contains_key(&atomic) => {
                let (context, slot) = self.words[&atomic];
                let word = match value {
                    0 | 1 => Word::Idle,
                    u64::MAX => Word::Ended,
                    _ => Word::Held(control::thread_named(value & !1).expect("a thread's name")),
                };
                if word == Word::Ended {
                    self.vacant.entry(me()).or_default().retain(|vacant| *vacant != atomic);
                }
                self.push(context, Fact::Word { slot, word, frozen: value & 1 == 1 });
            }
            _ => {}
        }
    }
}
