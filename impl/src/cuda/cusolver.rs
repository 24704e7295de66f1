//! Handles of cuSOLVER's dense routines.

use super::dylib::{Dylib, call_library, dylib};
use super::settings::Settings;
use super::status::status;
use super::{Config, Lease, Library, Prepare};
use crate::raw::backend::private_stream;
use crate::{Error, Result};
use cudarc::cusolver::result::CusolverError;
use cudarc::cusolver::sys::{self, cusolverDnHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

status!("cuSOLVER", sys::cusolverStatus_t, CusolverError, known: 0..=16);

pub(super) static DYLIB: Dylib = dylib!(
    Cusolver::NAME,
    ["cusolver"],
    [cusolverDnCreate, cusolverDnDestroy, cusolverDnSetStream]
);

/// CUDA 12.0 has none of these settings. `MantissaControl` is restored before
/// `MaxMantissaBitCount`, whose default depends on it.
static MODES: Settings<c_int> = Settings::new(
    &DYLIB,
    "cusolverDn",
    &[
        "DeterministicMode",
        "MathMode",
        "EmulationStrategy",
        "EmulationSpecialValuesSupport",
        "FixedPointEmulationMantissaControl",
        "FixedPointEmulationMaxMantissaBitCount",
        "FixedPointEmulationMantissaBitOffset",
    ],
);

/// cuSOLVER uses a workspace inside the handle for the first created stream that it sees, and knows that
/// stream by its address. A graph captured there would outlive the workspace, and a later stream at the
/// same address would share it with work that is still running. So each handle first sees a stream of
/// its own, which gets no work and lives as long as the handle.
///
/// # Safety
/// `handle` is new, and its context is current.
unsafe fn bind_first_stream(handle: cusolverDnHandle_t) -> Result<()> {
    let Some(stream) = private_stream()? else { return Ok(()) };
    let stream: sys::cudaStream_t = stream.cast();
    // SAFETY: both are alive.
    unsafe { call_library!(cusolverDnSetStream(handle, stream)) }
}

/// Leases a dense cuSOLVER handle that is bound to `stream`, from any thread and with no set-up.
///
/// [`Lease::handle`] and [`Lease::call`] lend it to cudarc's `cusolver::sys` functions.
///
/// ```no_run
/// # fn f(stream: &std::sync::Arc<leasehold::cudarc::driver::CudaStream>, a: *mut f64, n: i32) -> leasehold::Result<()> {
/// use leasehold::cudarc::cusolver::sys::{cublasFillMode_t, cusolverDnDpotrf_bufferSize};
///
/// let (fill, mut size) = (cublasFillMode_t::CUBLAS_FILL_MODE_LOWER, 0);
/// leasehold::cusolver(stream)?
///     // SAFETY: `a` is an `n` by `n` matrix on the device.
///     .call(|&handle| unsafe { cusolverDnDpotrf_bufferSize(handle, fill, n, a, n, &mut size) })?
///     .result()?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`Error::MissingLibrary`] without cuSOLVER, and those of
/// [`Context::of`](super::Context::of) and [`Context::lease`](super::Context::lease).
#[inline]
pub fn cusolver(stream: &Arc<CudaStream>) -> Result<Lease<Cusolver>> {
    super::lease(stream)
}

/// cuSOLVER's dense routines. A lease starts with the default deterministic, math and emulation
/// modes.
#[derive(Debug)]
pub enum Cusolver {}

impl Config<Cusolver> {
    /// Sets whether every lease begins in the mode that gives the same bits in each run. With a cuSOLVER
    /// that has no such mode, `true` makes leases fail with [`Error::MissingSymbol`].
    pub fn deterministic(self, deterministic: bool) -> Self {
        // `CUSOLVER_DETERMINISTIC_RESULTS` and `CUSOLVER_ALLOW_NON_DETERMINISTIC_RESULTS`.
        let mode = if deterministic { 1 } else { 2 };
        self.setting("deterministic", move |&handle| {
            let setter = "cusolverDnSetDeterministicMode";
            // SAFETY: a setup is given a live handle that nobody else uses.
            match unsafe { MODES.set(Cusolver::NAME, setter, handle.cast(), mode) } {
                // This is what undoes a `true` that cannot be met.
                Err(Error::MissingSymbol { .. }) if !deterministic => Ok(()),
                outcome => outcome,
            }
        })
    }
}

// SAFETY: cuSOLVER lets a handle change threads, and rebinds or destroys it without its old stream.
unsafe impl Library for Cusolver {
    const NAME: &'static str = "cuSOLVER";
    const DEVICE_MEMORY: usize = 96 << 20;
    const CREATE_STARVES: bool = true;
    type Key = ();
    type Handle = cusolverDnHandle_t;

    fn code() -> Option<*const ()> {
        Some(DYLIB.code())
    }

    unsafe fn create((): &()) -> Result<cusolverDnHandle_t> {
        DYLIB.load()?;
        let mut handle = null_mut();
        let place = &raw mut handle;
        // SAFETY: a context is current, the handle is new, and the modes are enums and integers.
        unsafe {
            call_library!(cusolverDnCreate(place))?;
            MODES.read_defaults(handle.cast());
            bind_first_stream(handle).inspect_err(|_| drop(Self::destroy(handle)))?;
        }
        Ok(handle)
    }

    unsafe fn prepare(
        handle: &mut cusolverDnHandle_t,
        stream: CUstream,
        needs: Prepare,
    ) -> Result<()> {
        let (handle, stream): (_, sys::cudaStream_t) = (*handle, stream.cast());
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        unsafe {
            call_library!(cusolverDnSetStream(handle, stream))?;
            if needs.reset {
                MODES.restore(Self::NAME, handle.cast())?;
            }
        }
        Ok(())
    }

    unsafe fn destroy(handle: cusolverDnHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { call_library!(cusolverDnDestroy(handle)) }
    }
}
