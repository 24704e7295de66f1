//! Adapts a `Library` to the core's `Backend` trait.

use super::driver::{PushedContext, RelaxedCapture, free_memory};
use super::library::MIB;
use super::native::NativeContext;
use super::scratch::ScratchOrder;
use super::stream::LeaseStream;
use super::{Library, Prepare};
use crate::process::guard::cover_new_libraries;
use crate::{Error, Result};
use cudarc::driver::CudaStream;
use leasehold_model::{Backend, Sharing};
use std::any::TypeId;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};

/// What a library's first create may need besides its handle, to load its code.
const LOADING_ROOM: usize = 128 * MIB;

/// The handles of `L`, configured and counted as those of library `As`.
pub(crate) struct LibraryBackend<L, As = L>(PhantomData<(L, As)>);

/// A library's handle as the pool stores it. Only the library ever drops the handle inside.
pub(crate) struct PooledHandle<L: Library> {
    pub(super) vendor: ManuallyDrop<L::Handle>,
    /// Present if the library owns scratch memory.
    pub(super) scratch_order: Option<ScratchOrder>,
}

// SAFETY: `Library` promises that its handle can change threads, and so can an event.
unsafe impl<L: Library> Send for PooledHandle<L> {}

impl<L: Library> PooledHandle<L> {
    /// # Safety
    /// `context` stays alive during the call, and `stream` is one of its streams.
    unsafe fn create(
        context: &NativeContext,
        key: &L::Key,
        stream: Option<&Arc<CudaStream>>,
    ) -> Result<Self> {
        // SAFETY: the push makes the context current, and a handle that is destroyed here is new.
        unsafe {
            let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
            let handle = stream.map_or_else(|| L::create(key), |stream| L::create_on(key, stream));
            cover_new_libraries();
            let vendor = ManuallyDrop::new(handle?);
            match L::OWNS_SCRATCH.then(|| ScratchOrder::new()).transpose() {
                Ok(scratch_order) => Ok(Self { vendor, scratch_order }),
                Err(error) => {
                    drop(L::destroy(ManuallyDrop::into_inner(vendor)));
                    Err(error)
                }
            }
        }
    }
}

impl<L: Library, As: 'static> Backend for LibraryBackend<L, As> {
    const NAME: &'static str = L::NAME;
    type Native = NativeContext;
    type Key = L::Key;
    type Handle = PooledHandle<L>;
    type Stream = dyn LeaseStream;

    fn counts_as() -> TypeId {
        TypeId::of::<As>()
    }

    fn sharing(_: &L::Key) -> Sharing {
        let streams = if L::OWNS_SCRATCH { usize::MAX } else { L::STREAMS_PER_HANDLE };
        Sharing::new()
            .streams(streams)
            .device_memory(L::DEVICE_MEMORY)
            .create_starves(L::CREATE_STARVES)
    }

    fn create(context: &NativeContext, key: &L::Key) -> Result<PooledHandle<L>> {
        // SAFETY: the core keeps the context alive during a create (guarantee Ordered).
        unsafe { PooledHandle::create(context, key, None) }
    }

    fn create_on(
        context: &NativeContext,
        key: &L::Key,
        stream: &dyn LeaseStream,
    ) -> Result<PooledHandle<L>> {
        // SAFETY: as in `create`, and the lease's caller has checked the stream's context.
        unsafe { PooledHandle::create(context, key, stream.as_cudarc()) }
    }

    /// The memory of the creates is part of `bytes`, because `sharing` declares it.
    fn has_room(_: &NativeContext, _: usize, bytes: usize) -> bool {
        free_memory().is_none_or(|free| free >= bytes)
    }

    /// Not every library says so in its status: cuSOLVER reports an internal error.
    fn explain_out_of_memory(
        _: &NativeContext,
        error: &mut Error,
        idle: &dyn Fn() -> usize,
    ) -> bool {
        let free = free_memory();
        let is_full = free.is_some_and(|free| free < L::DEVICE_MEMORY.saturating_add(LOADING_ROOM));
        if is_full || error.is_out_of_memory() {
            error.blame_memory(free.map(|free| free / MIB), idle());
        }
        error.is_out_of_memory()
    }

    /// The handle stays reachable, as in a static cache, so that a leak checker does not fail the exit.
    fn abandon(handle: PooledHandle<L>) {
        static ABANDONED: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
        ABANDONED.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(handle));
    }

    fn salvage(handle: PooledHandle<L>) {
        // SAFETY: the handle came from `create`.
        unsafe { L::salvage(ManuallyDrop::into_inner(handle.vendor)) }
    }

    fn prepare(
        _: &NativeContext,
        handle: &mut PooledHandle<L>,
        stream: &dyn LeaseStream,
        needs: Prepare,
    ) -> Result<()> {
        let _relaxed = RelaxedCapture::new()?;
        // SAFETY: the core has just made the context current, and the lease's caller has checked or
        // promised that the stream belongs to it.
        unsafe {
            match stream.as_cudarc() {
                Some(stream) => L::prepare_on(&mut handle.vendor, stream, needs),
                None => L::prepare(&mut handle.vendor, stream.raw(), needs),
            }
        }
    }

    fn destroy(context: &NativeContext, handle: PooledHandle<L>) -> Result<()> {
        // SAFETY: the core has just checked that the context is alive, and keeps it alive during
        // the destroy (guarantee Ordered). The push makes it current.
        unsafe {
            let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
            let finished = handle.scratch_order.map_or(Ok(()), |order| order.finish());
            L::destroy(ManuallyDrop::into_inner(handle.vendor)).and(finished)
        }
    }
}
