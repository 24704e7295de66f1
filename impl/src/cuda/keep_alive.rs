//! Keeps a cudarc context alive for as long as it is open.

use crate::raw::thread::{PushedContext, current};
use cudarc::driver::CudaContext;
use std::sync::Arc;

/// The core drops this once the context has closed.
pub(super) struct KeepAlive(pub(super) Option<Arc<CudaContext>>);

impl Drop for KeepAlive {
    fn drop(&mut self) {
        let Some(last) = self.0.take().and_then(Arc::into_inner) else { return };
        // cudarc's drop makes the context current, which would replace the top of this thread's
        // context stack. Pushing the context first preserves the caller's.
        let (raw, primary) = (last.cu_ctx().cast(), last.is_primary());
        // SAFETY: `last` keeps the context alive.
        let pushed = (current() != raw).then(|| unsafe { PushedContext::new(raw) }.ok()).flatten();
        drop(last);
        if !primary {
            // cudarc has called `cuCtxDestroy`, which already popped the context.
            std::mem::forget(pushed);
        }
    }
}
