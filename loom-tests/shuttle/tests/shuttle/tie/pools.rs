//! Splits a trace by pool, and finds the call that each entry belongs to.

use super::trace::{about, contexts};
use crate::record::{Call, Entry, Fact};
use leasehold_model::control::{Guarded, Pool, PoolName};
use std::collections::BTreeMap;

/// One pool, through all the times that it is removed and added again.
pub(super) struct Story<'a> {
    /// The pool at first.
    pub(super) pool: &'a Pool,
    /// Its slots, by their numbers in the context.
    slots: Vec<usize>,
    /// The writes to its words, and the lock and unlock of each critical section that has to do with it.
    pub(super) indices: Vec<usize>,
}

impl Story<'_> {
    pub(super) fn slots(&self) -> usize {
        self.slots.len()
    }

    /// Numbers a slot from zero within the pool.
    pub(super) fn slot(&self, slot: usize) -> usize {
        self.slots.iter().position(|it| *it == slot).expect("a slot of this pool")
    }

    /// The pool at an unlock, unless it has been removed.
    pub(super) fn at<'g>(&self, guarded: &'g Guarded) -> Option<&'g Pool> {
        guarded.pools.iter().find(|pool| pool.name == self.pool.name)
    }
}

pub(super) fn stories(entries: &[Entry]) -> Vec<Story<'_>> {
    contexts(entries).into_iter().flat_map(|context| stories_in(entries, context)).collect()
}

fn stories_in(entries: &[Entry], context: usize) -> impl Iterator<Item = Story<'_>> {
    let (mut stories, mut homes) = (BTreeMap::<PoolName, Story>::new(), BTreeMap::new());
    for pool in
        about(entries, context).filter_map(|at| entries[at].guarded()).flat_map(|it| &it.pools)
    {
        let new = || Story { pool, slots: Vec::new(), indices: Vec::new() };
        let story = stories.entry(pool.name).or_insert_with(new);
        let is_new = |slot: &usize| homes.insert(*slot, pool.name).is_none();
        story.slots.extend(pool.slots.iter().map(|slot| slot.word).filter(is_new));
    }
    let (mut lock, mut touched, mut before) = (None, Vec::new(), &[][..]);
    for at in about(entries, context).filter(|at| entries[*at].context.is_some()) {
        match &entries[at].fact {
            Fact::Lock => lock = Some(at),
            Fact::Word { slot, .. } => {
                stories.entry(homes[slot]).and_modify(|story| story.indices.push(at));
                if lock.is_some_and(|lock| entries[lock].thread == entries[at].thread) {
                    touched.push(homes[slot]);
                }
            }
            Fact::Unlock(guarded) => {
                let is_new = |pool: &&Pool| !before.contains(*pool);
                let is_watched = |pool: &&Pool| pool.waiters().next().is_some();
                let watched = before.iter().filter(is_watched);
                let watched = watched.chain(guarded.pools.iter().filter(is_new));
                for name in touched.drain(..).chain(watched.map(|pool| pool.name)) {
                    stories
                        .entry(name)
                        .and_modify(|it| it.indices.extend(lock.into_iter().chain([at])));
                }
                (lock, before) = (None, &guarded.pools);
            }
            _ => {}
        }
    }
    stories.into_values().map(|mut story| {
        story.indices.sort_unstable();
        story.indices.dedup();
        story
    })
}

/// By index of an entry: its thread's latest call, if it is in one.
pub(super) fn calls(entries: &[Entry]) -> Vec<Option<Call>> {
    let mut threads = BTreeMap::<usize, Vec<Call>>::new();
    let latest = |entry: &Entry| {
        let calls = threads.entry(entry.thread).or_default();
        match entry.fact {
            Fact::Calls(call) => calls.push(call),
            Fact::Returns => drop(calls.pop()),
            _ => {}
        }
        calls.last().copied()
    };
    entries.iter().map(latest).collect()
}
