//! The values that show that the calling thread holds a slot. Only the ledger moves one to another.

use super::state::StateWord;
use super::{Access, AnySlot, Cells, Contents, EndedHandle, HAS_HANDLE, Readiness, Slot};
use crate::context::{PoolId, SharedContext};
use crate::gate::ActivityFlags;
use crate::key::SharedKey;
use crate::setup::Setup;
use crate::sync::UnsafeCell;
use crate::thread::{Binding, ThreadId};
use crate::{Backend, Prepare, StreamId};
use crossbeam_utils::CachePadded;
use std::any::Any;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

/// A new slot, held by the thread that is creating its handle.
#[must_use = "a close waits until the slot is filled or ended"]
pub(crate) struct Vacant<B: Backend>(Arc<Slot<B>>, PhantomData<*const ()>);

impl<B: Backend> Vacant<B> {
    pub(crate) fn new(
        context: Arc<SharedContext<B::Native>>,
        pool: PoolId,
        stream: Binding,
    ) -> Self {
        let needs = Prepare { rebind: true, reset: false };
        let cells = CachePadded::new(Cells {
            word: StateWord::new(),
            activity: ActivityFlags::new(),
            readiness: UnsafeCell::new(Readiness { stream, needs, ranks_key: false, leases: 0 }),
            contents: UnsafeCell::new(None),
        });
        Self(Arc::new(Slot { cells, context, pool }), PhantomData)
    }

    pub(crate) fn slot(&self) -> &Arc<Slot<B>> {
        &self.0
    }

    pub(crate) fn fill(self, handle: B::Handle, key: Arc<SharedKey<B::Key>>) -> Held<B> {
        let filled = Some(Contents { handle, key, setup: None, slot: Arc::clone(&self.0) });
        // SAFETY: the word has named this thread since the slot was made.
        self.0.cells.contents.with_mut(|contents| unsafe { *contents = filled });
        Held(NonNull::from(&*self.0))
    }

    /// Ends the slot of a create that failed. Call it under the context's lock.
    pub(crate) fn end(self) {
        // SAFETY: this value shows that this thread is the holder.
        unsafe { self.0.cells.word.end_held() };
    }
}

/// A slot that has a handle, and whose word names the calling thread.
///
/// Dropping it gives the slot back, which may take the context's lock. Under that lock, call
/// [`give_back`](Self::give_back) or [`end`](Self::end) instead.
pub(crate) struct Held<B: Backend>(NonNull<Slot<B>>);

impl<B: Backend> Held<B> {
    /// Takes a slot without the lock, if it is idle and not frozen.
    #[inline(always)]
    pub(crate) fn try_take(slot: &Slot<B>) -> Option<Self> {
        slot.cells.word.try_take().then(|| Self(NonNull::from(slot)))
    }

    /// Under the lock: takes a slot of library `B` that `freeze` has just found idle.
    pub(crate) fn take_frozen(slot: &dyn AnySlot<B::Native>, access: Access) -> Self {
        let slot = (slot as &dyn Any).downcast_ref::<Slot<B>>();
        let slot = slot.expect("broke Identity: a pool has another library's slot");
        slot.cells.word.take_frozen(access);
        Self(NonNull::from(slot))
    }

    /// Under the lock: makes the slot idle.
    pub(crate) fn give_back(self, access: Access) {
        let this = ManuallyDrop::new(self);
        this.end_borrows();
        // SAFETY: this value shows that this thread is the holder.
        unsafe { this.slot().cells.word.give_back(access) };
    }

    /// Under the lock: has the word name another holder.
    ///
    /// # Safety
    /// Until it is passed again, this value is used only by that thread.
    pub(crate) unsafe fn pass(&self, holder: ThreadId) {
        // SAFETY: this value stands for the held word.
        unsafe { self.slot().cells.word.pass(holder) };
    }

    /// Under the lock: ends the slot.
    pub(crate) fn end(self) -> Box<dyn EndedHandle<B::Native>> {
        let this = ManuallyDrop::new(self);
        // SAFETY: this value shows that this thread is the holder.
        unsafe { this.slot().cells.word.end_held() };
        // SAFETY: the word has just ended, and each borrow of the handle was a borrow of `self`.
        unsafe { this.slot().take_contents() }
    }

    #[inline]
    pub(crate) fn slot(&self) -> &Slot<B> {
        // SAFETY: the slot's contents keep it allocated, and only its holder can remove them.
        unsafe { self.0.as_ref() }
    }

    /// A counted reference, which stays valid after the slot is given back.
    pub(crate) fn share(&self) -> Arc<Slot<B>> {
        Arc::clone(&self.contents().slot)
    }

    #[inline]
    pub(crate) fn context(&self) -> &SharedContext<B::Native> {
        &self.slot().context
    }

    pub(crate) fn pool(&self) -> PoolId {
        self.slot().pool
    }

    #[inline]
    pub(crate) fn activity(&self) -> &ActivityFlags {
        &self.slot().cells.activity
    }

    #[inline]
    pub(crate) fn handle(&self) -> &B::Handle {
        &self.contents().handle
    }

    #[inline]
    pub(crate) fn key(&self) -> &B::Key {
        self.contents().key.value()
    }

    /// Sets whether each lease of this slot marks its key as used.
    pub(crate) fn set_ranks_key(&self, ranks_key: bool) {
        self.set_readiness(Readiness { ranks_key, ..self.readiness() });
    }

    /// If the handle has another setup, has its next lease restore the defaults and run this one.
    /// Returns the old one, which must not be dropped under the lock.
    #[must_use]
    pub(crate) fn replace_setup(
        &mut self,
        new: Option<&Arc<Setup<B::Native>>>,
    ) -> Option<Arc<Setup<B::Native>>> {
        if self.contents().setup.as_ref().map(Arc::as_ptr) == new.map(Arc::as_ptr) {
            return None;
        }
        self.mark_dirty();
        self.change_contents(|_, contents| std::mem::replace(&mut contents.setup, new.cloned()))
    }

    /// The leases since the last call.
    pub(crate) fn take_lease_count(&self) -> u32 {
        let readiness = self.readiness();
        self.set_readiness(Readiness { leases: 0, ..readiness });
        readiness.leases
    }

    /// Notes a lease, for the growth of its pool and for `max_keys`.
    #[inline]
    pub(crate) fn count_lease(&self) {
        // SAFETY: as in `readiness`.
        self.slot()
            .cells
            .readiness
            .with_mut(|it| unsafe { (*it).leases = (*it).leases.wrapping_add(1) });
        // A key of no size has one value, so the test compiles to nothing for most libraries.
        if size_of::<B::Key>() > 0 && self.readiness().ranks_key {
            self.contents().key.mark_used();
        }
    }

    /// The borrow outlives the closure, because a lease lends its handle for as long as it lives.
    #[inline]
    fn contents(&self) -> &Contents<B> {
        // SAFETY: this thread is the holder, and changes the cell only through `&mut self` or `self`.
        let contents = self.slot().cells.contents.with_mut(|contents| unsafe { &*contents });
        // SAFETY: a slot is filled before it has a `Held` or is idle, and emptied only as it ends.
        unsafe { contents.as_ref().unwrap_unchecked() }
    }

    /// Shows loom that the borrows from `contents` may have lasted until now. It compiles to nothing.
    #[inline]
    fn end_borrows(&self) {
        self.slot().cells.contents.with_mut(|_| ());
    }

    /// Lends the handle for a change, together with its native context and its setup.
    pub(crate) fn edit<R>(
        &mut self,
        edit: impl FnOnce(&B::Native, &mut B::Handle, Option<&Setup<B::Native>>) -> R,
    ) -> R {
        self.change_contents(|native, it| edit(native, &mut it.handle, it.setup.as_deref()))
    }

    fn change_contents<R>(&mut self, change: impl FnOnce(&B::Native, &mut Contents<B>) -> R) -> R {
        let slot = self.slot();
        slot.cells.contents.with_mut(|contents| {
            // SAFETY: this thread is the holder, and `&mut self` rules out other borrows.
            change(&slot.context.native, unsafe { &mut *contents }.as_mut().expect(HAS_HANDLE))
        })
    }

    #[inline]
    fn readiness(&self) -> Readiness {
        // SAFETY: this thread is the holder, and no reference to the cell is ever kept.
        self.slot().cells.readiness.with_mut(|readiness| unsafe { *readiness })
    }

    #[inline]
    fn set_readiness(&self, new: Readiness) {
        // SAFETY: as in `readiness`.
        self.slot().cells.readiness.with_mut(|readiness| unsafe { *readiness = new });
    }

    /// The stream that the pool last gave the handle to.
    #[inline]
    pub(crate) fn stream(&self) -> Binding {
        self.readiness().stream
    }

    /// What must be done to the handle before a lease begins.
    #[inline]
    pub(crate) fn needs(&self) -> Prepare {
        self.readiness().needs
    }

    /// Gives the handle to another stream, to which its next prepare binds it.
    pub(crate) fn move_to(&self, stream: Binding) {
        let needs = Prepare { rebind: true, ..self.needs() };
        self.set_readiness(Readiness { stream, needs, ..self.readiness() });
    }

    /// Notes that the handle's settings may have changed. Its stream is one of them.
    #[inline]
    pub(crate) fn mark_dirty(&self) {
        let needs = Prepare { rebind: true, reset: true };
        self.set_readiness(Readiness { needs, ..self.readiness() });
    }

    /// Notes that a prepare for `stream` has succeeded.
    pub(crate) fn mark_prepared(&self, stream: StreamId) {
        // Another stream may have this number by the next lease.
        let rebind = B::LENDS_BARE_HANDLES || matches!(stream, StreamId::Unpinned(_));
        let needs = Prepare { rebind, reset: false };
        self.set_readiness(Readiness { needs, ..self.readiness() });
    }

    #[cold]
    #[inline(never)]
    fn give_back_frozen(self) {
        // Once the slot is idle, another thread may end it. This keeps it and its context.
        let slot = self.share();
        slot.context.give_back(self);
    }
}

impl<B: Backend> Drop for Held<B> {
    #[inline]
    fn drop(&mut self) {
        self.end_borrows();
        // SAFETY: this value shows that this thread is the holder.
        if !unsafe { self.slot().cells.word.try_give_back() } {
            // This thread is still the holder, and passes that on to a value that it can move.
            Self(self.0).give_back_frozen();
        }
    }
}
