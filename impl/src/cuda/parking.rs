//! The stream that a pooled cudarc wrapper holds while nobody uses it.
//!
//! `CudaBlas` and `Cudnn` always hold an `Arc<CudaStream>`, and through it a context. An idle one that
//! held its last user's would keep both alive, and no stream would ever be seen to end. So it is *parked*
//! on a stream value that keeps nothing alive, and that never gets any work.

use crate::Result;
use cudarc::driver::{CudaContext, CudaStream};
use std::array::from_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Handles get these in turn, since a lease writes to the reference count of its handle's parking stream.
/// With one for all, a lease took ten times as long on 16 threads.
static STREAMS: OnceLock<[Padded; 64]> = OnceLock::new();
static TURN: AtomicUsize = AtomicUsize::new(0);

/// A stream value, and neighbours that keep the next one's count out of its cache line.
type Padded = [Arc<CudaStream>; 4];

/// A parking stream. It serves every context, because `set_stream` passes only the raw stream on, and
/// the per-thread stream has the same raw value in all of them.
///
/// # Safety
/// `cuda` is alive and current.
pub(super) unsafe fn parking_stream(cuda: &CudaContext) -> Result<&'static Arc<CudaStream>> {
    let streams = if let Some(streams) = STREAMS.get() {
        streams
    } else {
        // SAFETY: the context is alive. This second value for it is never dropped, and so never destroys it.
        let copy = unsafe {
            CudaContext::from_raw_context(cuda.ordinal(), cuda.cu_device(), cuda.cu_ctx())
        };
        let copy = copy?;
        let streams = STREAMS.get_or_init(|| from_fn(|_| from_fn(|_| copy.per_thread_stream())));
        free_without_drop(copy);
        streams
    };
    // Relaxed: any number will do.
    Ok(&streams[TURN.fetch_add(1, Relaxed) % streams.len()][0])
}

/// Lets go of a cudarc value whose `Drop` must never run. Its memory is freed unless others hold it.
pub(super) fn free_without_drop<T>(value: Arc<T>) {
    std::mem::forget(Arc::try_unwrap(value));
}

/// The error of a wrapper's `create`, which no lease reaches: `with_cudarc` always has a cudarc stream.
pub(super) const NEEDS_CUDARC_STREAM: crate::Error =
    crate::Error::InvalidInput { reason: "cudarc's wrappers cannot be made for a raw stream" };
