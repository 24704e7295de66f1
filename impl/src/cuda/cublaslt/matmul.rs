//! cudarc's `Matmul` on a leased handle.
//!
//! A `CudaBlasLT` cannot change its stream, and so cannot be pooled. Its traits are open, though.

use super::Cublaslt;
use crate::Result;
use crate::cuda::{Lease, Request};
use cudarc::cublaslt::sys::{cublasComputeType_t, cublasLtHandle_t, cudaDataType};
use cudarc::cublaslt::{CudaBlasLT, Matmul, MatmulShared, Workspace};
use cudarc::driver::CudaStream;
use std::sync::Arc;

/// Stands in for cudarc's `CudaBlasLT`: it implements `Matmul` for the same types, with the same results.
#[derive(Debug)]
pub struct LeasedBlasLt {
    handle: cublasLtHandle_t,
    workspace: Workspace,
    stream: Arc<CudaStream>,
}

impl Request<'_, Cublaslt, &Arc<CudaStream>> {
    /// Leases a handle for the length of `routine`, and lends it with cudarc's `Matmul`, and with the
    /// precautions of [`Lease::call`](crate::cuda::Lease::call).
    ///
    /// The workspace is cudarc's. It is allocated and freed in stream order, from the device's default
    /// memory pool, so run several matmuls in one `routine` where you can.
    ///
    /// ```no_run
    /// use leasehold::cuda::{self, Cublaslt};
    /// use leasehold::cudarc::cublaslt::{Matmul, MatmulConfig};
    /// use leasehold::cudarc::driver::{CudaSlice, CudaStream};
    /// use std::sync::Arc;
    ///
    /// // The caller promises that `config` describes the three matrices.
    /// unsafe fn product(
    ///     stream: &Arc<CudaStream>,
    ///     config: MatmulConfig,
    ///     [a, b]: [&CudaSlice<f32>; 2],
    ///     c: &mut CudaSlice<f32>,
    /// ) -> leasehold::Result<()> {
    ///     let request = cuda::request::<Cublaslt>(stream);
    ///     Ok(request.with_cudarc(|lt| unsafe { lt.matmul(config, a, b, c, None, None) })??)
    /// }
    /// ```
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease) and of `call`, and the driver's if the workspace cannot be allocated.
    /// `routine` is then not called.
    pub fn with_cudarc<R>(self, routine: impl FnOnce(&LeasedBlasLt) -> R) -> Result<R> {
        let Lease { lease, stream } = self.lease()?;
        lease.call_at_once(|forms| {
            let (handle, stream) = (*forms.raw(), Arc::clone(stream));
            let workspace = Workspace::new(Arc::clone(&stream))?;
            Ok(routine(&LeasedBlasLt { handle, workspace, stream }))
        })?
    }
}

impl MatmulShared for LeasedBlasLt {
    fn handle(&self) -> &cublasLtHandle_t {
        &self.handle
    }

    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }
}

impl<T> Matmul<T> for LeasedBlasLt
where
    CudaBlasLT: Matmul<T>,
{
    fn matrix_type() -> cudaDataType {
        CudaBlasLT::matrix_type()
    }

    fn compute_type() -> cublasComputeType_t {
        CudaBlasLT::compute_type()
    }
}
