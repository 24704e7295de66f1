//! Presents a `Library` to the raw layer.

use super::forms::Forms;
use super::library::Library;
use super::stream::AnyStream;
use crate::Result;
use crate::raw::backend::{Declared, Kind, Pooling};
use leasehold_model::Prepare;
use std::marker::PhantomData;

pub(super) struct KindOf<L>(PhantomData<L>);

pub(super) type LibraryBackend<L> = Pooling<KindOf<L>>;

// SAFETY: `Library` asks the same of `L`. So does each of its functions, of its caller.
unsafe impl<L: Library> Kind for KindOf<L> {
    const NAME: &'static str = L::NAME;
    const DECLARED: Option<Declared> = Some(Declared {
        device_memory: L::DEVICE_MEMORY,
        streams_per_handle: L::STREAMS_PER_HANDLE,
        create_starves: L::CREATE_STARVES,
        owns_scratch: L::OWNS_SCRATCH,
        carries_capture: L::CARRIES_CAPTURE,
    });
    type Key = L::Key;
    type Handle = Forms<L>;
    type Stream = dyn AnyStream;

    fn code(_: &Self::Key) -> Option<usize> {
        L::code().map(<*const ()>::addr)
    }

    unsafe fn create(key: &L::Key, stream: Option<&dyn AnyStream>) -> Result<Forms<L>> {
        // SAFETY: passed on from the caller.
        unsafe { Forms::create(key, stream) }
    }

    unsafe fn prepare(handle: &mut Forms<L>, stream: &dyn AnyStream, needs: Prepare) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { handle.prepare(stream, needs) }
    }

    unsafe fn destroy(handle: Forms<L>) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { handle.destroy() }
    }

    unsafe fn salvage(handle: Forms<L>) {
        // SAFETY: passed on from the caller.
        unsafe { handle.salvage() }
    }
}
