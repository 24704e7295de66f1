//! The warm path: the slots that a thread used last. A hint may be stale; the word decides.

use crate::Backend;
use crate::contain::quietly;
use crate::slot::{KeptSlot, Slot};
use crate::thread::Binding;
use crate::thread::ThreadId;
use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::Arc;

/// Enough for two libraries on as many streams as a default pool keeps handles for.
const CAPACITY: usize = 32;

/// The context that a lease is asked of. No other value can take one of these addresses while a
/// hint has it, because the hint's slot keeps its entry and its table allocated (Identity).
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// The entry at this address.
    Context(usize),
    /// Whichever entry the table has for a native address.
    Table { table: usize, address: usize },
}

pub(crate) struct CachedSlot {
    entry: usize,
    table: usize,
    address: usize,
    library: TypeId,
    binding: Binding,
    can_wait: bool,
    slot: Arc<dyn KeptSlot>,
    /// Where `slot` points, which would otherwise take a look at its vtable.
    pointer: *const (),
}

/// What a lease asks for.
pub(crate) struct Wanted<'a, B: Backend> {
    pub(crate) scope: Scope,
    pub(crate) key: &'a B::Key,
    pub(crate) binding: Binding,
    /// The caller could wait while it holds a lease: a capped pool must refuse it, warm or not.
    pub(crate) uncapped_only: bool,
}

impl CachedSlot {
    pub(crate) fn new<B: Backend>(slot: Arc<Slot<B>>, binding: Binding, can_wait: bool) -> Self {
        Self {
            entry: Arc::as_ptr(&slot.entry).addr(),
            table: slot.entry.table_address(),
            address: slot.entry.address(),
            library: TypeId::of::<B>(),
            binding,
            can_wait,
            pointer: Arc::as_ptr(&slot).cast(),
            slot,
        }
    }

    #[inline(always)]
    fn try_take<B: Backend>(&self, wanted: &Wanted<B>, me: ThreadId) -> Option<NonNull<Slot<B>>> {
        let in_scope = match wanted.scope {
            Scope::Context(entry) => self.entry == entry,
            Scope::Table { table, address } => self.address == address && self.table == table,
        };
        if self.binding != wanted.binding
            || !in_scope
            || self.library != TypeId::of::<B>()
            || (wanted.uncapped_only && self.can_wait)
        {
            return None;
        }
        let pointer = NonNull::new(self.pointer.cast::<Slot<B>>().cast_mut())?;
        // SAFETY: `library` says that this is a `Slot<B>`, and `self.slot` keeps it allocated.
        let slot = unsafe { pointer.as_ref() };
        (*slot.key == *wanted.key && slot.word().try_take(me)).then_some(pointer)
    }
}

pub(crate) struct Cache {
    list: RefCell<Vec<CachedSlot>>,
    /// The index of the hint that served last.
    recent: Cell<usize>,
    /// The index that a full list overwrites next.
    victim: Cell<usize>,
}

impl Cache {
    pub(crate) const fn new() -> Self {
        Self { list: RefCell::new(Vec::new()), recent: Cell::new(0), victim: Cell::new(0) }
    }

    /// Makes the caller the holder of a hinted slot, if one is idle.
    #[inline(always)]
    pub(crate) fn try_take<B: Backend>(
        &self,
        wanted: Wanted<B>,
        me: ThreadId,
    ) -> Option<NonNull<Slot<B>>> {
        let list = self.list.try_borrow().ok()?;
        if let Some(hint) = list.get(self.recent.get())
            && let Some(slot) = hint.try_take(&wanted, me)
        {
            return Some(slot);
        }
        // Rebuilt, so that only this branch has to put it in memory.
        self.try_others(&list, Wanted { ..wanted }, me)
    }

    #[cold]
    #[inline(never)]
    fn try_others<B: Backend>(
        &self,
        list: &[CachedSlot],
        wanted: Wanted<B>,
        me: ThreadId,
    ) -> Option<NonNull<Slot<B>>> {
        let recent = self.recent.get();
        let mut others = list.iter().enumerate().filter(|(index, _)| *index != recent);
        others.find_map(|(index, hint)| {
            hint.try_take(&wanted, me).inspect(|_| self.recent.set(index))
        })
    }

    pub(crate) fn insert(&self, hint: CachedSlot) {
        // Borrowed only if a key's `Eq` has re-entered; a lost hint costs one cold lease.
        let Ok(mut list) = self.list.try_borrow_mut() else { return };
        let same_slot = list.iter().position(|old| Arc::ptr_eq(&old.slot, &hint.slot));
        if same_slot.is_none() && list.len() < CAPACITY {
            self.recent.set(list.len());
            return list.push(hint);
        }
        let index =
            same_slot.unwrap_or_else(|| self.victim.replace((self.victim.get() + 1) % CAPACITY));
        self.recent.set(index);
        let old = std::mem::replace(&mut list[index], hint);
        // A key's destructor may re-enter.
        drop(list);
        quietly(|| drop(old));
    }

    /// Drops the hint that `try_take` just used. Its slot is held, so nothing is freed.
    #[cold]
    pub(crate) fn forget_recent(&self) {
        if let Ok(mut list) = self.list.try_borrow_mut() {
            list.swap_remove(self.recent.get());
        }
    }

    pub(crate) fn take(&self) -> Vec<CachedSlot> {
        self.list.try_borrow_mut().map(|mut list| std::mem::take(&mut *list)).unwrap_or_default()
    }
}
