//! The methods and traits of cudarc's `CudaBlas`, implemented for a cuBLAS lease.
//!
//! Each routine keeps the guards from `device_ptr` until after its launch. Dropping them records
//! the events that cudarc uses to order work on other streams.

use super::{Cublas, refusal};
use crate::cuda::Lease;
use cudarc::cublas::result::{self, CublasError};
use cudarc::cublas::sys::{self, cublasHandle_t, cublasPointerMode_t};
use cudarc::cublas::{Asum, AsumConfig, Gemm, GemmConfig, Gemv, GemvConfig, StridedBatchedConfig};
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};
use std::borrow::Borrow;
use std::sync::Arc;

type CublasResult<T = ()> = Result<T, CublasError>;

impl<S: Borrow<Arc<CudaStream>>> Lease<Cublas, S> {
    /// Sets whether scalars are read and written in host or device memory, until this lease is
    /// dropped.
    ///
    /// # Errors
    /// The status from cuBLAS.
    pub fn set_pointer_mode(&self, mode: cublasPointerMode_t) -> CublasResult {
        self.lease.0.mark_dirty();
        // SAFETY: the handle is alive, and ours alone.
        self.call_cublas(|handle| unsafe { sys::cublasSetPointerMode_v2(handle, mode) }.result())
    }

    /// Whether scalars are read and written in host or device memory.
    ///
    /// # Errors
    /// The status from cuBLAS.
    pub fn get_pointer_mode(&self) -> CublasResult<cublasPointerMode_t> {
        let mut mode = cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST;
        self.call_cublas(|handle| {
            // SAFETY: the handle is alive, and `mode` is writable.
            unsafe { sys::cublasGetPointerMode_v2(handle, &raw mut mode) }.result()
        })?;
        Ok(mode)
    }

    #[inline]
    fn call_cublas(&self, routine: impl FnOnce(cublasHandle_t) -> CublasResult) -> CublasResult {
        match self.call_keeping_settings(|handle| routine(*handle)) {
            Ok(status) => status.inspect_err(|_| refusal::set_last(None)),
            Err(cause) => Err(refusal::refused(&self.lease, cause)),
        }
    }

    /// Runs a routine that reads two arrays and writes a third.
    #[inline]
    fn call_with_arrays<T>(
        &self,
        (a, b, c): (&impl DevicePtr<T>, &impl DevicePtr<T>, &mut impl DevicePtrMut<T>),
        routine: impl FnOnce(cublasHandle_t, *const T, *const T, *mut T) -> CublasResult,
    ) -> CublasResult {
        self.call_cublas(|handle| {
            let (a, _read_a) = a.device_ptr(self.stream.borrow());
            let (b, _read_b) = b.device_ptr(self.stream.borrow());
            let (c, _write_c) = c.device_ptr_mut(self.stream.borrow());
            routine(handle, a as *const T, b as *const T, c as *mut T)
        })
    }
}

macro_rules! full_precision {
    ($t:ty, $gemm:ident, $batched:ident, $gemv:ident, $asum:ident) => {
        impl<S: Borrow<Arc<CudaStream>>> Gemm<$t> for Lease<Cublas, S> {
            unsafe fn gemm<A: DevicePtr<$t>, B: DevicePtr<$t>, C: DevicePtrMut<$t>>(
                &self,
                cfg: GemmConfig<$t>,
                a: &A,
                b: &B,
                c: &mut C,
            ) -> CublasResult {
                let GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = cfg;
                // SAFETY: the caller vouches for the shapes, and the lease for the handle.
                self.call_with_arrays((a, b, c), |handle, a, b, c| unsafe {
                    result::$gemm(
                        handle, transa, transb, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc,
                    )
                })
            }

            unsafe fn gemm_strided_batched<
                A: DevicePtr<$t>,
                B: DevicePtr<$t>,
                C: DevicePtrMut<$t>,
            >(
                &self,
                cfg: StridedBatchedConfig<$t>,
                a: &A,
                b: &B,
                c: &mut C,
            ) -> CublasResult {
                let GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = cfg.gemm;
                // SAFETY: the caller vouches for the shapes, and the lease for the handle.
                self.call_with_arrays((a, b, c), |handle, a, b, c| unsafe {
                    result::$batched(
                        handle,
                        transa,
                        transb,
                        m,
                        n,
                        k,
                        &alpha,
                        a,
                        lda,
                        cfg.stride_a,
                        b,
                        ldb,
                        cfg.stride_b,
                        &beta,
                        c,
                        ldc,
                        cfg.stride_c,
                        cfg.batch_size,
                    )
                })
            }
        }

        impl<S: Borrow<Arc<CudaStream>>> Gemv<$t> for Lease<Cublas, S> {
            unsafe fn gemv<A: DevicePtr<$t>, X: DevicePtr<$t>, Y: DevicePtrMut<$t>>(
                &self,
                cfg: GemvConfig<$t>,
                a: &A,
                x: &X,
                y: &mut Y,
            ) -> CublasResult {
                let GemvConfig { trans, m, n, alpha, lda, incx, beta, incy } = cfg;
                // SAFETY: the caller vouches for the shapes, and the lease for the handle.
                self.call_with_arrays((a, x, y), |handle, a, x, y| unsafe {
                    result::$gemv(handle, trans, m, n, &alpha, a, lda, x, incx, &beta, y, incy)
                })
            }
        }

        impl<S: Borrow<Arc<CudaStream>>> Asum<$t> for Lease<Cublas, S> {
            unsafe fn asum<X: DevicePtr<$t>>(
                &self,
                cfg: AsumConfig,
                x: &X,
                sum: &mut $t,
            ) -> CublasResult {
                self.call_cublas(|handle| {
                    let (x, _read_x) = x.device_ptr(self.stream.borrow());
                    // SAFETY: the caller vouches for the shape, and the lease for the handle.
                    unsafe { result::$asum(handle, cfg.n, x as *const $t, cfg.incx, sum) }
                })
            }
        }
    };
}

full_precision!(f32, sgemm, sgemm_strided_batched, sgemv, sasum);
full_precision!(f64, dgemm, dgemm_strided_batched, dgemv, dasum);

/// Accumulates in `f32`, as `CudaBlas` does, so that both give the same bits.
#[cfg(feature = "f16")]
macro_rules! half_precision {
    ($t:ty, $kind:expr) => {
        impl<S: Borrow<Arc<CudaStream>>> Gemm<$t> for Lease<Cublas, S> {
            unsafe fn gemm<A: DevicePtr<$t>, B: DevicePtr<$t>, C: DevicePtrMut<$t>>(
                &self,
                cfg: GemmConfig<$t>,
                a: &A,
                b: &B,
                c: &mut C,
            ) -> CublasResult {
                let (alpha, beta) = (cfg.alpha.to_f32(), cfg.beta.to_f32());
                // SAFETY: the caller vouches for the shapes, and the lease for the handle.
                self.call_with_arrays((a, b, c), |handle, a, b, c| unsafe {
                    result::gemm_ex(
                        handle,
                        cfg.transa,
                        cfg.transb,
                        cfg.m,
                        cfg.n,
                        cfg.k,
                        (&raw const alpha).cast(),
                        a.cast(),
                        $kind,
                        cfg.lda,
                        b.cast(),
                        $kind,
                        cfg.ldb,
                        (&raw const beta).cast(),
                        c.cast(),
                        $kind,
                        cfg.ldc,
                        sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                        sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                    )
                })
            }

            unsafe fn gemm_strided_batched<
                A: DevicePtr<$t>,
                B: DevicePtr<$t>,
                C: DevicePtrMut<$t>,
            >(
                &self,
                cfg: StridedBatchedConfig<$t>,
                a: &A,
                b: &B,
                c: &mut C,
            ) -> CublasResult {
                let StridedBatchedConfig { gemm, batch_size, stride_a, stride_b, stride_c } = cfg;
                let (alpha, beta) = (gemm.alpha.to_f32(), gemm.beta.to_f32());
                // SAFETY: the caller vouches for the shapes, and the lease for the handle.
                self.call_with_arrays((a, b, c), |handle, a, b, c| unsafe {
                    result::gemm_strided_batched_ex(
                        handle,
                        gemm.transa,
                        gemm.transb,
                        gemm.m,
                        gemm.n,
                        gemm.k,
                        (&raw const alpha).cast(),
                        a.cast(),
                        $kind,
                        gemm.lda,
                        stride_a,
                        b.cast(),
                        $kind,
                        gemm.ldb,
                        stride_b,
                        (&raw const beta).cast(),
                        c.cast(),
                        $kind,
                        gemm.ldc,
                        stride_c,
                        batch_size,
                        sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                        sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                    )
                })
            }
        }
    };
}

#[cfg(feature = "f16")]
half_precision!(half::f16, sys::cudaDataType_t::CUDA_R_16F);
#[cfg(feature = "f16")]
half_precision!(half::bf16, sys::cudaDataType_t::CUDA_R_16BF);
