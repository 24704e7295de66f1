//! The platform and library under every model's checker, with knobs for what can go wrong.

use leasehold_model::control::{AtomicU64, holds_lock, note, thread_name};
use leasehold_model::{Backend, Native, Sharing, Stream, StreamId};
use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// Fails the model if the running thread has one of the core's locks.
pub fn assert_unlocked() {
    assert!(!holds_lock(), "broke Progress: a user's code ran under a lock");
}

thread_local! {
    // std's: each model has an OS thread of its own, which runs all of its threads.
    static SHARING: Cell<Sharing> = const { Cell::new(Sharing::new()) };
}

/// Sets what the library declares in this model. Call it before the first lease.
pub fn declare(sharing: Sharing) {
    SHARING.set(sharing);
}

/// A stream, known by its number.
#[derive(Clone, Copy, Debug)]
pub struct Queue(pub usize);

impl Queue {
    /// The number of a stream that counts as gone as soon as it has been used.
    pub const GONE: usize = usize::MAX;
}

impl Stream for Queue {
    fn id(&self) -> StreamId {
        StreamId::Pinned(self.0)
    }

    fn watch(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        (self.0 == Self::GONE).then(|| Weak::<()>::new() as _)
    }
}

/// A key that must not be cloned or dropped under a lock.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Key(pub usize);

impl Clone for Key {
    fn clone(&self) -> Self {
        assert_unlocked();
        Self(self.0)
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        assert_unlocked();
    }
}

/// The device is out of memory. Like a key, this must not be cloned or dropped under a lock.
#[derive(Debug, PartialEq, Eq)]
pub struct DeviceError;

impl Clone for DeviceError {
    fn clone(&self) -> Self {
        assert_unlocked();
        Self
    }
}

impl Drop for DeviceError {
    fn drop(&mut self) {
        assert_unlocked();
    }
}

impl fmt::Display for DeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("out of memory")
    }
}

/// A native context, its one library, and a handle of that library. Clones share their knobs.
#[derive(Clone, Default)]
pub struct Device(Rc<Knobs>);

// SAFETY: one OS thread runs all the threads of a model.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

/// What a model can set and read. loom sees none of it, so it orders nothing for the core.
#[derive(Default)]
pub struct Knobs {
    /// How many of the next creates fail for lack of memory.
    pub failing_creates: Cell<usize>,
    /// How many of the next calls of `has_room` answer `false`.
    pub shortages: Cell<usize>,
    /// Whether the release fails.
    pub failing_release: Cell<bool>,
    /// The thread that made each salvage.
    pub salvagers: RefCell<Vec<&'static str>>,
    during_create: Cell<Option<Box<dyn FnOnce()>>>,
    during_destroy: Cell<Option<Box<dyn FnOnce()>>>,
    /// The handles that have been created, and whose end has not returned.
    handles: Cell<u64>,
    /// From `race_for_handles`.
    handles_pulse: OnceCell<AtomicU64>,
    released: Cell<bool>,
    watched: Option<Watched>,
}

struct Watched {
    owner: Weak<()>,
    /// loom cannot see the owner's count, so it switches threads at this instead.
    pulse: AtomicU64,
}

/// The user's reference to a watched device.
pub struct Owner {
    device: Device,
    _alive: Arc<()>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.device.pulse();
        note("drops the context");
    }
}

impl Device {
    pub(crate) fn watched() -> (Self, Owner) {
        let alive = Arc::new(());
        let watched = Some(Watched { owner: Arc::downgrade(&alive), pulse: AtomicU64::new(0) });
        let device = Self(Rc::new(Knobs { watched, ..Knobs::default() }));
        (device.clone(), Owner { device, _alive: alive })
    }

    /// Has the next create last until `during` has returned.
    pub fn during_next_create(&self, during: impl FnOnce() + 'static) {
        self.during_create.set(Some(Box::new(during)));
    }

    /// Has the next destroy last until `during` has returned.
    pub fn during_next_destroy(&self, during: impl FnOnce() + 'static) {
        self.during_destroy.set(Some(Box::new(during)));
    }

    /// Has loom try each call of [`handles`](Self::handles) both before and after the end of each handle.
    /// Otherwise it takes the two for unrelated, and tries one order.
    pub fn race_for_handles(&self) {
        self.handles_pulse.get_or_init(|| AtomicU64::new(0));
    }

    /// How many handles exist, or are still being destroyed or abandoned.
    pub fn handles(&self) -> u64 {
        if let Some(pulse) = self.handles_pulse.get() {
            // Relaxed: it must order nothing, or it would hide the core's mistakes.
            pulse.fetch_add(1, Relaxed);
        }
        self.handles.get()
    }

    fn end_handle(&self) {
        self.handles.set(self.handles() - 1);
    }

    fn pulse(&self) {
        if let Some(watched) = &self.watched {
            // Relaxed: it must order nothing, or it would hide the core's mistakes.
            watched.pulse.fetch_add(1, Relaxed);
        }
    }

    /// The middle of a call that needs the context.
    fn touch(&self) {
        self.pulse();
        let dropped = self.watched.as_ref().is_some_and(|it| it.owner.strong_count() == 0);
        assert!(!dropped, "broke Identity: a call was made in a context that its user had dropped");
        assert!(!self.released.get(), "broke Owned: a call was made in a released context");
    }
}

impl Deref for Device {
    type Target = Knobs;

    fn deref(&self) -> &Knobs {
        &self.0
    }
}

/// Lowers `count`, and says whether it was above zero.
fn count_down(count: &Cell<usize>) -> bool {
    count.replace(count.get().saturating_sub(1)) > 0
}

impl Native for Device {
    type Error = DeviceError;

    fn release(&self) -> Result<(), DeviceError> {
        self.touch();
        self.released.set(true);
        if self.failing_release.get() { Err(DeviceError) } else { Ok(()) }
    }

    fn is_alive(&self) -> bool {
        self.touch();
        true
    }

    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.watched.as_ref().map(|watched| Weak::clone(&watched.owner) as _)
    }
}

impl Backend for Device {
    const NAME: &'static str = "device";
    type Native = Self;
    type Key = Key;
    type Handle = Self;
    type Stream = Queue;

    fn sharing(_: &Key) -> Sharing {
        SHARING.get()
    }

    fn create(device: &Self, _: &Key) -> Result<Self, DeviceError> {
        let fails = count_down(&device.failing_creates);
        if let Some(during) = device.during_create.take() {
            during();
        }
        if fails {
            note("create fails");
            return Err(DeviceError);
        }
        device.handles.set(device.handles.get() + 1);
        Ok(device.clone())
    }

    fn has_room(device: &Self, _: usize, _: usize) -> bool {
        assert_unlocked();
        !count_down(&device.shortages)
    }

    fn explain_out_of_memory(_: &Self, _: &mut DeviceError, _: &dyn Fn() -> usize) -> bool {
        assert_unlocked();
        true
    }

    fn destroy(device: &Self, _: Self) -> Result<(), DeviceError> {
        device.touch();
        if let Some(during) = device.during_destroy.take() {
            during();
        }
        device.end_handle();
        Ok(())
    }

    fn abandon(handle: Self) {
        handle.end_handle();
    }

    fn salvage(handle: Self) {
        handle.pulse();
        handle.end_handle();
        handle.salvagers.borrow_mut().push(thread_name());
        note("salvage returns");
    }
}
