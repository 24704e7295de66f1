//! The stream of a lease from Rust: cudarc's, or a raw one.

use super::wrapping::Wanted;
use crate::raw::stream::{LeaseStream, id_of, is_built_in};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use leasehold_model::{Stream, StreamId};
use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, Weak};

pub(crate) trait AnyStream: 'static {
    fn cu_stream(&self) -> CUstream;

    fn as_cudarc(&self) -> Option<&Arc<CudaStream>>;

    /// The forms of a handle that the lease on this stream needs.
    fn wanted(&self) -> Wanted {
        Wanted::Raw
    }
}

impl AnyStream for Arc<CudaStream> {
    #[inline]
    fn cu_stream(&self) -> CUstream {
        CudaStream::cu_stream(self)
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

impl AnyStream for RawStream {
    #[inline]
    fn cu_stream(&self) -> CUstream {
        self.0
    }

    #[inline]
    fn as_cudarc(&self) -> Option<&Arc<CudaStream>> {
        None
    }
}

impl LeaseStream for dyn AnyStream {
    #[inline(always)]
    fn raw(&self) -> *mut c_void {
        self.cu_stream().cast()
    }

    fn allocates_in_order(&self) -> bool {
        self.as_cudarc().is_some()
    }

    fn raw_of_watched(watched: &dyn Any) -> Option<*mut c_void> {
        watched.downcast_ref::<CudaStream>().map(|stream| stream.cu_stream().cast())
    }
}

impl Stream for dyn AnyStream {
    // Once this is inlined into a lease, the concrete type is known and no call is virtual.
    #[inline(always)]
    fn id(&self) -> StreamId {
        match (id_of(self.raw()), self.as_cudarc()) {
            (StreamId::Unpinned(_), Some(stream)) => stream.id(),
            // cudarc makes a new `Arc` each time it is asked for a built-in stream.
            (id, _) => id,
        }
    }

    fn watch(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.as_cudarc().filter(|_| !is_built_in(self.raw()))?.watch()
    }
}
