//! The slots that a thread has used, so that its next lease needs no lock.
//!
//! An entry only says where to look. The slot may since have been taken, ended or given to another
//! stream, so its state word and its contents decide.

use super::{Binding, KeptSlot, is_busy, overflow, with_local};
use crate::contain::quietly;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::any::TypeId;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ptr::NonNull;
use std::sync::Arc;

/// A cache is not swept for useless entries until it has this many.
const FIRST_SWEEP: usize = 8;

/// The most entries that a sweep leaves in a thread's own cache, which so has at most twice as many.
const MOST_KEPT: usize = 32;

/// What a slot was leased for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    /// The native context's address, or for an `Object` that of its shared context.
    pub(crate) address: usize,
    pub(crate) stream: Binding,
    pub(crate) key_hash: u64,
}

/// Whom a lease is asked of. A cached slot keeps both its shared context and its table allocated,
/// so no other value can take these addresses (guarantee Identity).
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// The shared context at this address.
    Context(usize),
    /// The table at this address, whichever context it has for the label's native address.
    Table(usize),
}

/// What a lease looks for.
#[derive(Clone, Copy)]
pub(crate) struct Lookup {
    pub(crate) scope: Scope,
    pub(crate) label: Label,
}

/// What a look at a cached slot found.
pub(crate) enum Visit<R> {
    Taken(R),
    /// The slot cannot serve this lease, but may serve a later one.
    Missed,
    /// The slot has gone to another stream.
    Stale,
}

pub(super) struct Entry {
    label: Label,
    pub(super) context: usize,
    table: usize,
    /// The type of the slot, which names its library. It is `()` once the entry is stale.
    library: Cell<TypeId>,
    nested_only: bool,
    /// The position of the entry that last served after this one. In an overflow, when it last served.
    pub(super) next: Cell<usize>,
    /// Where `slot` points, which would otherwise take a look at its vtable.
    pointer: NonNull<()>,
    pub(super) slot: Arc<dyn KeptSlot>,
}

// SAFETY: `pointer` is only a copy of `slot`, which is `Send` and `Sync`.
unsafe impl Send for Entry {}

impl Entry {
    #[inline(always)]
    fn visit<S: KeptSlot, R>(&self, lookup: Lookup, visit: impl Fn(&S) -> Visit<R>) -> Option<R> {
        let Lookup { scope, label } = lookup;
        let in_scope = match scope {
            Scope::Context(context) => self.context == context,
            Scope::Table(table) => self.table == table && self.label.address == label.address,
        };
        if self.label.stream != label.stream
            || !in_scope
            || self.label.key_hash != label.key_hash
            || self.library.get() != TypeId::of::<S>()
            || (self.nested_only && !is_busy())
        {
            return None;
        }
        // SAFETY: `library` says that this is an `S`, and `self.slot` keeps it allocated.
        match visit(unsafe { self.pointer.cast::<S>().as_ref() }) {
            Visit::Taken(taken) => return Some(taken),
            Visit::Stale => self.mark_stale(),
            Visit::Missed => {}
        }
        None
    }

    fn mark_stale(&self) {
        self.library.set(TypeId::of::<()>());
    }

    fn is_useful(&self) -> bool {
        self.library.get() != TypeId::of::<()>() && !self.slot.has_ended()
    }
}

pub(super) struct Cache {
    /// Oldest first.
    entries: Vec<Entry>,
    /// Positions in `entries`, by the hash of their labels.
    index: HashTable<usize>,
    /// The position of the entry that served last.
    recent: Cell<usize>,
    /// The length at which the next sweep is due.
    sweep_at: usize,
}

impl Cache {
    pub(super) const fn new() -> Self {
        Self {
            entries: Vec::new(),
            index: HashTable::new(),
            recent: Cell::new(0),
            sweep_at: FIRST_SWEEP,
        }
    }

    /// Returns the entry if the cache has one for the same slot and label, which it then renews.
    pub(super) fn push(&mut self, entry: Entry) -> Option<Entry> {
        let Self { entries, index, recent, .. } = self;
        let hash = FxBuildHasher.hash_one(entry.label);
        let is_same =
            |&at: &usize| (entries[at].pointer, entries[at].label) == (entry.pointer, entry.label);
        if let Some(&at) = index.find(hash, is_same) {
            // Streams that share a handle come here at each turn, and should not fill the cache.
            entries[at].library.set(entry.library.get());
            entries[at].nested_only = entry.nested_only;
            recent.set(at);
            return Some(entry);
        }
        recent.set(entries.len());
        entries.push(Entry { next: Cell::new(0), ..entry });
        index.insert_unique(hash, recent.get(), |&at| FxBuildHasher.hash_one(entries[at].label));
        None
    }

    pub(super) fn is_due(&self) -> bool {
        self.entries.len() >= self.sweep_at
    }

    /// Keeps the entries that `keeps` accepts, which sees the newest first. Returns the others, oldest first.
    fn sweep(&mut self, mut keeps: impl FnMut(&Entry) -> bool) -> Vec<Entry> {
        let newest_first = std::mem::replace(self, Self::new()).entries.into_iter().rev();
        let (kept, mut others): (Vec<_>, Vec<_>) = newest_first.partition(|it| keeps(it));
        self.sweep_at = FIRST_SWEEP.max(2 * kept.len());
        kept.into_iter().rev().for_each(|entry| others.extend(self.push(entry)));
        others.reverse();
        others
    }

    /// Keeps the newest entry of each slot that has not ended, and returns the other entries. So a cache
    /// grows with the handles that exist, and not with those of the past (guarantee Bounded).
    pub(super) fn sweep_all(&mut self) -> Vec<Entry> {
        let mut seen = BTreeSet::new();
        self.sweep(|entry| entry.is_useful() && seen.insert(entry.pointer))
    }

    /// Shows `visit` each matching slot at a position that `suits`, until it takes one.
    #[inline(always)]
    pub(super) fn visit_by_hash<S: KeptSlot, R>(
        &self,
        lookup: Lookup,
        visit: impl Fn(&S) -> Visit<R> + Copy,
        suits: impl Fn(usize, &Entry) -> bool,
    ) -> Option<(usize, &Entry, R)> {
        let mut taken = None;
        self.index.find(FxBuildHasher.hash_one(lookup.label), |&at| {
            let entry = self.entries.get(at).filter(|entry| suits(at, entry));
            taken = entry.and_then(|entry| Some((at, entry, entry.visit(lookup, visit)?)));
            taken.is_some()
        })?;
        taken
    }
}

/// Shows `visit` the slot that served last, if it is of type `S` and matches.
#[inline(always)]
pub(crate) fn visit_recent<S: KeptSlot, R>(
    lookup: Lookup,
    visit: impl Fn(&S) -> Visit<R>,
) -> Option<R> {
    with_local(
        #[inline(always)]
        |local| {
            let cache = local.cache.try_borrow().ok()?;
            cache.entries.get(cache.recent.get())?.visit(lookup, visit)
        },
    )
}

/// Shows `visit` each other slot of type `S` that matches, until it takes one.
#[inline(always)]
pub(crate) fn visit_others<S: KeptSlot, R>(
    lookup: Lookup,
    visit: impl Fn(&S) -> Visit<R> + Copy,
) -> Option<R> {
    with_local(
        #[inline(always)]
        |local| {
            let cache = local.cache.try_borrow().ok()?;
            let recent = cache.recent.get();
            let next = &cache.entries.get(recent)?.next;
            // A thread that goes round its streams or libraries in a fixed order needs no hash.
            if next.get() != recent
                && let Some(taken) = cache.entries.get(next.get())?.visit(lookup, visit)
            {
                cache.recent.set(next.get());
                return Some(taken);
            }
            let (found, _, taken) =
                cache.visit_by_hash(lookup, visit, |at, _| at != recent && at != next.get())?;
            next.set(found);
            cache.recent.set(found);
            Some(taken)
        },
    )
}

/// Where a slot belongs: the addresses of its shared context and its table.
pub(crate) struct Origin {
    pub(crate) context: usize,
    pub(crate) table: usize,
    /// Whether its pool keeps it for threads that hold a lease.
    pub(crate) nested_only: bool,
}

/// Caches a slot that this thread has just leased under the lock.
pub(crate) fn remember<S: KeptSlot>(slot: Arc<S>, label: Label, origin: Origin) {
    let Origin { context, table, nested_only } = origin;
    let (library, pointer) = (Cell::new(TypeId::of::<S>()), NonNull::from(&*slot).cast());
    let entry =
        Entry { label, context, table, library, nested_only, next: Cell::new(0), pointer, slot };
    let swept = with_local(|local| {
        // The cache is borrowed if a look-up has led here. A lost entry costs one cold lease.
        let mut cache = local.can_store().then(|| local.cache.try_borrow_mut())?.ok()?;
        let mut room = 0..MOST_KEPT;
        let keeps = |entry: &Entry| entry.is_useful() && room.next().is_some();
        let swept = cache.is_due().then(|| cache.sweep(keeps));
        // The caller holds the slot, so this drop frees nothing.
        drop(cache.push(entry));
        swept
    });
    let (older, mut useless): (Vec<_>, Vec<_>) =
        swept.into_iter().flatten().partition(Entry::is_useful);
    if !older.is_empty() {
        useless.extend(overflow::keep(older));
    }
    // A slot may be the last owner of its `Native`, whose destructor may call the core.
    quietly(|| drop(useless));
}
