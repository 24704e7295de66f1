//! A second library, with cuBLAS's handle type, whose calls a case can step into.

use leasehold::Result;
use leasehold::cuda::{Cublas, Library, Prepare};
use leasehold::cudarc::cublas::sys::cublasHandle_t;
use leasehold::cudarc::driver::sys::CUstream;
use std::cell::Cell;

type Hook = Cell<Option<Box<dyn FnOnce()>>>;

thread_local! {
    /// Runs at the start of this thread's next create.
    pub static BEFORE_CREATE: Hook = const { Cell::new(None) };
    /// Runs at the start of this thread's next prepare.
    pub static BEFORE_PREPARE: Hook = const { Cell::new(None) };
}

pub enum Twin {}

// SAFETY: the handles are cuBLAS's.
unsafe impl Library for Twin {
    const NAME: &'static str = "twin";
    const CREATE_STARVES: bool = Cublas::CREATE_STARVES;
    type Key = ();
    type Handle = cublasHandle_t;

    unsafe fn create((): &()) -> Result<cublasHandle_t> {
        BEFORE_CREATE.take().into_iter().for_each(|hook| hook());
        // SAFETY: passed on from the caller.
        unsafe { Cublas::create(&()) }
    }

    unsafe fn prepare(handle: &mut cublasHandle_t, stream: CUstream, needs: Prepare) -> Result<()> {
        BEFORE_PREPARE.take().into_iter().for_each(|hook| hook());
        // SAFETY: passed on from the caller.
        unsafe { Cublas::prepare(handle, stream, needs) }
    }

    unsafe fn destroy(handle: cublasHandle_t) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::destroy(handle) }
    }
}
