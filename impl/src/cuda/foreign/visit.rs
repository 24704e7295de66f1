//! A thread's stay in the context of a raw stream: finding that context, and what to restore afterwards.

use super::contexts;
use crate::Result;
use crate::cuda::driver::{self, DRIVER, RelaxedCapture};
use crate::cuda::status::Status;
use crate::cuda::stream::{PER_THREAD, id_of_raw};
use cudarc::driver::sys::{self, CUcontext, CUstream};
use leasehold_model::{Stream, StreamId};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

/// Dropping it restores nothing, since a driver call may be illegal by then.
pub(super) struct Visit {
    stream: CUstream,
    /// The stream's context, once that is known.
    context: Cell<CUcontext>,
    /// How many contexts `leave` must pop. It never names the thread's own, which may be dead by then.
    pushes: Cell<usize>,
    relaxed: Cell<Option<ManuallyDrop<RelaxedCapture>>>,
}

impl Visit {
    /// # Safety
    /// `stream` is built in, or outlives this value. Its context stays alive until it is closed.
    #[inline]
    pub(super) unsafe fn new(stream: CUstream) -> Self {
        let (context, pushes) = (Cell::new(null_mut()), Cell::new(0));
        Self { stream, context, pushes, relaxed: Cell::new(None) }
    }

    #[inline]
    pub(super) fn stream(&self) -> CUstream {
        self.stream
    }

    /// Null until `locate` has succeeded.
    #[inline]
    pub(super) fn context(&self) -> CUcontext {
        self.context.get()
    }

    /// Finds the stream's context, and pushes it if the thread has another. Call it where the exit gate waits for it.
    #[inline]
    pub(super) fn locate(&self) -> Result<CUcontext> {
        DRIVER.load()?;
        let current = contexts::current();
        let mut context = current;
        // The driver must not be asked about a built-in stream, which could spoil a capture.
        if self.stream().addr() > PER_THREAD {
            // SAFETY: the caller of `new` vouched for the stream, and `context` is writable.
            unsafe { sys::cuStreamGetCtx(self.stream(), &raw mut context) }
                .check("cuStreamGetCtx")?;
            if context != current {
                // SAFETY: a live stream's context is alive.
                unsafe { self.switch_to(context, current) }?;
            }
        } else if current.is_null() {
            context = contexts::start_first_primary()?.as_native();
        }
        self.context.set(context);
        Ok(context)
    }

    /// A thread that has no context keeps device 0's primary one, as it would after any call of the CUDA
    /// runtime. Any other context is pushed.
    ///
    /// # Safety
    /// `context` is alive.
    #[cold]
    unsafe fn switch_to(&self, context: CUcontext, current: CUcontext) -> Result<()> {
        thread_local!(static NOT_KEPT: Cell<CUcontext> = const { Cell::new(null_mut()) });
        // SAFETY: passed on from the caller.
        unsafe {
            if current.is_null() && NOT_KEPT.get() != context {
                if driver::primary_device(context)? == Some(0) {
                    return Ok(());
                }
                NOT_KEPT.set(context);
            }
            sys::cuCtxPushCurrent_v2(context).check("cuCtxPushCurrent")?;
        }
        self.pushes.set(1);
        Ok(())
    }

    /// Puts the thread in relaxed capture mode until `leave`. The context must be current.
    #[inline]
    pub(super) fn relax_capture(&self) -> Result<()> {
        let relaxed = match self.relaxed.take() {
            Some(relaxed) => relaxed,
            None => ManuallyDrop::new(RelaxedCapture::new()?),
        };
        self.relaxed.set(Some(relaxed));
        Ok(())
    }

    /// Restores the thread's capture mode and context. Call it where the exit gate waits for it.
    #[inline]
    pub(super) fn leave(&self) {
        drop(self.relaxed.take().map(ManuallyDrop::into_inner));
        for _ in 0..self.pushes.take() {
            // Nothing could be done about a failure.
            let mut popped = null_mut();
            // SAFETY: `popped` is writable.
            unsafe { sys::cuCtxPopCurrent_v2(&raw mut popped) };
        }
    }

    /// Takes the place of `leave` while a `later` visit of this thread goes on, which must not be
    /// disturbed. That one will restore what this one would have.
    pub(super) fn leave_to(&self, later: &Self) {
        later.relaxed.set(self.relaxed.take());
        later.pushes.set(later.pushes.get() + self.pushes.take());
    }
}

impl Stream for Visit {
    #[inline(always)]
    fn id(&self) -> StreamId {
        id_of_raw(self.stream)
    }
}
