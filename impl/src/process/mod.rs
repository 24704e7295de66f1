//! How Leasehold meets the loader and the end of the process. It knows no platform.

mod gate;
#[cfg(all(target_os = "linux", feature = "cuda-raw"))]
pub(crate) mod imports;
#[cfg(target_os = "linux")]
pub(crate) mod loaded;
#[cfg(all(target_os = "linux", feature = "cuda-raw"))]
pub(crate) mod redirect;

pub(crate) use gate::admit;
#[cfg(target_os = "linux")]
pub(crate) use gate::{SHUT_GATES, arm};

/// After `guard_exit`, covers the CUDA libraries that have been loaded since. Otherwise it does nothing.
#[cfg(feature = "cuda-raw")]
pub fn cover_new_libraries() {
    // The caller's request does not depend on this, and a later `guard_exit` reports the failure.
    #[cfg(target_os = "linux")]
    drop(redirect::resume());
}
