//! The modes that a configuration can have every cuBLAS lease begin in.

use super::Cublas;
use super::loading::DYLIB;
use crate::cuda::Config;
use crate::cuda::dylib::call_library;
use cudarc::cublas::sys;

impl Config<Cublas> {
    /// Has every lease begin in this math mode. `CUBLAS_TF32_TENSOR_OP_MATH` lets `f32` routines use
    /// tensor cores, at a lower precision. `CUBLAS_DEFAULT_MATH` undoes that.
    pub fn math_mode(self, mode: sys::cublasMath_t) -> Self {
        self.setting("math_mode", move |&handle| {
            // SAFETY: a setup is given a live handle that nobody else uses.
            unsafe { call_library!(cublasSetMathMode(handle, mode)) }
        })
    }

    /// Has every lease begin in this atomics mode.
    pub fn atomics_mode(self, mode: sys::cublasAtomicsMode_t) -> Self {
        self.setting("atomics_mode", move |&handle| {
            // SAFETY: a setup is given a live handle that nobody else uses.
            unsafe { call_library!(cublasSetAtomicsMode(handle, mode)) }
        })
    }
}
