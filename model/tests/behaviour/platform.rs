//! A platform that writes down each call it gets.

use crate::queue::Queue;
use leasehold_model::{Backend, Native, Prepare, Sharing};
use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

pub const FULL: &str = "out of memory";

/// Handles are numbered from zero in each device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Create(u32),
    Rebind(u32),
    Reset(u32),
    Destroy(u32),
    Abandon(u32),
    Callback(u32),
    Release,
    ParentDropped,
}

#[derive(Clone, Debug, Default)]
pub struct Log(Arc<Mutex<Vec<Event>>>);

impl Log {
    pub fn push(&self, event: Event) {
        self.0.lock().unwrap().push(event);
    }

    /// The events since the last call.
    pub fn take(&self) -> Vec<Event> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Runs a closure when it is dropped.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

impl OnDrop {
    pub fn new(action: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Panics without printing.
pub fn unwind(payload: impl Any + Send) -> ! {
    std::panic::resume_unwind(Box::new(payload))
}

// Every atomic in these tests is SeqCst, so that none needs an argument.
#[derive(Debug, Default)]
pub struct Device {
    pub log: Log,
    pub enter_fails: AtomicBool,
    pub enter_panics: AtomicBool,
    pub is_alive_panics: AtomicBool,
    pub abandon_panics: AtomicBool,
    /// A create would eat into the reserve.
    pub no_room: AtomicBool,
    /// Creates fail for lack of memory.
    pub full: AtomicBool,
    /// The reserve that `has_room` was last given.
    pub reserve: AtomicUsize,
    owner: Option<Weak<u8>>,
    created: AtomicU32,
}

impl Device {
    /// A device that dies with `owner`.
    pub fn owned_by(owner: &Arc<u8>) -> Self {
        Self { owner: Some(Arc::downgrade(owner)), ..Self::default() }
    }
}

impl Native for Device {
    type Error = &'static str;

    fn release(&self) -> Result<(), &'static str> {
        self.log.push(Event::Release);
        Ok(())
    }

    fn enter(&self) -> Result<(), &'static str> {
        if self.enter_panics.load(SeqCst) {
            unwind("in enter");
        }
        if self.enter_fails.load(SeqCst) { Err("cannot enter") } else { Ok(()) }
    }

    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.owner.clone().map(|owner| owner as _)
    }

    fn is_alive(&self) -> bool {
        !self.is_alive_panics.load(SeqCst) || unwind("in is_alive")
    }
}

/// Keys whose sizes end in the same digit have the same hash.
#[derive(Clone, Default)]
pub struct Key {
    pub size: u32,
    /// Runs whenever this key is compared.
    pub on_eq: Option<Arc<dyn Fn() + Send + Sync>>,
    /// Dropped with the last clone of this key.
    pub _payload: Option<Arc<OnDrop>>,
}

impl Key {
    pub fn of(size: u32) -> Self {
        Self { size, ..Self::default() }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.on_eq.iter().chain(&other.on_eq).for_each(|hook| hook());
        self.size == other.size
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.size % 10).hash(state);
    }
}

pub struct Handle {
    pub number: u32,
    pub size: u32,
    log: Log,
    abandon_panics: bool,
}

/// Two libraries with one handle type. The solver's create can starve.
pub struct Library<const SOLVER: bool>;

impl<const SOLVER: bool> Backend for Library<SOLVER> {
    const NAME: &'static str = if SOLVER { "solver" } else { "blas" };
    type Native = Device;
    type Key = Key;
    type Handle = Handle;
    type Stream = Queue;

    fn create(device: &Device, key: &Key) -> Result<Handle, &'static str> {
        if device.full.load(SeqCst) {
            return Err(FULL);
        }
        let number = device.created.fetch_add(1, SeqCst);
        device.log.push(Event::Create(number));
        let abandon_panics = device.abandon_panics.load(SeqCst);
        Ok(Handle { number, size: key.size, log: device.log.clone(), abandon_panics })
    }

    fn sharing(_: &Key) -> Sharing {
        Sharing::new().create_starves(SOLVER)
    }

    fn has_room(device: &Device, _: usize, reserve: usize) -> bool {
        device.reserve.store(reserve, SeqCst);
        !device.no_room.load(SeqCst)
    }

    fn explain_out_of_memory(_: &Device, error: &mut &'static str, _: &dyn Fn() -> usize) -> bool {
        *error == FULL
    }

    fn prepare(
        device: &Device,
        handle: &mut Handle,
        _: &Queue,
        needs: Prepare,
    ) -> Result<(), &'static str> {
        assert!(needs.rebind || needs.reset, "a prepare with nothing to do");
        if needs.rebind {
            device.log.push(Event::Rebind(handle.number));
        }
        if needs.reset {
            device.log.push(Event::Reset(handle.number));
        }
        Ok(())
    }

    fn destroy(device: &Device, handle: Handle) -> Result<(), &'static str> {
        device.log.push(Event::Destroy(handle.number));
        Ok(())
    }

    fn abandon(handle: Handle) {
        handle.log.push(Event::Abandon(handle.number));
        if handle.abandon_panics {
            unwind("in abandon");
        }
    }
}
