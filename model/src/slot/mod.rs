//! The home of one handle, from before its create until after its end.

mod state;

pub(crate) use state::{SlotState, StateWord};

use crate::contain::contain;
use crate::context::Place;
use crate::context::SharedContext;
use crate::sync::UnsafeCell;
use crate::thread::Binding;
use crate::{Backend, Error, Native, Prepare};
use crossbeam_utils::CachePadded;
use std::sync::Arc;

pub(crate) struct Slot<B: Backend> {
    hot: CachePadded<Hot<B::Handle>>,
    pub(crate) entry: Arc<SharedContext<B::Native>>,
    pub(crate) key: Arc<B::Key>,
    pub(crate) place: Place,
}

/// All that a lease writes.
struct Hot<H> {
    word: StateWord,
    notes: UnsafeCell<Readiness>,
    handle: UnsafeCell<Option<H>>,
}

/// What each holder leaves for the next.
pub(crate) struct Readiness {
    /// The stream that the pool has assigned.
    pub(crate) binding: Binding,
    /// Cleared only once a prepare has succeeded (Clean).
    pub(crate) needs: Prepare,
    /// The owning thread's exit is past, so the end of this lease ends the handle.
    pub(crate) orphan: bool,
}

// SAFETY: by the Holder rule one thread at a time reaches the cells, and the handle is `Send`.
unsafe impl<H: Send> Sync for Hot<H> {}

impl<B: Backend> Slot<B> {
    /// A slot without a handle.
    pub(crate) fn new(
        entry: Arc<SharedContext<B::Native>>,
        key: Arc<B::Key>,
        place: Place,
        word: StateWord,
        binding: Binding,
    ) -> Self {
        let notes =
            Readiness { binding, needs: Prepare { rebind: true, reset: false }, orphan: false };
        let hot = Hot { word, notes: UnsafeCell::new(notes), handle: UnsafeCell::new(None) };
        Self { hot: CachePadded::new(hot), entry, key, place }
    }

    /// Reads or edits the notes.
    ///
    /// # Safety
    /// The caller is the holder, and `access` runs no foreign code.
    #[inline]
    pub(crate) unsafe fn notes<R>(&self, access: impl FnOnce(&mut Readiness) -> R) -> R {
        // SAFETY: the Holder rule keeps other threads out, and `access` cannot re-enter.
        access(unsafe { &mut *self.hot.notes.get() })
    }

    /// The handle's cell, for the holder alone to dereference.
    #[inline]
    pub(crate) fn handle(&self) -> *mut Option<B::Handle> {
        self.hot.handle.get()
    }
}

/// A slot of any library, as a thread keeps it.
pub(crate) trait KeptSlot: Send + Sync {
    fn word(&self) -> &StateWord;

    /// The thread that owns this slot under `per_thread` is exiting, and is the caller.
    fn owner_exited(self: Arc<Self>);
}

/// A slot of any library, as its context keeps it.
pub(crate) trait AnySlot<N: Native>: KeptSlot {
    fn place(&self) -> Place;

    fn library(&self) -> &'static str;

    /// Destroys the handle, or else abandons it.
    ///
    /// # Safety
    /// The caller has ended the word, and so is the last holder.
    unsafe fn end_handle(&self, destroy: bool) -> Result<(), Error<N::Error>>;
}

impl<B: Backend> KeptSlot for Slot<B> {
    #[inline]
    fn word(&self) -> &StateWord {
        &self.hot.word
    }

    fn owner_exited(self: Arc<Self>) {
        self.entry.owner_exited(&self);
    }
}

impl<B: Backend> AnySlot<B::Native> for Slot<B> {
    fn place(&self) -> Place {
        self.place
    }

    fn library(&self) -> &'static str {
        B::NAME
    }

    unsafe fn end_handle(&self, destroy: bool) -> Result<(), Error<crate::backend::Vendor<B>>> {
        // SAFETY: the caller is the last holder (Holder rule).
        let handle = unsafe { (*self.handle()).take() };
        contain(|| {
            let handle = handle.expect("Once: a slot ends with its handle in it");
            if destroy {
                return B::destroy(&self.entry.native, handle);
            }
            B::abandon(handle);
            Ok(())
        })
    }
}
