//! A checked context, and the things that models do with it.

use crate::{Device, DeviceError, Key, Owner, Queue, afterwards};
use leasehold_model::control::{JoinHandle, Thread, await_wait, has_waited, note, thread_name};
use leasehold_model::testing::{self, Call, Checked, CheckedLease, Failure};
use leasehold_model::{Context, Error, Identity, Ownership, Policy, Request, Table};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

/// The platform that the models open.
pub type Checker = testing::Checker<Device>;
/// The library that the models lease.
pub type Blas = Checked<Device>;
/// A lease of it.
pub type Lease = CheckedLease<Device>;
/// The result of a call to the core.
pub type Outcome<T = ()> = Result<T, Error<Failure<DeviceError>>>;

/// Longer than a first waiter may be overtaken, and shorter than a pool takes to notice a stall.
pub const BRIEF: Duration = Duration::from_millis(5);
/// How long a lease waits with no lease ending, before its last resort.
pub const MINUTE: Duration = Duration::from_secs(60);

/// An owned context, with its table and its checker.
#[derive(Clone)]
pub struct Gpu {
    pub table: Table<Checker>,
    pub context: Context<Checker>,
    pub checker: Checker,
    /// The number of the `OwnPool` that its leases ask, or zero for the process's.
    pub pool: u64,
}

impl Gpu {
    /// Where every life of the context is.
    pub const ADDRESS: usize = 0x1000;
    /// Where a second context is.
    pub const NEIGHBOUR: usize = 0x2000;

    /// The first life, in a new table, with one close callback.
    pub fn open(policy: Policy) -> Self {
        Self::open_on(Device::default(), policy)
    }

    /// The same for a context that lives only as long as its user keeps the [`Owner`].
    pub fn open_watched(policy: Policy) -> (Self, Owner) {
        let (device, owner) = Device::watched();
        (Self::open_on(device, policy), owner)
    }

    fn open_on(device: Device, policy: Policy) -> Self {
        Self::open_in(&Table::new(), 1, Self::checker_of(device)).unwrap().set_up(policy)
    }

    /// Another context in the same table, with one close callback.
    pub fn open_neighbour(&self, policy: Policy) -> Self {
        let identity = Identity { address: Self::NEIGHBOUR, life: 1 };
        Self::open_as(&self.table, identity, Self::checker()).unwrap().set_up(policy)
    }

    fn set_up(self, policy: Policy) -> Self {
        self.context.configure::<Blas>(policy).unwrap();
        self.context.on_close(self.checker.callback()).unwrap();
        self
    }

    /// Opens a life of the context.
    pub fn open_in(table: &Table<Checker>, life: u64, checker: Checker) -> Outcome<Self> {
        Self::open_as(table, Identity { address: Self::ADDRESS, life }, checker)
    }

    fn open_as(table: &Table<Checker>, identity: Identity, checker: Checker) -> Outcome<Self> {
        let context = table.open(identity, checker.clone(), Ownership::Owned, ())?;
        Ok(Self { table: table.clone(), context, checker, pool: 0 })
    }

    /// A checker that notes each call, and by the end must have seen every handle end (Once).
    pub fn checker() -> Checker {
        Self::checker_of(Device::default())
    }

    fn checker_of(device: Device) -> Checker {
        let checker = Checker::new(device);
        checker.on_call(|call| {
            note(match call {
                Call::Create => "create returns",
                Call::Prepare => "binds the stream",
                Call::Destroy => "destroy returns",
                _ => "releases the context",
            });
        });
        let books = checker.clone();
        afterwards(move || {
            books.verify();
            let tally = books.tally();
            let ended = tally.destroyed + tally.abandoned;
            assert!(ended == tally.created, "broke Once: a handle never ended");
        });
        checker
    }

    /// The same context, with leases that come from the `OwnPool` with this number.
    pub fn through(&self, pool: u64) -> Self {
        Self { pool, ..self.clone() }
    }

    /// The device, with its knobs.
    pub fn device(&self) -> &Device {
        self.checker.inner()
    }

    /// A checked lease, which waits as long as it has to.
    pub fn lease(&self, stream: usize) -> Outcome<Lease> {
        self.lease_key(0, stream)
    }

    /// The same with any key. Every other lease has key 0.
    pub fn lease_key(&self, key: usize, stream: usize) -> Outcome<Lease> {
        self.checked(key, stream, Duration::MAX)
    }

    /// A checked lease that never waits.
    pub fn try_lease(&self, stream: usize) -> Outcome<Lease> {
        self.checked(0, stream, Duration::ZERO)
    }

    /// A checked lease with a timeout.
    pub fn lease_within(&self, timeout: Duration, stream: usize) -> Outcome<Lease> {
        self.checked(0, stream, timeout)
    }

    /// A lease that must create a handle, and whose create lasts until `during` has returned.
    pub fn lease_slowly<R: 'static>(
        &self,
        stream: usize,
        during: impl FnOnce(&Self) -> R + 'static,
    ) -> (Outcome<Lease>, R) {
        let (gpu, result) = (self.clone(), Rc::new(Cell::new(None)));
        let captured = Rc::clone(&result);
        self.device().during_next_create(move || captured.set(Some(during(&gpu))));
        (self.lease(stream), result.take().expect("the lease made no create"))
    }

    fn checked(&self, key: usize, stream: usize, timeout: Duration) -> Outcome<Lease> {
        note("lease()");
        let (key, stream) = (Key(key), Queue(stream));
        let request = Request::new(&key, &stream).pool(self.pool).timeout(timeout);
        let lease = self.checker.lease(&key, &stream, || request.lease(&self.context));
        note(if lease.is_ok() { "has a lease" } else { "is refused" });
        lease
    }

    /// Leases and releases; only a close may refuse.
    pub fn lease_unless_closed(&self, stream: usize) {
        match self.lease(stream) {
            Ok(_) | Err(Error::Closed) => {}
            Err(error) => panic!("the lease failed: {error}"),
        }
    }

    /// Checks that exactly `handles` have been created so far.
    pub fn has_created(&self, handles: u64) {
        let created = self.checker.tally().created;
        assert!(
            created <= handles,
            "broke Bounded: a lease created a handle that it could do without"
        );
        assert!(created == handles, "broke Progress: the pool did not grow");
    }

    /// How many handles exist, or are still being destroyed or abandoned.
    pub fn handles(&self) -> u64 {
        self.device().handles()
    }

    /// Closes, and checks that the job is done.
    pub fn close(&self) {
        note("close()");
        self.context.close().unwrap();
        self.closed();
    }

    /// Checks that a close has destroyed every handle, run the callback and released the context.
    pub fn closed(&self) {
        note("close() returns");
        self.checker.closed(Ownership::Owned);
        let tally = self.checker.tally();
        assert!(tally.abandoned == 0, "broke Once: a live context's handle was abandoned");
        assert!(tally.callbacks == 1, "broke Ordered: the callback did not run once");
    }

    /// Starts a thread with no past.
    pub fn spawn(&self, name: &'static str, body: impl FnOnce(&Self) + 'static) -> JoinHandle {
        let gpu = self.clone();
        spawn(name, move || body(&gpu))
    }

    /// Starts a thread with no past, and returns once it has begun to wait.
    pub fn spawn_queued(
        &self,
        name: &'static str,
        body: impl FnOnce(&Self) + 'static,
    ) -> JoinHandle {
        let thread = self.spawn(name, body);
        await_wait(name);
        thread
    }

    /// A thread that has leased on `stream`, and so has a cached slot; under `per_thread`, a handle too.
    pub fn warm_thread(&self, name: &'static str, stream: usize) -> Thread {
        let thread = Thread::new(name);
        thread.earlier(|| drop(self.lease(stream).unwrap()));
        thread
    }

    /// Starts a thread that already holds a lease on `stream`, and releases it.
    pub fn spawn_holder(&self, name: &'static str, stream: usize) -> JoinHandle {
        self.holder(name, stream).spawn(|| ())
    }

    /// A thread that holds a lease on `stream`, and has not started yet.
    pub fn holder(&self, name: &'static str, stream: usize) -> Holder {
        let thread = Thread::new(name);
        Holder { lease: thread.earlier(|| self.lease(stream).unwrap()), thread }
    }
}

/// Keeps a handle in use without making the model's own thread busy.
pub struct Holder {
    thread: Thread,
    lease: Lease,
}

impl Holder {
    /// Starts the thread, which runs `first` and then releases the lease.
    pub fn spawn(self, first: impl FnOnce() + 'static) -> JoinHandle {
        self.thread.spawn(move || {
            first();
            use_and_release(self.lease);
        })
    }

    /// Releases the lease now, with no thread of its own.
    pub fn release(self) {
        self.thread.earlier(|| drop(self.lease));
    }
}

/// Notes "has waited" if the running thread has, for `Model::reaches`.
pub fn note_if_waited() {
    if has_waited(thread_name()) {
        note("has waited");
    }
}

/// Starts a thread with no past.
pub fn spawn(name: &'static str, body: impl FnOnce() + 'static) -> JoinHandle {
    Thread::new(name).spawn(body)
}

/// Makes a call through a lease, unless its context has been given up, and drops it.
pub fn use_and_release(lease: Lease) {
    match lease.enter() {
        Ok(()) => note("uses the handle, then drops the lease"),
        Err(Error::Closed) => note("is told to stop"),
        Err(error) => panic!("the lease failed: {error}"),
    }
}
