//! How memory is given back on request: by a trim, or by the drop of a pool of one's own.

use super::{Milestone::*, Reference, Source, Use};
use crate::terms::Answer;
use std::collections::BTreeSet;

impl Reference {
    /// Ends every handle that is not leased.
    pub(crate) fn trim(&mut self, entry: usize) -> Answer {
        let idle = self.unleased(entry);
        self.reach(RetiredTrimmed, idle.iter().any(|&it| self.handles[it].state == Use::Retired));
        idle.iter().for_each(|&handle| _ = self.end(handle));
        Answer::Trimmed(idle.len())
    }

    /// Leaves one library `floor` handles in each of these entries, if it has them. Leased ones count, unless
    /// they are owned. It spares a key's oldest handles, and which key's is open.
    pub(crate) fn trim_to(&mut self, entries: &[usize], source: Source, floor: usize) -> Answer {
        let mut count = 0;
        for &entry in entries {
            let of = |state| {
                self.by_age(|it| {
                    (it.pool.entry, it.pool.source, it.state) == (entry, source, state)
                })
            };
            let (mut idle, retired) = (of(Use::Idle), of(Use::Retired));
            let mut missing = floor.saturating_sub(of(Use::Leased).len()).min(idle.len());
            let has_others = self.unleased(entry).len() > idle.len() + retired.len();
            self.reach(KeptFloor, missing > 0 && missing < idle.len());
            self.reach(FloorCountedLease, missing < floor.min(idle.len()));
            if missing == idle.len() {
                (idle, missing) = (Vec::new(), 0);
            }
            while missing > 0 {
                let pools = BTreeSet::from_iter(idle.iter().map(|&it| self.handles[it].pool));
                let spared = self.pick(&Vec::from_iter(pools));
                let is_spared = |it: &mut usize| Some(self.handles[*it].pool) == spared;
                missing -= idle.extract_if(.., is_spared).take(missing).count();
            }
            self.reach(RetiredTrimmed, !retired.is_empty());
            self.reach(
                [TrimmedOneLibrary, TrimmedPool][source.pool.min(1)],
                !idle.is_empty() && has_others,
            );
            count += idle.into_iter().chain(retired).map(|handle| self.end(handle)).count();
        }
        Answer::Trimmed(count)
    }

    /// Says whether no handle is left.
    pub(crate) fn drop_pool(&mut self, source: Source) -> bool {
        self.defaults.remove(&source);
        for entry in self.listed() {
            for handle in self.unleased(entry) {
                if self.handles[handle].pool.source == source {
                    self.milestones.push(EndedWithPool);
                    self.end(handle);
                }
            }
        }
        self.find(|it| it.pool.source == source && it.exists()).is_empty()
    }

    pub(super) fn is_dropped(&self, source: Source) -> bool {
        source.pool > 0 && !self.defaults.contains_key(&source)
    }
}
