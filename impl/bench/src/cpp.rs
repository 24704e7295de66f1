//! The contenders in `impl/c/bench/contenders.cpp`, which use Leasehold as a C++ program does.

use leasehold::cudarc::driver::sys::{CUdeviceptr, CUstream};
use libloading::Library;
use std::error::Error;

/// `LEASEHOLD_KEEP_SETTINGS`.
pub const KEEP_SETTINGS: u32 = 2;

/// Multiplies two square matrices of the given side into a third.
pub type Gemm = unsafe extern "C" fn(CUstream, i32, CUdeviceptr, CUdeviceptr, CUdeviceptr);

#[derive(Clone, Copy)]
pub struct Cpp {
    /// The shared object, which also has the [contenders under load](crate::harness::Cpp).
    pub library: &'static Library,
    /// Takes a lease with the given flags, and ends it.
    pub look_up: unsafe extern "C" fn(CUstream, u32),
    pub gemm_leased: Gemm,
    pub gemm_keeping_settings: Gemm,
    pub gemm_in_hand: Gemm,
    /// Destroys the handles of the current context, and returns their number.
    pub trim: extern "C" fn() -> u64,
}

impl Cpp {
    pub fn load() -> Result<Option<Self>, Box<dyn Error>> {
        let Some(path) = std::env::var_os("LEASEHOLD_CPP") else {
            println!("C++ is skipped: LEASEHOLD_CPP is not set.");
            return Ok(None);
        };
        // SAFETY: these are the signatures in that file, and the library is never unloaded.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(&path)?));
            Ok(Some(Self {
                library,
                look_up: *library.get("look_up")?,
                gemm_leased: *library.get("gemm_leased")?,
                gemm_in_hand: *library.get("gemm_in_hand")?,
                gemm_keeping_settings: *library.get("gemm_keeping_settings")?,
                trim: *library.get("trim")?,
            }))
        }
    }
}
