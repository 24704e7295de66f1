//! The source of `leasehold-model`, built on shuttle's primitives.

// The glob puts the core's modules at this crate's root, where its `crate::` paths look for them.
#[path = "../../../model/src/lib.rs"]
mod shipped;
pub use shipped::*;

mod observe;
mod sync;
pub use sync::control;
