//! How Leasehold meets the loader and the end of the process. It knows no platform.

#![cfg_attr(not(feature = "cuda-raw"), allow(dead_code, unreachable_pub))]

mod gate;
#[cfg_attr(not(target_os = "linux"), path = "no_guard.rs")]
pub(crate) mod guard;
#[cfg(target_os = "linux")]
pub(crate) mod imports;
#[cfg(target_os = "linux")]
pub(crate) mod loaded;

pub(crate) use gate::admit;
#[cfg(target_os = "linux")]
pub(crate) use gate::{SHUT_GATES, arm};

/// Where a library's code is, for the exit guard.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Code {
    /// In the file that has this address, if any does.
    At(usize),
    /// In that file if there is one, in one that it links, or in one that the library's create loads.
    Near(usize),
}
