//! cudarc's `Cudnn` values, as a pool keeps them.

use super::loading::load;
use crate::Result;
use crate::cuda::parking::{Parking, free_without_drop};
use crate::cuda::status::status_error;
use crate::cuda::wrapping;
use cudarc::cudnn::Cudnn as Wrapper;
use cudarc::driver::{CudaContext, CudaStream};
use std::cell::RefCell;
use std::sync::Arc;

/// cuDNN may use a stream as soon as it is given one, and a use of the default stream could spoil a capture.
static PARKING: Parking = Parking::on(CudaContext::per_thread_stream);

pub(super) struct PooledCudnn {
    /// Each is parked, unless it is lent or was held elsewhere at the end of the last lease.
    pub(super) wrappers: RefCell<Vec<Arc<Wrapper>>>,
    pub(super) parking: &'static Arc<CudaStream>,
}

/// Creates cudarc's form of a handle.
///
/// # Safety
/// A live context is current.
pub(super) unsafe fn create() -> Result<Box<dyn wrapping::Wrapper>> {
    // SAFETY: passed on from the caller.
    let (wrapper, parking) = unsafe { new_wrapper() }?;
    Ok(Box::new(PooledCudnn { wrappers: RefCell::new(vec![wrapper]), parking }))
}

/// A new wrapper, and the stream that it is parked on.
///
/// # Safety
/// A live context is current.
pub(super) unsafe fn new_wrapper() -> Result<(Arc<Wrapper>, &'static Arc<CudaStream>)> {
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
pub(super) unsafe fn park(wrapper: &mut Arc<Wrapper>, parking: &Arc<CudaStream>) -> bool {
    // SAFETY: the handle is alive. A failure does no harm, since each lease binds it anew.
    Arc::get_mut(wrapper).map(|only| unsafe { only.set_stream(Arc::clone(parking)) }).is_some()
}

/// A wrapper that another thread holds is not touched, but for its atomic count.
impl wrapping::Wrapper for PooledCudnn {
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
