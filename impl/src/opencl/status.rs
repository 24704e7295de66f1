//! Converts OpenCL status codes to errors, and checks input before it reaches the driver.

use crate::{Error, Result};
use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, error_text};
use cl3::types::cl_int;
use std::ffi::CString;

const LIBRARY: &str = "OpenCL";

/// Converts a cl3 result to ours, naming in the error the OpenCL function that failed.
pub(super) trait Check<T> {
    fn check(self, function: &'static str) -> Result<T>;
}

impl<T> Check<T> for Result<T, cl_int> {
    fn check(self, function: &'static str) -> Result<T> {
        self.map_err(|status| status_error(status, function))
    }
}

#[cold]
fn status_error(status: cl_int, function: &'static str) -> Error {
    if let Err(error) = cl3::load_library() {
        Error::MissingLibrary { library: LIBRARY, detail: error.to_string() }
    } else if status == DLOPEN_FUNCTION_NOT_AVAILABLE {
        Error::MissingSymbol { library: LIBRARY, symbol: function }
    } else {
        let detail = format!("{} from {function}", error_text(status));
        Error::Vendor { library: LIBRARY, status, detail }
    }
}

/// Returns [`Error::InvalidInput`] unless the condition holds.
pub(super) fn require(holds: bool, reason: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidInput { reason }) }
}

/// Refuses text that contains a NUL, since the driver would ignore everything after it.
pub(super) fn c_string(text: &str, reason: &'static str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::InvalidInput { reason })
}
