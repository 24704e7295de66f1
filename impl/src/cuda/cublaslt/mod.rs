//! cuBLASLt handles.

mod matmul;
mod workspace;

pub use matmul::LeasedBlasLt;
pub(super) use workspace::MemoryPool;
pub use workspace::Workspace;

use super::dylib::{Dylib, call_library, dylib};
use super::status::status;
use super::{Lease, Library, Prepare};
use crate::Result;
use cudarc::cublaslt::result::CublasError;
use cudarc::cublaslt::sys::{self, cublasLtHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::ptr::null_mut;
use std::sync::Arc;

status!("cuBLASLt", sys::cublasStatus_t, CublasError, known: 0 | 1 | 3 | 7 | 8 | 11 | 13..=16);

pub(super) static DYLIB: Dylib =
    dylib!(Cublaslt::NAME, ["cublasLt"], [cublasLtCreate, cublasLtDestroy]);

/// Leases a cuBLASLt handle for work on `stream`, from any thread and with no set-up.
///
/// [`Lease::handle`] and [`Lease::call`] lend it to cudarc's `cublaslt::sys` functions. A matmul
/// also takes the [stream](Lease::stream) and a [workspace](Lease::workspace) as arguments.
///
/// ```no_run
/// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>) -> leasehold::Result<()> {
/// let lt = leasehold::cublaslt(stream)?;
/// let workspace = lt.workspace()?;
/// // These go to `cublasLtMatmul`.
/// let arguments = (*lt.handle(), workspace.as_ptr(), workspace.size(), stream.cu_stream());
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`Error::MissingLibrary`](crate::Error::MissingLibrary) without cuBLASLt, and those of
/// [`Context::of`](super::Context::of) and [`Context::lease`](super::Context::lease).
#[inline]
pub fn cublaslt(stream: &Arc<CudaStream>) -> Result<Lease<Cublaslt>> {
    super::lease(stream)
}

/// cuBLASLt. A handle has no settings, not even a stream.
#[derive(Debug)]
pub enum Cublaslt {}

// SAFETY: cuBLASLt lets a handle change threads, and keeps no stream in it.
unsafe impl Library for Cublaslt {
    const NAME: &'static str = "cuBLASLt";
    const DEVICE_MEMORY: usize = 0;
    type Key = ();
    type Handle = cublasLtHandle_t;

    fn code() -> Option<*const ()> {
        Some(DYLIB.code())
    }

    unsafe fn create((): &()) -> Result<cublasLtHandle_t> {
        DYLIB.load()?;
        let mut handle = null_mut();
        let place = &raw mut handle;
        // SAFETY: a context is current, and `handle` is writable.
        unsafe { call_library!(cublasLtCreate(place)) }?;
        Ok(handle)
    }

    unsafe fn prepare(_: &mut cublasLtHandle_t, _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy(handle: cublasLtHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { call_library!(cublasLtDestroy(handle)) }
    }
}
