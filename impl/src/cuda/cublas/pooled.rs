//! A cuBLAS handle as a `CudaBlas`, for code that takes one.
//!
//! A `CudaBlas` cannot be made from a handle that exists, so every pooled handle is made as one.

use super::loading::{DYLIB, read_defaults};
use crate::Result;
use crate::cuda::parking::Parking;
use crate::cuda::status::status_error;
use crate::cuda::wrapping::Wrapper;
use cudarc::cublas::CudaBlas;
use cudarc::cublas::result::CublasError;
use cudarc::cublas::sys::{self, cublasHandle_t};
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaStream};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

/// A new handle is on the default stream already. To name the per-thread stream might start one for a thread
/// whose end the exit gate does not watch.
static PARKING: Parking = Parking::on(CudaContext::default_stream);

pub(super) struct PooledBlas {
    /// Parked except while it is lent. Its `Drop` would panic if the destroy failed, so it is never run,
    /// and the raw handle is destroyed instead.
    pub(super) blas: RefCell<ManuallyDrop<CudaBlas>>,
    pub(super) parking: &'static Arc<CudaStream>,
}

impl Wrapper for PooledBlas {}

/// Creates a handle, and gives both of its forms.
///
/// # Safety
/// A live context is current.
pub(super) unsafe fn create() -> Result<(cublasHandle_t, Box<dyn Wrapper>)> {
    DYLIB.load()?;
    // SAFETY: passed on from the caller, and the handle is new.
    unsafe {
        PARKING.in_current_context(|stream, parking| {
            let blas = new_blas(stream).map_err(|it| status_error(it.0, Some("cublasCreate")))?;
            let mut blas = ManuallyDrop::new(blas);
            // cudarc lets go of the old stream even if this fails.
            let _ = blas.set_stream(Arc::clone(parking));
            let raw = *blas.handle();
            read_defaults(raw);
            Ok((raw, Box::new(PooledBlas { blas: RefCell::new(blas), parking }) as _))
        })
    }
}

/// `CudaBlas::new`, with care for a plugin's constructor that leases.
///
/// cudarc looks each function up at its first call, and waits for the loader's lock inside a cell. A
/// constructor has that lock, and would wait for the cell. So both functions of `CudaBlas::new` get their
/// first call just after this thread has had the lock. A constructor that takes the lock in that instant
/// still deadlocks, as it would at the first call of any of cudarc's functions.
fn new_blas(stream: Arc<CudaStream>) -> Result<CudaBlas, CublasError> {
    static LOOKED_UP: OnceLock<()> = OnceLock::new();
    if LOOKED_UP.get().is_none() {
        // SAFETY: the address is never called, and cuBLAS answers a null handle with an error.
        unsafe {
            let wait_for_loader = || DYLIB.optional_function::<fn()>("cublasCreate_v2");
            wait_for_loader();
            sys::cublasSetStream_v2(null_mut(), null_mut());
            wait_for_loader();
        }
        // With an error on record, cudarc goes straight to its create and makes no driver call first. Nobody
        // else sees this value for the context.
        stream.context().record_err(CUresult::CUDA_ERROR_UNKNOWN.result());
    }
    let blas = CudaBlas::new(stream);
    let _ = LOOKED_UP.set(());
    blas
}
