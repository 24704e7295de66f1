//! cuSPARSE handles.

use super::dylib::{Dylib, call_library, dylib};
use super::status::status;
use super::{Lease, Library, Prepare};
use crate::Result;
use cudarc::cusparse::result::CusparseError;
use cudarc::cusparse::sys::{self, cusparseHandle_t, cusparsePointerMode_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::ptr::null_mut;
use std::sync::Arc;

status!("cuSPARSE", sys::cusparseStatus_t, CusparseError, known: 0..=11);

pub(super) static DYLIB: Dylib = dylib!(
    Cusparse::NAME,
    ["cusparse"],
    [cusparseCreate, cusparseDestroy, cusparseSetStream, cusparseSetPointerMode]
);

/// Leases a cuSPARSE handle that is bound to `stream`, from any thread and with no set-up.
///
/// [`Lease::handle`] and [`Lease::call`] lend it to cudarc's `cusparse::sys` functions.
///
/// ```no_run
/// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>, rows: *const i32, starts: *mut i32, count: i32, m: i32) -> leasehold::Result<()> {
/// use leasehold::cudarc::cusparse::sys::{cusparseIndexBase_t, cusparseXcoo2csr};
///
/// let base = cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO;
/// leasehold::cusparse(stream)?
///     // SAFETY: on the device, `rows` has `count` elements and `starts` has `m + 1`.
///     .call(|&handle| unsafe { cusparseXcoo2csr(handle, rows, count, m, starts, base) })?
///     .result()?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`Error::MissingLibrary`](crate::Error::MissingLibrary) without cuSPARSE, and those of
/// [`Context::of`](super::Context::of) and [`Context::lease`](super::Context::lease).
#[inline]
pub fn cusparse(stream: &Arc<CudaStream>) -> Result<Lease<Cusparse>> {
    super::lease(stream)
}

/// cuSPARSE. A lease starts in host pointer mode.
#[derive(Debug)]
pub enum Cusparse {}

// SAFETY: cuSPARSE lets a handle change threads, and rebinds or destroys it without its old stream.
unsafe impl Library for Cusparse {
    const NAME: &'static str = "cuSPARSE";
    const DEVICE_MEMORY: usize = 0;
    type Key = ();
    type Handle = cusparseHandle_t;

    fn code() -> Option<*const ()> {
        Some(DYLIB.code())
    }

    unsafe fn create((): &()) -> Result<cusparseHandle_t> {
        DYLIB.load()?;
        let mut handle = null_mut();
        let place = &raw mut handle;
        // SAFETY: a context is current, and `handle` is writable.
        unsafe { call_library!(cusparseCreate(place)) }?;
        Ok(handle)
    }

    unsafe fn prepare(
        handle: &mut cusparseHandle_t,
        stream: CUstream,
        needs: Prepare,
    ) -> Result<()> {
        let (handle, stream): (_, sys::cudaStream_t) = (*handle, stream.cast());
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        unsafe {
            call_library!(cusparseSetStream(handle, stream))?;
            if needs.reset {
                let host = cusparsePointerMode_t::CUSPARSE_POINTER_MODE_HOST;
                call_library!(cusparseSetPointerMode(handle, host))?;
            }
        }
        Ok(())
    }

    unsafe fn destroy(handle: cusparseHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { call_library!(cusparseDestroy(handle)) }
    }
}
