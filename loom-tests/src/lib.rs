//! What the loom models share: a runner, a stage, and a way to show a failure.
//!
//! `leasehold_model` here is the shipped source, built on loom's primitives by `model-loom/`.

mod quarantine;
mod runner;
mod stage;
mod timeline;

pub use runner::{Failure, Model, afterwards};
pub use stage::{Blas, Gpu, Lease, Outcome, Queue, spawn, use_and_release};
