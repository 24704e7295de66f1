//! One thread's exclusive use of one handle.

use crate::backend::Vendor;
use crate::contain::contain;
use crate::slot::{KeptSlot, Slot};
use crate::thread::Binding;
use crate::thread::Busy;
use crate::thread::with_local;
use crate::thread::{Scope, Wanted};
use crate::{Backend, Error, Prepare, Stream, StreamId};
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

/// Whether a lease may wait at the cap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Wait,
    Refuse,
}

/// The exclusive use of a handle, until it is dropped. Neither `Send` nor `Sync`.
///
/// While it lives, the handle is not destroyed and its context is not released.
#[must_use = "dropping a lease gives the handle back"]
pub struct Lease<B: Backend> {
    /// Not counted: the Listed rule keeps a held slot allocated.
    slot: NonNull<Slot<B>>,
    _busy: Busy,
}

impl<B: Backend> Lease<B> {
    /// # Safety
    /// The calling thread holds `slot`, which has a handle, and passes that on to the lease.
    pub(crate) unsafe fn new(slot: &Arc<Slot<B>>) -> Self {
        // SAFETY: an `Arc` is never null.
        let slot = unsafe { NonNull::new_unchecked(Arc::as_ptr(slot).cast_mut()) };
        Self { slot, _busy: Busy::new() }
    }

    /// Takes a hinted slot, with no lock and no allocation. The lease is not yet `ready`.
    ///
    /// Inlining is forced along this path: passing its values through memory doubles its cost.
    #[inline(always)]
    pub(crate) fn warm(
        scope: Scope,
        key: &B::Key,
        stream: &B::Stream,
        patience: Patience,
    ) -> Option<Self> {
        let stream = stream.id();
        with_local(
            #[inline(always)]
            |local| {
                let me = local.id.get();
                let binding = Binding::new(stream, me);
                let uncapped_only = patience == Patience::Wait && local.holds.get() > 0;
                let slot =
                    local.hints.try_take(Wanted { scope, key, binding, uncapped_only }, me)?;
                let lease = Self { slot, _busy: Busy::new() };
                // SAFETY: `try_take` made this thread the holder.
                if unsafe { lease.slot().notes(|notes| notes.binding) } != binding {
                    // The pool has since given the handle to another stream.
                    local.hints.forget_recent();
                    return None;
                }
                Some(lease)
            },
        )
    }

    /// Enters the context, and prepares the handle if it needs that (Clean).
    #[inline(always)]
    pub(crate) fn ready(self, stream: &B::Stream) -> Result<Self, Error<Vendor<B>>> {
        self.slot().entry.enter()?;
        // SAFETY: a lease is its slot's holder.
        let needs = unsafe { self.slot().notes(|notes| notes.needs) };
        if needs.rebind | needs.reset {
            self.prepare(stream, needs)?;
        }
        Ok(self)
    }

    #[inline(never)]
    fn prepare(&self, stream: &B::Stream, needs: Prepare) -> Result<(), Error<Vendor<B>>> {
        let slot = self.slot();
        // SAFETY: a lease is its slot's holder, and this one has lent out nothing yet.
        let handle = unsafe { &mut *slot.handle() }.as_mut().expect(HAS_HANDLE);
        contain(|| B::prepare(&slot.entry.native, handle, stream, needs))
            .inspect_err(|error| slot.entry.record(slot.place, error))?;
        let rebind = matches!(stream.id(), StreamId::Unpinned(_));
        // SAFETY: a lease is its slot's holder.
        unsafe { slot.notes(|notes| notes.needs = Prepare { rebind, reset: false }) };
        Ok(())
    }

    /// The handle.
    #[inline]
    pub fn handle(&self) -> &B::Handle {
        // SAFETY: a lease is its slot's holder, and changes the handle only before it is `ready`.
        unsafe { &*self.slot().handle() }.as_ref().expect(HAS_HANDLE)
    }

    /// The context that the handle was created in.
    #[inline]
    pub fn native(&self) -> &B::Native {
        &self.slot().entry.native
    }

    /// Has the handle's next lease restore the default settings.
    #[inline]
    pub fn mark_dirty(&self) {
        // SAFETY: a lease is its slot's holder.
        unsafe { self.slot().notes(|notes| notes.needs.reset = true) };
    }

    /// Checks that a vendor call is still legal, and repeats [`Native::enter`](crate::Native::enter).
    /// Call it before each use of the handle.
    ///
    /// # Errors
    /// [`Error::Closed`] once the context is abandoned or dead, or the process is exiting;
    /// [`Error::Forked`]; or the platform's error. A close that is merely waiting is no error.
    #[inline]
    pub fn enter(&self) -> Result<(), Error<Vendor<B>>> {
        let entry = &self.slot().entry;
        entry.check_fork()?;
        if entry.is_abandoned() {
            return Err(Error::Closed);
        }
        entry.enter()
    }

    #[inline]
    fn slot(&self) -> &Slot<B> {
        // SAFETY: a held slot is listed, and so allocated (Listed rule).
        unsafe { self.slot.as_ref() }
    }

    /// # Safety
    /// The calling thread holds the slot, and gives it up.
    #[cold]
    #[inline(never)]
    unsafe fn give_back_frozen(slot: NonNull<Slot<B>>) {
        // SAFETY: the pointer came from an `Arc`, which the Listed rule keeps alive. Count it now:
        // a closer may drop the list's count as soon as the word is idle.
        let slot = unsafe {
            Arc::increment_strong_count(slot.as_ptr());
            Arc::from_raw(slot.as_ptr())
        };
        // SAFETY: the caller is the holder.
        unsafe { slot.entry.give_back(&slot) };
    }
}

const HAS_HANDLE: &str = "Unused: a leased slot has its handle";

impl<B: Backend> Drop for Lease<B> {
    #[inline]
    fn drop(&mut self) {
        let me = with_local(|local| local.id.get());
        if !self.slot().word().try_give_back(me) {
            // SAFETY: a failed `try_give_back` leaves this thread the holder.
            unsafe { Self::give_back_frozen(self.slot) };
        }
    }
}

impl<B: Backend> fmt::Debug for Lease<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&B::NAME).finish()
    }
}
