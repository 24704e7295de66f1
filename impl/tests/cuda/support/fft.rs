//! cuFFT plans, keyed by their size.

use leasehold::cuda::{Library, Prepare};
use leasehold::cudarc::cufft::result::{self as fft, CufftError};
use leasehold::cudarc::cufft::sys::{cufftHandle, cufftType};
use leasehold::cudarc::driver::sys::CUstream;
use leasehold::{Error, Result};

/// With `ORDERED` false, it hides its work area from Leasehold.
pub enum Cufft<const ORDERED: bool = true> {}

// SAFETY: a plan can change threads, and is rebound or destroyed without its old stream. The
// unordered form is used only to show the harm.
unsafe impl<const ORDERED: bool> Library for Cufft<ORDERED> {
    const NAME: &'static str = "cuFFT";
    const OWNS_SCRATCH: bool = ORDERED;
    type Key = usize;
    type Handle = cufftHandle;

    unsafe fn create(&size: &usize) -> Result<cufftHandle> {
        fft::plan_1d(size as i32, cufftType::CUFFT_C2C, 1).map_err(vendor)
    }

    unsafe fn prepare(plan: &mut cufftHandle, stream: CUstream, _: Prepare) -> Result<()> {
        // SAFETY: Leasehold passes a live plan and a live stream.
        unsafe { fft::set_stream(*plan, stream.cast()) }.map_err(vendor)
    }

    unsafe fn destroy(plan: cufftHandle) -> Result<()> {
        // SAFETY: Leasehold destroys a plan once, with its context current.
        unsafe { fft::destroy(plan) }.map_err(vendor)
    }
}

fn vendor(CufftError(status): CufftError) -> Error {
    Error::vendor("cuFFT", status as i32, format!("{status:?}"))
}
