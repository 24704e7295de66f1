//! Converts the status codes of CUDA libraries to errors.
//!
//! cudarc's statuses are enums, but a library that is newer than the bindings can return a number
//! that they lack. Formatting such a value or matching on it crashes, so it is only read as a number.

use crate::raw::driver;
use crate::{Error, Result};
use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

/// The status type of one vendor library, in which zero is success.
pub(crate) trait Status: Copy {
    const LIBRARY: &'static str;

    /// The vendor's name for this status, if it is known.
    fn name(self) -> Option<String>;

    #[inline]
    fn code(self) -> i32 {
        const { assert!(size_of::<Self>() == size_of::<i32>()) };
        // SAFETY: the sizes are equal. A volatile read keeps the compiler from assuming a known value.
        unsafe { (&raw const self).cast::<i32>().read_volatile() }
    }

    /// Turns the status of `call` into a result.
    #[inline]
    fn check(self, call: &str) -> Result<()> {
        if self.code() == 0 { Ok(()) } else { Err(status_error(self, Some(call))) }
    }
}

#[cold]
pub(crate) fn status_error<S: Status>(status: S, call: Option<&str>) -> Error {
    let mut detail = status.name().unwrap_or_else(|| "an unknown status".to_owned());
    detail.extend(call.map(|call| format!(" from {}", call.trim_end_matches("_v2"))));
    Error::Vendor { library: S::LIBRARY, status: status.code(), detail }
}

/// Implements [`Status`] for a cudarc status, and `From` for the cudarc error that wraps it. The last
/// argument is either the ranges of numbers that all bindings have a name for, or a function.
macro_rules! status {
    ($library:expr, $status:ty, $error:ty, known: $known:pat) => {
        status!($library, $status, $error, |status: $status| {
            matches!(status.code(), $known).then(|| format!("{status:?}"))
        });
    };
    ($library:expr, $status:ty, $error:ty, $name:expr) => {
        impl $crate::cuda::status::Status for $status {
            const LIBRARY: &'static str = $library;

            fn name(self) -> Option<String> {
                $name(self)
            }
        }

        impl From<$error> for $crate::Error {
            fn from(error: $error) -> Self {
                $crate::cuda::status::status_error(error.0, None)
            }
        }
    };
}

pub(crate) use status;

status!(driver::DRIVER_NAME, CUresult, DriverError, |it: CUresult| driver::name_of(it.code()));
