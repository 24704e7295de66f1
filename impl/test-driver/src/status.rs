//! The driver's status codes. The libraries translate them into their own.

use std::ffi::CStr;

use crate::ffi::Out;

pub type Status = i32;
pub type Result<T = ()> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        $(#[allow(dead_code, reason = "some are only ever injected")]
        pub const $name: Status = $code;)*

        /// The name and the description of a status, each ending in a zero byte.
        fn describe(status: Status) -> (&'static str, &'static CStr) {
            match status {
                0 => ("CUDA_SUCCESS\0", c"no error"),
                $($code => (concat!("CUDA_ERROR_", stringify!($name), "\0"), $text),)*
                _ => ("CUDA_ERROR_UNKNOWN\0", c"a status that the test driver has no name for"),
            }
        }
    };
}

statuses! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"initialization error";
    DEINITIALIZED = 4, c"driver shutting down";
    STUB_LIBRARY = 34, c"the driver is a stub";
    NO_DEVICE = 100, c"no device";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_CONTEXT = 201, c"invalid device context";
    ECC_UNCORRECTABLE = 214, c"uncorrectable memory error";
    INVALID_HANDLE = 400, c"invalid resource handle";
    ILLEGAL_STATE = 401, c"not allowed in the present state";
    NOT_READY = 600, c"device not ready";
    ILLEGAL_ADDRESS = 700, c"illegal memory access";
    CONTEXT_IS_DESTROYED = 709, c"context is destroyed";
    ASSERT = 710, c"device-side assert";
    LAUNCH_FAILED = 719, c"launch failure";
    NOT_SUPPORTED = 801, c"operation not supported";
    STREAM_CAPTURE_UNSUPPORTED = 900, c"not permitted while a stream is capturing";
    STREAM_CAPTURE_INVALIDATED = 901, c"an earlier error spoiled the capture";
    STREAM_CAPTURE_UNMATCHED = 903, c"the capture began on another stream";
    STREAM_CAPTURE_ISOLATION = 905, c"a dependency would cross the edge of a capture";
    CAPTURED_EVENT = 907, c"the event was last recorded in a capture";
    STREAM_CAPTURE_IMPLICIT = 906, c"the legacy stream would depend on a capturing stream";
    STREAM_CAPTURE_WRONG_THREAD = 908, c"the capture began on another thread";
    UNKNOWN = 999, c"unknown error";
}

/// Fails with `status` unless `condition` holds.
pub fn require(condition: bool, status: Status) -> Result {
    if condition { Ok(()) } else { Err(status) }
}

exports! {
    fn cuGetErrorName(status: Status, name: Out<*const u8>) as Entry::Always {
        name.set(describe(status).0.as_ptr())
    }
    fn cuGetErrorString(status: Status, text: Out<*const u8>) as Entry::Always {
        text.set(describe(status).1.as_ptr().cast())
    }
}
