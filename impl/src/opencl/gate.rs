//! OpenCL's part in the exit gate and the fork check. Every call to the driver passes through here.

use super::status::Check;
use crate::process::{self, Code, guard};
use crate::{Error, Result};
use cl3::event::{CL_COMPLETE, set_event_callback};
use cl3::types::{cl_command_queue, cl_event, cl_int, cl_platform_id};
use leasehold_model::{Native, Pending, Table};
use std::ffi::c_void;
use std::sync::LazyLock;

/// The table opens no context, since OpenCL's objects count their own users. It only admits calls.
pub(crate) enum NoContext {}

impl Native for NoContext {
    type Error = Error;

    fn release(&self) -> Result<()> {
        match *self {}
    }
}

pub(crate) static TABLE: LazyLock<Table<NoContext>> = LazyLock::new(Table::new);

/// Makes a call to the driver's `function`. At exit it is refused, after the gate's sleep.
pub(super) fn call<T>(
    function: &'static str,
    call: impl FnOnce() -> Result<T, cl_int>,
) -> Result<T> {
    call_in_drop(function, call).inspect_err(|_| TABLE.sleep_if_exiting())
}

/// Like [`call`], without the sleep.
pub(super) fn call_in_drop<T>(
    function: &'static str,
    call: impl FnOnce() -> Result<T, cl_int>,
) -> Result<T> {
    process::admit(&TABLE, || call().check(function))
}

/// Like [`call`], for a function that may load a driver or its compiler. The exit guard covers those.
pub(super) fn call_and_cover<T>(
    function: &'static str,
    loading: impl FnOnce() -> Result<T, cl_int>,
) -> Result<T> {
    call(function, || guard::cover_around(Code::Near(0), loading))
}

/// Has the exit guard cover the driver of `platform`, which other code may have loaded.
///
/// # Safety
/// `platform` is a platform.
pub(super) unsafe fn cover_driver(platform: cl_platform_id) {
    let _ = call("", || {
        // Every driver gives this function to the OpenCL loader.
        let name = c"clIcdGetPlatformIDsKHR".as_ptr();
        let opencl = cl3::load_library().as_ref().ok();
        let found =
            opencl.and_then(|it| it.clGetExtensionFunctionAddressForPlatform(platform, name));
        guard::cover_around(Code::Near(found.map_or(0, <*mut _>::addr)), || Ok(()))
    });
}

/// Fails as [`call`] would.
pub(super) fn check_open() -> Result<()> {
    call("", || Ok(()))
}

/// If so, an object's lock may be held by a thread that this process lacks.
pub(super) fn is_forked() -> bool {
    call_in_drop("", || Ok(())) == Err(Error::Forked)
}

/// Has the exit gate wait until a launch has ended. The driver's own threads compile and run it, with
/// libraries that the exit handlers tear down.
///
/// # Safety
/// It runs inside the [`call`] that has just put `event` on `queue`.
pub(super) unsafe fn await_at_exit(queue: cl_command_queue, event: cl_event) {
    type Launch = Pending<NoContext>;

    extern "C" fn on_end(_: cl_event, _: cl_int, launch: *mut c_void) {
        // SAFETY: the driver calls this once, with the box from below.
        drop(unsafe { Box::from_raw(launch.cast::<Launch>()) });
    }

    // The driver may call `on_end` after a plugin's last object is gone.
    #[cfg(target_os = "linux")]
    process::loaded::pin_leasehold();
    let Ok(launch) = TABLE.pending() else { return };
    let launch = Box::into_raw(Box::new(launch)).cast();
    // A command that is never flushed need never start. If either call fails, the launch itself stands.
    let flushed = cl3::command_queue::flush(queue);
    if flushed.and_then(|()| set_event_callback(event, CL_COMPLETE, on_end, launch)).is_err() {
        on_end(event, CL_COMPLETE, launch);
    }
}
