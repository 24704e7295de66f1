//! A cuDNN handle as an `Arc<Cudnn>`, for code that uses cudarc's descriptors.
//!
//! Each descriptor holds a clone of the `Arc`, and can outlive the lease. So a value is lent only while
//! the pool has the one reference to it, and a slot whose values are all held elsewhere adds another.

use super::{Cudnn, load};
use crate::Result;
use crate::cuda::parking::{Parking, free_without_drop};
use crate::cuda::status::status_error;
use crate::cuda::{Request, forms};
use crate::raw::cover_new_libraries;
use cudarc::cudnn::Cudnn as Wrapper;
use cudarc::driver::{CudaContext, CudaStream};
use std::cell::RefCell;
use std::sync::Arc;

/// cuDNN may use a stream as soon as it is given one, and a use of the default stream could spoil a capture.
static PARKING: Parking = Parking::on(CudaContext::per_thread_stream);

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

struct PooledCudnn {
    /// Each is parked, unless it is lent or was held elsewhere at the end of the last lease.
    wrappers: RefCell<Vec<Arc<Wrapper>>>,
    parking: &'static Arc<CudaStream>,
}

/// Creates cudarc's form of a handle.
///
/// # Safety
/// A live context is current.
pub(super) unsafe fn create() -> Result<Box<dyn forms::Wrapper>> {
    // SAFETY: passed on from the caller.
    let (wrapper, parking) = unsafe { new_wrapper() }?;
    Ok(Box::new(PooledCudnn { wrappers: RefCell::new(vec![wrapper]), parking }))
}

/// A new wrapper, and the stream that it is parked on.
///
/// # Safety
/// A live context is current.
unsafe fn new_wrapper() -> Result<(Arc<Wrapper>, &'static Arc<CudaStream>)> {
    load()?;
    // SAFETY: passed on from the caller.
    unsafe {
        PARKING.in_current_context(|stream, parking| {
            let mut wrapper =
                Wrapper::new(stream).map_err(|it| status_error(it.0, Some("cudnnCreate")))?;
            park(&mut wrapper, parking);
            Ok((wrapper, parking))
        })
    }
}

/// Parks the wrapper if nobody else holds it, and says whether it did.
///
/// # Safety
/// Its context is alive and current.
unsafe fn park(wrapper: &mut Arc<Wrapper>, parking: &Arc<CudaStream>) -> bool {
    // SAFETY: the handle is alive. A failure does no harm, since each lease binds it anew.
    Arc::get_mut(wrapper).map(|only| unsafe { only.set_stream(Arc::clone(parking)) }).is_some()
}

/// A wrapper that another thread holds is not touched, but for its atomic count.
impl forms::Wrapper for PooledCudnn {
    unsafe fn destroy(self: Box<Self>) -> Result<()> {
        // Only cudarc's `Drop` can destroy these, and it panics if that fails, as it does after a sticky
        // error. A wait for the context shows such an error first, and the handles are then leaked.
        let mut wrappers = scopeguard::guard(self.wrappers.into_inner(), |left| {
            left.into_iter().for_each(free_without_drop);
        });
        // SAFETY: the context is alive and current.
        unsafe { crate::call_driver!(cuCtxSynchronize()) }?;
        // One at a time, because a second panic during the first would abort the process.
        while wrappers.pop().is_some() {}
        Ok(())
    }

    fn salvage(self: Box<Self>) {
        self.wrappers.into_inner().into_iter().for_each(free_without_drop);
    }
}
