//! Atomics, guarded against two faults of loom 0.7.
//!
//! - **Missed interleavings.** loom orders a write against only the latest load, so a thread's own
//!   load can hide another's. Here each access to a *mixed* atomic, one that is both loaded and
//!   written, follows a relaxed read-modify-write of a shadow, and loom tries every order of those.
//! - **False alarms** when a store races a read-modify-write. No type here has both.
//!
//! A shadow on a flag that is only ever loaded would order all loads against each other for
//! nothing. So an atomic starts unguarded, and a model that turns out to mix one is run again.

use super::journal::{Action, record};
use super::thread::step;
use super::{Canary, sleepers};
use loom::sync::atomic as checked;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::atomic::Ordering::{self, Relaxed};

/// The line that makes an atomic, which names it from one execution to the next.
type Origin = &'static Location<'static>;

thread_local! {
    static GUARDED: RefCell<Vec<Origin>> = const { RefCell::new(Vec::new()) };
    static MIXED_UNGUARDED: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// Call this between executions. On `true` an atomic was mixed without its guard, which it has from
/// now on, and the exploration must start again.
#[must_use]
pub fn guard_mixed_atomics() -> bool {
    let mixed = MIXED_UNGUARDED.take();
    GUARDED.with_borrow_mut(|guarded| guarded.extend(mixed));
    mixed.is_some()
}

#[derive(Debug)]
struct Watch {
    origin: Origin,
    shadow: Option<checked::AtomicBool>,
    loaded: Cell<bool>,
    written: Cell<bool>,
    canary: Canary,
}

// SAFETY: one OS thread runs all the threads of a model.
unsafe impl Sync for Watch {}

impl Watch {
    #[track_caller]
    fn new() -> Self {
        let origin = Location::caller();
        let guarded = GUARDED.with_borrow(|guarded| guarded.contains(&origin));
        let shadow = guarded.then(checked::AtomicBool::default);
        let (loaded, written) = Default::default();
        Self { origin, shadow, loaded, written, canary: Canary::new() }
    }

    /// Comes before each access; `kind` is `loaded` or `written`.
    #[track_caller]
    fn announce(&self, kind: &Cell<bool>) {
        self.canary.check();
        kind.set(true);
        if let Some(shadow) = &self.shadow {
            // Relaxed: it must order nothing, or it would hide the core's mistakes.
            step(|| shadow.swap(true, Relaxed));
        } else if self.loaded.get() && self.written.get() {
            MIXED_UNGUARDED.set(Some(self.origin));
        }
    }

    /// Loads. loom may answer with any value that the memory model allows, stale ones included.
    #[track_caller]
    fn load<T: Copy + Into<u64>>(&self, load: impl FnOnce() -> T) -> T {
        self.announce(&self.loaded);
        let value = step(load);
        self.canary.check();
        record(Action::Atomic { read: Some(value.into()), wrote: false });
        value
    }

    #[track_caller]
    fn write<R>(&self, write: impl FnOnce() -> R) -> R {
        self.announce(&self.written);
        let result = if self.shadow.is_some() {
            // The shadow was this write's chance to switch threads; a second adds only repeats.
            loom::stop_exploring();
            let result = step(write);
            loom::explore();
            result
        } else {
            step(write)
        };
        self.canary.check();
        result
    }
}

/// A word that is written by read-modify-writes alone. The methods are std's.
#[derive(Debug)]
pub struct AtomicU64(checked::AtomicU64, Watch, Latest);

/// A copy of a word's latest value, which can be read without loom's knowledge.
#[derive(Debug)]
struct Latest(Cell<u64>);

// SAFETY: one OS thread runs all the threads of a model.
unsafe impl Sync for Latest {}

#[expect(missing_docs)]
impl AtomicU64 {
    #[track_caller]
    pub fn new(value: u64) -> Self {
        Self(checked::AtomicU64::new(value), Watch::new(), Latest(value.into()))
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> u64 {
        if sleepers::is_checking() { self.2.0.get() } else { self.1.load(|| self.0.load(order)) }
    }

    #[track_caller]
    pub fn swap(&self, value: u64, order: Ordering) -> u64 {
        self.update(|| self.0.swap(value, order), |_| value)
    }

    /// loom raises false alarms when a plain store races a read-modify-write.
    #[track_caller]
    pub fn store(&self, value: u64, order: Ordering) {
        self.swap(value, order);
    }

    #[track_caller]
    pub fn fetch_or(&self, bits: u64, order: Ordering) -> u64 {
        self.update(|| self.0.fetch_or(bits, order), |old| old | bits)
    }

    #[track_caller]
    pub fn fetch_add(&self, amount: u64, order: Ordering) -> u64 {
        self.update(|| self.0.fetch_add(amount, order), |old| old.wrapping_add(amount))
    }

    #[track_caller]
    pub fn compare_exchange(
        &self,
        expected: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        let result = self.1.write(|| self.0.compare_exchange(expected, new, success, failure));
        let (Ok(read) | Err(read)) = result;
        if result.is_ok() {
            self.2.0.set(new);
        }
        record(Action::Atomic { read: Some(read), wrote: result.is_ok() });
        result
    }

    #[track_caller]
    fn update(&self, update: impl FnOnce() -> u64, written: impl FnOnce(u64) -> u64) -> u64 {
        let read = self.1.write(update);
        self.2.0.set(written(read));
        record(Action::Atomic { read: Some(read), wrote: true });
        read
    }
}

/// A flag that is loaded and stored. The methods are std's.
///
/// Until it is mixed, every load gives the first value and no store is ever read, so loom is
/// not told of either.
#[derive(Debug)]
pub struct AtomicBool {
    plain: std::sync::atomic::AtomicBool,
    mixed: Option<checked::AtomicBool>,
    watch: Watch,
}

#[expect(missing_docs)]
impl AtomicBool {
    #[track_caller]
    pub fn new(value: bool) -> Self {
        let watch = Watch::new();
        let mixed = watch.shadow.is_some().then(|| checked::AtomicBool::new(value));
        Self { mixed, watch, plain: value.into() }
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> bool {
        match &self.mixed {
            Some(flag) => self.watch.load(|| flag.load(order)),
            None => {
                self.watch.announce(&self.watch.loaded);
                self.plain.load(order)
            }
        }
    }

    #[track_caller]
    pub fn store(&self, value: bool, order: Ordering) {
        match &self.mixed {
            Some(flag) => {
                self.watch.write(|| flag.store(value, order));
                record(Action::Atomic { read: None, wrote: true });
            }
            None => {
                self.watch.announce(&self.watch.written);
                self.plain.store(value, order);
            }
        }
    }
}
