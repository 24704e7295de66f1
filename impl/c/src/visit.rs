//! A thread's stay in the context of a raw stream: finding that context, and what to restore afterwards.

use crate::lookup;
use leasehold::raw::driver::{RawContext, RawStream, driver};
use leasehold::raw::native::primary_device;
use leasehold::raw::stream::{self, LeaseStream};
use leasehold::raw::thread::{RelaxedCapture, current, pop};
use leasehold::{Result, call_driver};
use leasehold_model::{Stream, StreamId};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

/// Dropping it restores nothing, since a driver call may be illegal by then.
pub(crate) struct Visit {
    stream: RawStream,
    /// The stream's context, once that is known.
    context: Cell<RawContext>,
    /// The context that this one was pushed over, if it was. That may be dead by now, so it is only compared.
    below: Cell<Option<RawContext>>,
    relaxed: Cell<Option<ManuallyDrop<RelaxedCapture>>>,
}

impl Visit {
    /// # Safety
    /// `stream` is built in, or outlives this value. Its context stays alive until it is closed.
    #[inline]
    pub(crate) unsafe fn new(stream: RawStream) -> Self {
        let (context, below) = (Cell::new(null_mut()), Cell::new(None));
        Self { stream, context, below, relaxed: Cell::new(None) }
    }

    /// Null until `locate` has succeeded.
    #[inline]
    pub(crate) fn context(&self) -> RawContext {
        self.context.get()
    }

    /// Finds the stream's context, and pushes it if the thread has another. Call it where the exit gate waits for it.
    #[inline]
    pub(crate) fn locate(&self) -> Result<RawContext> {
        driver()?;
        let current = current();
        let mut context = current;
        // The driver must not be asked about a built-in stream, which could spoil a capture.
        if !stream::is_built_in(self.stream) {
            // SAFETY: the caller of `new` vouched for the stream, and a live stream's context is alive.
            unsafe {
                context = stream::context_of(self.stream)?;
                if context != current {
                    self.switch_to(context, current)?;
                }
            }
        } else if current.is_null() {
            context = lookup::start_first_primary()?.native().raw();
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
    unsafe fn switch_to(&self, context: RawContext, current: RawContext) -> Result<()> {
        thread_local!(static NOT_KEPT: Cell<RawContext> = const { Cell::new(null_mut()) });
        // SAFETY: passed on from the caller.
        unsafe {
            if current.is_null() && NOT_KEPT.get() != context {
                if primary_device(context)? == Some(0) {
                    return call_driver!(cuCtxSetCurrent(context));
                }
                NOT_KEPT.set(context);
            }
            call_driver!(cuCtxPushCurrent_v2(context))?;
        }
        self.below.set(Some(current));
        Ok(())
    }

    /// Puts the thread in relaxed capture mode until `leave`. The context must be current.
    #[inline]
    pub(crate) fn relax_capture(&self) -> Result<()> {
        let relaxed = match self.relaxed.take() {
            Some(relaxed) => relaxed,
            None => ManuallyDrop::new(RelaxedCapture::new()?),
        };
        self.relaxed.set(Some(relaxed));
        Ok(())
    }

    /// Restores the thread's capture mode and context. Call it where the exit gate waits for it.
    #[inline]
    pub(crate) fn leave(&self) {
        drop(self.relaxed.take().map(ManuallyDrop::into_inner));
        self.undo_push();
    }

    /// Takes this visit's context off the stack. One that the program has made current since stays so.
    #[inline]
    fn undo_push(&self) {
        let Some(below) = self.below.take() else { return };
        let top = pop();
        if top != self.context() && !top.is_null() {
            // SAFETY: it was current just now. Nothing could be done about a failure.
            drop(unsafe {
                if [self.context(), below].contains(&current()) {
                    call_driver!(cuCtxSetCurrent(top))
                } else {
                    // The program has popped this visit's context itself.
                    call_driver!(cuCtxPushCurrent_v2(top))
                }
            });
        }
    }

    /// Takes the place of `leave` while `later` visits of this thread go on, oldest first. The current
    /// context and the capture mode stay as they are, and those visits will restore what this one would have.
    #[cold]
    pub(crate) fn leave_to<'a>(&self, later: impl DoubleEndedIterator<Item = &'a Self> + Clone) {
        later.clone().take(1).for_each(|next| next.relaxed.set(self.relaxed.take()));
        if self.below.get().is_none() {
            return;
        }
        let chosen = current();
        later.clone().rev().for_each(Self::undo_push);
        self.undo_push();
        // SAFETY: each context has a lease, or was current just now. Nothing could be done about a failure.
        unsafe {
            for visit in later.filter(|visit| visit.context() != current()) {
                drop(visit.switch_to(visit.context(), current()));
            }
            if current() != chosen {
                drop(call_driver!(cuCtxSetCurrent(chosen)));
            }
        }
    }
}

impl Stream for Visit {
    #[inline(always)]
    fn id(&self) -> StreamId {
        stream::id_of(self.stream)
    }
}

impl LeaseStream for Visit {
    #[inline(always)]
    fn raw(&self) -> RawStream {
        self.stream
    }
}
