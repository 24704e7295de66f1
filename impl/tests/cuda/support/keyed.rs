//! A library with keys, whose handles are cuBLAS's.

use leasehold::Result;
use leasehold::cuda::{Cublas, Library, Prepare};
use leasehold::cudarc::cublas::sys::cublasHandle_t;
use leasehold::cudarc::driver::sys::CUstream;

pub enum Keyed {}

// SAFETY: the handles are cuBLAS's.
unsafe impl Library for Keyed {
    const NAME: &'static str = "keyed";
    const CREATE_STARVES: bool = Cublas::CREATE_STARVES;
    type Key = u32;
    type Handle = cublasHandle_t;

    unsafe fn create(_: &u32) -> Result<cublasHandle_t> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::create(&()) }
    }

    unsafe fn prepare(handle: &mut cublasHandle_t, stream: CUstream, needs: Prepare) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::prepare(handle, stream, needs) }
    }

    unsafe fn destroy(handle: cublasHandle_t) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { Cublas::destroy(handle) }
    }
}
