//! Converts the status codes of CUDA libraries to errors.

use crate::{Error, Result};
use std::fmt::Debug;

/// The status type of one vendor library, in which zero is success.
pub(crate) trait Status: Copy + Debug {
    const LIBRARY: &'static str;

    fn code(self) -> i32;

    /// Turns the status of `call` into a result.
    #[inline]
    fn check(self, call: &str) -> Result<()> {
        if self.code() == 0 { Ok(()) } else { Err(status_error(self, Some(call))) }
    }
}

#[cold]
pub(crate) fn status_error<S: Status>(status: S, call: Option<&str>) -> Error {
    let detail =
        call.map_or_else(|| format!("{status:?}"), |call| format!("{status:?} from {call}"));
    Error::Vendor { library: S::LIBRARY, status: status.code(), detail }
}

/// Implements [`Status`] for a cudarc status, and `From` for the cudarc error that wraps it.
macro_rules! status {
    ($library:expr, $status:ty, $error:ty) => {
        impl $crate::cuda::status::Status for $status {
            const LIBRARY: &'static str = $library;

            #[inline]
            fn code(self) -> i32 {
                self as i32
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
