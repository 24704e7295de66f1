//! A cuDNN handle as an `Arc<Cudnn>`, for code that uses cudarc's descriptors.
//!
//! Each descriptor holds a clone of the `Arc`, and can outlive the lease. So a value is lent only while
//! the pool has the one reference to it, and a slot whose values are all held elsewhere adds another.

use super::Cudnn;
use super::pooled::{PooledCudnn, new_wrapper, park};
use crate::Result;
use crate::cuda::Request;
use crate::raw::cover_new_libraries;
use cudarc::cudnn::Cudnn as Wrapper;
use cudarc::driver::CudaStream;
use std::sync::Arc;

impl Request<'_, Cudnn, &Arc<CudaStream>> {
    /// Leases a handle for the length of `routine`, and lends it as cudarc's own `Arc<Cudnn>`, with the
    /// precautions of [`Lease::call`](crate::cuda::Lease::call).
    ///
    /// These leases share one pool and one cap with plain ones. But cudarc hides its raw handle, so no setup
    /// runs on that, and a pooled handle that is leased in both ways, or warmed up, is two of cuDNN's.
    ///
    /// Descriptors may outlive `routine`. Their handle is then lent to nobody until the last of them is
    /// dropped. Another takes its place, which no cap, reserve or stats count. An exit does not wait for calls
    /// made through such descriptors. If their context is not a primary one, or if they also outlive a `trim`
    /// or `close`, the last of them destroys the handle, as it would without Leasehold.
    ///
    /// ```no_run
    /// use leasehold::cuda::{self, Cudnn};
    /// use leasehold::cudarc::cudnn::{ConvForward, sys};
    /// use leasehold::cudarc::driver::CudaStream;
    /// use std::sync::Arc;
    ///
    /// fn workspace_size(stream: &Arc<CudaStream>) -> leasehold::Result<usize> {
    ///     let layout = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW;
    ///     let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
    ///     cuda::request::<Cudnn>(stream).with_cudarc(|cudnn| {
    ///         let conv = &cudnn.create_conv2d::<f32>([1; 2], [1; 2], [1; 2], mode)?;
    ///         let image = &cudnn.create_4d_tensor::<f32>(layout, [1, 8, 32, 32])?;
    ///         let w = &cudnn.create_4d_filter::<f32>(layout, [8, 8, 3, 3])?;
    ///         let forward = ConvForward { conv, x: image, w, y: image };
    ///         Ok(forward.get_workspace_size(forward.pick_algorithm()?)?)
    ///     })?
    /// }
    /// ```
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease) and of `call`. `routine` is then not called.
    pub fn with_cudarc<R>(self, routine: impl FnOnce(&Arc<Wrapper>) -> R) -> Result<R> {
        let (lease, stream) = self.lease_wrapper()?;
        lease.call_at_once(|forms| {
            // SAFETY: this is inside a call.
            let pooled: &PooledCudnn = unsafe { forms.wrapper() }?;
            let mut wrappers = scopeguard::guard(pooled.wrappers.borrow_mut(), |mut wrappers| {
                // SAFETY: this is inside a call.
                let parked = |wrapper: &mut _| unsafe { park(wrapper, pooled.parking) };
                // One that is held elsewhere keeps its context alive, so only a primary context keeps it.
                wrappers.retain_mut(|wrapper| parked(wrapper) || stream.context().is_primary());
            });
            let free = wrappers.iter_mut().position(|it| Arc::get_mut(it).is_some());
            if free.is_none() {
                // SAFETY: this is inside a call.
                wrappers.push(unsafe { new_wrapper() }?.0);
            }
            let index = free.unwrap_or(wrappers.len() - 1);
            if let Some(only) = Arc::get_mut(&mut wrappers[index]) {
                // SAFETY: cuDNN keeps no scratch memory in a handle, so it may move with work still queued.
                unsafe { only.set_stream(Arc::clone(stream)) }?;
            }
            // cuDNN loads its parts during the first routines that need them.
            cover_new_libraries();
            Ok(routine(&wrappers[index]))
        })?
    }
}
