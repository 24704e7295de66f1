//! Every way of asking for a lease.

use super::context::Context;
use super::forms::Wanting;
use super::kind::{KindOf, LibraryBackend};
use super::lease::{InnerLease, Lease, RawLease};
use super::library::Library;
use super::stream::{AnyStream, RawStream};
use super::wrapping::Wanted;
use crate::raw::contexts::{TABLE, or_sleep};
use crate::raw::lease::CoreLease;
use crate::{Error, Result};
use cudarc::driver::sys::CUstream;
use cudarc::driver::{CudaContext, CudaStream};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// Leases a handle of library `L` that is bound to `stream`. The stream's context is opened on
/// first use, so no set-up is needed.
///
/// This does not keep a non-primary context alive. When its last `Arc` is dropped the context ends,
/// and its handles with it.
///
/// ```no_run
/// # fn f<Mine: leasehold::cuda::Library<Key = ()>>(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>) -> leasehold::Result<()> {
/// let lease = leasehold::cuda::lease::<Mine>(stream)?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// Those of [`Context::of`] and [`Context::lease`].
#[inline(always)]
pub fn lease<L: Library<Key = ()>>(stream: &Arc<CudaStream>) -> Result<Lease<L>> {
    request(stream).lease().map(Lease::into_owned)
}

/// Like [`lease`], with options. The lease borrows `stream`, and so clones no `Arc`.
///
/// ```no_run
/// # #[cfg(feature = "cublas")]
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use leasehold::cuda::{self, Cublas};
/// use std::time::Duration;
///
/// let stream = leasehold::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let blas = cuda::request::<Cublas>(&stream).timeout(Duration::from_millis(50)).lease()?;
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "cublas"))]
/// # fn main() {}
/// ```
#[inline(always)]
pub fn request<L: Library>(stream: &Arc<CudaStream>) -> Request<'_, L, &Arc<CudaStream>> {
    Request::new(Source::Cudarc(stream.context()), stream)
}

/// A lease or warm-up of library `L` on a stream of type `S`, from [`request`], a
/// [`Pool`](super::Pool) or a [`Context`].
///
/// `K` is the type of the key that has been given. A library with keys needs [`key`](Self::key)
/// before the request can be made.
#[must_use = "a request does nothing until `lease` or `warm_up`"]
pub struct Request<'a, L: Library, S, K = ()> {
    source: Source<'a>,
    stream: S,
    key: &'a K,
    timeout: Duration,
    /// The number of a `Pool`, or zero for the process's.
    pool: u64,
    _library: PhantomData<fn() -> L>,
}

/// Where a request finds its context.
#[derive(Clone, Copy)]
enum Source<'a> {
    Named(&'a Context),
    Cudarc(&'a Arc<CudaContext>),
}

impl<'a, L: Library, S> Request<'a, L, S> {
    #[inline(always)]
    fn new(source: Source<'a>, stream: S) -> Self {
        Self { source, stream, key: &(), timeout: Duration::MAX, pool: 0, _library: PhantomData }
    }

    #[inline(always)]
    pub(super) fn in_pool(self, pool: u64) -> Self {
        Self { pool, ..self }
    }
}

impl<'a, L: Library, S, K> Request<'a, L, S, K> {
    /// Asks for a handle that was created for `key`.
    #[inline(always)]
    pub fn key(self, key: &'a L::Key) -> Request<'a, L, S, L::Key> {
        let Self { source, stream, timeout, pool, _library, .. } = self;
        Request { source, stream, key, timeout, pool, _library }
    }

    /// Limits the wait for other threads' leases. Zero never waits, and a century or more is no limit.
    ///
    /// When the time is up, the lease takes any idle handle or creates one: up to the cap, or with none up to
    /// twice [*keep*](crate::Policy::keep), and within the [reserve](super::Config::reserve).
    /// Otherwise it fails with [`Error::Exhausted`]. The time that a create takes is not limited.
    #[inline(always)]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl<'s, L: Library<Key = K>, K> Request<'_, L, &'s Arc<CudaStream>, K> {
    /// Leases a handle that is bound to the stream, and leaves its context current.
    ///
    /// # Errors
    /// Those of [`Context::lease`] and of the [`timeout`](Self::timeout). From [`request`], also those
    /// of [`Context::of`].
    #[inline(always)]
    pub fn lease(self) -> Result<Lease<L, &'s Arc<CudaStream>>> {
        self.check_context()?;
        // SAFETY: the stream has just been found to be of this context.
        unsafe { self.lease_on(self.stream) }.map(|lease| Lease { lease, stream: self.stream })
    }

    /// Leases a handle for one [`Lease::call_keeping_settings`]. This is quicker than the two steps, because it
    /// checks the context once.
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease) and of that call. `routine` is then not called.
    #[inline(always)]
    pub fn call_keeping_settings<R>(self, routine: impl FnOnce(&L::Handle) -> R) -> Result<R> {
        self.lease()?.lease.call_at_once(|forms| routine(forms.raw()))
    }

    /// Leases a handle that need not have its raw form. Also gives back the stream.
    #[cfg(feature = "cudnn")]
    pub(super) fn lease_wrapper(self) -> Result<(InnerLease<L>, &'s Arc<CudaStream>)> {
        self.check_context()?;
        let stream = Wanting(Wanted::Wrapper, Arc::clone(self.stream));
        let leave_a_prepare_to_do = |lease: &CoreLease<KindOf<L>>| {
            if lease.handle().vendor.raw.is_none() {
                lease.mark_dirty();
            }
        };
        // SAFETY: the stream has just been found to be of this context.
        unsafe {
            InnerLease::new(&stream, || self.ask_core(&stream).inspect(leave_a_prepare_to_do))
        }
        .map(|lease| (lease, self.stream))
    }

    /// Does what [`Context::warm_up`] does, for this request's key. It never waits for a lease.
    ///
    /// # Errors
    /// Those of [`Context::warm_up`]. From [`request`], also those of [`Context::of`].
    pub fn warm_up(self, count: usize) -> Result<()> {
        self.check_context()?;
        // SAFETY: the stream has just been found to be of this context.
        unsafe { self.warm_up_on(&Wanting(Wanted::Both, Arc::clone(self.stream)), count) }
    }

    #[inline(always)]
    fn check_context(&self) -> Result<()> {
        match self.source {
            Source::Named(context) if context.as_native() != self.stream.context().cu_ctx() => {
                Err(Error::WrongContext)
            }
            _ => Ok(()),
        }
    }
}

impl<L: Library<Key = K>, K> Request<'_, L, CUstream, K> {
    /// Leases a handle, binds it to the raw stream, and leaves its context current.
    ///
    /// # Errors
    /// Those of [`Context::lease_raw`] and of the [`timeout`](Self::timeout).
    #[inline]
    pub fn lease(self) -> Result<RawLease<L>> {
        // SAFETY: the caller of `request_raw` has vouched for the stream.
        let lease = unsafe { self.lease_on(&RawStream::new(self.stream)) }?;
        Ok(Lease { lease, stream: self.stream })
    }

    /// Does what [`Context::warm_up`] does, for this request's key and raw stream.
    ///
    /// # Errors
    /// Those of [`Context::warm_up`].
    pub fn warm_up(self, count: usize) -> Result<()> {
        // SAFETY: the caller of `request_raw` has vouched for the stream.
        unsafe { self.warm_up_on(&RawStream::new(self.stream), count) }
    }
}

impl<L: Library<Key = K>, S, K> Request<'_, L, S, K> {
    /// # Safety
    /// `stream` belongs to the request's context. If it is a raw stream, it outlives the lease.
    #[inline(always)]
    unsafe fn lease_on(&self, stream: &dyn AnyStream) -> Result<InnerLease<L>> {
        // SAFETY: passed on from the caller.
        unsafe {
            InnerLease::new(
                stream,
                #[inline(always)]
                || self.ask_core(stream),
            )
        }
    }

    /// # Safety
    /// `stream` belongs to the request's context.
    #[inline(always)]
    unsafe fn ask_core(
        &self,
        stream: &dyn AnyStream,
    ) -> Result<CoreLease<KindOf<L>>, leasehold_model::Error<Error>> {
        let request = self.to_core(stream).timeout(self.timeout);
        match self.source {
            Source::Named(context) => request.lease(&context.0),
            Source::Cudarc(cuda) => request.lease_at(&TABLE, cuda.cu_ctx().addr(), || {
                Context::unnamed(cuda).map(|it| it.0).map_err(leasehold_model::Error::Vendor)
            }),
        }
    }

    /// # Safety
    /// `stream` belongs to the request's context.
    unsafe fn warm_up_on(&self, stream: &dyn AnyStream, count: usize) -> Result<()> {
        let context = match self.source {
            Source::Named(context) => context.clone(),
            Source::Cudarc(cuda) => or_sleep(Context::unnamed(cuda))?,
        };
        self.to_core(stream).warm_up(&context.0, count).map_err(Error::from_core)
    }

    #[inline(always)]
    fn to_core<'r>(
        &'r self,
        stream: &'r dyn AnyStream,
    ) -> leasehold_model::Request<'r, LibraryBackend<L>> {
        leasehold_model::Request::new(self.key, stream).pool(self.pool)
    }
}

impl<L: Library, S, K> fmt::Debug for Request<'_, L, S, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("library", &L::NAME).finish_non_exhaustive()
    }
}

impl Context {
    /// Begins a lease or warm-up with options, in this context. The lease borrows `stream`.
    #[inline(always)]
    pub fn request<'s, L: Library>(
        &self,
        stream: &'s Arc<CudaStream>,
    ) -> Request<'_, L, &'s Arc<CudaStream>> {
        Request::new(Source::Named(self), stream)
    }

    /// Like [`request`](Self::request), for a stream that cudarc does not manage.
    ///
    /// # Safety
    /// `stream` is the null, legacy or per-thread stream, or a stream of this context that outlives
    /// the request and its lease.
    #[inline]
    pub unsafe fn request_raw<L: Library>(&self, stream: CUstream) -> Request<'_, L, CUstream> {
        Request::new(Source::Named(self), stream)
    }

    /// Gives `stream` handles until it has `count` of them, or the pool is at its cap. They are
    /// created, or taken over from streams that are gone, whatever *keep* and the reserve are. Any
    /// stream may take such a handle until it has been leased, plainly or by `with_cudarc`. Like a lease, this can leave the context
    /// current.
    ///
    /// ```no_run
    /// # #[cfg(feature = "cublas")]
    /// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>) -> leasehold::Result<()> {
    /// use leasehold::cuda::{Context, Cublas};
    ///
    /// Context::of(stream.context())?.warm_up::<Cublas>(stream, 4)?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::BeyondCap`], [`Error::WrongContext`], [`Error::Closed`], or the library's error.
    pub fn warm_up<L: Library<Key = ()>>(
        &self,
        stream: &Arc<CudaStream>,
        count: usize,
    ) -> Result<()> {
        self.request::<L>(stream).warm_up(count)
    }

    /// Leases a handle that is bound to `stream`, and leaves this context current. For more options,
    /// see [`request`](Self::request).
    ///
    /// If the stream's handle is in use, this may wait for it, as the [`Policy`](crate::Policy) says.
    /// Running threads may overtake a waiter, but only briefly, so nobody starves. With no memory for
    /// another handle, it waits for one that another thread holds.
    ///
    /// # Errors
    /// [`Error::WrongContext`], [`Error::Closed`], [`Error::MissingLibrary`], or the library's error.
    /// A failed create is reported at once if no other thread holds a handle, and otherwise after a
    /// minute in which no lease has ended. A capped pool that is full of failing creates for a minute gives
    /// [`Error::Exhausted`].
    ///
    /// [`Error::WouldDeadlock`] if this thread holds its `per_thread` handle, or every handle that the
    /// cap allows. A thread that holds some other lease gets it only after such a minute at the cap.
    #[inline]
    pub fn lease<L: Library<Key = ()>>(&self, stream: &Arc<CudaStream>) -> Result<Lease<L>> {
        self.lease_keyed(&(), stream)
    }

    /// Like [`lease`](Self::lease), but never waits. This is a [timeout](Request::timeout) of zero.
    ///
    /// # Errors
    /// [`Error::Exhausted`] if every handle is in use, and the pool is at its cap, at twice *keep* or
    /// short of memory. Also the other errors of `lease`.
    #[inline]
    pub fn try_lease<L: Library<Key = ()>>(&self, stream: &Arc<CudaStream>) -> Result<Lease<L>> {
        self.try_lease_keyed(&(), stream)
    }

    /// Like [`lease`](Self::lease), for a library whose handles have keys.
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease).
    #[inline]
    pub fn lease_keyed<L: Library>(
        &self,
        key: &L::Key,
        stream: &Arc<CudaStream>,
    ) -> Result<Lease<L>> {
        self.request(stream).key(key).lease().map(Lease::into_owned)
    }

    /// Like [`try_lease`](Self::try_lease), for a library whose handles have keys.
    ///
    /// # Errors
    /// Those of [`try_lease`](Self::try_lease).
    #[inline]
    pub fn try_lease_keyed<L: Library>(
        &self,
        key: &L::Key,
        stream: &Arc<CudaStream>,
    ) -> Result<Lease<L>> {
        self.request(stream).key(key).timeout(Duration::ZERO).lease().map(Lease::into_owned)
    }

    /// Like [`lease`](Self::lease), for a stream that cudarc does not manage. The driver can reuse
    /// a stream's address, so the handle is bound to the stream again in every lease.
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease), except [`Error::WrongContext`]: the context of a raw stream
    /// cannot be checked.
    ///
    /// # Safety
    /// `stream` is the null, legacy or per-thread stream, or a stream of this context that outlives
    /// the lease.
    #[inline]
    pub unsafe fn lease_raw<L: Library<Key = ()>>(&self, stream: CUstream) -> Result<RawLease<L>> {
        // SAFETY: passed on from the caller.
        unsafe { self.request_raw(stream) }.lease()
    }
}
