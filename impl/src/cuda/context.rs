//! Leasehold's entry for a CUDA context.

use super::driver::{self, PushedContext};
use super::lease::CoreLease;
use super::library::LibraryBackend;
use super::native::{CudarcKeepAlive, NativeContext};
use super::process::{TABLE, with_driver};
use super::status::status_error;
use super::stream::LeaseStream;
use super::{Lease, Library, RawLease};
use crate::{CloseToken, Error, Ownership, Policy, Result, Stats};
use cudarc::driver::sys::{CUcontext, CUresult, CUstream};
use cudarc::driver::{CudaContext, CudaStream};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// One life of a CUDA context, with its handles.
///
/// Every value for the same context is equal, and shares one entry with [`lease`](super::lease()).
/// The entry stays until it is closed or a reset is seen: dropping a `Context` closes nothing.
/// Afterwards old values answer [`Error::Closed`] for good, and the next [`of`](Self::of) opens a
/// fresh entry. In a forked child, every method that can fail gives [`Error::Forked`].
#[derive(Clone, PartialEq, Eq)]
pub struct Context(pub(super) leasehold_model::Context<NativeContext>);

impl Context {
    /// The entry for a cudarc context, which it keeps alive until it is closed. If
    /// [`from_native`](Self::from_native) opened that entry, the terms of the import go on holding.
    ///
    /// # Errors
    /// [`Error::ShutDown`], [`Error::MissingSymbol`] for a driver older than CUDA 12, or the
    /// driver's error.
    pub fn of(cuda: &Arc<CudaContext>) -> Result<Self> {
        with_driver(|| {
            // SAFETY: the `Arc` keeps the context.
            let id = unsafe { driver::context_id(cuda.cu_ctx()) };
            if cuda.is_primary() && id == Err(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED) {
                // Someone has reset it, and it stays down until the next retain.
                return Self::primary(cuda.ordinal());
            }
            Self::open(cuda.cu_ctx(), id, Ownership::Borrowed, Some(Arc::clone(cuda)))
        })
    }

    /// The entry for a device's primary context, which it starts if need be, retains until it is
    /// closed, and leaves current. An imported entry is joined as [`of`](Self::of) joins it.
    ///
    /// # Errors
    /// [`Error::MissingLibrary`] without a driver, [`Error::NoSuchDevice`], and those of
    /// [`of`](Self::of).
    pub fn primary(ordinal: usize) -> Result<Self> {
        with_driver(|| {
            let count = usize::try_from(CudaContext::device_count()?).unwrap_or(0);
            if ordinal >= count {
                return Err(Error::NoSuchDevice { ordinal, count });
            }
            let cuda = CudaContext::new(ordinal)?;
            // SAFETY: the `Arc` keeps the context.
            let id = unsafe { driver::context_id(cuda.cu_ctx()) };
            Self::open(cuda.cu_ctx(), id, Ownership::Borrowed, Some(cuda))
        })
    }

    /// The entry for a raw context, which is not retained. Closing an owned one destroys it, or
    /// for a primary context gives up one retain.
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::AlreadyOpen`] for an owned import of a context that has an
    /// entry, and those of [`of`](Self::of). A failed import takes no ownership.
    ///
    /// # Safety
    /// `raw` is null or a live context. A borrowed one must outlive a successful
    /// [`close`](Self::close), or else be [abandoned](Self::abandon) before anything here touches
    /// it again, thread exit under `per_thread` included. An owned one is Leasehold's alone to
    /// release, and its streams and memory must not be used after the close.
    pub unsafe fn from_native(raw: CUcontext, ownership: Ownership) -> Result<Self> {
        if raw.is_null() {
            return Err(Error::NullHandle { kind: "CUDA context" });
        }
        with_driver(|| {
            // SAFETY: the caller promises a live context.
            Self::open(raw, unsafe { driver::context_id(raw) }, ownership, None)
        })
    }

    fn open(
        raw: CUcontext,
        id: Result<u64, CUresult>,
        ownership: Ownership,
        cuda: Option<Arc<CudaContext>>,
    ) -> Result<Self> {
        let id = id.map_err(|status| status_error(status, Some("cuCtxGetId")))?;
        let retained_device = match ownership {
            // SAFETY: the context has just given its id, and the caller keeps it alive.
            Ownership::Owned => unsafe { driver::primary_device(raw) }?,
            Ownership::Borrowed => None,
        };
        let native = NativeContext { raw, id, retained_device };
        TABLE
            .open(native.identity(), native, ownership, CudarcKeepAlive(cuda))
            .map(Self)
            .map_err(Error::from_core)
    }

    /// The raw context, with no retain. After a close it may name nothing.
    #[must_use]
    pub fn as_native(&self) -> CUcontext {
        self.0.native().raw
    }

    /// Sets the policy of library `L` in this context. Repeating the policy in force succeeds.
    ///
    /// # Errors
    /// [`Error::InvalidPolicy`], [`Error::PolicyFixed`] after the first handle, [`Error::Closed`].
    pub fn configure<L: Library>(&self, policy: Policy) -> Result<()> {
        self.0.configure::<LibraryBackend<L>>(policy).map_err(Error::from_core)
    }

    /// Creates handles until `stream` has `count`, or the pool is at its cap. Until its first
    /// lease, any stream may take such a handle. Like a lease, this can leave the context current.
    ///
    /// # Errors
    /// [`Error::BeyondCap`], [`Error::WrongContext`], [`Error::Closed`], or the library's error.
    pub fn warm_up<L: Library<Key = ()>>(
        &self,
        stream: &Arc<CudaStream>,
        count: usize,
    ) -> Result<()> {
        self.0
            .warm_up::<LibraryBackend<L>>(&(), self.check_stream(stream)?, count)
            .map_err(Error::from_core)
    }

    /// Leases a handle that is bound to `stream`, and leaves this context current. At the cap it
    /// waits its turn.
    ///
    /// # Errors
    /// [`Error::WrongContext`], [`Error::Closed`], [`Error::MissingLibrary`], or the library's
    /// error. [`Error::WouldDeadlock`] if the pool has a cap and this thread holds any lease, or if
    /// it already holds its `per_thread` handle.
    #[inline]
    pub fn lease<L: Library<Key = ()>>(&self, stream: &Arc<CudaStream>) -> Result<Lease<L>> {
        self.lease_keyed(&(), stream)
    }

    /// Like [`lease`](Self::lease), but never waits, and so may be called while holding a lease.
    ///
    /// # Errors
    /// [`Error::Exhausted`] where `lease` would wait, and its other errors.
    #[inline]
    pub fn try_lease<L: Library<Key = ()>>(&self, stream: &Arc<CudaStream>) -> Result<Lease<L>> {
        self.try_lease_keyed(&(), stream)
    }

    /// Like [`lease`](Self::lease), for a library whose handles have keys.
    ///
    /// # Errors
    /// The same.
    #[inline]
    pub fn lease_keyed<L: Library>(
        &self,
        key: &L::Key,
        stream: &Arc<CudaStream>,
    ) -> Result<Lease<L>> {
        wrap_lease(self.0.lease(key, self.check_stream(stream)?), || Arc::clone(stream))
    }

    /// Like [`try_lease`](Self::try_lease), for a library whose handles have keys.
    ///
    /// # Errors
    /// The same.
    #[inline]
    pub fn try_lease_keyed<L: Library>(
        &self,
        key: &L::Key,
        stream: &Arc<CudaStream>,
    ) -> Result<Lease<L>> {
        wrap_lease(self.0.try_lease(key, self.check_stream(stream)?), || Arc::clone(stream))
    }

    /// Like [`lease`](Self::lease), for a stream that cudarc does not know. A stream's address can
    /// be reused, so the handle is rebound every time.
    ///
    /// # Errors
    /// The same, except that the stream's context cannot be checked.
    ///
    /// # Safety
    /// `stream` is a built-in stream, or one of this context that outlives the lease.
    #[inline]
    pub unsafe fn lease_raw<L: Library<Key = ()>>(&self, stream: CUstream) -> Result<RawLease<L>> {
        wrap_lease(self.0.lease(&(), &stream as &dyn LeaseStream), || stream)
    }

    #[inline]
    fn check_stream<'a>(&self, stream: &'a Arc<CudaStream>) -> Result<&'a dyn LeaseStream> {
        if stream.context().cu_ctx() == self.as_native() {
            Ok(stream)
        } else {
            Err(Error::WrongContext)
        }
    }

    /// Has the closing thread run `callback` once the handles are gone, with the context alive and
    /// current. The newest runs first. After an abandon, a reset or process exit, none runs.
    ///
    /// # Errors
    /// [`Error::Closed`].
    pub fn on_close(&self, callback: impl FnOnce() + Send + 'static) -> Result<CloseToken> {
        let address = self.as_native().expose_provenance();
        let with_context = move || {
            // SAFETY: the core runs callbacks while the context is alive (Ordered).
            let _current =
                unsafe { PushedContext::new(std::ptr::with_exposed_provenance_mut(address)) };
            callback();
        };
        self.0.on_close(with_context).map_err(Error::from_core)
    }

    /// The counts of all libraries together. They stay readable after a close.
    pub fn stats(&self) -> Stats {
        self.0.stats().map_error(Error::from_core)
    }

    /// The counts of library `L`.
    pub fn stats_of<L: Library>(&self) -> Stats {
        self.0.stats_of::<LibraryBackend<L>>().map_error(Error::from_core)
    }

    /// Destroys every idle handle, those of sleeping threads too, and returns their number.
    ///
    /// A destroy waits for all work in the context, and spoils any graph capture in it. A failed
    /// one shows in [`stats`](Self::stats).
    pub fn trim(&self) -> usize {
        self.0.trim()
    }

    /// Refuses new leases, waits for the current ones, destroys every handle, runs the callbacks
    /// and lets go of the context. This affects all its users in the process; to give back only
    /// memory, [`trim`](Self::trim). Closing again, or from several threads, is fine.
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`], with nothing done, if this thread holds any lease or is inside a
    /// library call or callback. [`Error::ShutDown`] if the process is exiting. Otherwise the
    /// context is closed, and the error is the first failure among the steps this call ran.
    pub fn close(&self) -> Result<()> {
        self.0.close().map_err(Error::from_core)
    }

    /// Like [`close`](Self::close), but waits for other threads no longer than `timeout`. Since
    /// that cannot deadlock, a thread that holds a lease may call it. Its own destroys still wait
    /// for the work that is queued in the context.
    ///
    /// # Errors
    /// [`Error::TimedOut`] says which libraries have leases, and leaves the context closing: it
    /// grants nothing, and a later close finishes the job.
    pub fn close_timeout(&self, timeout: Duration) -> Result<()> {
        self.0.close_timeout(timeout).map_err(Error::from_core)
    }

    /// Gives up a context that is dead, without waiting. Its handles are not destroyed, its
    /// callbacks do not run, and an owned context is not destroyed, so a live one leaks. It does let
    /// go of its cudarc context, or of an owned retain of a primary one.
    pub fn abandon(&self) {
        self.0.abandon();
    }
}

#[inline]
fn wrap_lease<L: Library, S>(
    lease: Result<CoreLease<L>, leasehold_model::Error<Error>>,
    stream: impl FnOnce() -> S,
) -> Result<Lease<L, S>> {
    Ok(Lease { lease: lease.map_err(Error::from_core)?, stream: stream() })
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
