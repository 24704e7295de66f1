//! The stream of a lease, and the streams that Leasehold makes for itself.

use super::driver::{RawContext, RawStream, check, driver};
use crate::{Result, call_driver};
use leasehold_model::{Stream, StreamId};
use std::any::Any;
use std::ptr::{self, null_mut};

pub(super) const LEGACY: usize = 1;
pub(super) const PER_THREAD: usize = 2;

/// The stream of a lease, in whatever form an adapter has it.
pub trait LeaseStream: Stream {
    /// The driver's name for it.
    fn raw(&self) -> RawStream;

    /// Whether its owner is known to allocate in stream order.
    fn allocates_in_order(&self) -> bool {
        false
    }

    /// The driver's name for the stream whose watch refers to this value.
    fn raw_of_watched(_: &dyn Any) -> Option<RawStream> {
        None
    }
}

/// The driver's name for a stream as the core knows it, unless that stream has been dropped.
pub(super) fn raw_of<S: LeaseStream + ?Sized>(
    id: StreamId,
    watched: Option<&dyn Any>,
) -> Option<RawStream> {
    match id {
        StreamId::PerThread => Some(ptr::without_provenance_mut(PER_THREAD)),
        StreamId::Unpinned(address) | StreamId::Pinned(address @ ..=LEGACY) => {
            Some(ptr::with_exposed_provenance_mut(address))
        }
        _ => S::raw_of_watched(watched?),
    }
}

/// Whether this is the null, legacy or per-thread stream, which each context has.
#[inline(always)]
pub fn is_built_in(stream: RawStream) -> bool {
    stream.addr() <= PER_THREAD
}

pub(super) fn is_legacy(stream: RawStream) -> bool {
    stream.addr() <= LEGACY
}

/// Names a stream without asking the driver, which could spoil a capture. A created stream then has
/// only its address, which the driver may reuse.
#[inline(always)]
pub fn id_of(stream: RawStream) -> StreamId {
    match stream.addr() {
        PER_THREAD => StreamId::PerThread,
        built_in @ ..=LEGACY => StreamId::Pinned(built_in),
        address => StreamId::Unpinned(address),
    }
}

/// The context whose handles serve a created stream. For a stream of a green context that is the
/// primary one, because a handle's memory would outlive the green context.
///
/// # Safety
/// `stream` is alive, and not built in.
#[inline]
pub unsafe fn context_of(stream: RawStream) -> Result<RawContext> {
    let (driver, mut context, mut green) = (driver()?, null_mut(), null_mut());
    // SAFETY: the stream is alive, and both pointers are writable.
    let status = unsafe {
        match driver.cuStreamGetCtx_v2 {
            Some(query) => query(stream, &raw mut context, &raw mut green),
            None => (driver.cuStreamGetCtx)(stream, &raw mut context),
        }
    };
    check(status, "cuStreamGetCtx").map(|()| context)
}

/// Creates a stream of the current context that does not wait for the legacy one.
pub(super) fn create() -> Result<RawStream> {
    const NON_BLOCKING: u32 = 1;
    let mut stream = null_mut();
    // SAFETY: `stream` is writable.
    unsafe { call_driver!(cuStreamCreate(&raw mut stream, NON_BLOCKING)) }.map(|()| stream)
}

/// # Safety
/// `stream` is null, or came from [`create`] in a live context and will not be used again.
pub(super) unsafe fn destroy(stream: RawStream) -> Result<()> {
    // SAFETY: passed on from the caller.
    if stream.is_null() { Ok(()) } else { unsafe { call_driver!(cuStreamDestroy_v2(stream)) } }
}
