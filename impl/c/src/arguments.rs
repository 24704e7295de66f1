//! Checks the arguments that several functions take.

use crate::description::{Description, Library};
use crate::status::{Failure, Outcome};
use std::ffi::c_void;
use std::time::Duration;

#[cold]
pub(crate) fn is_null(what: &str) -> Failure {
    Failure::invalid(&format!("{what} is NULL"))
}

#[inline]
pub(crate) fn require<T>(pointer: *const T, what: &str) -> Outcome {
    if pointer.is_null() { Err(is_null(what)) } else { Ok(()) }
}

/// Checks a struct that begins with its own size. Nothing else is read, since it may be shorter than `T`.
///
/// # Safety
/// `pointer` is null, or points to a `u32`.
#[inline]
pub(crate) unsafe fn require_size<T>(pointer: *const T, what: &str) -> Outcome {
    #[cold]
    fn wrong_size(what: &str, size: u32, expected: usize) -> Failure {
        Failure::invalid(&format!("the size of {what} is given as {size}, but must be {expected}"))
    }
    require(pointer, what)?;
    // SAFETY: passed on from the caller.
    let size = unsafe { pointer.cast::<u32>().read() };
    if size as usize == size_of::<T>() {
        Ok(())
    } else {
        Err(wrong_size(what, size, size_of::<T>()))
    }
}

/// Whether a struct that begins with its own size has this one.
///
/// # Safety
/// `pointer` is null, or points to a `u32`.
#[inline]
pub(crate) unsafe fn has_size<T>(pointer: *const T, size: usize) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { pointer.cast::<u32>().as_ref() }.is_some_and(|&given| given as usize == size)
}

/// # Safety
/// `library` is null, or is as the header asks for as long as the result is kept.
#[inline(always)]
pub(crate) unsafe fn description(library: *const Library) -> Outcome<Description> {
    // SAFETY: no more is read than the size says, and the header asks of a library all that `new` does.
    unsafe {
        let library = match has_size(library, Library::SHORT) {
            true => Library::read_short(library),
            false => require_size(library, "the library").map(|()| library.read())?,
        };
        Description::new(library).map_err(Failure::invalid)
    }
}

/// Like [`description`], where null stands for every library.
///
/// # Safety
/// As for `description`.
pub(crate) unsafe fn one_or_all(library: *const Library) -> Outcome<Option<Description>> {
    // SAFETY: passed on from the caller.
    (!library.is_null()).then(|| unsafe { description(library) }).transpose()
}

/// `None` for a negative time.
#[inline]
pub(crate) fn milliseconds(time: i64) -> Option<Duration> {
    u64::try_from(time).ok().map(Duration::from_millis)
}

/// A negative time is no limit.
#[inline]
pub(crate) fn timeout(time: i64) -> Duration {
    milliseconds(time).unwrap_or(Duration::MAX)
}

/// A pointer that only goes back to its owner's callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Data(*mut c_void);

// SAFETY: it is never dereferenced here, and the header says that callbacks run on any thread.
unsafe impl Send for Data {}
// SAFETY: as for `Send`.
unsafe impl Sync for Data {}
