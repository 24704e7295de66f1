//! The steps that configure a library or a pool of one's own, and that trim or drop one.

use super::Run;
use crate::reference::{Reference, Source};
use crate::step::{Step, Whose};
use crate::{Answer, Library, Platform, Settings};
use std::sync::Arc;

impl<P: Platform> Run<P> {
    /// The model's name for whose handles these are, and the pool unless they are the process's. A library
    /// that has no pool at present gets one.
    pub(super) fn source(&mut self, whose: Whose) -> (Source, Option<P::Pool>) {
        let Whose { library, roll } = whose;
        if roll >= self.lifecycle.share_of_pools {
            return (Source { pool: 0, library }, None);
        }
        let (source, pool) = self.pools[library as usize].get_or_insert_with(|| {
            self.pools_made += 1;
            let source = Source { pool: self.pools_made, library };
            let settings = self.lifecycle.pool_settings[library as usize];
            self.model.each(|model| model.set_default(source, settings));
            (source, self.platform.make_pool(library, settings))
        });
        (*source, Some(pool.clone()))
    }

    /// After a new policy, a waiter would look at its pool again at a time that nothing shows.
    fn without_rule_if_awaited(&self, source: Source, change: Settings) -> Settings {
        let rule = change.rule.filter(|_| !self.model.first().is_awaited(source));
        Settings { rule, ..change }
    }

    pub(super) fn configure(&mut self, step: Step, library: Library, change: Settings) {
        let (source, (entry, context)) = (Source { pool: 0, library }, self.context(step));
        let change = self.without_rule_if_awaited(source, change);
        let only_rule =
            change.rule.filter(|_| change == Settings { rule: change.rule, ..Settings::default() });
        let job = move || match only_rule {
            Some(rule) => P::configure(&context, library, rule),
            None => P::configure_with(&context, library, change),
        };
        self.ask(step.worker, |model| model.configure(entry, source, change), job);
    }

    pub(super) fn set_default(&mut self, worker: usize, whose: Whose, change: Settings) {
        let ((source, pool), platform) = (self.source(whose), Arc::clone(&self.platform));
        let change = self.without_rule_if_awaited(source, change);
        let job = move || platform.set_default(whose.library, pool.as_ref(), change);
        self.ask(worker, |model| model.set_default(source, change), job);
    }

    pub(super) fn trim_to(&mut self, step: Step, whose: Whose, floor: usize) {
        let ((source, pool), (entry, context)) = (self.source(whose), self.context(step));
        self.model = self.model.fork(|model| {
            let entries = if pool.is_some() { model.listed() } else { vec![entry] };
            let answer = model.trim_to(&entries, source, floor);
            model.expect(step.worker, answer);
        });
        self.send(step.worker, move || {
            Answer::Trimmed(match pool {
                Some(pool) => P::trim_pool(&pool, floor),
                None => P::trim_to(&context, whose.library, floor),
            })
        });
        self.compare();
    }

    /// A lease that waits has borrowed its pool, which then cannot be dropped.
    pub(super) fn drop_pool(&mut self, worker: usize, library: Library) {
        let is_free = |it: &mut (Source, _)| !self.model.first().is_awaited(it.0);
        if let Some((source, pool)) = self.pools[library as usize].take_if(is_free) {
            let answer = |model: &mut Reference| {
                let is_gone = model.drop_pool(source);
                if P::SERVES_C { Answer::Removed(is_gone) } else { Answer::Done }
            };
            self.ask(worker, answer, move || P::drop_pool(pool));
        }
    }
}
