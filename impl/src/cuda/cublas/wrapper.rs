//! Pooled `CudaBlas` values, for code that takes a `&CudaBlas`.
//!
//! A `CudaBlas` cannot be made from a handle that exists, so these have pools of their own.

use super::{Cublas, DYLIB, read_defaults};
use crate::Result;
use crate::cuda::kind::LibraryBackend;
use crate::cuda::parking::{NEEDS_CUDARC_STREAM, parking_stream};
use crate::cuda::status::status_error;
use crate::cuda::{Library, Prepare, Request};
use cudarc::cublas::CudaBlas;
use cudarc::cublas::sys::cublasHandle_t;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use leasehold_model::Config;
use std::any::Any;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

impl Request<'_, Cublas, &Arc<CudaStream>> {
    /// Leases a handle for the length of `routine`, and lends it as cudarc's own `CudaBlas`, with the
    /// precautions of [`Lease::call`](crate::cuda::Lease::call).
    ///
    /// These handles follow the configuration of [`Cublas`], its setup included, and count in its stats.
    /// They are pooled apart from those of plain leases, as if they had another key.
    ///
    /// ```no_run
    /// use leasehold::cuda::{self, Cublas};
    /// use leasehold::cudarc::{cublas::CudaBlas, driver::CudaContext};
    ///
    /// fn unchanged_code(blas: &CudaBlas) {}
    ///
    /// let stream = CudaContext::new(0)?.default_stream();
    /// cuda::request::<Cublas>(&stream).with_cudarc(unchanged_code)?;
    /// # Ok::<(), leasehold::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease) and of `call`. `routine` is then not called.
    pub fn with_cudarc<R>(self, routine: impl FnOnce(&CudaBlas) -> R) -> Result<R> {
        let (lease, stream) = self.lease_of::<PooledBlas>()?;
        lease.0.mark_dirty();
        lease.call_at_once(|pooled| {
            let mut blas = scopeguard::guard(pooled.blas.borrow_mut(), |mut blas| {
                // SAFETY: the handle is alive. A failure does no harm, since each lease binds it anew.
                let _ = unsafe { blas.set_stream(Arc::clone(pooled.parking)) };
            });
            // SAFETY: the handle has cuBLAS's own workspace, so it may move with work still queued.
            unsafe { blas.set_stream(Arc::clone(stream)) }?;
            Ok(routine(&blas))
        })?
    }
}

struct PooledBlas {
    raw: cublasHandle_t,
    /// Parked except while it is lent. Its `Drop` would panic if the destroy failed, so it is never run,
    /// and `raw` is destroyed instead.
    blas: RefCell<ManuallyDrop<CudaBlas>>,
    parking: &'static Arc<CudaStream>,
}

// SAFETY: the handles are cuBLAS's.
unsafe impl Library for PooledBlas {
    const NAME: &'static str = Cublas::NAME;
    const CREATE_STARVES: bool = Cublas::CREATE_STARVES;
    type Key = ();
    type Handle = Self;

    unsafe fn create((): &()) -> Result<Self> {
        Err(NEEDS_CUDARC_STREAM)
    }

    unsafe fn create_on((): &(), stream: &Arc<CudaStream>) -> Result<Self> {
        DYLIB.load()?;
        // SAFETY: the stream's context is alive and current, and the handle is new.
        unsafe {
            let parking = parking_stream(stream.context())?;
            let blas = CudaBlas::new(Arc::clone(stream));
            let mut blas =
                ManuallyDrop::new(blas.map_err(|it| status_error(it.0, Some("cublasCreate")))?);
            let raw = *blas.handle();
            read_defaults(raw);
            // cudarc lets go of the old stream even if this fails.
            let _ = blas.set_stream(Arc::clone(parking));
            Ok(Self { raw, blas: RefCell::new(blas), parking })
        }
    }

    unsafe fn prepare(handle: &mut Self, stream: CUstream, needs: Prepare) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::prepare(&mut handle.raw, stream, needs) }
    }

    unsafe fn destroy(handle: Self) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::destroy(handle.raw) }
    }
}

/// Has `setup` run on pooled `CudaBlas` values too. They meet it only if `L` is [`Cublas`].
pub(in crate::cuda) fn add_setup<L: Library>(
    config: Config<LibraryBackend<L>>,
    setup: Arc<impl Fn(&L::Handle) -> Result<()> + Send + Sync + 'static>,
) -> Config<LibraryBackend<L>> {
    config.setup_of::<LibraryBackend<PooledBlas, Cublas>>(move |pooled| {
        (&pooled.vendor.raw as &dyn Any).downcast_ref().map_or(Ok(()), &*setup)
    })
}
