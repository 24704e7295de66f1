//! A checked context, and the things that models do with it.

use crate::afterwards;
use leasehold_model::control::{JoinHandle, Thread, note};
use leasehold_model::testing::{Call, Checked, CheckedLease, Checker, Failure, Noop};
use leasehold_model::{Context, Error, Identity, Ownership, Policy, Stream, StreamId, Table};
use std::convert::Infallible;

/// A stream, known by its number.
#[derive(Clone, Copy, Debug)]
pub struct Queue(pub usize);

impl Stream for Queue {
    fn id(&self) -> StreamId {
        StreamId::Pinned(self.0)
    }
}

/// The library that the models lease.
pub type Blas = Checked<Noop<Queue>>;
/// A lease of it.
pub type Lease = CheckedLease<Noop<Queue>>;
/// The result of a call to the core.
pub type Outcome<T = ()> = Result<T, Error<Failure<Infallible>>>;

/// An owned context, with its table and its checker.
#[derive(Clone)]
pub struct Gpu {
    pub table: Table<Checker>,
    pub context: Context<Checker>,
    pub checker: Checker,
}

impl Gpu {
    /// Where every life of the context is.
    pub const ADDRESS: usize = 0x1000;

    /// The first life, in a new table, with one close callback.
    pub fn open(policy: Policy) -> Self {
        let gpu = Self::open_in(&Table::new(), 1, Self::checker()).unwrap();
        gpu.context.configure::<Blas>(policy).unwrap();
        gpu.context.on_close(gpu.checker.callback()).unwrap();
        gpu
    }

    /// Opens a life of the context.
    pub fn open_in(table: &Table<Checker>, life: u64, checker: Checker) -> Outcome<Self> {
        let identity = Identity { address: Self::ADDRESS, life };
        let context = table.open(identity, checker.clone(), Ownership::Owned, ())?;
        Ok(Self { table: table.clone(), context, checker })
    }

    /// A checker that notes each call, and by the end must have seen every handle end (Once).
    pub fn checker() -> Checker {
        let checker = Checker::new(());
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

    /// `Context::lease`, checked.
    pub fn lease(&self, stream: usize) -> Outcome<Lease> {
        let stream = Queue(stream);
        self.checked(stream, || self.context.lease(&(), &stream))
    }

    /// `Context::try_lease`, checked.
    pub fn try_lease(&self, stream: usize) -> Outcome<Lease> {
        let stream = Queue(stream);
        self.checked(stream, || self.context.try_lease(&(), &stream))
    }

    fn checked(
        &self,
        stream: Queue,
        lease: impl FnOnce() -> Outcome<leasehold_model::Lease<Blas>>,
    ) -> Outcome<Lease> {
        note("lease()");
        let lease = self.checker.lease(&(), &stream, lease);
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

    /// A thread that has leased on `stream`, and so has a cached slot; under `per_thread`, a handle too.
    pub fn warm_thread(&self, name: &'static str, stream: usize) -> Thread {
        let thread = Thread::new(name);
        thread.earlier(|| drop(self.lease(stream).unwrap()));
        thread
    }

    /// Starts a thread that already holds a lease on `stream`, and releases it.
    pub fn spawn_holder(&self, name: &'static str, stream: usize) -> JoinHandle {
        let thread = Thread::new(name);
        let lease = thread.earlier(|| self.lease(stream).unwrap());
        thread.spawn(move || use_and_release(lease))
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
