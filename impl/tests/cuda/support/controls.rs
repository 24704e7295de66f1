//! The test driver's controls, as `docs/test-driver.md` lists them.

use super::wait_until;
use leasehold::cudarc::cublas::sys::cublasHandle_t;
use leasehold::cudarc::driver::sys::CUcontext;
use libloading::Library;
use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Controls(&'static Library);

/// Calls a control. Each use gives the types that the test driver documents.
macro_rules! control {
    ($self:ident, $name:literal, ($($value:expr => $type:ty),*) -> $result:ty) => {{
        type Control = unsafe extern "C" fn($($type),*) -> $result;
        // SAFETY: the signature is the test driver's, which checks each argument.
        unsafe { $self.0.get::<Control>(concat!("test_driver_", $name)).unwrap()($($value),*) }
    }};
}

impl Controls {
    /// `None` on a real driver.
    pub fn find() -> Option<Self> {
        static DRIVER: OnceLock<Option<Library>> = OnceLock::new();
        // SAFETY: cudarc loads the same library, and the symbol is only looked up.
        unsafe {
            let library = DRIVER.get_or_init(|| Library::new("libcuda.so.1").ok()).as_ref()?;
            library.get::<fn()>("test_driver_counter").is_ok().then_some(Self(library))
        }
    }

    pub fn counter(self, name: &str) -> u64 {
        let name = CString::new(name).unwrap();
        control!(self, "counter", (name.as_ptr() => *const c_char) -> u64)
    }

    pub fn fail(self, function: &str, calls: u64, status: c_int) {
        let name = CString::new(function).unwrap();
        control!(self, "fail", (name.as_ptr() => *const c_char, calls => u64, status => c_int) -> ());
    }

    pub fn delay(self, function: &str, delay: Duration) {
        let (name, micros) = (CString::new(function).unwrap(), delay.as_micros() as u64);
        control!(self, "delay", (name.as_ptr() => *const c_char, micros => u64) -> ());
    }

    pub fn block(self, function: &str, calls: u64) {
        let name = CString::new(function).unwrap();
        control!(self, "block", (name.as_ptr() => *const c_char, calls => u64) -> ());
    }

    /// Waits until a call is blocked in `function`.
    pub fn await_blocked(self, function: &str) {
        let name = CString::new(function).unwrap();
        wait_until(|| control!(self, "blocked", (name.as_ptr() => *const c_char) -> u64) > 0);
    }

    pub fn release(self, function: &str) {
        let name = CString::new(function).unwrap();
        control!(self, "release", (name.as_ptr() => *const c_char) -> ());
    }

    /// Has the `nth` call from now, of any function, run `hook` first.
    pub fn before_call(self, nth: u64, hook: extern "C" fn()) {
        control!(self, "before_call", (nth => u64, hook => extern "C" fn()) -> ());
    }

    pub fn set_sticky(self, context: CUcontext, status: c_int) {
        let set = control!(self, "set_sticky", (context => CUcontext, status => c_int) -> c_int);
        assert_eq!(set, 0);
    }

    pub fn occupy(self, context: CUcontext, time: Duration) {
        let micros = time.as_micros() as u64;
        assert_eq!(control!(self, "occupy", (context => CUcontext, micros => u64) -> c_int), 0);
    }

    /// Makes each `cublasCreate` wait until no thread has launched for `pause`.
    pub fn starve_creates(self, pause: Duration) {
        control!(self, "starve_creates", (pause.as_micros() as u64 => u64) -> ());
    }

    pub fn watch_thread_ends(self) {
        control!(self, "watch_thread_ends", () -> ());
    }

    pub fn workspace(self, handle: cublasHandle_t) -> usize {
        control!(self, "workspace", (handle => cublasHandle_t) -> usize)
    }
}
