//! Keeps two streams from using one handle's scratch memory at once.
//!
//! Each lease makes its stream wait for an event, and records that event as it ends. Recording it only
//! when the handle moves would be too late, since the old stream may be gone or capturing by then.

use super::driver::{Object, RawStream};
use super::graph::Capture;
use crate::{Result, call_driver};
use std::cell::Cell;
use std::ptr::null_mut;

/// The order of the work on one handle. Each of its functions needs that handle's context to be alive and
/// current, and any stream that it is given to be a live one of that context.
pub(super) struct ScratchOrder {
    /// Follows all the work of the leases that have ended.
    event: Object,
    missed: Cell<Missed>,
}

/// Where there is work of the last lease that the event does not follow yet.
#[derive(Clone, Copy)]
enum Missed {
    Nowhere,
    OnLegacyStream,
    OnAnyStream,
}

impl ScratchOrder {
    /// # Safety
    /// See the type.
    pub(super) unsafe fn new() -> Result<Self> {
        const DISABLE_TIMING: u32 = 2;
        let mut event = null_mut();
        // SAFETY: a context is current, and `event` is writable.
        unsafe { call_driver!(cuEventCreate(&raw mut event, DISABLE_TIMING)) }?;
        Ok(Self { event, missed: Cell::new(Missed::Nowhere) })
    }

    /// Has `stream` wait for the work of earlier leases.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn begin(&self, stream: RawStream, capture: Option<Capture>) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        unsafe {
            self.catch_up()?;
            call_driver!(cuStreamWaitEvent(stream, self.event, flags(capture)))
        }
    }

    /// Marks the end of the lease's work. If that fails it waits for the work, so that the next lease
    /// is safe all the same.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn end(&self, stream: RawStream, capture: &Result<Option<Capture>>) {
        // While a blocking stream captures, a record or a wait on the legacy stream would spoil that
        // capture. Any other error in asking stops all work in the context.
        let &Ok(capture) = capture else { return self.missed.set(Missed::OnLegacyStream) };
        // SAFETY: the event and the stream are alive.
        unsafe {
            let recorded = call_driver!(cuEventRecordWithFlags(self.event, stream, flags(capture)));
            if recorded.is_err() && capture.is_none() {
                drop(call_driver!(cuStreamSynchronize(stream)));
            }
        }
    }

    /// Takes the place of [`end`](Self::end) for a lease whose streams are unknown. It waits for the whole
    /// context. If that fails, the next lease tries again.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn end_anywhere(&self) -> Result<()> {
        self.missed.set(Missed::OnAnyStream);
        // SAFETY: passed on from the caller.
        unsafe { self.catch_up() }
    }

    /// Waits until the scratch memory is out of use.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { self.catch_up().and(call_driver!(cuEventSynchronize(self.event))) }
    }

    /// Waits until the scratch memory is out of use, and destroys the event.
    ///
    /// # Safety
    /// See the type.
    pub(super) unsafe fn finish(self) -> Result<()> {
        // SAFETY: the event is alive until the last call.
        unsafe { self.wait().and(call_driver!(cuEventDestroy_v2(self.event))) }
    }

    /// Makes up for the work that the event has missed.
    ///
    /// # Safety
    /// See the type.
    unsafe fn catch_up(&self) -> Result<()> {
        // SAFETY: the context is current, the event is alive, and null is the legacy stream.
        unsafe {
            match self.missed.get() {
                Missed::Nowhere => {}
                Missed::OnLegacyStream => {
                    Capture::of(null_mut())?;
                    call_driver!(cuEventRecordWithFlags(self.event, null_mut(), 0))?;
                }
                Missed::OnAnyStream => call_driver!(cuCtxSynchronize())?,
            }
        }
        self.missed.set(Missed::Nowhere);
        Ok(())
    }
}

/// The flags for a wait or a record. In a capture the event must be called external. Otherwise a wait
/// would spoil the capture, and a record would draw the next lease's stream into it.
fn flags(capture: Option<Capture>) -> u32 {
    /// Both `CU_EVENT_WAIT_EXTERNAL` and `CU_EVENT_RECORD_EXTERNAL`.
    const EXTERNAL: u32 = 1;
    if capture.is_some() { EXTERNAL } else { 0 }
}
