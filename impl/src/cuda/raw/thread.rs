//! What the driver keeps for each thread: its stack of contexts, and its capture mode.

use super::driver::{RawContext, driver};
use crate::{Result, call_driver};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;

/// The current context, or null. Before `cuInit` there is none.
#[inline]
pub fn current() -> RawContext {
    let mut context = null_mut();
    if let Ok(driver) = driver() {
        // SAFETY: `context` is writable, and a failure leaves it null.
        unsafe { (driver.cuCtxGetCurrent)(&raw mut context) };
    }
    context
}

/// Takes the current context off the thread's stack, and returns it. Null if there is none.
#[inline]
pub fn pop() -> RawContext {
    let mut popped = null_mut();
    // SAFETY: `popped` is writable. Nothing could be done about a failure.
    drop(unsafe { call_driver!(cuCtxPopCurrent_v2(&raw mut popped)) });
    popped
}

/// Makes a context current, and restores the previous one when dropped.
pub(crate) struct PushedContext(PhantomData<*const ()>);

impl PushedContext {
    /// # Safety
    /// `context` is primary, or not destroyed.
    pub(crate) unsafe fn new(context: RawContext) -> Result<Self> {
        // SAFETY: the caller vouches for the context.
        unsafe { call_driver!(cuCtxPushCurrent_v2(context)) }.map(|()| Self(PhantomData))
    }
}

impl Drop for PushedContext {
    fn drop(&mut self) {
        pop();
    }
}

/// Puts this thread in relaxed capture mode until dropped, so that a library's internal calls, such
/// as allocations, do not invalidate a graph capture that was begun in global mode.
#[derive(Debug)]
pub struct RelaxedCapture {
    previous: c_int,
    _thread: PhantomData<*const ()>,
}

impl RelaxedCapture {
    /// Begins the mode.
    #[inline]
    pub fn new() -> Result<Self> {
        const RELAXED: c_int = 2;
        let mut mode = RELAXED;
        // SAFETY: `mode` is valid and writable.
        unsafe { call_driver!(cuThreadExchangeStreamCaptureMode(&raw mut mode)) }?;
        Ok(Self { previous: mode, _thread: PhantomData })
    }
}

impl Drop for RelaxedCapture {
    #[inline]
    fn drop(&mut self) {
        if let Ok(driver) = driver() {
            // SAFETY: the mode came from the driver. Nothing could be done about a failure.
            unsafe { (driver.cuThreadExchangeStreamCaptureMode)(&raw mut self.previous) };
        }
    }
}
