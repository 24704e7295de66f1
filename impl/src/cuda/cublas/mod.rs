//! cuBLAS handles.

pub(super) mod loading;
mod modes;
mod pooled;
mod refusal;
mod routines;
mod wrapper;

pub use refusal::last_refusal;

use super::dylib::call_library;
use super::wrapping::Wrapping;
use super::{Lease, Library, Prepare};
use crate::Result;
use cudarc::cublas::sys::{self, cublasHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use loading::{DYLIB, EMULATION, EMULATION_POINTERS, read_defaults};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

/// Leases a cuBLAS handle that is bound to `stream`, from any thread and with no set-up.
///
/// The lease implements cudarc's `Gemm`, `Gemv` and `Asum`. For any other routine, use
/// [`Lease::handle`]. The handle is from the process's pool. For settings and memory of your own, use a
/// [`Pool`](super::Pool).
///
/// ```no_run
/// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>) -> leasehold::Result<()> {
/// use leasehold::cudarc::cublas::{Asum, AsumConfig};
///
/// let (x, mut sum) = (stream.clone_htod(&[1.0_f32, -2.0])?, 0.0);
/// // SAFETY: `x` has two elements.
/// unsafe { leasehold::cublas(stream)?.asum(AsumConfig { n: 2, incx: 1 }, &x, &mut sum)? };
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`Error::MissingLibrary`](crate::Error::MissingLibrary) without cuBLAS, and those of
/// [`Context::of`](super::Context::of) and [`Context::lease`](super::Context::lease).
#[inline(always)]
pub fn cublas(stream: &Arc<CudaStream>) -> Result<Lease<Cublas>> {
    super::lease(stream)
}

/// cuBLAS. Its leases implement cudarc's `Gemm`, `Gemv` and `Asum`.
///
/// Their methods return `CUBLAS_STATUS_NOT_INITIALIZED` wherever [`Lease::call`] would fail, and
/// [`last_refusal`] then gives the cause.
#[derive(Debug)]
pub enum Cublas {}

// SAFETY: cuBLAS lets a handle change threads, and rebinds or destroys it without its old stream.
unsafe impl Library for Cublas {
    const NAME: &'static str = loading::NAME;
    const CREATE_STARVES: bool = true;
    const WRAPPING: Wrapping<cublasHandle_t> = Wrapping::Open(pooled::create);
    type Key = ();
    type Handle = cublasHandle_t;

    fn code() -> Option<*const ()> {
        Some(DYLIB.code())
    }

    unsafe fn create((): &()) -> Result<cublasHandle_t> {
        DYLIB.load()?;
        let mut handle: cublasHandle_t = null_mut();
        let place = &raw mut handle;
        // SAFETY: a context is current, and the handle is new.
        unsafe {
            call_library!(cublasCreate_v2(place))?;
            read_defaults(handle);
        }
        Ok(handle)
    }

    unsafe fn prepare(handle: &mut cublasHandle_t, stream: CUstream, needs: Prepare) -> Result<()> {
        let (handle, stream): (_, sys::cudaStream_t) = (*handle, stream.cast());
        let host = sys::cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST;
        let math = sys::cublasMath_t::CUBLAS_DEFAULT_MATH;
        let atomics = sys::cublasAtomicsMode_t::CUBLAS_ATOMICS_NOT_ALLOWED;
        let no_target: c_int = 0;
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        unsafe {
            // Setting the stream also discards any workspace that a user has set.
            call_library!(cublasSetStream_v2(handle, stream))?;
            if needs.reset {
                call_library!(cublasSetPointerMode_v2(handle, host))?;
                call_library!(cublasSetMathMode(handle, math))?;
                call_library!(cublasSetAtomicsMode(handle, atomics))?;
                call_library!(cublasSetSmCountTarget(handle, no_target))?;
                EMULATION.restore(Self::NAME, handle.cast())?;
                EMULATION_POINTERS.restore(Self::NAME, handle.cast())?;
            }
        }
        Ok(())
    }

    unsafe fn destroy(handle: cublasHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { call_library!(cublasDestroy_v2(handle)) }
    }
}
