//! Handles of cuSOLVER's dense routines.

use super::dylib::Dylib;
use super::settings::Settings;
use super::status::{Status, status};
use super::{Lease, Library, Prepare};
use crate::Result;
use cudarc::cusolver::result::CusolverError;
use cudarc::cusolver::sys::{self, cusolverDnHandle_t};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

status!("cuSOLVER", sys::cusolverStatus_t, CusolverError);

static DYLIB: Dylib = Dylib::new(
    Cusolver::NAME,
    &["cusolver"],
    &["cusolverDnCreate", "cusolverDnDestroy", "cusolverDnSetStream"],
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

/// Leases a dense cuSOLVER handle that is bound to `stream`, from any thread and with no set-up.
///
/// [`Lease::handle`] and [`Lease::call`] lend it to cudarc's `cusolver::sys` functions.
///
/// # Errors
/// [`Error::MissingLibrary`](crate::Error::MissingLibrary) without cuSOLVER, and those of
/// [`Context::of`](super::Context::of) and [`Context::lease`](super::Context::lease).
#[inline]
pub fn cusolver(stream: &Arc<CudaStream>) -> Result<Lease<Cusolver>> {
    super::lease(stream)
}

/// cuSOLVER's dense routines. A lease starts with the default deterministic, math and emulation
/// modes.
#[derive(Debug)]
pub enum Cusolver {}

// SAFETY: cuSOLVER lets a handle change threads, and rebinds or destroys it without its old stream.
unsafe impl Library for Cusolver {
    const NAME: &'static str = "cuSOLVER";
    const DEVICE_MEMORY: usize = 96 << 20;
    type Key = ();
    type Handle = cusolverDnHandle_t;

    unsafe fn create((): &()) -> Result<cusolverDnHandle_t> {
        DYLIB.load()?;
        let mut handle = null_mut();
        // SAFETY: a context is current, the handle is new, and the modes are enums and integers.
        unsafe {
            sys::cusolverDnCreate(&raw mut handle).check("cusolverDnCreate")?;
            MODES.read_defaults(handle.cast());
        }
        Ok(handle)
    }

    unsafe fn prepare(
        handle: &mut cusolverDnHandle_t,
        stream: CUstream,
        needs: Prepare,
    ) -> Result<()> {
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        unsafe {
            sys::cusolverDnSetStream(*handle, stream.cast()).check("cusolverDnSetStream")?;
            if needs.reset {
                MODES.restore(Self::NAME, handle.cast())?;
            }
        }
        Ok(())
    }

    unsafe fn destroy(handle: cusolverDnHandle_t) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        unsafe { sys::cusolverDnDestroy(handle) }.check("cusolverDnDestroy")
    }
}
