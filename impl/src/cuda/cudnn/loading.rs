//! cuDNN's file, its version and its statuses.

use crate::cuda::dylib::{Dylib, dylib};
use crate::cuda::status::status;
use crate::{Error, Result};
use cudarc::cudnn::result::CudnnError;
use cudarc::cudnn::sys;
use std::ffi::CStr;

pub(super) const NAME: &str = "cuDNN";

status!(NAME, sys::cudnnStatus_t, CudnnError, name_of);

fn name_of(status: sys::cudnnStatus_t) -> Option<String> {
    DYLIB.load().ok()?;
    // SAFETY: the library is loaded, and gives a static string for any number.
    Some(unsafe { CStr::from_ptr(sys::cudnnGetErrorString(status)) }.to_string_lossy().into_owned())
}

pub(crate) static DYLIB: Dylib = dylib!(
    NAME,
    ["cudnn"],
    [cudnnCreate, cudnnDestroy, cudnnSetStream, cudnnGetVersion, cudnnGetErrorString]
);

/// cuDNN 8 has the same functions as 9, but other statuses and enums than cudarc's bindings.
pub(super) fn load() -> Result<()> {
    DYLIB.load()?;
    // SAFETY: the library is loaded, and that is the function's type.
    let version = unsafe {
        let direct =
            DYLIB.optional_function::<unsafe extern "system" fn() -> usize>("cudnnGetVersion");
        direct.map_or_else(|| sys::cudnnGetVersion(), |version| version())
    };
    if version >= 9_00_00 {
        return Ok(());
    }
    let (major, minor) = (version / 1000, version / 100 % 10);
    let detail = format!("the library that was found is version {major}.{minor}, and 9 is needed");
    Err(Error::MissingLibrary { library: NAME, detail })
}
