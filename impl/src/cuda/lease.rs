//! The exclusive use of one library handle on one stream.

use super::kind::KindOf;
use super::library::Library;
use crate::{Result, raw};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::fmt;
use std::sync::Arc;

/// The exclusive use of a handle of library `L`, until it is dropped.
///
/// A lease begins with the handle bound to its stream, with the pool's settings and with its context
/// current. It keeps the handle, the stream and the context alive, and is neither `Send` nor
/// `Sync`.
///
/// `S` is how it keeps the stream: as an `Arc`, as a borrow of one from a
/// [`Request`](super::Request), or as a raw stream.
///
/// Hold it briefly: a close waits for it, and so may the leases of other threads. Work that it queued
/// may still be running after it is dropped.
#[must_use = "dropping a lease gives the handle back"]
pub struct Lease<L: Library, S = Arc<CudaStream>> {
    /// Declared first so that it is dropped before `stream`, which may hold the last reference to
    /// the context.
    pub(super) lease: InnerLease<L>,
    pub(super) stream: S,
}

/// A lease on a raw stream, from [`Context::lease_raw`](super::Context::lease_raw). It implements none of cudarc's traits.
pub type RawLease<L> = Lease<L, CUstream>;

impl<L: Library, S> Lease<L, S> {
    /// The raw handle, for any routine of the library. This makes its context current, and marks
    /// the handle so that the next lease restores the default settings. Do not destroy the handle,
    /// or use a copy of it after the lease is dropped. An exit waits for that drop, within its
    /// [limits](crate::ExitLimits::bare_handles).
    ///
    /// Prefer [`call`](Self::call) if another thread may be capturing a graph in global mode, or if this
    /// one has leases in several contexts. Only the one that was used last has its context current.
    #[inline]
    pub fn handle(&self) -> &L::Handle {
        self.lease.0.mark_dirty();
        // This method cannot return an error. If the context cannot be made current, that is left
        // for the vendor's routine to report.
        if self.lease.0.enter().is_ok() {
            self.lease.note_capture();
        }
        self.lease.0.handle().vendor.raw()
    }

    /// Runs `routine` on the raw handle, with the precautions that cudarc's traits get on a lease:
    /// the context is checked and made current, and this thread is in relaxed capture mode so that
    /// it invalidates no other thread's graph capture. The next lease restores the default
    /// settings.
    ///
    /// ```no_run
    /// # #[cfg(feature = "cublas")]
    /// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>, x: *mut f32, n: i32) -> leasehold::Result<()> {
    /// use leasehold::cudarc::cublas::sys::cublasSscal_v2;
    ///
    /// let blas = leasehold::cublas(stream)?;
    /// // SAFETY: `x` has `n` elements on the device.
    /// blas.call(|&handle| unsafe { cublasSscal_v2(handle, n, &2.0, x, 1) })?.result()?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::Closed`](crate::Error::Closed) if the context was reset or abandoned, or the process is
    /// exiting; [`Error::Forked`](crate::Error::Forked); or the driver's error. `routine` is then not called.
    #[inline]
    pub fn call<R>(&self, routine: impl FnOnce(&L::Handle) -> R) -> Result<R> {
        self.lease.0.mark_dirty();
        self.call_keeping_settings(routine)
    }

    /// Like [`call`](Self::call), for a routine that leaves the handle's stream and settings as they
    /// are, as a GEMM does. That spares the next lease their restore. A setting that the routine does
    /// change stays for later leases, on any thread.
    ///
    /// # Errors
    /// Those of `call`.
    #[inline]
    pub fn call_keeping_settings<R>(&self, routine: impl FnOnce(&L::Handle) -> R) -> Result<R> {
        self.lease.call(|forms| routine(forms.raw()))
    }

    /// The stream that the handle is bound to.
    #[inline]
    pub fn stream(&self) -> &S {
        &self.stream
    }
}

impl<L: Library> Lease<L, &Arc<CudaStream>> {
    #[inline(always)]
    pub(super) fn into_owned(self) -> Lease<L> {
        Lease { lease: self.lease, stream: Arc::clone(self.stream) }
    }
}

/// The raw layer's lease of a handle of `L`.
pub(super) type InnerLease<L> = raw::lease::Lease<KindOf<L>>;

impl<L: Library, S> fmt::Debug for Lease<L, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lease.0.fmt(f)
    }
}
