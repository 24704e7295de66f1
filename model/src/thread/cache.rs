//! The slots that a thread has used, so that its next lease needs no lock.
//!
//! An entry only says where to look. The slot may since have been taken, ended or given to another
//! stream, so its state word and its contents decide.

use super::{Binding, KeptSlot, is_busy, with_local};
use crate::contain::quietly;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::any::TypeId;
use std::cell::Cell;
use std::hash::BuildHasher;
use std::ptr::NonNull;
use std::sync::Arc;

/// A cache is not swept for useless entries until it has this many.
const FIRST_SWEEP: usize = 8;

/// The most entries that a sweep keeps. No other thread can free an entry, or the empty slot that it
/// points to, so this bounds what a trim or a close leaves with a thread that never leases again:
/// 1,280 entries, or some 700 KiB.
const MOST_KEPT: usize = 1024;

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

struct Entry {
    label: Label,
    context: usize,
    table: usize,
    /// The type of the slot, which names its library. It is `()` once the entry is stale.
    library: Cell<TypeId>,
    nested_only: bool,
    /// The position of the entry that last served after this one.
    next: Cell<usize>,
    /// Where `slot` points, which would otherwise take a look at its vtable.
    pointer: NonNull<()>,
    slot: Arc<dyn KeptSlot>,
}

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

    fn is_stale(&self) -> bool {
        self.library.get() == TypeId::of::<()>()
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

    fn push(&mut self, entry: Entry) {
        let Self { entries, index, recent, .. } = self;
        let hash = FxBuildHasher.hash_one(entry.label);
        let is_same =
            |&at: &usize| (entries[at].pointer, entries[at].label) == (entry.pointer, entry.label);
        if let Some(&at) = index.find(hash, is_same) {
            // Streams that share a handle come here at each turn, and should not fill the cache.
            (entries[at].library, entries[at].nested_only) = (entry.library, entry.nested_only);
            return recent.set(at);
        }
        recent.set(entries.len());
        entries.push(entry);
        index.insert_unique(hash, recent.get(), |&at| FxBuildHasher.hash_one(entries[at].label));
    }

    /// Keeps the newest entries whose slots have not ended, and returns the others (guarantee Bounded).
    fn sweep(&mut self) -> Vec<Entry> {
        let mut room = 0..MOST_KEPT;
        let newest_first = std::mem::replace(self, Self::new()).entries.into_iter().rev();
        let (kept, useless): (Vec<_>, _) = newest_first
            .partition(|it| !it.is_stale() && !it.slot.has_ended() && room.next().is_some());
        self.sweep_at = (2 * kept.len()).clamp(FIRST_SWEEP, MOST_KEPT + MOST_KEPT / 4);
        // The positions are about to change.
        kept.iter().for_each(|entry| entry.next.set(0));
        kept.into_iter().rev().for_each(|entry| self.push(entry));
        useless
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
            let mut taken = None;
            let &found = cache.index.find(FxBuildHasher.hash_one(lookup.label), |&at| {
                let entry = cache.entries.get(at).filter(|_| at != recent && at != next.get());
                taken = entry.and_then(|entry| entry.visit(lookup, visit));
                taken.is_some()
            })?;
            next.set(found);
            cache.recent.set(found);
            taken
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
    let useless = with_local(|local| {
        // The cache is borrowed if a look-up has led here. A lost entry costs one cold lease.
        let mut cache = local.can_store().then(|| local.cache.try_borrow_mut())?.ok()?;
        let useless = (cache.entries.len() >= cache.sweep_at).then(|| cache.sweep());
        cache.push(entry);
        useless
    });
    // A slot may be the last owner of its `Native`, whose destructor may call the core.
    quietly(|| drop(useless));
}
