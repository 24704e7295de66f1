//! The exclusive use of one library handle on one stream.

use super::Library;
use super::driver::RelaxedCapture;
use super::library::{LibraryBackend, PooledHandle};
use crate::{Error, Result};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::fmt;
use std::sync::Arc;

pub(super) type CoreLease<L> = leasehold_model::Lease<LibraryBackend<L>>;

/// The exclusive use of a handle of library `L`, until it is dropped.
///
/// A lease begins with the handle bound to its stream, with default settings and with its context
/// current. It keeps the handle, the stream and the context alive, and is neither `Send` nor
/// `Sync`.
///
/// `S` is how it keeps the stream: as an `Arc`, as a borrow of one from a
/// [`Request`](super::Request), or as a raw stream.
///
/// Hold it briefly: a close waits for it. Work that it queued may still
/// be running after it is dropped.
#[must_use = "dropping a lease gives the handle back"]
pub struct Lease<L: Library, S = Arc<CudaStream>> {
    /// Declared first so that it is dropped before `stream`, which may hold the last reference to
    /// the context.
    pub(super) lease: CoreLease<L>,
    pub(super) stream: S,
}

/// A lease on a raw stream, from [`Context::lease_raw`](super::Context::lease_raw). It implements none of cudarc's traits.
pub type RawLease<L> = Lease<L, CUstream>;

impl<L: Library, S> Lease<L, S> {
    /// The raw handle, for any routine of the library. This makes its context current, and marks
    /// the handle so that the next lease restores the default settings. Do not destroy the handle,
    /// or use a copy of it after the lease is dropped.
    ///
    /// Prefer [`call`](Self::call) if another thread may be capturing a graph in global mode, or may exit
    /// the process during a long routine. An exit cannot see when the bare handle is in use, and so
    /// waits only two seconds for the lease to end.
    #[inline]
    pub fn handle(&self) -> &L::Handle {
        self.lease.mark_dirty();
        // This method cannot return an error. If the context cannot be made current, that is left
        // for the vendor's routine to report.
        drop(self.lease.enter());
        &self.lease.handle().0
    }

    /// Runs `routine` on the raw handle, with the precautions that cudarc's traits get on a lease:
    /// the context is checked and made current, and this thread is in relaxed capture mode so that
    /// it invalidates no other thread's graph capture. The next lease restores the default
    /// settings.
    ///
    /// # Errors
    /// [`Error::Closed`] if the context was reset or abandoned, or the process is exiting;
    /// [`Error::Forked`]; or the driver's error. `routine` is then not called.
    #[inline]
    pub fn call<R>(&self, routine: impl FnOnce(&L::Handle) -> R) -> Result<R> {
        self.lease.mark_dirty();
        self.call_clean(routine)
    }

    /// Like [`call`](Self::call), for a routine that changes no setting. The next lease then has
    /// nothing to restore.
    #[inline]
    pub(super) fn call_clean<R>(&self, routine: impl FnOnce(&L::Handle) -> R) -> Result<R> {
        call_clean(&self.lease, routine)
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

/// Runs `routine` with the lease's context checked and current, in relaxed capture mode.
#[inline]
pub(super) fn call_clean<L: Library, R>(
    lease: &CoreLease<L>,
    routine: impl FnOnce(&L::Handle) -> R,
) -> Result<R> {
    let relaxed =
        |handle: &PooledHandle<L>| RelaxedCapture::new().map(|_relaxed| routine(&handle.0));
    lease.call(relaxed).map_err(Error::from_core)?
}

impl<L: Library, S> fmt::Debug for Lease<L, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lease.fmt(f)
    }
}
