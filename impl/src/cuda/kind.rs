//! Presents a `Library` to the raw layer.

use super::library::Library;
use super::stream::AnyStream;
use crate::Result;
use crate::raw::backend::{Declared, Kind, Pooling};
use leasehold_model::Prepare;
use std::any::TypeId;
use std::marker::PhantomData;

/// The handles of `L`, configured and counted as those of library `As`.
pub(super) struct KindOf<L, As = L>(PhantomData<(L, As)>);

pub(super) type LibraryBackend<L, As = L> = Pooling<KindOf<L, As>>;

// SAFETY: `Library` asks the same of `L`. So does each of its functions, of its caller.
unsafe impl<L: Library, As: 'static> Kind for KindOf<L, As> {
    const NAME: &'static str = L::NAME;
    const DECLARED: Option<Declared> = Some(Declared {
        device_memory: L::DEVICE_MEMORY,
        streams_per_handle: L::STREAMS_PER_HANDLE,
        create_starves: L::CREATE_STARVES,
        owns_scratch: L::OWNS_SCRATCH,
        carries_capture: L::CARRIES_CAPTURE,
    });
    type Key = L::Key;
    type Handle = L::Handle;
    type Stream = dyn AnyStream;

    fn counts_as() -> TypeId {
        TypeId::of::<As>()
    }

    unsafe fn create(key: &L::Key, stream: Option<&dyn AnyStream>) -> Result<L::Handle> {
        let stream = stream.and_then(AnyStream::as_cudarc);
        // SAFETY: passed on from the caller.
        unsafe { stream.map_or_else(|| L::create(key), |stream| L::create_on(key, stream)) }
    }

    unsafe fn prepare(
        handle: &mut L::Handle,
        stream: &dyn AnyStream,
        needs: Prepare,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            match stream.as_cudarc() {
                Some(stream) => L::prepare_on(handle, stream, needs),
                None => L::prepare(handle, stream.cu_stream(), needs),
            }
        }
    }

    unsafe fn destroy(handle: L::Handle) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { L::destroy(handle) }
    }

    unsafe fn salvage(handle: L::Handle) {
        // SAFETY: passed on from the caller.
        unsafe { L::salvage(handle) }
    }
}
