//! The entries that do not fit in a thread's cache.
//!
//! No other thread can touch a cache, so a trim could not free the entries of a thread that never leases
//! again. A cache therefore stays small, and its older entries move here, where a trim can reach them.
//! Nobody ever waits for this lock. A lease that finds it taken is cold, and a trim passes it over.

use super::cache::{Cache, Entry, Lookup, Visit};
use super::{KeptSlot, with_local};
use crate::contain::quietly;
use crate::sync::Mutex;
use std::sync::Arc;

/// An entry that serves twice within this many leases from the overflow goes back to the thread's cache,
/// which is three times as fast. It is well below that cache's size, or entries would go to and fro for ever.
const FREQUENT: usize = 8;

/// The entries, and a clock that counts the leases that they have served.
pub(crate) struct Overflow(Mutex<(Cache, usize)>);

impl Overflow {
    /// Frees the entries of slots that have ended. Call it under no lock.
    pub(crate) fn sweep(&self) {
        let useless = self.0.try_lock().map(|mut it| it.0.sweep_all());
        quietly(|| drop(useless));
    }
}

/// Takes entries from this thread's cache, oldest first. Returns those that the caller must drop.
pub(super) fn keep(entries: Vec<Entry>) -> Vec<Entry> {
    let new = || Arc::new(Overflow(Mutex::new((Cache::new(), FREQUENT))));
    let overflow =
        with_local(|local| Arc::clone(local.overflow.borrow_mut().get_or_insert_with(new)));
    for run in entries.chunk_by(|one, other| one.context == other.context) {
        run[0].slot.sweep_at_trim(&overflow);
    }
    let Some(mut guard) = overflow.0.try_lock() else { return entries };
    let cache = &mut guard.0;
    let mut useless = if cache.is_due() { cache.sweep_all() } else { Vec::new() };
    useless.extend(entries.into_iter().filter_map(|entry| cache.push(entry)));
    useless
}

/// Shows `visit` each slot of type `S` in this thread's overflow that matches, until it takes one.
pub(crate) fn visit_overflow<S: KeptSlot, R>(
    lookup: Lookup,
    visit: impl Fn(&S) -> Visit<R> + Copy,
) -> Option<R> {
    let overflow = with_local(|local| local.overflow.borrow().clone())?;
    let (cache, clock) = &mut *overflow.0.try_lock()?;
    // Passing over an entry makes this lease cold, and a cold lease caches its slot anew.
    let is_rare = |_, entry: &Entry| clock.wrapping_sub(entry.next.get()) >= FREQUENT;
    let (_, entry, taken) = cache.visit_by_hash(lookup, visit, is_rare)?;
    *clock = clock.wrapping_add(1);
    entry.next.set(*clock);
    Some(taken)
}
