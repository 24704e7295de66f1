//! Identifies a CUDA stream without querying the driver, which could invalidate a graph capture.

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use leasehold_model::{Stream, StreamId};
use std::any::Any;
use std::sync::{Arc, Weak};

const LEGACY: usize = 1;
pub(super) const PER_THREAD: usize = 2;

/// The stream of a lease: cudarc's, or a raw one.
pub(crate) trait LeaseStream: 'static {
    fn raw(&self) -> CUstream;

    fn as_cudarc(&self) -> Option<&Arc<CudaStream>>;
}

impl LeaseStream for Arc<CudaStream> {
    #[inline]
    fn raw(&self) -> CUstream {
        self.cu_stream()
    }

    #[inline]
    fn as_cudarc(&self) -> Option<&Arc<CudaStream>> {
        Some(self)
    }
}

/// A stream that cudarc does not manage.
pub(crate) struct RawStream(CUstream);

impl RawStream {
    /// # Safety
    /// `raw` is a built-in stream, or a live stream of each context that this value is used with.
    pub(crate) unsafe fn new(raw: CUstream) -> Self {
        Self(raw)
    }
}

impl LeaseStream for RawStream {
    #[inline]
    fn raw(&self) -> CUstream {
        self.0
    }

    #[inline]
    fn as_cudarc(&self) -> Option<&Arc<CudaStream>> {
        None
    }
}

/// A created stream has only its address, which the driver may reuse.
#[inline(always)]
pub(super) fn id_of_raw(raw: CUstream) -> StreamId {
    match raw.addr() {
        PER_THREAD => StreamId::PerThread,
        built_in @ ..=LEGACY => StreamId::Pinned(built_in),
        address => StreamId::Unpinned(address),
    }
}

impl Stream for dyn LeaseStream {
    // Once this is inlined into a lease, the concrete type is known and no call is virtual.
    #[inline(always)]
    fn id(&self) -> StreamId {
        match (id_of_raw(self.raw()), self.as_cudarc()) {
            (StreamId::Unpinned(_), Some(stream)) => stream.id(),
            // cudarc makes a new `Arc` each time it is asked for a built-in stream.
            (id, _) => id,
        }
    }

    fn watch(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.as_cudarc().filter(|_| self.raw().addr() > PER_THREAD)?.watch()
    }
}
