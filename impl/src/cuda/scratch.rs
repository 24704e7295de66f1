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
    turn: Cell<Option<Turn>>,
}

/// A lease's use of the scratch memory.
pub(super) struct Turn {
    event: CUevent,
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
        Ok(Self { event, turn: Cell::new(None) })
    }

    /// Has `stream` wait for the work of earlier leases.
    ///
    /// # Safety
    /// The handle's context is alive and current, and `stream` is one of its streams. If that is a raw
    /// stream, it lives until the turn has ended.
    pub(super) unsafe fn begin(&self, stream: &dyn LeaseStream) -> Result<()> {
        let (event, raw) = (self.event, stream.raw());
        // SAFETY: the event and the stream are alive.
        unsafe { sys::cuStreamWaitEvent(raw, event, event_flags(raw)?) }
            .check("cuStreamWaitEvent")?;
        self.turn.set(Some(Turn {
            event,
            stream: raw,
            _keeps_stream: stream.as_cudarc().cloned(),
        }));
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
            let waited = sys::cuEventSynchronize(self.event).check("cuEventSynchronize");
            waited.and(sys::cuEventDestroy_v2(self.event).check("cuEventDestroy"))
        }
    }
}

impl Turn {
    /// Marks the end of the lease's work. If that fails it waits for the work, so that the next lease
    /// is safe all the same.
    ///
    /// # Safety
    /// The handle is still leased, and its context is alive and current.
    pub(super) unsafe fn end(&self) {
        // SAFETY: the event lives as long as the handle, and the stream as `begin` requires.
        unsafe {
            // This fails only for a stream that can have taken no work.
            let Ok(flags) = event_flags(self.stream) else { return };
            if sys::cuEventRecordWithFlags(self.event, self.stream, flags).code() != 0 && flags == 0
            {
                sys::cuStreamSynchronize(self.stream);
            }
        }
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
