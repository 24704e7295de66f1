//! The checking wrappers of a backend, its handles and its leases.

use super::ledger::{HandleRecord, PoolName, require};
use super::{Call, Checker, Failure};
use crate::backend::Vendor;
use crate::number::fresh_number;
use crate::thread::Binding;
use crate::{Backend, Error, Lease, Native, Prepare, Sharing, Stream};
use std::any::TypeId;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::marker::PhantomData;

/// The backend `B`, with every call checked by its context's [`Checker`].
#[derive(Debug)]
pub struct Checked<B>(PhantomData<B>);

/// A handle of [`Checked<B>`].
pub struct Tracked<B: Backend> {
    inner: B::Handle,
    serial: u64,
    checker: Checker<B::Native>,
}

impl<B: Backend> Tracked<B> {
    /// The wrapped backend's handle.
    pub fn inner(&self) -> &B::Handle {
        &self.inner
    }

    /// A number that no other handle has.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    fn count_as_abandoned(self) -> B::Handle {
        self.checker.judge(|ledger| {
            ledger.tally.abandoned += 1;
            ledger.end_handle(self.serial)
        });
        self.inner
    }
}

impl<B: Backend> fmt::Debug for Tracked<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.serial).finish()
    }
}

fn pool_name<B: Backend>(key: &B::Key) -> PoolName {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    (TypeId::of::<B>(), hasher.finish())
}

/// A create or destroy in progress, until it returns or unwinds.
struct InFlight<'a, N: Native>(&'a Checker<N>, Call);

impl<'a, N: Native> InFlight<'a, N> {
    fn begin(checker: &'a Checker<N>, call: Call) -> Self {
        let in_flight = Self(checker, call);
        checker.judge(|ledger| ledger.begin_call());
        in_flight
    }
}

impl<N: Native> Drop for InFlight<'_, N> {
    fn drop(&mut self) {
        let mut ledger = self.0.ledger();
        ledger.in_flight -= 1;
        ledger.tally.destroyed += u64::from(self.1 == Call::Destroy);
    }
}

impl<B: Backend> Checked<B> {
    /// Runs a create, and enters its handle in the ledger.
    fn track(
        checker: &Checker<B::Native>,
        key: &B::Key,
        create: impl FnOnce() -> Result<B::Handle, Vendor<B>>,
    ) -> Result<Tracked<B>, Vendor<Self>> {
        let _call = InFlight::begin(checker, Call::Create);
        checker.pulse();
        checker.interfere(Call::Create)?;
        let inner = create().map_err(Failure::Inner)?;
        let (serial, pool) = (fresh_number(), pool_name::<B>(key));
        let mut ledger = checker.ledger();
        ledger.tally.created += 1;
        ledger.pools.entry(pool).or_default().handles.raise();
        ledger
            .handles
            .insert(serial, HandleRecord { pool, leased: false, dirty: false, bound: None });
        Ok(Tracked { inner, serial, checker: checker.clone() })
    }
}

impl<B: Backend> Backend for Checked<B> {
    const NAME: &'static str = B::NAME;
    const LENDS_BARE_HANDLES: bool = B::LENDS_BARE_HANDLES;
    type Native = Checker<B::Native>;
    type Key = B::Key;
    type Handle = Tracked<B>;
    type Stream = B::Stream;

    fn create(checker: &Self::Native, key: &B::Key) -> Result<Tracked<B>, Vendor<Self>> {
        Self::track(checker, key, || B::create(checker.inner(), key))
    }

    fn create_on(
        checker: &Self::Native,
        key: &B::Key,
        stream: &B::Stream,
    ) -> Result<Tracked<B>, Vendor<Self>> {
        Self::track(checker, key, || B::create_on(checker.inner(), key, stream))
    }

    fn prepare(
        checker: &Self::Native,
        handle: &mut Tracked<B>,
        stream: &B::Stream,
        needs: Prepare,
    ) -> Result<(), Vendor<Self>> {
        let binding = Binding::new(stream.id());
        checker.judge(|ledger| {
            require(handle.checker.is(checker), "Identity: prepared in another context")?;
            // A rebind that is cut short leaves the handle on no known stream.
            ledger.free_handle(handle.serial)?.bound.take_if(|_| needs.rebind);
            Ok(())
        });
        checker.interfere(Call::Prepare)?;
        B::prepare(checker.inner(), &mut handle.inner, stream, needs).map_err(Failure::Inner)?;
        checker.judge(|ledger| {
            ledger.tally.prepared += 1;
            let record = ledger.free_handle(handle.serial)?;
            record.dirty &= !needs.reset;
            if needs.rebind {
                record.bound = Some(binding);
            }
            Ok(())
        });
        Ok(())
    }

    fn destroy(checker: &Self::Native, handle: Tracked<B>) -> Result<(), Vendor<Self>> {
        let _call = InFlight::begin(checker, Call::Destroy);
        checker.judge(|ledger| {
            require(handle.checker.is(checker), "Identity: destroyed in another context")?;
            ledger.end_handle(handle.serial)
        });
        checker.pulse();
        let destroyed = B::destroy(checker.inner(), handle.inner).map_err(Failure::Inner);
        checker.interfere(Call::Destroy).and(destroyed)
    }

    fn library_of(key: &B::Key) -> (u128, &'static str) {
        B::library_of(key)
    }

    fn sharing(key: &B::Key) -> Sharing {
        B::sharing(key)
    }

    fn has_room(checker: &Self::Native, creates: usize, reserve: usize) -> bool {
        B::has_room(checker.inner(), creates, reserve)
    }

    fn explain_out_of_memory(
        checker: &Self::Native,
        error: &mut Vendor<Self>,
        idle_handles: &dyn Fn() -> usize,
    ) -> bool {
        let Failure::Inner(error) = error else { return false };
        B::explain_out_of_memory(checker.inner(), error, idle_handles)
    }

    fn abandon(handle: Tracked<B>) {
        B::abandon(handle.count_as_abandoned());
    }

    fn salvage(handle: Tracked<B>) {
        B::salvage(handle.count_as_abandoned());
    }
}

/// Counts towards a pool's peak, from the call for a lease until its drop has returned.
struct Demand<N: Native>(Checker<N>, PoolName);

impl<N: Native> Drop for Demand<N> {
    fn drop(&mut self) {
        self.0.ledger().pools.entry(self.1).or_default().leases.now -= 1;
    }
}

/// A lease that its [`Checker`] knows of.
#[must_use = "dropping a lease gives the handle back"]
pub struct CheckedLease<B: Backend> {
    lease: Lease<Checked<B>>,
    demand: Demand<B::Native>,
}

impl<N: Native> Checker<N> {
    /// Calls `lease`, which must ask this context for `key` and `stream`, and checks what it grants.
    ///
    /// # Errors
    /// Those of `lease`.
    ///
    /// # Panics
    /// If the lease breaks Exclusive, Unused, Identity or Clean.
    pub fn lease<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        stream: &B::Stream,
        lease: impl FnOnce() -> Result<Lease<Checked<B>>, Error<Failure<N::Error>>>,
    ) -> Result<CheckedLease<B>, Error<Failure<N::Error>>> {
        let pool = pool_name::<B>(key);
        self.ledger().pools.entry(pool).or_default().leases.raise();
        let demand = Demand(self.clone(), pool);
        let lease = lease()?;
        let handle = lease.handle();
        let binding = Binding::new(stream.id());
        self.judge(|ledger| {
            require(handle.checker.is(self), "Identity: a handle served another context")?;
            require(!ledger.dead, "Identity: a handle served a dead context")?;
            let record = ledger.free_handle(handle.serial)?;
            record.leased = true;
            require(record.pool == pool, "Identity: a handle served another library or key")?;
            require(record.bound == Some(binding), "Clean: a lease began on the wrong stream")?;
            record.bound.take_if(|bound| matches!(bound, Binding::Unpinned(_)));
            require(!record.dirty, "Clean: a lease began with changed settings")
        });
        self.pulse();
        Ok(CheckedLease { lease, demand })
    }
}

impl<B: Backend> CheckedLease<B> {
    /// The handle.
    pub fn handle(&self) -> &Tracked<B> {
        self.lease.handle()
    }

    /// Calls `Lease::set_aside`.
    #[doc(hidden)]
    pub fn set_aside(&self, aside: crate::Aside, until: crate::pool::Until) {
        self.lease.set_aside(aside, until);
    }

    /// Calls [`Lease::enter`].
    ///
    /// # Errors
    /// The same.
    pub fn enter(&self) -> Result<(), Error<Vendor<Checked<B>>>> {
        self.demand.0.pulse();
        self.lease.enter()
    }

    /// Calls [`Lease::call`].
    ///
    /// # Errors
    /// The same.
    pub fn call<R>(&self, routine: impl FnOnce() -> R) -> Result<R, Error<Vendor<Checked<B>>>> {
        self.lease.call(|_| routine())
    }

    /// Plays a user who changes the handle's settings.
    pub fn mark_dirty(&self) {
        self.lease.mark_dirty();
        if let Some(record) = self.demand.0.ledger().handles.get_mut(&self.handle().serial) {
            record.dirty = true;
        }
    }
}

impl<B: Backend> Drop for CheckedLease<B> {
    fn drop(&mut self) {
        let serial = self.handle().serial;
        if let Some(record) = self.demand.0.ledger().handles.get_mut(&serial) {
            record.leased = false;
        }
    }
}

impl<B: Backend> fmt::Debug for CheckedLease<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lease.fmt(f)
    }
}
