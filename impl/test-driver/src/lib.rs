//! CPU stand-ins for the CUDA driver and its libraries; `docs/test-driver.md` is the manual.
//!
//! Work runs on the calling thread before the call returns. What would still be in flight on a
//! device is only noted, until the program synchronises.

#[macro_use]
mod call;
mod control;
mod driver;
mod ffi;
mod library;
mod process;
mod state;
mod status;
mod thread;
mod thread_end;
