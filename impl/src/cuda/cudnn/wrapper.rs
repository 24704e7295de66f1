//! Pooled `Arc<Cudnn>` values, for code that uses cudarc's descriptors.
//!
//! Each descriptor holds a clone of the `Arc`, and can outlive the lease. So a value is lent only while
//! the pool has the one reference to it, and a slot whose values are all held elsewhere adds another.

use super::{Cudnn, load};
use crate::cuda::parking::{NEEDS_CUDARC_STREAM, free_without_drop, parking_stream};
use crate::cuda::status::status_error;
use crate::cuda::{Library, Prepare, Request};
use crate::raw::cover_new_libraries;
use crate::{Error, Result};
use cudarc::cudnn::Cudnn as Wrapper;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use std::cell::RefCell;
use std::panic::catch_unwind;
use std::sync::Arc;

impl Request<'_, Cudnn, &Arc<CudaStream>> {
    /// Leases a handle for the length of `routine`, and lends it as cudarc's own `Arc<Cudnn>`, with the
    /// precautions of [`Lease::call`](crate::cuda::Lease::call).
    ///
    /// These handles follow the configuration of [`Cudnn`] and count in its stats, but get no setup, since
    /// cudarc hides the raw handle. They are pooled apart from those of plain leases, as if they had another key.
    ///
    /// Descriptors may outlive `routine`. Their handle is then lent to nobody until the last of them is
    /// dropped. Another takes its place, which no cap, reserve or stats count. An exit does not wait for calls
    /// made through such descriptors. If their context is not a primary one, or if they also outlive a `trim`
    /// or `close`, the last of them destroys the handle, as it would without Leasehold.
    ///
    /// # Errors
    /// Those of [`lease`](Self::lease) and of `call`. `routine` is then not called.
    pub fn with_cudarc<R>(self, routine: impl FnOnce(&Arc<Wrapper>) -> R) -> Result<R> {
        let (lease, stream) = self.lease_of::<PooledCudnn>()?;
        lease.call_at_once(|pooled| {
            let mut wrappers = scopeguard::guard(pooled.wrappers.borrow_mut(), |mut wrappers| {
                // SAFETY: this is inside a call.
                let parked = |wrapper: &mut _| unsafe { park(wrapper, pooled.parking) };
                // One that is held elsewhere keeps its context alive, so only a primary context keeps it.
                wrappers.retain_mut(|wrapper| parked(wrapper) || stream.context().is_primary());
            });
            let free = wrappers
                .iter_mut()
                .enumerate()
                .find_map(|(index, it)| Some((index, Arc::get_mut(it)?)));
            let index = if let Some((index, free)) = free {
                // SAFETY: cuDNN keeps no scratch memory in a handle, so it may move with work still queued.
                unsafe { free.set_stream(Arc::clone(stream)) }?;
                index
            } else {
                wrappers.push(new_wrapper(stream)?);
                wrappers.len() - 1
            };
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

fn new_wrapper(stream: &Arc<CudaStream>) -> Result<Arc<Wrapper>> {
    // cudarc would panic at an error that it has recorded earlier, so that is put aside for the moment.
    let recorded = stream.context().check_err();
    let wrapper = catch_unwind(|| Wrapper::new(Arc::clone(stream)));
    stream.context().record_err(recorded);
    let unbound = |_| Error::Panicked { message: "cudarc could not bind the context".into() };
    wrapper.map_err(unbound)?.map_err(|error| status_error(error.0, Some("cudnnCreate")))
}

/// Parks the wrapper if nobody else holds it, and says whether it did.
///
/// # Safety
/// Its context is alive and current.
unsafe fn park(wrapper: &mut Arc<Wrapper>, parking: &Arc<CudaStream>) -> bool {
    // SAFETY: the handle is alive. A failure does no harm, since each lease binds it anew.
    Arc::get_mut(wrapper).map(|only| unsafe { only.set_stream(Arc::clone(parking)) }).is_some()
}

// SAFETY: as for `Cudnn`. A wrapper that another thread holds is not touched, but for its atomic count.
unsafe impl Library for PooledCudnn {
    const NAME: &'static str = Cudnn::NAME;
    const DEVICE_MEMORY: usize = Cudnn::DEVICE_MEMORY;
    const CARRIES_CAPTURE: bool = Cudnn::CARRIES_CAPTURE;
    type Key = ();
    type Handle = Self;

    unsafe fn create((): &()) -> Result<Self> {
        Err(NEEDS_CUDARC_STREAM)
    }

    unsafe fn create_on((): &(), stream: &Arc<CudaStream>) -> Result<Self> {
        load()?;
        // SAFETY: the stream's context is alive and current.
        unsafe {
            let parking = parking_stream(stream.context())?;
            let mut wrapper = new_wrapper(stream)?;
            park(&mut wrapper, parking);
            Ok(Self { wrappers: RefCell::new(vec![wrapper]), parking })
        }
    }

    unsafe fn prepare(_: &mut Self, _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy(handle: Self) -> Result<()> {
        // Only cudarc's `Drop` can destroy these, and it panics if that fails, as it does after a sticky
        // error. A wait for the context shows such an error first, and the handles are then leaked.
        let mut wrappers = scopeguard::guard(handle.wrappers.into_inner(), |left| {
            left.into_iter().for_each(free_without_drop);
        });
        // SAFETY: the context is alive and current.
        unsafe { crate::call_driver!(cuCtxSynchronize()) }?;
        // One at a time, because a second panic during the first would abort the process.
        while wrappers.pop().is_some() {}
        Ok(())
    }

    unsafe fn salvage(handle: Self) {
        handle.wrappers.into_inner().into_iter().for_each(free_without_drop);
    }
}
