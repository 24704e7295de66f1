//! Stands in for the exit guard on systems other than Linux.

use super::Code;
use crate::{Error, Result};

pub(crate) fn turn_on() -> Result<()> {
    Err(Error::cannot_guard_exit("it needs Linux"))
}

pub(crate) fn outcome() -> Result<()> {
    turn_on()
}

pub(crate) fn cover_cuda() {}

/// It does nothing here.
pub fn cover_new_libraries() {}

pub(crate) fn cover_around<R>(_: Code, create: impl FnOnce() -> R) -> R {
    create()
}
