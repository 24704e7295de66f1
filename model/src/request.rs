//! A lease with options.

use crate::backend::Vendor;
use crate::deadline::Patience;
use crate::error::Outcome;
use crate::want::Want;
use crate::{Backend, Context, Lease, Table};
use std::fmt;
use std::time::Duration;

/// What a lease of library `B` asks for.
///
/// ```
/// # use leasehold_model::{Backend, Context, Request};
/// # use std::time::Duration;
/// fn is_available<B: Backend<Key = (), Stream = ()>>(gpu: &Context<B::Native>) -> bool {
///     Request::<B>::new(&(), &()).timeout(Duration::from_millis(50)).lease(gpu).is_ok()
/// }
/// ```
#[must_use]
pub struct Request<'a, B: Backend>(Want<'a, B>);

impl<'a, B: Backend> Request<'a, B> {
    /// A request that waits as long as it has to.
    #[inline(always)]
    pub fn new(key: &'a B::Key, stream: &'a B::Stream) -> Self {
        Self(Want::new(key, stream, Patience::Unlimited))
    }

    /// Limits the wait for other threads' leases. Zero never waits, and a century or more is no limit.
    ///
    /// When the time is up, the lease takes any idle handle, or creates one as
    /// [`try_lease`](Context::try_lease) does, or else fails with
    /// [`Error::Exhausted`](crate::Error::Exhausted). The time of a create is not limited.
    #[inline(always)]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(Want { patience: Patience::of(timeout), ..self.0 })
    }

    /// Asks the [`OwnPool`](crate::OwnPool) with this number, or with zero the process's. One that has been
    /// dropped gives [`Error::Closed`](crate::Error::Closed).
    #[doc(hidden)]
    #[inline(always)]
    pub fn pool(self, number: u64) -> Self {
        Self(Want { pool: number, ..self.0 })
    }

    /// Asks for a lease that will go to [`Ledger::keep_owned`](crate::Ledger::keep_owned). Below the cap it
    /// creates a handle rather than wait, and under `per_thread` it does not take its thread's.
    #[doc(hidden)]
    #[inline(always)]
    pub fn owned(self) -> Self {
        Self(Want { is_owned: true, ..self.0 })
    }

    /// Does what [`Context::warm_up`] does.
    ///
    /// # Errors
    /// Those of that call.
    #[doc(hidden)]
    pub fn warm_up(self, context: &Context<B::Native>, count: usize) -> Outcome<(), B::Native> {
        context.answer(context.0.warm_up(self.0, count))
    }

    /// Leases from `context`.
    ///
    /// # Errors
    /// Those of [`Context::lease`], and of the timeout.
    #[inline(always)]
    pub fn lease(self, context: &Context<B::Native>) -> Outcome<Lease<B>, B::Native> {
        context.0.acquire(self.0).map(Lease::new)
    }

    /// Leases from the context that is at `address` now, as [`Table::lease`] does.
    ///
    /// # Errors
    /// Those of `open`, and of [`lease`](Self::lease).
    #[inline(always)]
    pub fn lease_at(
        self,
        table: &Table<B::Native>,
        address: usize,
        open: impl FnOnce() -> Outcome<Context<B::Native>, B::Native>,
    ) -> Outcome<Lease<B>, B::Native> {
        table.lease_with(address, self.0, open)
    }

    /// Like [`lease_at`](Self::lease_at), where it takes a vendor call to find the address. `locate`
    /// makes that call, once, as a backend call that a shutdown and the exit gate wait for.
    ///
    /// It takes no lock if this thread has a warm handle for the key and the stream at `guess`, and
    /// holds that handle during `locate`. A wrong guess costs only time.
    ///
    /// # Errors
    /// Those of `locate`, of [`Table::admit`] and of `lease_at`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn lease_located(
        self,
        table: &Table<B::Native>,
        guess: usize,
        locate: impl FnOnce() -> Result<usize, Vendor<B>>,
        open: impl FnOnce() -> Outcome<Context<B::Native>, B::Native>,
    ) -> Outcome<Lease<B>, B::Native> {
        table.lease_located(guess, self.0, locate, open)
    }
}

impl<B: Backend> fmt::Debug for Request<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&B::NAME).field(&self.0.patience).finish()
    }
}
