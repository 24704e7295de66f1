//! Catches panics in the code of backends and users.

use crate::{Error, Native};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs a backend call or callback. A panic becomes an error, so that every failure takes the same
/// path through the core, and none unwinds out of a destructor.
#[inline]
pub(crate) fn contain<T, E>(call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
    // Unwind safety: a handle whose call panicked is prepared again, or never seen again.
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(Error::Vendor),
        Err(payload) => Err(Error::Panicked { message: describe(payload) }),
    }
}

/// Drops a user's value, and reports a panic in its destructor.
pub(crate) fn contain_drop<E>(value: impl Sized) -> Result<(), Error<E>> {
    contain(|| {
        drop(value);
        Ok(())
    })
}

/// Clones an error. A panic in the platform's `Clone` gives an error that says so.
pub(crate) fn clone_error<E: Clone>(error: &Error<E>) -> Error<E> {
    contain(|| Ok(error.clone())).unwrap_or_else(|panicked| panicked)
}

/// Runs foreign code, such as a destructor, whose failure nobody could act on.
pub(crate) fn quietly(call: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(call)).map_err(describe));
}

/// A panic in `is_alive` counts as `false`.
pub(crate) fn is_alive(native: &impl Native) -> bool {
    contain(|| Ok::<bool, ()>(native.is_alive())).unwrap_or(false)
}

#[cold]
fn describe(payload: Box<dyn Any + Send>) -> String {
    let message = match (payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()) {
        (Some(text), _) => (*text).to_owned(),
        (_, Some(text)) => text.clone(),
        _ => "no message".to_owned(),
    };
    // The payload's own destructor may panic too.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    message
}
