//! Statuses, and each thread's latest failure.

use crate::ledger::{self, Caller};
use leasehold::Error;
use leasehold::raw::cancel::NoCancel;
use leasehold::raw::driver::DRIVER_NAME;
use std::cell::Cell;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// `leasehold_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub(crate) enum Status {
    Ok = 0,
    Invalid = 1,
    Stale = 3,
    Closed = 4,
    ShutDown = 5,
    Forked = 6,
    WouldDeadlock = 7,
    Exhausted = 8,
    TimedOut = 9,
    PolicyFixed = 10,
    BeyondCap = 11,
    NoDriver = 12,
    NoDevice = 13,
    CannotGuardExit = 14,
    OutOfMemory = 15,
    Vendor = 16,
    Internal = 17,
}

/// `CUDA_ERROR_NO_DEVICE`.
const NO_DEVICE: i32 = 100;

impl Status {
    pub(crate) fn of(error: &Error) -> Self {
        match error {
            Error::InvalidInput { .. } | Error::InvalidPolicy { .. } => Self::Invalid,
            Error::Closed => Self::Closed,
            Error::ShutDown => Self::ShutDown,
            Error::Forked => Self::Forked,
            Error::WouldDeadlock => Self::WouldDeadlock,
            Error::Exhausted { .. } => Self::Exhausted,
            Error::TimedOut { .. } => Self::TimedOut,
            Error::PolicyFixed { .. } => Self::PolicyFixed,
            Error::BeyondCap { .. } => Self::BeyondCap,
            Error::MissingLibrary { .. } | Error::MissingSymbol { .. } => Self::NoDriver,
            Error::NoSuchDevice { .. }
            | Error::Vendor { library: DRIVER_NAME, status: NO_DEVICE, .. } => Self::NoDevice,
            Error::CannotGuardExit { .. } => Self::CannotGuardExit,
            Error::Vendor { .. } if error.is_out_of_memory() => Self::OutOfMemory,
            Error::Vendor { .. } => Self::Vendor,
            _ => Self::Internal,
        }
    }
}

/// The longest message, with its final zero.
const MESSAGE_BYTES: usize = 512;

// These have no destructor, so they still work while the thread or the process is ending.
thread_local! {
    static MESSAGE: Cell<[u8; MESSAGE_BYTES]> = const { Cell::new([0; MESSAGE_BYTES]) };
    static VENDOR_STATUS: Cell<i32> = const { Cell::new(0) };
}

/// A status whose message has been recorded as the thread's latest.
pub(crate) struct Failure(Status);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    #[cold]
    pub(crate) fn new(status: Status, message: &str) -> Self {
        let fits = (0..MESSAGE_BYTES).rfind(|&end| message.is_char_boundary(end)).unwrap_or(0);
        let mut bytes = [0; MESSAGE_BYTES];
        bytes[..fits].copy_from_slice(&message.as_bytes()[..fits]);
        MESSAGE.set(bytes);
        VENDOR_STATUS.set(0);
        Self(status)
    }

    #[cold]
    pub(crate) fn invalid(message: &str) -> Self {
        Self::new(Status::Invalid, message)
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let failure = Self::new(Status::of(&error), &error.to_string());
        if let Error::Vendor { status, .. } = error {
            VENDOR_STATUS.set(status);
        }
        failure
    }
}

/// Runs the body of an exported function, which neither a panic nor a `pthread_cancel` may unwind.
#[inline(always)]
pub(crate) fn answer(body: impl FnOnce() -> Outcome) -> Status {
    let _whole = NoCancel::new();
    answer_caller(|_| body())
}

/// Like [`answer`], for a body that has the thread's leases, and itself sees to `pthread_cancel`.
#[inline(always)]
pub(crate) fn answer_caller(body: impl FnOnce(&Caller) -> Outcome) -> Status {
    // Unwind safety: the core stays consistent across a panic, and so does a thread's ledger.
    let outcome = catch_unwind(AssertUnwindSafe(|| ledger::enter(body))).unwrap_or_else(|_| {
        Err(Failure::new(Status::Internal, "Leasehold panicked, which is a bug"))
    });
    outcome.map_or_else(|Failure(status)| status, |()| Status::Ok)
}

/// Does for a function with no status what every call does for the thread's leases.
pub(crate) fn note_call() {
    answer(|| Ok(()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_last_error(vendor_status: *mut i32) -> *const c_char {
    note_call();
    // SAFETY: the caller passes null or a writable number.
    if let Some(vendor_status) = unsafe { vendor_status.as_mut() } {
        *vendor_status = VENDOR_STATUS.get();
    }
    MESSAGE.with(|message| message.as_ptr().cast())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::CStr;

    fn message() -> String {
        // SAFETY: null is allowed, and the result is a C string.
        unsafe { CStr::from_ptr(leasehold_last_error(std::ptr::null_mut())) }
            .to_str()
            .unwrap()
            .into()
    }

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(answer(|| std::panic::resume_unwind(Box::new(()))), Status::Internal);
        assert!(message().contains("panicked"));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let _ = Failure::invalid(&"é".repeat(MESSAGE_BYTES));
        assert_eq!(message(), "é".repeat(MESSAGE_BYTES / 2 - 1));
    }
}
