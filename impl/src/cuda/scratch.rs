//! Keeps two streams from using one handle's scratch memory at once.
//!
//! Each lease makes its stream wait for an event, and records that event as it ends. Recording it only
//! when the handle moves would be too late, since the old stream may be gone or capturing by then.

use super::dylib::{Dylib, dylib};
use super::status::Status;
use super::stream::LeaseStream;
use crate::Result;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUstream, CUstreamCaptureStatus};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::Arc;

static DYLIB: Dylib = dylib!(
    super::DRIVER_NAME,
    ["cuda", "nvcuda"],
    [
        cuEventCreate,
        cuEventDestroy_v2,
        cuEventRecordWithFlags,
        cuEventSynchronize,
        cuStreamIsCapturing,
        cuStreamSynchronize
    ]
);

/// The order of the work on one handle.
pub(super) struct ScratchOrder {
    /// Follows all the work of the leases that have ended.
    event: CUevent,
    /// The last lease's work is on the legacy stream, and the event does not follow it yet.
    is_behind: Cell<bool>,
    turn: Cell<Option<Turn>>,
}

/// A lease's use of the scratch memory.
pub(super) struct Turn {
    stream: CUstream,
    /// A lease that only borrows its stream can be dropped after the borrow has ended.
    _keeps_stream: Option<Arc<CudaStream>>,
}

impl ScratchOrder {
    /// # Safety
    /// A live context is current.
    pub(super) unsafe fn new() -> Result<Self> {
        DYLIB.load()?;
        let (mut event, flags) = (null_mut(), CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        // SAFETY: a context is current, and `event` is writable.
        unsafe { sys::cuEventCreate(&raw mut event, flags) }.check("cuEventCreate")?;
        Ok(Self { event, is_behind: Cell::new(false), turn: Cell::new(None) })
    }

    /// Has `stream` wait for the work of earlier leases.
    ///
    /// # Safety
    /// The handle's context is alive and current, and `stream` is one of its streams. If that is a raw
    /// stream, it lives until the turn has ended.
    pub(super) unsafe fn begin(&self, stream: &dyn LeaseStream) -> Result<()> {
        let (event, raw) = (self.event, stream.raw());
        // SAFETY: passed on from the caller.
        unsafe { self.catch_up() }?;
        // SAFETY: the event and the stream are alive.
        unsafe { sys::cuStreamWaitEvent(raw, event, event_flags(raw)?) }
            .check("cuStreamWaitEvent")?;
        self.turn.set(Some(Turn { stream: raw, _keeps_stream: stream.as_cudarc().cloned() }));
        Ok(())
    }

    pub(super) fn take_turn(&self) -> Option<Turn> {
        self.turn.take()
    }

    /// Waits until the scratch memory is out of use, and destroys the event.
    ///
    /// # Safety
    /// The handle's context is alive and current.
    pub(super) unsafe fn finish(self) -> Result<()> {
        // SAFETY: the event is alive until the second call.
        unsafe {
            let caught_up = self.catch_up();
            let waited =
                caught_up.and(sys::cuEventSynchronize(self.event).check("cuEventSynchronize"));
            waited.and(sys::cuEventDestroy_v2(self.event).check("cuEventDestroy"))
        }
    }

    /// Marks the end of the lease's work. If that fails it waits for the work, so that the next lease
    /// is safe all the same.
    ///
    /// # Safety
    /// The handle is still leased, and its context is alive and current.
    pub(super) unsafe fn end(&self, turn: &Turn) {
        // SAFETY: the event lives as long as the handle, and the stream as `begin` requires.
        unsafe {
            // While a blocking stream captures, the legacy stream answers with an error, and a record or a
            // wait on it would spoil that capture. Any other error here stops all work in the context.
            let Ok(flags) = event_flags(turn.stream) else { return self.is_behind.set(true) };
            if sys::cuEventRecordWithFlags(self.event, turn.stream, flags).code() != 0 && flags == 0
            {
                sys::cuStreamSynchronize(turn.stream);
            }
        }
    }

    /// Makes the record that [`end`](Self::end) had to leave out.
    ///
    /// # Safety
    /// The handle's context is alive and current.
    unsafe fn catch_up(&self) -> Result<()> {
        if self.is_behind.get() {
            // SAFETY: the event is alive, and null is the legacy stream.
            unsafe {
                sys::cuEventRecordWithFlags(self.event, null_mut(), event_flags(null_mut())?)
            }
            .check("cuEventRecord")?;
            self.is_behind.set(false);
        }
        Ok(())
    }
}

/// The flags for a wait or a record on `stream`. In a capture the event must be called external.
/// Otherwise a wait would spoil the capture, and a record would draw the next lease's stream into it.
///
/// # Safety
/// `stream` is alive.
unsafe fn event_flags(stream: CUstream) -> Result<u32> {
    /// Both `CU_EVENT_WAIT_EXTERNAL` and `CU_EVENT_RECORD_EXTERNAL`.
    const EXTERNAL: u32 = 1;
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the stream is alive, and `status` is writable.
    unsafe { sys::cuStreamIsCapturing(stream, &raw mut status) }.check("cuStreamIsCapturing")?;
    Ok(if status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE { 0 } else { EXTERNAL })
}
