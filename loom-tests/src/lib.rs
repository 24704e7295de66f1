//! What the loom models share: a runner, a stage, and a way to show a failure.
//!
//! `leasehold_model` here is the shipped source, built on loom's primitives by `model-loom/`.

mod device;
mod quarantine;
mod runner;
mod stage;
mod timeline;

pub use device::{Device, DeviceError, Key, Knobs, Owner, Queue, assert_unlocked, declare};
pub use runner::{Failure, Model, afterwards};
pub use stage::{
    BRIEF, Blas, Checker, Gpu, Holder, Lease, MINUTE, Outcome, note_if_waited, spawn,
    use_and_release,
};
