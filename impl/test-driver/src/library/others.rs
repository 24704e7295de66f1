//! The handles and settings of cuBLASLt, cuSOLVER, cuSPARSE and cuDNN.

use super::handle::{create_at, destroy, get_stream, set_stream};
use super::setting::{Setting::*, get, set};
use super::{DNN, LT, SOLVER, SPARSE, blas};
use crate::driver::device::MIB;
use crate::ffi::Out;
use crate::state;

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> usize {
    blas::VERSION as usize
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetVersion() -> usize {
    9_21_00
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetErrorString(status: i32) -> *const std::ffi::c_char {
    let name = match status {
        1001 => c"CUDNN_STATUS_NOT_INITIALIZED",
        2000 => c"CUDNN_STATUS_BAD_PARAM",
        4000 => c"CUDNN_STATUS_INTERNAL_ERROR",
        4004 => c"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        5000 => c"CUDNN_STATUS_EXECUTION_FAILED",
        _ => c"CUDNN_UNKNOWN_STATUS",
    };
    name.as_ptr()
}

exports! {
    fn cublasLtCreate(out: Out<usize>) as Entry::Library(&LT) { create_at(&LT, &out) }
    fn cublasLtDestroy(h: usize) as Entry::Handle(&LT, h) { destroy(h) }

    fn cusolverDnCreate(out: Out<usize>) as Entry::Library(&SOLVER) { create_at(&SOLVER, &out) }
    fn cusolverDnDestroy(h: usize) as Entry::Handle(&SOLVER, h) { destroy(h) }
    fn cusolverDnSetStream(h: usize, stream: usize) as Entry::Handle(&SOLVER, h) {
        set_stream(h, stream)?;
        let mut state = state::lock();
        let handle = state.handle(h);
        if handle.bound.is_some() && *handle.first_stream.get_or_insert(stream) == stream {
            handle.workspace = Some((h, 32 * MIB));
        }
        Ok(())
    }
    fn cusolverDnGetStream(h: usize, out: Out<usize>) as Entry::Handle(&SOLVER, h) {
        get_stream(h, &out)
    }
    fn cusolverDnSetDeterministicMode(h: usize, value: i32) as Entry::Handle(&SOLVER, h) {
        set(h, Determinism, value)
    }
    fn cusolverDnGetDeterministicMode(h: usize, out: Out<i32>) as Entry::Handle(&SOLVER, h) {
        get(h, Determinism, &out)
    }
    fn cusolverDnSetMathMode(h: usize, value: i32) as Entry::Handle(&SOLVER, h) {
        set(h, SolverMathMode, value)
    }
    fn cusolverDnGetMathMode(h: usize, out: Out<i32>) as Entry::Handle(&SOLVER, h) {
        get(h, SolverMathMode, &out)
    }
    fn cusolverDnSetEmulationStrategy(h: usize, value: i32) as Entry::Handle(&SOLVER, h) {
        set(h, EmulationStrategy, value)
    }
    fn cusolverDnGetEmulationStrategy(h: usize, out: Out<i32>) as Entry::Handle(&SOLVER, h) {
        get(h, EmulationStrategy, &out)
    }
    fn cusolverDnSetEmulationSpecialValuesSupport(
        h: usize, value: i32,
    ) as Entry::Handle(&SOLVER, h) {
        set(h, SpecialValues, value)
    }
    fn cusolverDnGetEmulationSpecialValuesSupport(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&SOLVER, h) {
        get(h, SpecialValues, &out)
    }
    fn cusolverDnSetFixedPointEmulationMantissaControl(
        h: usize, value: i32,
    ) as Entry::Handle(&SOLVER, h) {
        set(h, MantissaControl, value)
    }
    fn cusolverDnGetFixedPointEmulationMantissaControl(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&SOLVER, h) {
        get(h, MantissaControl, &out)
    }
    fn cusolverDnSetFixedPointEmulationMaxMantissaBitCount(
        h: usize, value: i32,
    ) as Entry::Handle(&SOLVER, h) {
        set(h, MaxMantissaBits, value)
    }
    fn cusolverDnGetFixedPointEmulationMaxMantissaBitCount(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&SOLVER, h) {
        get(h, MaxMantissaBits, &out)
    }
    fn cusolverDnSetFixedPointEmulationMantissaBitOffset(
        h: usize, value: i32,
    ) as Entry::Handle(&SOLVER, h) {
        set(h, MantissaOffset, value)
    }
    fn cusolverDnGetFixedPointEmulationMantissaBitOffset(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&SOLVER, h) {
        get(h, MantissaOffset, &out)
    }

    fn cusparseCreate(out: Out<usize>) as Entry::Library(&SPARSE) { create_at(&SPARSE, &out) }
    fn cusparseDestroy(h: usize) as Entry::Handle(&SPARSE, h) { destroy(h) }
    fn cusparseSetStream(h: usize, stream: usize) as Entry::Handle(&SPARSE, h) {
        set_stream(h, stream)
    }
    fn cusparseGetStream(h: usize, out: Out<usize>) as Entry::Handle(&SPARSE, h) {
        get_stream(h, &out)
    }
    fn cusparseGetVersion(_h: usize, out: Out<i32>) as Entry::Library(&SPARSE) { out.set(12_600) }
    fn cusparseSetPointerMode(h: usize, value: i32) as Entry::Handle(&SPARSE, h) {
        set(h, PointerMode, value)
    }
    fn cusparseGetPointerMode(h: usize, out: Out<i32>) as Entry::Handle(&SPARSE, h) {
        get(h, PointerMode, &out)
    }

    fn cudnnCreate(out: Out<usize>) as Entry::Library(&DNN) { create_at(&DNN, &out) }
    fn cudnnDestroy(h: usize) as Entry::Handle(&DNN, h) { destroy(h) }
    fn cudnnSetStream(h: usize, stream: usize) as Entry::Handle(&DNN, h) { set_stream(h, stream) }
    fn cudnnGetStream(h: usize, out: Out<usize>) as Entry::Handle(&DNN, h) { get_stream(h, &out) }
}
