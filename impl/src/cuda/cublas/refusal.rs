//! Keeps the cause of a failure that cudarc's traits can report only as a status of cuBLAS.

use super::Cublas;
use crate::Error;
use crate::cuda::lease::InnerLease;
use cudarc::cublas::result::CublasError;
use cudarc::cublas::sys::cublasStatus_t::CUBLAS_STATUS_NOT_INITIALIZED;
use std::cell::RefCell;

thread_local! {
    static LAST: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// Why Leasehold refused the last call through `Gemm`, `Gemv` or `Asum` on a lease that failed on this
/// thread. `None` if that failure was cuBLAS's own, or if there has been none.
///
/// Those traits can return only a status of cuBLAS. So a lease answers `CUBLAS_STATUS_NOT_INITIALIZED`
/// wherever [`Lease::call`](crate::cuda::Lease::call) would fail, as after a reset. The cause also becomes the
/// `last_error` in the stats of the lease's context.
///
/// ```no_run
/// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>) -> leasehold::Result<()> {
/// use leasehold::cudarc::cublas::{Asum, AsumConfig};
///
/// let (x, mut sum) = (stream.clone_htod(&[1.0_f32, -2.0])?, 0.0);
/// // SAFETY: `x` has two elements.
/// unsafe { leasehold::cublas(stream)?.asum(AsumConfig { n: 2, incx: 1 }, &x, &mut sum) }
///     .map_err(|status| leasehold::cuda::last_refusal().unwrap_or(status.into()))
/// # }
/// ```
#[must_use]
pub fn last_refusal() -> Option<Error> {
    LAST.try_with(|last| last.borrow().clone()).ok().flatten()
}

/// Notes that a call on `lease` was refused, and gives the status to return for it.
#[cold]
pub(super) fn refused(lease: &InnerLease<Cublas>, cause: Error) -> CublasError {
    lease.0.record(&leasehold_model::Error::Vendor(cause.clone()));
    set_last(Some(cause));
    CublasError(CUBLAS_STATUS_NOT_INITIALIZED)
}

#[cold]
pub(super) fn set_last(cause: Option<Error>) {
    // A thread that is ending may have lost its thread-locals. It then has only the stats.
    let _ = LAST.try_with(|last| last.replace(cause));
}
