//! A checked context, and ways to bring other threads to a known point.

pub use crate::platform::Event::*;
pub use crate::platform::{Device, Event, Key, Library, OnDrop, unwind};
pub use crate::queue::Queue::{self, Default as MAIN};
pub use leasehold_model::testing::{Call, Checked, CheckedLease, Checker, Failure, Fault};
pub use leasehold_model::{Config, Context, Error, Identity, Ownership, Policy, Table};
pub use std::sync::atomic::Ordering::SeqCst;
pub use std::sync::{Arc, mpsc};
pub use std::time::{Duration, Instant};

use crate::platform::FULL;
use leasehold_model::{CloseToken, Request};
use std::sync::{Barrier, Mutex};

pub type Blas = Checked<Library<false>>;
pub type Solver = Checked<Library<true>>;
pub type Lease = CheckedLease<Library<false>>;
pub type Refusal = Error<Failure<&'static str>>;
pub type Outcome<T = ()> = Result<T, Refusal>;

pub const INJECTED: Refusal = Error::Vendor(Failure::Injected);
pub const OUT_OF_MEMORY: Refusal = Error::Vendor(Failure::Inner(FULL));
pub const FIRST_LIFE: Identity = Identity { address: 0x1000, life: 1 };
/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn panicked(message: &str) -> Refusal {
    Error::Panicked { message: message.to_owned() }
}

/// Each fault, and the error that reports it.
pub fn faults() -> [(Fault, Refusal); 2] {
    [(Fault::Error, INJECTED), (Fault::Panic, panicked("injected panic"))]
}

pub fn number(lease: &Lease) -> u32 {
    lease.handle().inner().number
}

#[derive(Clone)]
pub struct Rig {
    pub table: Table<Checker<Device>>,
    pub gpu: Context<Checker<Device>>,
    pub checker: Checker<Device>,
}

impl Rig {
    /// An owned context in a table of its own, with `policy` for `Blas`.
    pub fn new(policy: Policy) -> Self {
        let rig = Self::open(&Table::new(), FIRST_LIFE, Ownership::Owned).unwrap();
        rig.gpu.configure::<Blas>(policy).unwrap();
        rig
    }

    /// The same with a whole configuration.
    pub fn with(config: Config<Blas>) -> Self {
        let rig = Self::pooled();
        rig.gpu.configure_with(config).unwrap();
        rig
    }

    pub fn pooled() -> Self {
        Self::new(Policy::pooled())
    }

    pub fn open(
        table: &Table<Checker<Device>>,
        identity: Identity,
        ownership: Ownership,
    ) -> Outcome<Self> {
        Self::open_device(table, identity, ownership, Device::default())
    }

    pub fn open_device(
        table: &Table<Checker<Device>>,
        identity: Identity,
        ownership: Ownership,
        device: Device,
    ) -> Outcome<Self> {
        let log = device.log.clone();
        let parent = OnDrop::new(move || log.push(ParentDropped));
        let gpu = table.open(identity, Checker::new(device), ownership, parent)?;
        Ok(Self { table: table.clone(), checker: gpu.native().clone(), gpu })
    }

    /// Another context in the same table.
    pub fn neighbour(&self) -> Self {
        Self::open(&self.table, Identity { address: 0x2000, life: 1 }, Ownership::Owned).unwrap()
    }

    pub fn lease_keyed(&self, key: &Key, stream: &Queue) -> Outcome<Lease> {
        self.checker.lease(key, stream, || self.gpu.lease::<Blas>(key, stream))
    }

    pub fn lease(&self, stream: &Queue) -> Outcome<Lease> {
        self.lease_keyed(&Key::of(0), stream)
    }

    pub fn try_lease(&self, stream: &Queue) -> Outcome<Lease> {
        let key = Key::of(0);
        self.checker.lease(&key, stream, || self.gpu.try_lease::<Blas>(&key, stream))
    }

    pub fn lease_within(&self, timeout: Duration) -> Outcome<Lease> {
        let key = Key::of(0);
        let request = Request::<Blas>::new(&key, &MAIN).timeout(timeout);
        self.checker.lease(&key, &MAIN, || request.lease(&self.gpu))
    }

    pub fn solver(&self) -> Outcome<CheckedLease<Library<true>>> {
        let key = Key::of(0);
        self.checker.lease(&key, &MAIN, || self.gpu.lease::<Solver>(&key, &MAIN))
    }

    /// Leases and releases, and says which handle it was.
    pub fn touch(&self, stream: &Queue) -> u32 {
        number(&self.lease(stream).unwrap())
    }

    /// The same for a key.
    pub fn touch_key(&self, size: u32) -> u32 {
        number(&self.lease_keyed(&Key::of(size), &MAIN).unwrap())
    }

    pub fn warm_up(&self, stream: &Queue, count: usize) -> Outcome {
        self.gpu.warm_up::<Blas>(&Key::of(0), stream, count)
    }

    pub fn callback(&self, name: u32) -> CloseToken {
        let (log, check) = (self.device().log.clone(), self.checker.callback());
        let callback = move || {
            check();
            log.push(Callback(name));
        };
        self.gpu.on_close(callback).unwrap()
    }

    pub fn device(&self) -> &Device {
        self.checker.inner()
    }

    /// What the platform has seen since the last call.
    pub fn events(&self) -> Vec<Event> {
        self.device().log.take()
    }

    /// Created, destroyed, abandoned, idle and leased.
    pub fn counts(&self) -> [u64; 5] {
        let stats = self.gpu.stats();
        [stats.created, stats.destroyed, stats.abandoned, stats.idle as u64, stats.leased as u64]
    }

    /// Closes, and checks the core's books against the checker's.
    #[track_caller]
    pub fn finish(&self) {
        assert_eq!(self.gpu.close_timeout(PATIENCE), Ok(()));
        self.checker.closed(Ownership::Owned);
        let tally = self.checker.tally();
        assert_eq!(self.counts(), [tally.created, tally.created, 0, 0, 0]);
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Task<T> {
        let (rig, (sender, result)) = (self.clone(), mpsc::channel());
        Task(start(Box::new(move || drop(sender.send(work(&rig))))), result)
    }

    /// Runs `work` on `count` threads, which start together and are given a barrier for them all.
    pub fn crowd<T: Send + 'static>(
        &self,
        count: usize,
        work: impl Fn(&Self, &Barrier) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let shared = Arc::new((work, Barrier::new(count)));
        let start = |_| {
            let shared = Arc::clone(&shared);
            self.spawn(move |rig| {
                let (work, barrier) = &*shared;
                barrier.wait();
                work(rig, barrier)
            })
        };
        (0..count).map(start).collect::<Vec<_>>().into_iter().map(Task::join).collect()
    }

    /// Has another thread run `work`, and keep the result until the `Parked` is ended.
    pub fn park<T: 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> Parked {
        let (stop, pause) = Stop::new();
        let task = self.spawn(move |rig| {
            let _kept = work(rig);
            pause();
        });
        stop.reached();
        Parked(stop, task)
    }

    /// Has another thread hold a lease.
    pub fn holder(&self) -> Parked {
        self.park(|rig| rig.lease(&MAIN).unwrap())
    }

    /// Has another thread keep the context's lock, by stopping it as it compares keys.
    pub fn locker(&self) -> Parked {
        let (stop, pause) = Stop::new();
        let pause = Mutex::new(Some(pause));
        let on_eq = move || pause.lock().unwrap().take().map_or((), |pause| pause());
        let key = Key { on_eq: Some(Arc::new(on_eq)), ..Key::of(0) };
        let task = self.spawn(move |rig| drop(rig.lease_keyed(&key, &MAIN)));
        stop.reached();
        Parked(stop, task)
    }

    /// Starts a thread that leases, and returns once it is in the queue.
    pub fn waiter<T: Send + 'static>(
        &self,
        then: impl FnOnce(Outcome<Lease>) -> T + Send + 'static,
    ) -> Task<T> {
        let (sender, compared) = mpsc::channel();
        let on_eq = move || sender.send(()).unwrap_or_default();
        let key = Key { on_eq: Some(Arc::new(on_eq)), ..Key::of(0) };
        let task = self.spawn(move |rig| then(rig.lease_keyed(&key, &MAIN)));
        // A new thread compares its key under the lock, and keeps that until it has queued.
        compared.recv_timeout(PATIENCE).unwrap();
        self.gpu.stats();
        task
    }

    /// Starts a thread that closes, and returns once it has begun.
    pub fn closer(&self) -> Task<Outcome> {
        let task = self.spawn(|rig| rig.gpu.close());
        self.until_closing();
        task
    }

    pub fn until_closing(&self) {
        until(|| self.gpu.configure::<Solver>(Policy::pooled()) == Err(Error::Closed));
    }

    /// Runs `action` inside the next such call.
    pub fn during(&self, wanted: Call, action: impl FnOnce(&Self) + Send + 'static) {
        let once = Mutex::new(Some((action, self.clone())));
        self.checker.on_call(move |call| {
            let due = once.lock().unwrap().take_if(|_| call == wanted);
            if let Some((action, rig)) = due {
                action(&rig);
            }
        });
    }

    /// Keeps the next such call from returning until the `Stop` is dropped.
    pub fn stall(&self, call: Call) -> Stop {
        let (stop, pause) = Stop::new();
        self.during(call, |_| pause());
        stop
    }
}

fn start(work: Box<dyn FnOnce() + Send>) -> std::thread::JoinHandle<()> {
    std::thread::spawn(work)
}

pub struct Task<T>(std::thread::JoinHandle<()>, mpsc::Receiver<T>);

impl<T> Task<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// The result, once the thread's destructors have run too.
    #[track_caller]
    pub fn join(self) -> T {
        let result = self.1.recv_timeout(PATIENCE).expect("the thread hung or panicked");
        self.0.join().unwrap();
        result
    }
}

/// A point that another thread does not pass until this is dropped.
pub struct Stop {
    reached: mpsc::Receiver<()>,
    _resume: mpsc::Sender<()>,
}

impl Stop {
    pub fn new() -> (Self, impl FnOnce() + Send) {
        let ((arrive, reached), (_resume, resumed)) = (mpsc::channel(), mpsc::channel());
        let pause = move || {
            arrive.send(()).unwrap();
            resumed.recv().unwrap_err();
        };
        (Self { reached, _resume }, pause)
    }

    #[track_caller]
    pub fn reached(&self) {
        self.reached.recv_timeout(PATIENCE).expect("the thread never got there");
    }
}

pub struct Parked(Stop, Task<()>);

impl Parked {
    /// Lets the thread drop what it keeps, and exit.
    pub fn end(self) {
        drop(self.0);
        self.1.join();
    }
}

#[track_caller]
pub fn until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "the state never came");
        std::thread::yield_now();
    }
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The result of `work`, and how long it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

pub fn timed_out(leases: &[(&'static str, usize)]) -> Outcome {
    Err(Error::TimedOut { leases: leases.to_vec() })
}
