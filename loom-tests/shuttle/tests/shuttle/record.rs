//! A log of what happens to a table and its contexts, taken from the primitives, the platform and the callers.
//! The core declares nothing about itself.

use crate::dice::me;
use crate::platform::{Library, Watched};
use crate::user::holds;
use crate::world::{Context, world};
use leasehold_model::Identity;
use leasehold_model::control::{self, Access, Event, Guarded, Rows, Signal};
use leasehold_model::testing::Checked;
use std::any::{Any, TypeId};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

/// The holder of a word whose lease belongs to no thread.
pub const OWNED: usize = usize::MAX;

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
    /// Whether its library declares that its create starves.
    pub starves: bool,
    /// Whether its thread holds a lease, or is inside a call from the core.
    pub busy: bool,
}

/// A call for a lease or a warm-up, as its caller means it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub identity: Identity,
    pub by_address: bool,
    pub backend: TypeId,
    /// When a lease is out of time. A warm-up has no such time.
    pub late_from: Option<Duration>,
    /// Whether its thread holds a lease, or is inside a call from the core.
    pub is_nested: bool,
    /// Whether all calls of the schedule name the same stream.
    pub one_stream: bool,
}

/// Notes the end of a call when it is dropped.
pub struct Calling;

impl Call {
    /// A warm-up of library `ID`.
    pub fn of<const ID: usize>(context: &Context) -> Self {
        let device = context.native().inner();
        Self {
            identity: Identity { address: device.address, life: device.life },
            by_address: false,
            backend: TypeId::of::<Checked<Library<ID>>>(),
            late_from: None,
            is_nested: holds() > 0,
            one_stream: world().streams == 1,
        }
    }

    /// A lease instead, perhaps from whichever life is at the context's address now.
    pub fn lease(mut self, by_address: bool, timeout: Option<Duration>) -> Self {
        if by_address {
            self.identity.life = world().lives[self.identity.address].get();
        }
        let late_from = timeout.map_or(Duration::MAX, |timeout| control::elapsed() + timeout);
        Self { by_address, late_from: Some(late_from), ..self }
    }

    pub fn begin(self) -> Calling {
        note_all(Fact::Calls(self));
        Calling
    }
}

impl Drop for Calling {
    fn drop(&mut self) {
        note_all(Fact::Returns);
    }
}

/// Slots are numbered from zero in each context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Lock,
    Unlock(Guarded),
    UnlockTable(Rows),
    /// The thread that has the lock notifies a condition variable.
    Notifies(Signal),
    /// A thread that has no lock does so.
    NotifiesUnlocked(Signal),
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
    /// In a `Log`, the time of the facts that follow.
    Clock(Duration),
    /// A close returned, and said that the context is closed.
    CloseReturned,
    AbandonCalled,
    GateCalled,
    /// The exit gate returned, and said that all other threads are done.
    GateReturned,
    /// The thread has been joined.
    Exited,
    Calls(Call),
    /// The thread's latest call is over.
    Returns,
    /// The body of an admission begins, or ends.
    Admitted(bool),
    /// Work for which there is a `Pending` value begins, or ends.
    Works(bool),
    /// An ending thread begins to wait for its stream, or has done so.
    Drains(bool),
    /// An atomic truth value was made, read or written. See [`record_flags`].
    Flag {
        flag: usize,
        access: Access,
        value: bool,
    },
    /// The out-of-memory hook of the thread's latest call begins.
    Hook,
    /// The lease of this slot is about to be given to a book or the ledger.
    Kept(usize),
    /// A book or the ledger has just given that lease to this thread.
    Redeemed(usize),
    /// The thread is about to close or drop the pool with this number.
    DropsPool(u64),
    /// That has returned. `is_gone` is what a `close` said, and `waits` is whether the thread was not busy.
    DroppedPool {
        number: u64,
        is_gone: bool,
        waits: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub thread: usize,
    /// `None` if the fact is about the table, or about no context in particular.
    pub context: Option<usize>,
    pub time: Duration,
    pub fact: Fact,
}

/// Each fact about one context, with its thread.
pub type Log = Vec<(usize, Fact)>;

/// All that happened in a schedule. It can be read as the log of each context.
#[derive(Default)]
pub struct Recording {
    pub entries: Vec<Entry>,
    logs: OnceCell<Vec<Log>>,
}

impl Deref for Recording {
    type Target = [Log];

    fn deref(&self) -> &[Log] {
        self.logs.get_or_init(|| {
            let mut logs = BTreeMap::<usize, (Log, Duration)>::new();
            for Entry { thread, context, time, fact } in &self.entries {
                let Some((log, clock)) = context.map(|it| logs.entry(it).or_default()) else {
                    continue;
                };
                if std::mem::replace(clock, *time) != *time {
                    log.push((*thread, Fact::Clock(*time)));
                }
                log.push((*thread, fact.clone()));
            }
            logs.into_values().map(|(log, _)| log).collect()
        })
    }
}

#[derive(Default)]
struct Recorder {
    entries: Vec<Entry>,
    /// By thread: the context that it is opening.
    opening: BTreeMap<usize, usize>,
    /// By mutex: its context, or `None` for the table's.
    locks: BTreeMap<usize, Option<usize>>,
    /// By atomic: its context and slot.
    words: BTreeMap<usize, (usize, usize)>,
    /// By thread: the words of the slots that it has added, and neither begun to fill nor ended.
    vacant: BTreeMap<usize, Vec<usize>>,
    /// By thread, if its lease may be about to wait: the context, and the state there.
    before_wait: BTreeMap<usize, (Option<usize>, Guarded)>,
}

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
    static RECORDS_FLAGS: Cell<bool> = const { Cell::new(false) };
}

/// Has the next schedule record flags, which would double the length of most traces.
pub fn record_flags() {
    RECORDS_FLAGS.set(true);
}

fn with<R: Default>(access: impl FnOnce(&mut Recorder) -> R) -> R {
    RECORDER.with_borrow_mut(|recorder| recorder.as_mut().map(access).unwrap_or_default())
}

pub fn begin_schedule(recording: bool) {
    RECORDER.set(recording.then(Recorder::default));
    control::begin_schedule(recording.then_some(|event| with(|recorder| recorder.observe(event))));
}

pub fn end_schedule() -> Recording {
    RECORDS_FLAGS.set(false);
    Recording { entries: RECORDER.take().unwrap_or_default().entries, ..Recording::default() }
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
    with(|recorder| recorder.push(Some(context), fact));
}

/// Notes a fact that is about no context in particular.
pub fn note_all(fact: Fact) {
    with(|recorder| recorder.push(None, fact));
}

pub fn note_exit(thread: usize) {
    let entry = Entry { thread, context: None, time: control::elapsed(), fact: Fact::Exited };
    with(|recorder| recorder.entries.push(entry));
}

fn read_rows(data: &dyn Any) -> Option<Rows> {
    Rows::read(data, |native: &Watched| native.inner().number)
}

impl Recorder {
    fn push(&mut self, context: Option<usize>, fact: Fact) {
        self.entries.push(Entry { thread: me(), context, time: control::elapsed(), fact });
    }

    /// Whose lock this thread has.
    fn locked(&self) -> Option<Option<usize>> {
        self.locks.get(&control::held_lock()?).copied()
    }

    fn guarded(&self, data: &dyn Any) -> Guarded {
        let mut guarded = Guarded::read::<Watched>(data).expect("a context's lock");
        for pool in &mut guarded.pools {
            for word in pool.slots.iter_mut().map(|it| &mut it.word).chain(&mut pool.aside) {
                *word = self.words.get(word).expect("a word was made outside the lock").1;
            }
        }
        guarded
    }

    fn observe(&mut self, event: Event) {
        match event {
            Event::NewLock { lock, data } if Guarded::read::<Watched>(data).is_some() => {
                self.locks.insert(lock, Some(self.opening[&me()]));
            }
            Event::NewLock { lock, data } if read_rows(data).is_some() => {
                self.locks.insert(lock, None);
            }
            Event::Lock { lock } if self.locks.contains_key(&lock) => {
                self.push(self.locks[&lock], Fact::Lock);
            }
            Event::Unlock { lock, data } if self.locks.get(&lock) == Some(&None) => {
                self.push(None, Fact::UnlockTable(read_rows(data).expect("a table's lock")));
            }
            Event::Unlock { lock, data } if self.locks.contains_key(&lock) => {
                self.push(self.locks[&lock], Fact::Unlock(self.guarded(data)));
            }
            Event::MayWait { lock, data } if self.locks.contains_key(&lock) => {
                self.before_wait.insert(me(), (self.locks[&lock], self.guarded(data)));
            }
            Event::Wait { lock, limit } if self.locks.contains_key(&lock) => {
                self.before_wait.remove(&me());
                self.push(self.locks[&lock], Fact::Waits(limit));
            }
            // A wait that takes no time keeps the lock. It is recorded as one that lets go, and gets it back at once.
            Event::GoesOn => {
                if let Some((context, guarded)) = self.before_wait.remove(&me()) {
                    self.push(context, Fact::Unlock(guarded));
                    self.push(context, Fact::Lock);
                }
            }
            Event::Notify { signal } => match self.locked() {
                Some(context) => self.push(context, Fact::Notifies(signal)),
                None => self.push(None, Fact::NotifiesUnlocked(signal)),
            },
            // A word is an atomic that is made under a context's lock.
            Event::NewAtomic { atomic, value } => {
                if let Some(Some(context)) = self.locked() {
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
                    _ if value & !1 == 1 << 63 => Word::Held(OWNED),
                    _ => Word::Held(control::thread_named(value & !1).expect("a thread's name")),
                };
                if word == Word::Ended {
                    self.vacant.entry(me()).or_default().retain(|vacant| *vacant != atomic);
                }
                self.push(Some(context), Fact::Word { slot, word, frozen: value & 1 == 1 });
            }
            Event::Flag { flag, access, value } if RECORDS_FLAGS.get() => {
                self.push(None, Fact::Flag { flag, access, value });
            }
            _ => {}
        }
    }
}
