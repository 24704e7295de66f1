//! The stream that a pooled cudarc wrapper holds while nobody uses it.
//!
//! `CudaBlas` and `Cudnn` always hold an `Arc<CudaStream>`, and through it a context. An idle one that
//! held its last user's would keep both alive, and no stream would ever be seen to end. So it is *parked*
//! on a stream value that keeps nothing alive, and that never gets any work.

use crate::{Result, call_driver};
use cudarc::driver::{CudaContext, CudaStream};
use std::array::from_fn;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Gives a context's default or per-thread stream. Each has the same raw value in every context.
type BuiltIn = fn(&Arc<CudaContext>) -> Arc<CudaStream>;

/// A stream value, and neighbours that keep the next one's count out of its cache line.
type Padded = [Arc<CudaStream>; 4];

/// One library's parking streams.
pub(super) struct Parking {
    built_in: BuiltIn,
    /// Handles get these in turn, since a lease writes to the reference count of its handle's parking stream.
    /// With one for all, a lease took ten times as long on 16 threads.
    streams: OnceLock<[Padded; 64]>,
    turn: AtomicUsize,
}

impl Parking {
    pub(super) const fn on(built_in: BuiltIn) -> Self {
        Self { built_in, streams: OnceLock::new(), turn: AtomicUsize::new(0) }
    }

    /// Has `create` make a wrapper in the current context, and also gives a parking stream for it.
    ///
    /// cudarc makes wrappers only from a stream of its own, which a lease may not have. So `create` gets a
    /// stream of a second cudarc value for the context, and must have let go of that when it returns. A parking
    /// stream serves every context, because `set_stream` passes only the raw stream on.
    ///
    /// # Safety
    /// A live context is current.
    pub(super) unsafe fn in_current_context<W>(
        &'static self,
        create: impl FnOnce(Arc<CudaStream>, &'static Arc<CudaStream>) -> Result<W>,
    ) -> Result<W> {
        let (mut context, mut device) = (null_mut(), 0);
        // SAFETY: both are writable, and the context is alive. The second value for it is never dropped, and
        // so never destroys it.
        let copy = unsafe {
            call_driver!(cuCtxGetCurrent(&raw mut context))?;
            call_driver!(cuCtxGetDevice(&raw mut device))?;
            CudaContext::from_raw_context(device.unsigned_abs() as usize, device, context.cast())?
        };
        let copy = scopeguard::guard(copy, free_without_drop);
        let stream = || (self.built_in)(&copy);
        let streams = self.streams.get_or_init(|| from_fn(|_| from_fn(|_| stream())));
        // Relaxed: any number will do.
        create(stream(), &streams[self.turn.fetch_add(1, Relaxed) % streams.len()][0])
    }
}

/// Lets go of a cudarc value whose `Drop` must never run. Its memory is freed unless others hold it.
pub(super) fn free_without_drop<T>(value: Arc<T>) {
    std::mem::forget(Arc::try_unwrap(value));
}
