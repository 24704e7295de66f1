//! What happened in the current execution, in order.

use super::thread::thread_name;
use std::cell::RefCell;
use std::panic::Location;

/// One thing that a thread did.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// The thread's name.
    pub thread: &'static str,
    /// What it did.
    pub action: Action,
    /// The source line that did it.
    pub place: &'static Location<'static>,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Came to a point where loom may switch threads.
    Arrive,
    /// Started a thread.
    Spawn,
    /// Took a lock.
    Lock,
    /// Dropped a lock.
    Unlock,
    /// Dropped a lock to wait on a condition variable.
    Wait,
    /// Notified a condition variable.
    Notify,
    /// Reached into an `UnsafeCell`.
    Touch,
    /// Dropped the `UnsafeCell` that was made at the event's place.
    Free,
    /// Used an atomic.
    Atomic {
        /// The value it read, unless it only stored.
        read: Option<u64>,
        /// Whether it wrote.
        wrote: bool,
    },
    /// Anything else, in words.
    Note(&'static str),
}

thread_local! {
    // std's: one OS thread runs all the threads of a model.
    static JOURNAL: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) };
}

#[track_caller]
pub(super) fn record(action: Action) {
    record_at(action, Location::caller());
}

pub(super) fn record_at(action: Action, place: &'static Location<'static>) {
    let event = Event { thread: thread_name(), action, place };
    JOURNAL.with_borrow_mut(|journal| journal.push(event));
}

/// Adds a line of the model's own.
#[track_caller]
pub fn note(words: &'static str) {
    record(Action::Note(words));
}

/// Whether `thread` has begun to wait on a condition variable in this execution.
#[must_use]
pub fn has_waited(thread: &str) -> bool {
    waits(thread) > 0
}

/// How many times it has.
#[must_use]
pub fn waits(thread: &str) -> usize {
    let is_wait = |event: &&Event| event.action == Action::Wait && event.thread == thread;
    JOURNAL.with_borrow(|journal| journal.iter().filter(is_wait).count())
}

/// Whether the running thread has one of the core's locks.
#[must_use]
pub fn holds_lock() -> bool {
    JOURNAL.with_borrow(|journal| {
        let mine = journal.iter().rev().filter(|event| event.thread == thread_name());
        let mut actions = mine.map(|event| event.action);
        actions.find(|action| matches!(action, Action::Lock | Action::Unlock)) == Some(Action::Lock)
    })
}

/// Empties the journal, and shows `read` what was in it.
pub fn take_journal<R>(read: impl FnOnce(&[Event]) -> R) -> R {
    let mut events = JOURNAL.take();
    let result = read(&events);
    events.clear();
    JOURNAL.set(events);
    result
}
