//! One thread's exclusive use of one handle.

use crate::backend::Vendor;
use crate::deadline::Patience;
use crate::error::Outcome;
use crate::slot::Held;
use crate::thread::Busy;
use crate::want::Want;
use crate::{Aside, Backend, Context, Error, Native};
use std::any::Any;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Weak;

impl<N: Native> Context<N> {
    /// Leases a handle that is bound to `stream`. If all are in use it may wait its turn, as its
    /// [`Policy`](crate::Policy) says. To limit that wait, use a [`Request`](crate::Request).
    ///
    /// # Errors
    /// [`Error::Closed`], or the backend's failure. [`Error::WouldDeadlock`] if the pool is at its cap and
    /// this thread holds all of its handles, or holds any lease and has seen none end for a minute.
    /// [`Error::Exhausted`] if for a minute it has found a capped pool full of creates that fail.
    #[inline(always)]
    pub fn lease<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        stream: &B::Stream,
    ) -> Outcome<Lease<B>, N> {
        self.0.acquire(Want::new(key, stream, Patience::Unlimited)).map(Lease::new)
    }

    /// Like [`lease`](Self::lease), but never waits. If all handles are in use it creates one, up to the cap,
    /// or with none up to twice [*keep*](crate::Policy::keep).
    ///
    /// # Errors
    /// [`Error::Exhausted`], [`Error::Closed`], or the backend's failure.
    #[inline(always)]
    pub fn try_lease<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        stream: &B::Stream,
    ) -> Outcome<Lease<B>, N> {
        self.0.acquire(Want::new(key, stream, Patience::NONE)).map(Lease::new)
    }
}

/// The exclusive use of a handle, until it is dropped. Neither `Send` nor `Sync`.
///
/// While it lives, the handle is not destroyed and its context is not released.
#[must_use = "dropping a lease gives the handle back"]
pub struct Lease<B: Backend> {
    held: Held<B>,
    busy: Busy,
}

impl<B: Backend> Lease<B> {
    #[inline(always)]
    pub(crate) fn new((held, busy): (Held<B>, Busy)) -> Self {
        held.activity().lease_begins(B::LENDS_BARE_HANDLES);
        Self { held, busy }
    }

    /// Takes a lease apart without ending it.
    #[inline(always)]
    pub(crate) fn into_parts(self) -> (Held<B>, Busy) {
        let this = ManuallyDrop::new(self);
        // SAFETY: each field is read once, and `this` is not dropped.
        unsafe { (ptr::read(&raw const this.held), ptr::read(&raw const this.busy)) }
    }

    #[inline(always)]
    pub(crate) fn from_parts(held: Held<B>, busy: Busy) -> Self {
        Self { held, busy }
    }

    /// The handle. Use it only after [`enter`](Self::enter), or else use [`call`](Self::call).
    #[inline]
    pub fn handle(&self) -> &B::Handle {
        self.held.handle()
    }

    /// The context that the handle was created in.
    #[inline]
    pub fn native(&self) -> &B::Native {
        &self.held.context().native
    }

    /// Has the handle's next lease bind it again, and restore the default settings.
    #[inline]
    pub fn mark_dirty(&self) {
        self.held.mark_dirty();
    }

    /// Keeps the handle from the leases that `aside` does not name, and from a trim, from the end of this
    /// lease until `until` has died. Meanwhile it counts towards neither *keep* nor the cap.
    #[doc(hidden)]
    pub fn set_aside(&self, aside: Aside, until: Weak<dyn Any + Send + Sync>) {
        self.held.context().set_aside(&self.held, aside, until);
    }

    /// The number of the [`OwnPool`](crate::OwnPool) that the handle is from, or else zero.
    #[doc(hidden)]
    #[must_use]
    pub fn pool(&self) -> u64 {
        self.held.pool().library.0
    }

    /// Keeps `error` for the stats, where the caller has no way to return it.
    #[doc(hidden)]
    #[cold]
    pub fn record(&self, error: &Error<Vendor<B>>) {
        self.held.context().record(self.held.pool(), error);
    }

    /// Checks that a vendor call is still legal, repeats [`Native::enter`], and runs `routine` on the
    /// handle. The [exit gate](crate::Table::exit_by_itself) waits for it to return.
    ///
    /// # Errors
    /// [`Error::Closed`] once the context is abandoned or dead, or the process is exiting;
    /// [`Error::Forked`]; or the platform's error. A close that is merely waiting is no error.
    #[inline]
    pub fn call<R>(&self, routine: impl FnOnce(&B::Handle) -> R) -> Result<R, Error<Vendor<B>>> {
        self.call_after(|| self.check_and_enter(), routine)
    }

    /// Like [`call`](Self::call), without the repeat of [`Native::enter`]. It is for a caller that has run
    /// no foreign code since the lease began, so that the context is still entered.
    ///
    /// # Errors
    /// [`Error::Closed`] once the context is abandoned or the process is exiting; [`Error::Forked`].
    #[doc(hidden)]
    #[inline]
    pub fn call_at_once<R>(&self, routine: impl FnOnce(&B::Handle) -> R) -> Outcome<R, B::Native> {
        self.call_after(|| self.check(), routine)
    }

    #[inline(always)]
    fn call_after<R>(
        &self,
        checks: impl FnOnce() -> Outcome<(), B::Native>,
        routine: impl FnOnce(&B::Handle) -> R,
    ) -> Outcome<R, B::Native> {
        // Once calls are refused the flag stays down, or a holder that keeps trying would hold up the exit gate.
        let is_refused = self.held.context().is_abandoned();
        let call = if is_refused { None } else { self.held.activity().begin_call() };
        match checks() {
            Ok(()) => Ok(routine(self.handle())),
            Err(error) => {
                drop(call);
                Err(self.held.context().refuse(error, Patience::Unlimited))
            }
        }
    }

    /// Does the checks of [`call`](Self::call), for a caller that goes on to use the bare
    /// [`handle`](Self::handle). Call it before each use. The exit gate cannot see when such a use
    /// ends, and so waits for the lease to be dropped.
    ///
    /// # Errors
    /// Those of `call`.
    #[inline]
    pub fn enter(&self) -> Result<(), Error<Vendor<B>>> {
        self.held.activity().expose();
        self.check_and_enter()
            .map_err(|error| self.held.context().refuse(error, Patience::Unlimited))
    }

    #[inline]
    fn check_and_enter(&self) -> Result<(), Error<Vendor<B>>> {
        self.check()?;
        self.held.context().enter()
    }

    #[inline]
    fn check(&self) -> Outcome<(), B::Native> {
        let context = self.held.context();
        context.check_fork()?;
        if context.is_abandoned() {
            return Err(Error::Closed);
        }
        Ok(())
    }
}

impl<B: Backend> Drop for Lease<B> {
    #[inline]
    fn drop(&mut self) {
        self.held.activity().lease_ends();
    }
}

impl<B: Backend> fmt::Debug for Lease<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&B::NAME).finish()
    }
}
