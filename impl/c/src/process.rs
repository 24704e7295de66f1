//! The functions that concern the whole process.

use crate::arguments::{milliseconds, timeout};
use crate::status::{Failure, Status, answer, note_call};
use leasehold::ExitLimits;
use std::ffi::c_char;

#[unsafe(no_mangle)]
extern "C" fn leasehold_version() -> *const c_char {
    note_call();
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_shutdown() -> Status {
    answer(|| Ok(leasehold::shutdown()?))
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_prepare_exit(timeout_ms: i64) -> Status {
    let late =
        || Failure::new(Status::TimedOut, "another thread still has a lease or is in a call");
    answer(|| leasehold::prepare_exit(timeout(timeout_ms)).then_some(()).ok_or_else(late))
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_guard_exit() -> Status {
    answer(|| Ok(leasehold::guard_exit()?))
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_set_exit_limits(calls_ms: i64, leases_ms: i64, sleep_ms: i64) -> Status {
    answer(|| {
        let limits = ExitLimits::new();
        let limits = milliseconds(calls_ms).map_or(limits, |time| limits.calls(time));
        let limits = milliseconds(leases_ms).map_or(limits, |time| limits.bare_handles(time));
        let limits = milliseconds(sleep_ms).map_or(limits, |time| limits.sleep(time));
        Ok(leasehold::set_exit_limits(limits)?)
    })
}
