//! Ways to read a trace, and to doctor one.
//!
//! No other thread can see what a lock guards until the unlock. So the tie may place a change to that data
//! anywhere in its critical section, and may look ahead to learn of it.

use crate::record::{Entry, Fact, Word};
use leasehold_model::control::{Guarded, Rows, Signal};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long a lease may go on leaving its queue for creates that come to nothing.
pub(super) const MINUTE: Duration = Duration::from_secs(60);

impl Entry {
    pub(super) fn guarded(&self) -> Option<&Guarded> {
        if let Fact::Unlock(guarded) = &self.fact { Some(guarded) } else { None }
    }

    pub(super) fn rows(&self) -> Option<&Rows> {
        if let Fact::UnlockTable(rows) = &self.fact { Some(rows) } else { None }
    }
}

/// One more than the greatest of `numbers`, and at least one.
pub(super) fn size(numbers: impl Iterator<Item = usize>) -> usize {
    numbers.max().unwrap_or(0) + 1
}

/// The contexts that have been locked.
pub(super) fn contexts(entries: &[Entry]) -> BTreeSet<usize> {
    entries.iter().filter(|entry| entry.fact == Fact::Lock).filter_map(|it| it.context).collect()
}

/// The indices of the entries that are about `context`, or about none in particular.
pub(super) fn about(entries: &[Entry], context: usize) -> impl Iterator<Item = usize> {
    (0..entries.len()).filter(move |&at| entries[at].context.is_none_or(|it| it == context))
}

pub(super) fn slots(entries: &[Entry], context: usize) -> usize {
    size(about(entries, context).filter_map(|at| match entries[at].fact {
        Fact::Word { slot, .. } => Some(slot),
        _ => None,
    }))
}

/// The unlock that ends the critical section in which the entry `at` is.
pub(super) fn unlock_after(entries: &[Entry], at: usize) -> (usize, &Guarded) {
    let mut later = (at..entries.len()).filter(|&it| entries[it].context == entries[at].context);
    later.find_map(|it| Some((it, entries[it].guarded()?))).expect("each lock is dropped")
}

/// The lock that begins the critical section in which the entry `at` is.
pub(super) fn lock_before(entries: &[Entry], at: usize) -> usize {
    let is_own_lock = |it: &Entry| it.thread == entries[at].thread && it.fact == Fact::Lock;
    entries[..at].iter().rposition(is_own_lock).expect("an unlock follows a lock")
}

/// What a thread did in the critical section that ends at the entry `at`, latest first.
pub(super) fn section(entries: &[Entry], at: usize) -> impl Iterator<Item = &Fact> {
    let own = entries[..at].iter().rev().filter(move |entry| entry.thread == entries[at].thread);
    own.map(|entry| &entry.fact).take_while(|fact| **fact != Fact::Lock)
}

/// The time limit of the sleep that the unlock `at` begins, if it begins one.
pub(super) fn sleep(entries: &[Entry], at: usize) -> Option<Duration> {
    if let Fact::Waits(limit) = section(entries, at).next()? { Some(*limit) } else { None }
}

/// Whether the thread goes straight from the unlock `at` to wait for its stream, as it ends.
pub(super) fn drains_after(entries: &[Entry], at: usize) -> bool {
    let mut own = entries[at + 1..].iter().filter(|it| it.thread == entries[at].thread);
    own.find(|it| !matches!(it.fact, Fact::Flag { .. }))
        .is_some_and(|it| it.fact == Fact::Drains(true))
}

/// Whether the critical section that ends at `at` notifies anything.
pub(super) fn notifies(entries: &[Entry], at: usize) -> bool {
    section(entries, at).any(|fact| matches!(fact, Fact::Notifies(_)))
}

/// What the critical section that ends at `at` notifies, within it or as the very next thing that its
/// thread does.
pub(super) fn notified(entries: &[Entry], at: usize) -> Vec<Signal> {
    let within = section(entries, at).filter_map(|fact| match fact {
        Fact::Notifies(signal) => Some(*signal),
        _ => None,
    });
    let own = entries[at + 1..].iter().filter(|entry| entry.thread == entries[at].thread);
    let after = own.map_while(|entry| match entry.fact {
        Fact::NotifiesUnlocked(signal) => Some(signal),
        _ => None,
    });
    within.chain(after).collect()
}

/// Removes all notifications of a waiter from the entry `at` on.
pub(super) fn never_notify(entries: &mut Vec<Entry>, at: usize, waiter: Signal) {
    let notifies = [Fact::Notifies(waiter), Fact::NotifiesUnlocked(waiter)];
    entries.extract_if(at.., |entry| notifies.contains(&entry.fact)).for_each(drop);
}

/// The word of each slot, by context and slot.
#[derive(Default)]
pub(super) struct Words(BTreeMap<(usize, usize), Word>);

impl Words {
    /// If the entry does more to a word than freeze it, returns its slot, its old value and its new one.
    pub(super) fn change(&mut self, entry: &Entry) -> Option<(usize, Option<Word>, Word)> {
        let Fact::Word { slot, word, .. } = entry.fact else { return None };
        let old = self.0.insert((entry.context?, slot), word);
        (old != Some(word)).then_some((slot, old, word))
    }

    pub(super) fn holds(&self, thread: usize, context: usize) -> bool {
        self.0.range((context, 0)..(context + 1, 0)).any(|(_, word)| *word == Word::Held(thread))
    }
}

pub(super) fn find(entries: &[Entry], wanted: impl Fn(&Fact) -> bool) -> Option<usize> {
    entries.iter().position(|entry| wanted(&entry.fact))
}

pub(super) fn has_tickets(entries: &[Entry]) -> bool {
    find(entries, |it| matches!(it, Fact::Kept(_))).is_some()
}

/// Puts a fact just after the entry `at`, about the same context.
pub(super) fn insert_after(entries: &mut Vec<Entry>, at: usize, thread: usize, fact: Fact) {
    entries.insert(at + 1, Entry { thread, fact, ..entries[at].clone() });
}

/// Removes the notifications of the critical section that ends at `at`.
pub(super) fn silence(entries: &mut Vec<Entry>, at: usize) {
    let (thread, lock) = (entries[at].thread, lock_before(entries, at));
    let notifies = |it: &mut Entry| it.thread == thread && matches!(it.fact, Fact::Notifies(_));
    entries.extract_if(lock..at, notifies).for_each(drop);
}

/// Edits the state at the first unlock that `edit` says it has changed.
pub(super) fn misreport(
    entries: &mut [Entry],
    edit: impl Fn(&mut Guarded, usize) -> Option<()>,
) -> Option<()> {
    entries.iter_mut().find_map(|entry| match &mut entry.fact {
        Fact::Unlock(guarded) => edit(guarded, entry.thread),
        _ => None,
    })
}
