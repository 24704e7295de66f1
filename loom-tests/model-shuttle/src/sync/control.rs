//! What a shuttle test can ask of the facade. Threads are named by shuttle's task numbers.
//!
//! All threads of a schedule share one OS thread, so std's thread-locals are global to a schedule.

use crate::thread::Local;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use crate::observe::{
    Guarded, Lane, LaneName, Listed, Pool, PoolName, Rows, Slot, Waiter, unlist,
};

/// A timeout longer than this never expires; a shorter one expires at random.
pub const HORIZON: Duration = Duration::from_secs(24 * 60 * 60);

/// A wait that is shorter than this is a nap, from which the sleeper does not expect to be woken.
pub const NAP: Duration = Duration::from_millis(1);

/// Something that the current thread has just done to a primitive.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields name the primitive and give its contents")]
pub enum Event<'a> {
    /// It made a mutex.
    NewLock { lock: usize, data: &'a dyn Any },
    /// It took a mutex, or came back from a wait.
    Lock { lock: usize },
    /// It is about to let go of a mutex, or to wait.
    Unlock { lock: usize, data: &'a dyn Any },
    /// It is about to wait for at most `limit`, and to let go of a mutex meanwhile.
    Wait { lock: usize, limit: Duration },
    /// It is a lease that is about to wait in a queue, unless the time for that has passed already.
    MayWait { lock: usize, data: &'a dyn Any },
    /// It has done that, or not.
    GoesOn,
    /// It is about to wake all that sleep on a condition variable.
    Notify { signal: Signal },
    /// It made a 64-bit atomic.
    NewAtomic { atomic: usize, value: u64 },
    /// It wrote to a 64-bit atomic, perhaps the value that was there.
    Write { atomic: usize, value: u64 },
    /// It made, read or wrote an atomic truth value.
    Flag { flag: usize, access: Access, value: bool },
}

/// What a thread does to a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Access {
    New,
    Read,
    Write,
}

/// Names a condition variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    id: usize,
    /// The thread that made it.
    pub maker: usize,
}

impl Signal {
    pub(super) fn new() -> Self {
        Self { id: next_id(), maker: shuttle::current::me().into() }
    }
}

/// How far a thread is with the core's exit hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The hook has not begun.
    Ahead,
    /// The thread is inside the hook.
    Running,
    /// The hook has returned.
    Past,
}

pub(super) struct Thread {
    /// Never dropped, as in production: what the exit hook leaves is a leak.
    pub(super) local: ManuallyDrop<Local>,
    pub(super) lock: Cell<Option<usize>>,
    pub(super) exit: Cell<Exit>,
}

thread_local! {
    static THREADS: RefCell<Vec<Rc<Thread>>> = const { RefCell::new(Vec::new()) };
    static OBSERVER: Cell<Option<fn(Event)>> = const { Cell::new(None) };
    static PROBED: RefCell<Option<Vec<usize>>> = const { RefCell::new(None) };
    static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static STOPPED: Cell<bool> = const { Cell::new(false) };
    static NEXT_ID: Cell<usize> = const { Cell::new(0) };
}

/// Call this first in each schedule. `observer` must not switch threads.
pub fn begin_schedule(observer: Option<fn(Event)>) {
    THREADS.take();
    NEXT_ID.set(0);
    ELAPSED.take();
    STOPPED.take();
    OBSERVER.set(observer);
}

pub(crate) fn now() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + elapsed()
}

/// The time since the schedule began.
pub fn elapsed() -> Duration {
    ELAPSED.get()
}

/// Keeps the clock where it is for the rest of the schedule, so that no wait times out.
pub fn stop_clock() {
    STOPPED.set(true);
}

pub(super) fn clock_runs() -> bool {
    !STOPPED.get()
}

/// Moves the clock on, as a slow call would, unless it is stopped. It wakes nobody.
pub fn advance_clock(time: Duration) {
    if clock_runs() {
        ELAPSED.set(elapsed() + time);
    }
}

/// The mutex that the current thread holds.
pub fn held_lock() -> Option<usize> {
    this_thread().lock.get()
}

/// How far the current thread is with its exit.
pub fn exit() -> Exit {
    this_thread().exit.get()
}

/// The thread that the core knows by these bits.
pub fn thread_named(bits: u64) -> Option<usize> {
    THREADS.with_borrow(|threads| threads.iter().position(|it| it.local.id.get().bits() == bits))
}

pub(super) fn this_thread() -> Rc<Thread> {
    let task = usize::from(shuttle::current::me());
    THREADS.with_borrow_mut(|threads| {
        while threads.len() <= task {
            let local = ManuallyDrop::new(Local::new());
            threads.push(Rc::new(Thread { local, lock: None.into(), exit: Exit::Ahead.into() }));
        }
        Rc::clone(&threads[task])
    })
}

pub(super) fn next_id() -> usize {
    NEXT_ID.replace(NEXT_ID.get() + 1)
}

pub(super) fn emit(event: Event) {
    if let Some(observer) = OBSERVER.get() {
        observer(event);
    }
}

/// Reports nothing more in this schedule.
pub(crate) fn stop_observing() {
    OBSERVER.take();
}

/// Names the 64-bit atomics that `read` loads. Those loads switch no thread.
pub(crate) fn probe(read: impl FnOnce()) -> Vec<usize> {
    PROBED.set(Some(Vec::new()));
    read();
    PROBED.take().unwrap_or_default()
}

/// Whether this load is part of a [`probe`].
pub(super) fn note_probed(atomic: usize) -> bool {
    PROBED.with_borrow_mut(|probed| probed.as_mut().map(|probed| probed.push(atomic)).is_some())
}
