//! The lives of native contexts, as `identity.spec` and `lives.spec` see them begin and end.

use super::Follower;
use crate::record::{Entry, Fact};
use leasehold_model::Identity;
use leasehold_spec::{Refusal, is};
use std::collections::BTreeMap;

pub(super) struct Driver {
    /// Each life that is listed or asked for. The specs know it by its position.
    pub(super) lives: Vec<Identity>,
    /// By context: the position of its life.
    pub(super) contexts: BTreeMap<usize, usize>,
}

/// The lives that an entry shows to have begun.
fn named(entry: &Entry) -> Vec<Identity> {
    match &entry.fact {
        Fact::Calls(call) => vec![call.identity],
        Fact::UnlockTable(rows) => rows.listed.iter().map(|listed| listed.identity).collect(),
        _ => Vec::new(),
    }
}

impl Driver {
    /// Knows only of the addresses that are `wanted`.
    pub(super) fn new(entries: &[Entry], wanted: impl Fn(usize) -> bool) -> Self {
        let mut driver = Self { lives: Vec::new(), contexts: BTreeMap::new() };
        for identity in entries.iter().flat_map(named) {
            if wanted(identity.address) && driver.life(identity).is_none() {
                driver.lives.push(identity);
            }
        }
        let listed = entries.iter().filter_map(Entry::rows).flat_map(|rows| &rows.listed);
        driver.contexts =
            listed.filter_map(|it| Some((it.number, driver.life(it.identity)?))).collect();
        driver
    }

    pub(super) fn life(&self, identity: Identity) -> Option<usize> {
        self.lives.iter().position(|life| *life == identity)
    }

    /// Follows the beginnings and ends of lives that an entry shows.
    pub(super) fn follow(&self, it: &mut Follower, entry: &Entry) -> Result<(), Refusal> {
        if entry.fact == Fact::Died
            && let Some(&life) = entry.context.and_then(|context| self.contexts.get(&context))
        {
            it.compare(&[is("status", [life], "Dead")])?;
        }
        for life in named(entry).into_iter().filter_map(|identity| self.life(identity)) {
            if !it.agrees(is("status", [life], "Unborn")) {
                continue;
            }
            // Nothing records the end of a life that never had a context.
            let is_unrecorded = |earlier: &usize| {
                self.lives[*earlier].address == self.lives[life].address
                    && !self.contexts.values().any(|it| it == earlier)
            };
            (0..life)
                .filter(is_unrecorded)
                .try_for_each(|old| it.compare(&[is("status", [old], "Dead")]))?;
            it.see(&[is("status", [life], "Alive")])?;
        }
        Ok(())
    }
}
