//! The driver's functions, all found at once.

use super::dylib;
use crate::process::guard;
use crate::{Error, Result};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

/// The `library` in errors that come from the driver itself, whose `status` is a `CUresult`.
pub const DRIVER_NAME: &str = "the CUDA driver";

/// A `CUcontext`.
pub type RawContext = *mut c_void;
/// A `CUstream`.
pub type RawStream = *mut c_void;
/// A `CUdevice`.
pub type Device = c_int;
/// A `CUresult`.
pub type Status = c_int;
/// An event, a graph or any other of the driver's objects.
pub(crate) type Object = *mut c_void;

pub(super) const NOT_INITIALIZED: Status = 3;
pub(super) const DEINITIALIZED: Status = 4;
pub(super) const INVALID_CONTEXT: Status = 201;
/// The status of a context that has been destroyed, or reset and not started again.
pub const CONTEXT_IS_DESTROYED: Status = 709;

/// The file with a version comes first, because the one without may be the toolkit's stub.
const FILES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)* @optional $($later:ident($($its:ty),*);)*) => {
        /// The functions, under the names that the driver exports.
        #[derive(Debug)]
        #[expect(missing_docs, non_snake_case)]
        pub struct Driver {
            $(pub $name: unsafe extern "system" fn($($argument),*) -> Status,)*
            $(pub $later: Option<unsafe extern "system" fn($($its),*) -> Status>,)*
        }

        #[cold]
        fn load() -> Result<&'static Driver> {
            let library = dylib::open(DRIVER_NAME, FILES)?;
            let missing = |symbol| Error::MissingSymbol { library: DRIVER_NAME, symbol };
            // SAFETY: the types are those of `cuda.h`, and the library is never unloaded.
            let driver = unsafe {
                Driver {
                    $($name: dylib::function(&library, stringify!($name))
                        .ok_or_else(|| missing(stringify!($name)))?,)*
                    $($later: dylib::function(&library, stringify!($later)),)*
                }
            };
            std::mem::forget(library);
            guard::cover_cuda();
            // If another thread has filled the cell first, it found the same functions.
            Ok(DRIVER.get_or_init(|| driver))
        }
    };
}

// `cuCtxGetId` came with CUDA 12.0, and the other required functions by 11.3. The optional ones came
// with green contexts, in 12.4 and 12.5.
functions! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(Status, *mut *const c_char);
    cuDeviceGet(*mut Device, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, Device);
    cuDeviceGetCount(*mut c_int);
    cuDevicePrimaryCtxGetState(Device, *mut c_uint, *mut c_int);
    cuDevicePrimaryCtxRelease_v2(Device);
    cuDevicePrimaryCtxRetain(*mut RawContext, Device);
    cuCtxDestroy_v2(RawContext);
    cuCtxGetCurrent(*mut RawContext);
    cuCtxGetDevice(*mut Device);
    cuCtxGetId(RawContext, *mut u64);
    cuCtxPopCurrent_v2(*mut RawContext);
    cuCtxPushCurrent_v2(RawContext);
    cuCtxSetCurrent(RawContext);
    cuCtxSynchronize();
    cuStreamCreate(*mut RawStream, c_uint);
    cuStreamDestroy_v2(RawStream);
    cuStreamGetCtx(RawStream, *mut RawContext);
    cuStreamQuery(RawStream);
    cuStreamSynchronize(RawStream);
    cuStreamWaitEvent(RawStream, Object, c_uint);
    cuStreamGetCaptureInfo_v2(RawStream, *mut c_int, *mut u64, *mut Object, *mut Object, *mut usize);
    cuThreadExchangeStreamCaptureMode(*mut c_int);
    cuUserObjectCreate(*mut Object, *mut c_void, extern "system" fn(*mut c_void), c_uint, c_uint);
    cuUserObjectRelease(Object, c_uint);
    cuGraphRetainUserObject(Object, Object, c_uint, c_uint);
    cuEventCreate(*mut Object, c_uint);
    cuEventDestroy_v2(Object);
    cuEventRecordWithFlags(Object, RawStream, c_uint);
    cuEventSynchronize(Object);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAllocAsync(*mut u64, usize, RawStream);
    cuMemAllocFromPoolAsync(*mut u64, usize, Object, RawStream);
    cuMemFreeAsync(u64, RawStream);
    cuMemPoolCreate(*mut Object, *const c_void);
    cuMemPoolDestroy(Object);
    cuMemPoolSetAttribute(Object, c_int, *mut c_void);
    @optional
    cuStreamGetGreenCtx(RawStream, *mut Object);
    cuStreamGetCtx_v2(RawStream, *mut RawContext, *mut Object);
}

/// Set only on success, so that a later call can find a driver that was missing.
static DRIVER: OnceLock<Driver> = OnceLock::new();

/// The driver, which the first call loads.
#[inline]
pub fn driver() -> Result<&'static Driver> {
    DRIVER.get().map_or_else(load, Ok)
}

/// Calls a function of the driver, and gives a `Result`. It needs an `unsafe` block.
#[doc(hidden)]
#[macro_export]
macro_rules! call_driver {
    ($name:ident($($argument:expr),* $(,)?)) => {
        match $crate::raw::driver::driver() {
            Ok(it) => $crate::raw::driver::check((it.$name)($($argument),*), stringify!($name)),
            Err(error) => Err(error),
        }
    };
}

/// Turns the status of a call of `function` into a result.
#[inline]
pub fn check(status: Status, function: &str) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(failure(status, function)) }
}

#[cold]
pub(super) fn failure(status: Status, function: &str) -> Error {
    let name = name_of(status).unwrap_or_else(|| "an unknown status".to_owned());
    Error::vendor(DRIVER_NAME, status, format!("{name} from {}", function.trim_end_matches("_v2")))
}

/// The driver's name for a status, if it knows one.
pub(crate) fn name_of(status: Status) -> Option<String> {
    let mut name = std::ptr::null();
    // SAFETY: `name` is writable, and on success is a static string.
    unsafe {
        let is_known = (driver().ok()?.cuGetErrorName)(status, &raw mut name) == 0;
        (is_known && !name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

/// The id of `context`, or of the current context if `context` is null.
///
/// # Safety
/// `context` is null, primary, or not destroyed.
#[inline]
pub unsafe fn context_id(context: RawContext) -> Result<u64, Status> {
    let (driver, mut id) = (DRIVER.get().ok_or(NOT_INITIALIZED)?, 0);
    // SAFETY: the caller vouches for the context, and `id` is writable.
    match unsafe { (driver.cuCtxGetId)(context, &raw mut id) } {
        0 => Ok(id),
        status => Err(status),
    }
}
