//! The primitives under shuttle. Each is a point where threads may switch, and reports what it did.
//!
//! Two things differ from production. Every atomic is sequentially consistent, so orderings are
//! left to loom. And the clock is a count, which a timeout or a test moves: see [`Condvar::wait`].

pub mod control;
#[path = "../../../model-loom/src/sync/sleepers.rs"]
mod sleep_check;
pub(crate) mod sleepers;
pub(crate) mod storage;

use control::{Access, Event, Signal, emit, this_thread};
use shuttle::rand::{Rng, thread_rng};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use control::now;
pub(crate) use shuttle::sync::atomic::fence;

pub(crate) struct Mutex<T> {
    inner: shuttle::sync::Mutex<T>,
    id: usize,
}

impl<T: 'static> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        let id = control::next_id();
        emit(Event::NewLock { lock: id, data: &value });
        Self { inner: shuttle::sync::Mutex::new(value), id }
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        assert!(control::held_lock().is_none(), "broke Progress: a thread took a second lock");
        self.guard(self.inner.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.inner.try_lock().ok().map(|inner| self.guard(inner))
    }

    fn guard<'a>(&'a self, inner: shuttle::sync::MutexGuard<'a, T>) -> Guard<'a, T> {
        this_thread().lock.set(Some(self.id));
        emit(Event::Lock { lock: self.id });
        Guard { mutex: self, inner: Some(inner) }
    }
}

pub(crate) struct Guard<'a, T: 'static> {
    mutex: &'a Mutex<T>,
    inner: Option<shuttle::sync::MutexGuard<'a, T>>,
}

impl<'a, T> Guard<'a, T> {
    /// Reports the end of the critical section, and hands over the guard that is to end it.
    fn leave(&mut self) -> Option<shuttle::sync::MutexGuard<'a, T>> {
        let inner = self.inner.take()?;
        sleep_check::check(&*inner);
        emit(Event::Unlock { lock: self.mutex.id, data: &*inner });
        this_thread().lock.set(None);
        Some(inner)
    }
}

const LOCKED: &str = "a guard has its lock until it is consumed";

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.inner.as_ref().expect(LOCKED)
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.inner.as_mut().expect(LOCKED)
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        drop(self.leave());
    }
}

/// A sleeper that times out this often with no notification then oversleeps by a minute. Leases that
/// deadlock would otherwise take thousands of steps to find that out.
const TIMEOUTS_TO_A_MINUTE: u32 = 8;

pub(crate) struct Condvar {
    inner: shuttle::sync::Condvar,
    pub(crate) signal: Signal,
    /// Std's mutex, which switches no thread.
    counts: std::sync::Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    notifications: u64,
    timeouts_in_a_row: u32,
}

impl Condvar {
    pub(crate) fn new() -> Self {
        let inner = shuttle::sync::Condvar::new();
        Self { inner, signal: Signal::new(), counts: Counts::default().into() }
    }

    fn counts(&self) -> std::sync::MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn notify_all(&self) {
        emit(Event::Notify { signal: self.signal });
        self.inner.notify_all();
        sleep_check::notified(self);
        let mut counts = self.counts();
        *counts = Counts { notifications: counts.notifications + 1, timeouts_in_a_row: 0 };
    }

    /// A near deadline passes at random. One beyond [`control::HORIZON`] never does, nor any once the
    /// clock is stopped, so a lost wake-up shows as a deadlock there too. Any wait may end for no reason,
    /// and a [nap](control::NAP) always does.
    pub(crate) fn wait<'a, T>(
        &self,
        mut guard: Guard<'a, T>,
        until: Option<Instant>,
    ) -> Guard<'a, T> {
        let left = until.map_or(Duration::MAX, |until| until - now());
        let horizon = if control::clock_runs() { control::HORIZON } else { control::NAP };
        let near = until.filter(|_| left < horizon);
        emit(Event::Wait { lock: guard.mutex.id, limit: left });
        let (mutex, inner) = (guard.mutex, guard.leave().expect(LOCKED));
        let notifications = self.counts().notifications;
        if thread_rng().gen_ratio(1, 16) {
            drop(inner);
        } else if let Some(until) = near {
            drop(inner);
            self.doze(notifications, until);
        } else {
            return mutex.guard(self.inner.wait(inner).unwrap_or_else(PoisonError::into_inner));
        }
        mutex.lock()
    }

    /// Lets other threads run for a few turns, and then times out unless one of them has notified.
    fn doze(&self, notifications: u64, until: Instant) {
        let is_notified = || self.counts().notifications != notifications;
        let turns = [0, 1, 4, 16][thread_rng().gen_range(0..4)];
        (0..turns).take_while(|_| !is_notified()).for_each(|_| shuttle::thread::yield_now());
        if !is_notified() {
            let (left, mut counts) = (until.saturating_duration_since(now()), self.counts());
            control::advance_clock(left);
            counts.timeouts_in_a_row += u32::from(left >= control::NAP);
            if counts.timeouts_in_a_row == TIMEOUTS_TO_A_MINUTE {
                counts.timeouts_in_a_row = 0;
                control::advance_clock(Duration::from_secs(60));
            }
        }
    }
}

pub(crate) struct AtomicBool {
    inner: shuttle::sync::atomic::AtomicBool,
    id: usize,
}

impl AtomicBool {
    pub(crate) fn new(value: bool) -> Self {
        let id = control::next_id();
        emit(Event::Flag { flag: id, access: Access::New, value });
        Self { inner: value.into(), id }
    }

    pub(crate) fn store(&self, value: bool, order: Ordering) {
        self.inner.store(value, order);
        emit(Event::Flag { flag: self.id, access: Access::Write, value });
    }

    pub(crate) fn load(&self, order: Ordering) -> bool {
        let value = self.inner.load(order);
        emit(Event::Flag { flag: self.id, access: Access::Read, value });
        value
    }
}

pub(crate) struct AtomicU64 {
    inner: shuttle::sync::atomic::AtomicU64,
    id: usize,
}

/// Forwards read-modify-writes, and reports each one's result.
macro_rules! forward {
    ($($method:ident),*) => {$(
        #[allow(dead_code, reason = "a planted bug may use an operation that the core does not")]
        pub(crate) fn $method(&self, operand: u64, order: Ordering) -> u64 {
            self.wrote(self.inner.$method(operand, order))
        }
    )*};
}

impl AtomicU64 {
    pub(crate) fn new(value: u64) -> Self {
        let id = control::next_id();
        emit(Event::NewAtomic { atomic: id, value });
        Self { inner: shuttle::sync::atomic::AtomicU64::new(value), id }
    }

    forward!(swap, fetch_or, fetch_and, fetch_add);

    #[allow(dead_code, reason = "as for the operations above")]
    pub(crate) fn store(&self, value: u64, order: Ordering) {
        self.swap(value, order);
    }

    pub(crate) fn compare_exchange(
        &self,
        current: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        self.inner.compare_exchange(current, new, success, failure).map(|old| self.wrote(old))
    }

    pub(crate) fn load(&self, order: Ordering) -> u64 {
        if sleep_check::is_checking() || control::note_probed(self.id) {
            self.value()
        } else {
            self.inner.load(order)
        }
    }

    /// Shuttle switches before an operation, so no thread has run since this write.
    fn wrote(&self, old: u64) -> u64 {
        emit(Event::Write { atomic: self.id, value: self.value() });
        old
    }

    fn value(&self) -> u64 {
        // SAFETY: one thread runs at a time, and the value steers no thread of the test.
        unsafe { self.inner.raw_load() }
    }
}

/// Shuttle's own `Arc` is std's, which never switches threads.
pub(crate) struct Counted<T>(Arc<T>);

impl<T> Counted<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for Counted<T> {
    fn clone(&self) -> Self {
        shuttle::thread::sleep(Duration::ZERO);
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Counted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        shuttle::thread::sleep(Duration::ZERO);
    }
}
/// Shuttle cannot see a data race, so this is a plain cell.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}
