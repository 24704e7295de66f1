//! OpenCL statuses as errors, and the checks that come before a call.

use crate::{Error, Result};
use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, error_text};
use cl3::types::cl_int;
use std::ffi::CString;

const LIBRARY: &str = "OpenCL";

/// Names the OpenCL function behind a result of cl3.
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

/// [`Error::InvalidInput`] unless the condition holds.
pub(super) fn require(holds: bool, reason: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidInput { reason }) }
}

/// The driver would stop reading at a NUL, and so act on other text than it was given.
pub(super) fn c_string(text: &str, reason: &'static str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::InvalidInput { reason })
}
