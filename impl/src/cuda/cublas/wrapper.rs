//! `with_cudarc`, which lends a handle as cudarc's own `CudaBlas`.

use super::Cublas;
use super::pooled::PooledBlas;
use crate::Result;
use crate::cuda::{Lease, Request};
use cudarc::cublas::CudaBlas;
use cudarc::driver::CudaStream;
use std::sync::Arc;

impl Request<'_, Cublas, &Arc<CudaStream>> {
    /// Leases a handle for the length of `routine`, and lends it as cudarc's own `CudaBlas`, with the
    /// precautions of [`Lease::call`](crate::cuda::Lease::call).
    ///
    /// It is one of the handles that plain leases get, with the same settings and under the same cap.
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
        let Lease { lease, stream } = self.lease()?;
        lease.0.mark_dirty();
        lease.call_at_once(|forms| {
            // SAFETY: this is inside a call.
            let pooled: &PooledBlas = unsafe { forms.wrapper() }?;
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
