//! cuBLAS's file, and the functions and settings that are looked up in it.

use crate::cuda::dylib::{Dylib, dylib};
use crate::cuda::settings::Settings;
use crate::cuda::status::status;
use cudarc::cublas::result::CublasError;
use cudarc::cublas::sys::{self, cublasHandle_t};
use std::ffi::c_int;

pub(super) const NAME: &str = "cuBLAS";

status!(NAME, sys::cublasStatus_t, CublasError, known: 0 | 1 | 3 | 7 | 8 | 11 | 13..=16);

pub(crate) static DYLIB: Dylib = dylib!(
    NAME,
    ["cublas"],
    [
        cublasCreate_v2,
        cublasDestroy_v2,
        cublasSetStream_v2,
        cublasGetPointerMode_v2,
        cublasSetPointerMode_v2,
        cublasSetMathMode,
        cublasSetAtomicsMode,
        cublasSetSmCountTarget,
        cublasSgemm_v2,
        cublasDgemm_v2,
        cublasGemmEx,
        cublasSgemmStridedBatched,
        cublasDgemmStridedBatched,
        cublasGemmStridedBatchedEx,
        cublasSgemv_v2,
        cublasDgemv_v2,
        cublasSasum_v2,
        cublasDasum_v2
    ]
);

/// `MantissaControl` is restored before `MaxMantissaBitCount`, whose default depends on it.
pub(super) static EMULATION: Settings<c_int> = Settings::new(
    &DYLIB,
    "cublas",
    &[
        "EmulationStrategy",
        "EmulationSpecialValuesSupport",
        "FixedPointEmulationMantissaControl",
        "FixedPointEmulationMaxMantissaBitCount",
        "FixedPointEmulationMantissaBitOffset",
    ],
);

pub(super) static EMULATION_POINTERS: Settings<usize> =
    Settings::new(&DYLIB, "cublas", &["FixedPointEmulationMantissaBitCountPointer"]);

/// # Safety
/// `handle` is new.
pub(super) unsafe fn read_defaults(handle: cublasHandle_t) {
    // SAFETY: the settings are enums, integers and a pointer, as their types say.
    unsafe {
        EMULATION.read_defaults(handle.cast());
        EMULATION_POINTERS.read_defaults(handle.cast());
    }
}
