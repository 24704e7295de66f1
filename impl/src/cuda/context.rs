//! Opening, configuring and closing a CUDA context.

use super::keep_alive::KeepAlive;
use super::kind::LibraryBackend;
use super::library::Library;
use crate::raw::contexts::{self, open_primary, or_sleep, with_driver};
use crate::raw::driver::{CONTEXT_IS_DESTROYED, RawContext, Status, context_id};
use crate::{CloseToken, Error, Ownership, Policy, Result, Stats};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUcontext;
use leasehold_model::Native;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A CUDA context, with the pools of handles that Leasehold keeps for it.
///
/// Leasehold *opens* a context on first use, and keeps its pools, policies and callbacks until it
/// is closed, abandoned or found to have been reset. All `Context` values for an open context are
/// equal, and use the same pools as [`lease`](super::lease()). Dropping one closes nothing.
///
/// Once the context is no longer open, existing values always return [`Error::Closed`], and the
/// next [`of`](Self::of) opens it again with empty pools. In a forked child, every method that can
/// fail returns [`Error::Forked`].
#[derive(Clone, PartialEq, Eq)]
pub struct Context(pub(super) contexts::Context);

impl Context {
    /// Opens a cudarc context and keeps it alive until it is closed, or returns the `Context` that
    /// is already open for it. If [`from_native`](Self::from_native) opened it, the safety contract
    /// of `from_native` still applies.
    ///
    /// ```no_run
    /// # fn f() -> leasehold::Result<()> {
    /// use leasehold::{cuda::Context, cudarc::driver::CudaContext};
    ///
    /// let gpu = Context::of(&CudaContext::new(0)?)?;
    /// assert_eq!(gpu, Context::primary(0)?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::ShutDown`], [`Error::MissingSymbol`] for a driver older than CUDA 12, or the
    /// driver's error.
    pub fn of(cuda: &Arc<CudaContext>) -> Result<Self> {
        or_sleep(Self::keeping(cuda))
    }

    /// [`of`](Self::of), without its sleep at exit.
    fn keeping(cuda: &Arc<CudaContext>) -> Result<Self> {
        // SAFETY: the table keeps the `Arc`, and so the context.
        with_driver(|| unsafe {
            let id = context_id(cuda.cu_ctx().cast());
            if cuda.is_primary() && id == Err(CONTEXT_IS_DESTROYED) {
                // Other code has reset the primary context. It stays inactive until it is retained
                // again.
                return open_primary(cuda.ordinal()).map(Self);
            }
            Self::open((cuda.cu_ctx().cast(), id), Ownership::Borrowed, Some(Arc::clone(cuda)))
        })
    }

    /// Like [`of`](Self::of), for a user who has not asked for a `Context`, and so cannot be expected
    /// to close it. A non-primary context is then held weakly. It leaves the sleep at exit to the lease.
    pub(super) fn unnamed(cuda: &Arc<CudaContext>) -> Result<Self> {
        if cuda.is_primary() {
            return Self::keeping(cuda);
        }
        let (raw, watch) = (cuda.cu_ctx().cast(), Arc::downgrade(cuda));
        // SAFETY: the context lives as long as its `Arc`.
        with_driver(|| unsafe {
            contexts::open((raw, context_id(raw)), Ownership::Borrowed, Some(watch), ()).map(Self)
        })
    }

    /// Opens a device's primary context, starting it if necessary, and leaves it current. Leasehold
    /// retains it until it is closed. If it is already open, this behaves as [`of`](Self::of) does.
    ///
    /// # Errors
    /// [`Error::MissingLibrary`] without a driver, [`Error::NoSuchDevice`], and those of
    /// [`of`](Self::of).
    pub fn primary(ordinal: usize) -> Result<Self> {
        or_sleep(open_primary(ordinal)).map(Self)
    }

    /// Opens a raw context without retaining it. With [`Ownership::Owned`], closing it destroys it
    /// or, if it is a primary context, releases it once.
    ///
    /// ```no_run
    /// # fn f(raw: leasehold::cudarc::driver::sys::CUcontext) -> leasehold::Result<()> {
    /// use leasehold::{Ownership, cuda::Context};
    ///
    /// // SAFETY: `raw` is alive, and nobody else will destroy it.
    /// let gpu = unsafe { Context::from_native(raw, Ownership::Owned) }?;
    /// gpu.close()?; // destroys the handles, and then the context
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::NullHandle`], [`Error::AlreadyOpen`] if `ownership` is `Owned` and the context is
    /// already open or is abandoned with a lease still out, [`Error::InvalidInput`] for an owned green
    /// context, and those of [`of`](Self::of). A call that fails takes no ownership.
    ///
    /// # Safety
    /// `raw` is null or a live context.
    ///
    /// A borrowed context must stay alive until a [`close`](Self::close) has succeeded. If it is
    /// destroyed earlier, call [`abandon`](Self::abandon) before Leasehold uses it again. The exit
    /// of a thread under the `per_thread` policy counts as such a use.
    ///
    /// Only Leasehold may release an owned context, and its streams and memory must not be used
    /// after the close.
    pub unsafe fn from_native(raw: CUcontext, ownership: Ownership) -> Result<Self> {
        if raw.is_null() {
            return Err(Error::NullHandle { kind: "CUDA context" });
        }
        or_sleep(with_driver(|| {
            // SAFETY: the caller promises a live context, on the terms above.
            unsafe { Self::open((raw.cast(), context_id(raw.cast())), ownership, None) }
        }))
    }

    /// # Safety
    /// `life` names the context of `cuda`, or else meets the contract of `from_native`.
    unsafe fn open(
        life: (RawContext, Result<u64, Status>),
        ownership: Ownership,
        cuda: Option<Arc<CudaContext>>,
    ) -> Result<Self> {
        // SAFETY: the table keeps `cuda` until the close, or else the caller has promised as much.
        let context = unsafe { contexts::open(life, ownership, None, KeepAlive(cuda)) }?;
        if let Some(cuda) = context.native().owner().and_then(|it| it.upgrade()?.downcast().ok()) {
            // A lease opened it first, weakly. If it is closing already, it need not be kept.
            drop(context.set_parent(KeepAlive(Some(cuda))));
        }
        Ok(Self(context))
    }

    /// The raw context, which is not retained. It may dangle after a close.
    #[must_use]
    pub fn as_native(&self) -> CUcontext {
        self.0.native().raw().cast()
    }

    /// Sets the policy alone, as [`configure_with`](Self::configure_with) would.
    ///
    /// ```no_run
    /// # #[cfg(feature = "cublas")]
    /// # fn f(gpu: &leasehold::cuda::Context) -> leasehold::Result<()> {
    /// gpu.configure::<leasehold::cuda::Cublas>(leasehold::Policy::per_thread())?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::PolicyFixed`] for a change to or from `per_thread` after the first handle.
    /// [`Error::InvalidPolicy`], [`Error::Closed`].
    pub fn configure<L: Library>(&self, policy: Policy) -> Result<()> {
        self.0.configure::<LibraryBackend<L>>(policy).map_err(Error::from_core)
    }

    /// Registers `callback` to run on the thread that closes this context, after the handles are
    /// destroyed and with the context alive and current. The newest callback runs first. None runs
    /// if the context is abandoned or reset, or the process exits.
    ///
    /// If the driver refuses to make the context current, the callback is dropped without running,
    /// and the close reports the driver's error.
    ///
    /// ```no_run
    /// # fn f(gpu: &leasehold::cuda::Context) -> leasehold::Result<()> {
    /// let token = gpu.on_close(|| println!("free what is yours in this context"))?;
    /// gpu.close()?;
    /// assert!(!token.remove(), "it has run");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::Closed`].
    pub fn on_close(&self, callback: impl FnOnce() + Send + 'static) -> Result<CloseToken> {
        contexts::on_close(&self.0, callback)
    }

    /// The handle counts of all libraries and [`Pool`](super::Pool)s together. They stay readable after a close.
    pub fn stats(&self) -> Stats {
        self.0.stats().map_error(Error::from_core)
    }

    /// The handle counts of the process's pool of library `L`.
    pub fn stats_of<L: Library>(&self) -> Stats {
        self.0.stats_of::<LibraryBackend<L>>().map_error(Error::from_core)
    }

    /// Refuses new leases, waits for the current ones, destroys every handle and runs the
    /// [`on_close`](Self::on_close) callbacks. It then releases the context if Leasehold owns it,
    /// or drops its reference to the cudarc context.
    ///
    /// This affects every user of the context in the process. To free only the memory of idle
    /// handles, use [`trim`](Self::trim). A context may be closed again, or by several threads at
    /// once.
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`], with nothing done, if this thread holds any lease or is inside a
    /// library call or callback. [`Error::ShutDown`] if the process is exiting. Otherwise the
    /// context is closed, and the error is the first failure among the steps this call ran.
    pub fn close(&self) -> Result<()> {
        self.0.close().map_err(Error::from_core)
    }

    /// Like [`close`](Self::close), but waits for other threads no longer than `timeout`. Since
    /// that cannot deadlock, a thread that holds a lease may call it. The timeout does not cover
    /// destroying the handles, which waits for the work that is queued in the context.
    ///
    /// A timeout too long for the clock to represent, such as [`Duration::MAX`], is no limit. The
    /// call then behaves as `close` does, [`Error::WouldDeadlock`] included.
    ///
    /// ```no_run
    /// # fn f(gpu: &leasehold::cuda::Context) -> leasehold::Result<()> {
    /// use std::time::Duration;
    ///
    /// while let Err(leasehold::Error::TimedOut { leases }) = gpu.close_timeout(Duration::from_secs(1)) {
    ///     eprintln!("still waiting for {leases:?}");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::TimedOut`] says which libraries still have leases. The context then goes on
    /// refusing new leases, and a later close completes the work. The other errors are those of
    /// `close`.
    pub fn close_timeout(&self, timeout: Duration) -> Result<()> {
        self.0.close_timeout(timeout).map_err(Error::from_core)
    }

    /// Stops using a context that other code has destroyed or reset, without waiting for leases.
    ///
    /// The handles are not destroyed, the callbacks do not run, and an owned context is not
    /// destroyed, so abandoning a live context leaks. Leasehold does drop its reference to a cudarc
    /// context, and releases an owned primary context.
    pub fn abandon(&self) {
        self.0.abandon();
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
