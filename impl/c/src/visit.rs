//! A thread's stay in the context of a raw stream: finding that context, and what to restore afterwards.

use crate::lookup;
use leasehold::raw::contexts::{TABLE, with_driver};
use leasehold::raw::driver::{RawContext, RawStream, driver};
use leasehold::raw::native::primary_device;
use leasehold::raw::stream::{self, LeaseStream};
use leasehold::raw::thread::{current, pop};
use leasehold::{Error, Result, call_driver};
use leasehold_model::{Stream, StreamId};
use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;

/// Dropping it restores nothing, since a driver call may be illegal by then.
pub(crate) struct Visit {
    stream: RawStream,
    /// The stream's context, once that is known.
    context: Cell<RawContext>,
    /// The context that this one was pushed over, if it was. That may be dead by now, so it is only compared.
    below: Cell<Option<RawContext>>,
    /// Whether the thread had no context, and has been given this one to keep.
    is_first: Cell<bool>,
    /// The capture mode that the thread had, once it is in relaxed mode.
    mode: Cell<Option<c_int>>,
}

const RELAXED: c_int = 2;

/// Sets the thread's capture mode, and returns the one that it had.
#[inline]
fn exchange_mode(mut mode: c_int) -> Result<c_int> {
    // SAFETY: `mode` is valid and writable.
    unsafe { call_driver!(cuThreadExchangeStreamCaptureMode(&raw mut mode)) }.map(|()| mode)
}

/// Runs `leave` for a visit that has no lease, unless the process is exiting or is a forked child.
#[cold]
pub(crate) fn if_legal(leave: impl Fn()) {
    let admitted = with_driver(|| {
        leave();
        Ok(())
    });
    // After a shutdown nothing is admitted, but the driver is still there.
    if admitted == Err(Error::ShutDown) && !TABLE.is_exiting() {
        leave();
    }
}

impl Visit {
    /// # Safety
    /// `stream` is built in, or outlives this value. Its context stays alive until it is closed.
    #[inline]
    pub(crate) unsafe fn new(stream: RawStream) -> Self {
        let (context, below) = (Cell::new(null_mut()), Cell::new(None));
        Self { stream, context, below, is_first: Cell::new(false), mode: Cell::new(None) }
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
            self.is_first.set(true);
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
                    self.is_first.set(true);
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
        if self.mode.get().is_none() {
            self.mode.set(Some(exchange_mode(RELAXED)?));
        }
        Ok(())
    }

    /// Restores the thread's capture mode and context. Call it where the exit gate waits for it.
    #[inline(always)]
    pub(crate) fn leave(&self) {
        if let Some(mode) = self.mode.take() {
            // Nothing could be done about a failure.
            drop(exchange_mode(mode));
        }
        if self.below.get().is_some() {
            self.undo_push();
        }
    }

    /// Like `leave`, and a thread that had no context has none again.
    pub(crate) fn leave_no_trace(&self) {
        self.leave();
        if self.is_first.take() {
            pop();
        }
    }

    /// Like `leave`, beside this thread's `other` visits, oldest first. Those from `newer` on began after this one.
    #[inline(always)]
    pub(crate) fn leave_among<'a>(&self, others: impl Visits<'a>, newer: usize) {
        if newer == others.len() { self.leave() } else { self.leave_to(others.skip(newer)) }
    }

    /// Like `leave_among`, some time after another thread has ended the lease. A capture mode that the program
    /// has chosen since then stays.
    pub(crate) fn leave_late<'a>(&self, others: impl Visits<'a>, newer: usize) {
        if newer == others.len()
            && let Ok(chosen) = exchange_mode(RELAXED)
            && chosen != RELAXED
        {
            self.mode.set(Some(chosen));
        }
        self.leave_among(others, newer);
    }

    /// Takes this visit's context off the stack. One that the program has made current since stays so.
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
    fn leave_to<'a>(&self, later: impl Visits<'a>) {
        later.clone().take(1).for_each(|next| next.mode.set(self.mode.take()));
        if self.below.get().is_none() {
            return;
        }
        let chosen = current();
        later.clone().rev().for_each(Self::undo_push);
        self.undo_push();
        // SAFETY: each context had a lease as this call began, or was current just now, and no context of a
        // thread's may be destroyed during its call. Nothing could be done about a failure.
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

/// Some of one thread's visits.
pub(crate) trait Visits<'a>:
    DoubleEndedIterator<Item = &'a Visit> + ExactSizeIterator + Clone
{
}

impl<'a, T: DoubleEndedIterator<Item = &'a Visit> + ExactSizeIterator + Clone> Visits<'a> for T {}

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
