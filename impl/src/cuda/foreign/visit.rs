//! A thread's stay in the context of a raw stream: finding that context, and what to restore afterwards.

use super::contexts;
use crate::Result;
use crate::cuda::driver::{self, DRIVER, RelaxedCapture};
use crate::cuda::status::Status;
use crate::cuda::stream::{LeaseStream, PER_THREAD, RawStream};
use cudarc::driver::sys::{self, CUcontext, CUstream};
use leasehold_model::{Stream, StreamId};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

/// Dropping it restores nothing, since a driver call may be illegal by then.
pub(super) struct Visit {
    stream: RawStream,
    /// The stream's context, once that is known.
    context: Cell<CUcontext>,
    /// The context to leave current.
    home: Cell<CUcontext>,
    relaxed: Cell<Option<ManuallyDrop<RelaxedCapture>>>,
}

impl Visit {
    /// # Safety
    /// `stream` is built in, or outlives this value. Its context stays alive until it is closed.
    #[inline]
    pub(super) unsafe fn new(stream: CUstream) -> Self {
        let (context, home) = (Cell::new(null_mut()), Cell::new(null_mut()));
        // SAFETY: a visit is used only with the context that `locate` finds for the stream.
        Self { stream: unsafe { RawStream::new(stream) }, context, home, relaxed: Cell::new(None) }
    }

    #[inline]
    pub(super) fn stream(&self) -> CUstream {
        self.stream.raw()
    }

    /// Null until `locate` has succeeded.
    #[inline]
    pub(super) fn context(&self) -> CUcontext {
        self.context.get()
    }

    /// Finds the stream's context, and notes the thread's own. Call it where the exit gate waits for it.
    #[inline]
    pub(super) fn locate(&self) -> Result<CUcontext> {
        DRIVER.load()?;
        let current = contexts::current();
        let (mut context, mut home) = (current, current);
        // The driver must not be asked about a built-in stream, which could spoil a capture.
        if self.stream().addr() > PER_THREAD {
            // SAFETY: the caller of `new` vouched for the stream, and `context` is writable.
            unsafe { sys::cuStreamGetCtx(self.stream(), &raw mut context) }
                .check("cuStreamGetCtx")?;
            if context != current {
                // SAFETY: a live stream's context is alive.
                home = unsafe { home_after(context, current) }?;
            }
        } else if current.is_null() {
            context = contexts::start_first_primary()?.as_native();
            home = context;
        }
        self.context.set(context);
        self.home.set(home);
        Ok(context)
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
        if self.home != self.context {
            // SAFETY: it is null, or a context that the thread's owner had made current and must keep.
            // Nothing could be done about a failure.
            unsafe { sys::cuCtxSetCurrent(self.home.get()) };
        }
    }

    /// Takes the place of `leave` while a `later` visit of this thread goes on, which must not be
    /// disturbed. That one will restore what this one would have.
    pub(super) fn leave_to(&self, later: &Self) {
        later.relaxed.set(self.relaxed.take());
        if later.home == self.context {
            later.home.set(self.home.get());
        }
    }
}

/// The context to leave current after a visit to `context`, by a thread that has `current` instead.
///
/// A thread that had none keeps a primary context, as it would after any call of the CUDA runtime. It
/// keeps no other, since that one's owner may destroy it.
///
/// # Safety
/// `context` is alive.
#[cold]
unsafe fn home_after(context: CUcontext, current: CUcontext) -> Result<CUcontext> {
    thread_local!(static NOT_PRIMARY: Cell<CUcontext> = const { Cell::new(null_mut()) });
    if !current.is_null() {
        // SAFETY: null stands for the current context. If that was destroyed, it must not be named.
        return Ok(unsafe { driver::context_id(null_mut()) }.map_or(null_mut(), |_| current));
    }
    // SAFETY: passed on from the caller.
    if NOT_PRIMARY.get() != context && unsafe { driver::primary_device(context) }?.is_some() {
        return Ok(context);
    }
    NOT_PRIMARY.set(context);
    Ok(null_mut())
}

impl Stream for Visit {
    #[inline(always)]
    fn id(&self) -> StreamId {
        (&self.stream as &dyn LeaseStream).id()
    }
}
