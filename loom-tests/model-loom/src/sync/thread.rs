//! Threads, their storage and their destructors.
//!
//! loom runs two keys' destructors in no repeatable order, so there is one key. Its destructor
//! runs a list, newest first, as std does on Linux. The core's exit hook is one item in that list.

use super::journal::{Action, note, record, waits};
use crate::thread::Local;
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release};

struct Storage {
    name: &'static str,
    local: Local,
    armed: Cell<bool>,
    destructors: RefCell<Vec<Box<dyn FnOnce()>>>,
    after_lock: Cell<Option<Box<dyn FnOnce()>>>,
    before_notify: Cell<Option<Box<dyn FnOnce()>>>,
}

thread_local! {
    // loom's key cannot be read during its destructor. This one, std's, is shared by all the
    // threads of a model, so `step` puts it right after each switch.
    static CURRENT: RefCell<Option<Rc<Storage>>> = const { RefCell::new(None) };
    /// The threads inside `await_wait`, each with the name that it waits for.
    static WATCHERS: RefCell<Vec<(&'static str, loom::thread::Thread)>> =
        const { RefCell::new(Vec::new()) };
}

loom::thread_local! {
    static KEY: OnceCell<Exit> = OnceCell::new();
}

fn current() -> Rc<Storage> {
    CURRENT.with_borrow(Clone::clone).expect("the core was called outside a `control::Thread`")
}

/// Runs a loom operation, during which other threads may run.
#[track_caller]
pub(super) fn step<R>(operation: impl FnOnce() -> R) -> R {
    record(Action::Arrive);
    let me = current();
    let result = operation();
    CURRENT.set(Some(me));
    result
}

pub(crate) fn with_local<R>(access: impl FnOnce(&Local) -> R) -> R {
    access(&current().local)
}

pub(crate) fn arm_thread_exit() {
    if !current().armed.replace(true) {
        at_exit(|| with_local(Local::exit));
    }
}

/// Plays a thread-local of the user's. Registered before the thread's first lease, `destructor`
/// runs after the core's own; registered later, it runs before.
pub fn at_exit(destructor: impl FnOnce() + 'static) {
    current().destructors.borrow_mut().push(Box::new(destructor));
}

/// Has the running thread call `action` as soon as it has next taken a lock.
pub fn after_next_lock(action: impl FnOnce() + 'static) {
    current().after_lock.set(Some(Box::new(action)));
}

pub(super) fn announce_lock() {
    if let Some(action) = current().after_lock.take() {
        action();
    }
}

/// Has the running thread call `action` when it is next about to notify a condition variable.
pub fn before_next_notify(action: impl FnOnce() + 'static) {
    current().before_notify.set(Some(Box::new(action)));
}

pub(super) fn announce_notify() {
    if let Some(action) = current().before_notify.take() {
        action();
    }
}

/// The name of the running thread; empty between threads.
#[must_use]
pub fn thread_name() -> &'static str {
    CURRENT.with_borrow(|current| current.as_ref().map_or("", |storage| storage.name))
}

/// Blocks until `thread` has begun to wait on a condition variable, so that a model can start from
/// a queue in a known order.
pub fn await_wait(thread: &'static str) {
    await_waits(thread, 1);
}

/// The same for its wait number `count`, counted from one.
pub fn await_waits(thread: &'static str, count: usize) {
    while waits(thread) < count {
        WATCHERS.with_borrow_mut(|watchers| watchers.push((thread, loom::thread::current())));
        step(loom::thread::park);
    }
}

/// Wakes whoever is in `await_wait` for the running thread.
pub(super) fn announce_wait() {
    WATCHERS.with_borrow_mut(|watchers| {
        let mine = watchers.extract_if(.., |(watched, _)| *watched == thread_name());
        mine.for_each(|(_, watcher)| watcher.unpark());
    });
}

/// A thread that has not started yet. A clone is the same thread, for use with `earlier`.
#[derive(Clone)]
pub struct Thread(Rc<Storage>);

impl Thread {
    /// A thread with empty storage.
    #[must_use]
    pub fn new(name: &'static str) -> Self {
        let (armed, destructors, after_lock, before_notify) = Default::default();
        let local = Local::new();
        Self(Rc::new(Storage { name, local, armed, destructors, after_lock, before_notify }))
    }

    /// Runs `past` now, with this thread's storage. It sets the stage, at no cost in executions.
    pub fn earlier<R>(&self, past: impl FnOnce() -> R) -> R {
        let caller = CURRENT.replace(Some(Rc::clone(&self.0)));
        let result = past();
        CURRENT.set(caller);
        result
    }

    /// Starts the thread, which runs `body` and then its destructors.
    pub fn spawn(self, body: impl FnOnce() + 'static) -> JoinHandle {
        let end = Rc::new(End::default());
        let handle = JoinHandle(Rc::clone(&end));
        record(Action::Spawn);
        loom::thread::spawn(move || self.run(Some(end), body));
        handle
    }

    /// Becomes the model's first thread.
    pub fn run_as_main(self, body: impl FnOnce()) {
        self.run(None, body);
    }

    fn run(self, end: Option<Rc<End>>, body: impl FnOnce()) {
        CURRENT.set(Some(self.0));
        KEY.with(|key| assert!(key.set(Exit(end)).is_ok(), "a loom thread runs one `Thread`"));
        body();
    }
}

/// The value of the one key. No switch comes between the end of a body and its drop.
struct Exit(Option<Rc<End>>);

impl Drop for Exit {
    fn drop(&mut self) {
        let me = current();
        if !me.destructors.borrow().is_empty() {
            note("exits: destructors begin");
        }
        // The borrow ends first: a destructor may register another.
        let newest = || me.destructors.borrow_mut().pop();
        std::iter::from_fn(newest).for_each(|destructor| destructor());
        // With no handle left, nobody can join, and loom need not order anything.
        if let Some(end) = self.0.take().filter(|end| Rc::strong_count(end) > 1) {
            end.announce();
        }
        note("has ended");
        CURRENT.set(None);
    }
}

#[derive(Default)]
struct End {
    /// Carries the thread's history to its joiner.
    history: loom::sync::atomic::AtomicBool,
    /// Hidden from loom, which has no need to try a join on both sides of the end.
    reached: Cell<bool>,
    joiner: Cell<Option<loom::thread::Thread>>,
}

impl End {
    fn announce(&self) {
        // Release: publishes all that the thread did to `join`.
        step(|| self.history.swap(true, Release));
        self.reached.set(true);
        if let Some(joiner) = self.joiner.take() {
            joiner.unpark();
        }
    }
}

/// Can wait for a thread. A model ends only when all its threads have, joined or not.
pub struct JoinHandle(Rc<End>);

impl JoinHandle {
    /// Waits for the thread and, unlike loom's own `join`, for its destructors.
    pub fn join(self) {
        while !self.0.reached.get() {
            self.0.joiner.set(Some(loom::thread::current()));
            step(loom::thread::park);
        }
        // Acquire: pairs with `announce`.
        step(|| self.0.history.swap(true, Acquire));
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Thread").field(&self.0.name).finish()
    }
}

impl fmt::Debug for JoinHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
