//! The stand-ins for the libraries. They differ only in a [`Library`] and their exported names.

mod blas;
mod compute;
pub mod convolution;
mod fft;
pub mod handle;
mod launch;
mod matrix;
mod others;
mod setting;
pub mod starve;

use std::sync::atomic::AtomicU64;

use crate::control::Function;
use crate::driver::device::MIB;
use crate::status::*;

pub static FUNCTIONS: &[&&[&Function]] = &[
    &blas::FUNCTIONS,
    &compute::FUNCTIONS,
    &convolution::FUNCTIONS,
    &fft::FUNCTIONS,
    &others::FUNCTIONS,
];

pub struct Library {
    /// The prefix of its functions.
    pub name: &'static str,
    /// Handles created and not destroyed.
    pub live: AtomicU64,
    /// The device memory that a handle takes.
    bytes: fn() -> usize,
    /// Whether that of a context's first handle outlasts its destroy.
    first_stays: bool,
    not_initialized: Status,
    pub alloc_failed: Status,
    /// What it gives when device memory is full.
    memory_full: Status,
    invalid_value: Status,
    execution_failed: Status,
    /// What it gives when a launch would join a capture to another stream.
    crossed_capture: Status,
    not_supported: Status,
}

impl Library {
    const fn new(name: &'static str, bytes: fn() -> usize, statuses: [Status; 5]) -> Self {
        let [not_initialized, alloc_failed, invalid_value, execution_failed, not_supported] =
            statuses;
        Self {
            name,
            live: AtomicU64::new(0),
            bytes,
            first_stays: false,
            not_initialized,
            alloc_failed,
            memory_full: alloc_failed,
            invalid_value,
            execution_failed,
            crossed_capture: execution_failed,
            not_supported,
        }
    }

    /// The library's own status for one of the driver's.
    pub fn translate(&self, status: Status) -> Status {
        match status {
            NOT_INITIALIZED => self.not_initialized,
            OUT_OF_MEMORY => self.memory_full,
            INVALID_VALUE => self.invalid_value,
            NOT_SUPPORTED => self.not_supported,
            STREAM_CAPTURE_ISOLATION => self.crossed_capture,
            _ => self.execution_failed,
        }
    }
}

static BLAS: Library = Library::new("cublas", blas_bytes, [1, 3, 7, 13, 15]);
static LT: Library = Library::new("cublasLt", || 0, [1, 3, 7, 13, 15]);
static SOLVER: Library =
    Library { memory_full: 7, ..Library::new("cusolver", || 96 * MIB, [1, 2, 3, 6, 9]) };
static SPARSE: Library = Library::new("cusparse", || 0, [1, 2, 3, 6, 10]);
static DNN: Library = Library {
    first_stays: true,
    crossed_capture: 4000,
    ..Library::new("cudnn", || 9 * MIB, [1001, 4004, 2000, 5000, 3000])
};
static FFT: Library = Library::new("cufft", || 0, [1, 2, 4, 6, 16]);

pub static LIBRARIES: [&Library; 6] = [&BLAS, &LT, &SOLVER, &SPARSE, &DNN, &FFT];

/// `CUBLAS_WORKSPACE_CONFIG` is a list of `:KiB:count`.
fn blas_bytes() -> usize {
    let config = std::env::var("CUBLAS_WORKSPACE_CONFIG").unwrap_or_default();
    let numbers: Vec<u32> = config.split(':').filter_map(|part| part.parse().ok()).collect();
    match numbers.chunks_exact(2).map(|pair| pair[0] as usize * pair[1] as usize).sum() {
        0usize => 64 * MIB,
        kib => kib.saturating_mul(1024),
    }
}
