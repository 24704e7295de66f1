//! cuBLAS's handle and its twelve settings.

use super::handle::{create_at, destroy, get_stream, set_stream};
use super::setting::{Setting::*, get, set};
use super::{BLAS, starve};
use crate::ffi::Out;
use crate::state;
use crate::status::{INVALID_VALUE, require};

pub const VERSION: i32 = 13_01_00;

exports! {
    fn cublasCreate_v2(out: Out<usize>) as Entry::Library(&BLAS) {
        starve::wait_for_pause();
        create_at(&BLAS, &out)
    }
    fn cublasDestroy_v2(h: usize) as Entry::Handle(&BLAS, h) { destroy(h) }
    fn cublasSetStream_v2(h: usize, stream: usize) as Entry::Handle(&BLAS, h) {
        set_stream(h, stream)
    }
    fn cublasGetStream_v2(h: usize, out: Out<usize>) as Entry::Handle(&BLAS, h) {
        get_stream(h, &out)
    }
    fn cublasGetVersion_v2(_h: usize, out: Out<i32>) as Entry::Library(&BLAS) { out.set(VERSION) }
    fn cublasGetProperty(part: u32, out: Out<i32>) as Entry::Library(&BLAS) {
        let parts = [VERSION / 10_000, VERSION / 100 % 100, VERSION % 100];
        out.set(*parts.get(part as usize).ok_or(INVALID_VALUE)?)
    }
    fn cublasSetWorkspace_v2(h: usize, address: usize, size: usize) as Entry::Handle(&BLAS, h) {
        require(address.is_multiple_of(256), INVALID_VALUE)?;
        state::lock().handle(h).workspace = (address != 0).then_some((address, size));
        Ok(())
    }
    fn cublasSetPointerMode_v2(h: usize, value: i32) as Entry::Handle(&BLAS, h) {
        set(h, PointerMode, value)
    }
    fn cublasGetPointerMode_v2(h: usize, out: Out<i32>) as Entry::Handle(&BLAS, h) {
        get(h, PointerMode, &out)
    }
    fn cublasSetMathMode(h: usize, value: i32) as Entry::Handle(&BLAS, h) {
        set(h, MathMode, value)
    }
    fn cublasGetMathMode(h: usize, out: Out<i32>) as Entry::Handle(&BLAS, h) {
        get(h, MathMode, &out)
    }
    fn cublasSetAtomicsMode(h: usize, value: i32) as Entry::Handle(&BLAS, h) {
        set(h, AtomicsMode, value)
    }
    fn cublasGetAtomicsMode(h: usize, out: Out<i32>) as Entry::Handle(&BLAS, h) {
        get(h, AtomicsMode, &out)
    }
    fn cublasSetSmCountTarget(h: usize, value: i32) as Entry::Handle(&BLAS, h) {
        set(h, SmCountTarget, value)
    }
    fn cublasGetSmCountTarget(h: usize, out: Out<i32>) as Entry::Handle(&BLAS, h) {
        get(h, SmCountTarget, &out)
    }
    fn cublasSetEmulationStrategy(h: usize, value: i32) as Entry::Handle(&BLAS, h) {
        set(h, EmulationStrategy, value)
    }
    fn cublasGetEmulationStrategy(h: usize, out: Out<i32>) as Entry::Handle(&BLAS, h) {
        get(h, EmulationStrategy, &out)
    }
    fn cublasSetEmulationSpecialValuesSupport(h: usize, value: i32) as Entry::Handle(&BLAS, h) {
        set(h, SpecialValues, value)
    }
    fn cublasGetEmulationSpecialValuesSupport(h: usize, out: Out<i32>) as Entry::Handle(&BLAS, h) {
        get(h, SpecialValues, &out)
    }
    fn cublasSetFixedPointEmulationMantissaControl(
        h: usize, value: i32,
    ) as Entry::Handle(&BLAS, h) {
        set(h, MantissaControl, value)
    }
    fn cublasGetFixedPointEmulationMantissaControl(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&BLAS, h) {
        get(h, MantissaControl, &out)
    }
    fn cublasSetFixedPointEmulationMaxMantissaBitCount(
        h: usize, value: i32,
    ) as Entry::Handle(&BLAS, h) {
        set(h, MaxMantissaBits, value)
    }
    fn cublasGetFixedPointEmulationMaxMantissaBitCount(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&BLAS, h) {
        get(h, MaxMantissaBits, &out)
    }
    fn cublasSetFixedPointEmulationMantissaBitOffset(
        h: usize, value: i32,
    ) as Entry::Handle(&BLAS, h) {
        set(h, MantissaOffset, value)
    }
    fn cublasGetFixedPointEmulationMantissaBitOffset(
        h: usize, out: Out<i32>,
    ) as Entry::Handle(&BLAS, h) {
        get(h, MantissaOffset, &out)
    }
    fn cublasSetFixedPointEmulationMantissaBitCountPointer(
        h: usize, value: i64,
    ) as Entry::Handle(&BLAS, h) {
        set(h, MantissaPointer, value)
    }
    fn cublasGetFixedPointEmulationMantissaBitCountPointer(
        h: usize, out: Out<i64>,
    ) as Entry::Handle(&BLAS, h) {
        get(h, MantissaPointer, &out)
    }
}
