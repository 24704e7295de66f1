//! All about CUDA that both Rust and C need, on raw contexts and streams. It does not use cudarc.
//!
//! The module `cuda` and `libleasehold` are adapters on it. It is no part of this crate's public API,
//! and may change at any time.

#![expect(clippy::must_use_candidate, reason = "it is not documented")]

pub mod backend;
pub mod cancel;
pub mod contexts;
pub mod driver;
pub(crate) mod dylib;
mod exit;
mod graph;
pub mod lease;
pub mod native;
mod scratch;
pub mod stream;
pub mod thread;

pub use crate::process::guard::cover_new_libraries;
#[cfg(target_os = "linux")]
pub use crate::process::loaded::{pin_leasehold, pin_owner};
