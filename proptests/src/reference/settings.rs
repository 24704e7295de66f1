//! Which settings a library has in an entry, and what a change does to its handles.

use super::{Milestone::*, Phase, Pool, Reference, Request, Source, Use};
use crate::terms::{Answer, Limits, Rule, Settings};

/// What has been set for one entry comes before the default.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Layers {
    pub(super) own: Settings,
    pub(super) default: Settings,
}

impl Layers {
    fn in_force(self) -> Settings {
        self.own.over(self.default)
    }
}

impl Reference {
    pub(crate) fn configure(&mut self, entry: usize, source: Source, change: Settings) -> Answer {
        if self.entries[entry].phase != Phase::Open {
            return Answer::Closed;
        } else if self.is_fixed_against(entry, source, change) {
            self.milestones.push(PolicyFixed);
            return Answer::PolicyFixed;
        }
        let layers = self.layers(entry, source);
        self.reach(Reconfigured, self.has_used(entry, source));
        self.adopt(entry, source, change, Layers { own: change.over(layers.own), ..layers });
        Answer::Done
    }

    /// For the process, or for a pool of one's own.
    pub(crate) fn set_default(&mut self, source: Source, change: Settings) -> Answer {
        for entry in self.listed() {
            if self.entries[entry].phase == Phase::Open
                && self.layers(entry, source).own.rule.is_none()
                && self.is_fixed_against(entry, source, change)
                && !self.notices_death(entry)
            {
                self.milestones.push(DefaultRefused);
                return Answer::PolicyFixed;
            }
        }
        let default = change.over(self.defaults.get(&source).copied().unwrap_or_default());
        self.defaults.insert(source, default);
        for entry in self.listed() {
            if self.entries[entry].phase == Phase::Open {
                let (layers, is_used) = (self.layers(entry, source), self.has_used(entry, source));
                self.reach([DefaultApplied, PoolReconfigured][source.pool.min(1)], is_used);
                self.reach(
                    OwnCameFirst,
                    is_used && layers.own.over(change) != change.over(layers.own),
                );
                self.adopt(entry, source, change, Layers { default, ..layers });
            }
        }
        Answer::Done
    }

    fn adopt(&mut self, entry: usize, source: Source, change: Settings, layers: Layers) {
        let (old, new) = (self.layers(entry, source).in_force(), layers.in_force());
        self.entries[entry].libraries.insert(source, layers);
        if self.has_used(entry, source) {
            self.reach(KeptPolicy, change.rule.is_none() && old.rule() != Rule::DEFAULT);
            self.reach(
                KeptOtherSetup,
                change.setups[0].is_none() && old.marks()[0] > 0 && new.marks() != old.marks(),
            );
            self.reach(UndidSetup, old.marks()[0] > 0 && new.marks()[0] == 0);
        }
        let pools = self.pools.keys().filter(|it| (it.entry, it.source) == (entry, source));
        for pool in Vec::from_iter(pools.copied()) {
            let history = self.pools.entry(pool).or_default();
            if old.max_keys().is_none() {
                // Nothing is promised about the order of uses that came before a limit.
                history.last_use = 0;
            }
            // Under `PerThread`, a change leaves owned leases no handle in waiting but as a spare.
            let is_for_owned = new.rule() == Rule::PerThread && pool.owner.is_none();
            history.cap = Some(if is_for_owned { 0 } else { new.rule().cap() });
            for handle in
                self.by_age(|it| it.pool == pool && it.state == Use::Idle).into_iter().rev()
            {
                if self.is_beyond_cap(pool) {
                    self.milestones.push(CapLowered);
                    self.retire(handle);
                }
            }
        }
    }

    pub(super) fn is_beyond_cap(&self, pool: Pool) -> bool {
        let counted = self.find(|it| it.is_in(pool) || it.is_owned_from(pool)).len();
        self.pools.get(&pool).and_then(|it| it.cap).is_some_and(|cap| counted > cap)
    }

    /// Takes an idle handle out of service.
    pub(super) fn retire(&mut self, handle: usize) {
        self.enlist(handle, Use::Retired);
        self.forget_ended(self.handles[handle].pool);
    }

    /// Whether the change is to or from `PerThread`, and comes after a handle.
    fn is_fixed_against(&self, entry: usize, source: Source, change: Settings) -> bool {
        let is_per_thread = self.layers(entry, source).in_force().rule() == Rule::PerThread;
        self.has_used(entry, source)
            && change.rule.is_some_and(|rule| (rule == Rule::PerThread) != is_per_thread)
    }

    fn layers(&self, entry: usize, source: Source) -> Layers {
        self.entries[entry].libraries.get(&source).copied().unwrap_or_default()
    }

    pub(crate) fn settings(&self, request: Request) -> Settings {
        self.layers(request.entry, request.source).in_force()
    }

    /// An owned lease is no thread's, so under `PerThread` it has the default policy.
    pub(super) fn rule(&self, request: Request) -> Rule {
        let rule = self.settings(request).rule();
        if request.is_owned && rule == Rule::PerThread { Rule::DEFAULT } else { rule }
    }

    pub(super) fn limits(&self, request: Request) -> Limits {
        self.rule(request).limits(self.declared[request.source.library as usize])
    }

    fn has_used(&self, entry: usize, source: Source) -> bool {
        self.handles.iter().any(|it| (it.pool.entry, it.pool.source) == (entry, source))
    }
}
