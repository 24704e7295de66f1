//! Which settings a library has in an entry.

use super::{Milestone, Phase, Reference, Request, Use};
use crate::terms::{Answer, Library, Limits, Rule, Settings};

/// What was set for one entry, and so does not follow the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Own {
    #[default]
    Nothing,
    Rule,
    Everything,
}

impl Reference {
    pub(crate) fn configure(&mut self, entry: usize, library: Library, rule: Rule) -> Answer {
        let used = self.has_used(entry, library);
        let entry = &mut self.entries[entry];
        let (settings, own) = &mut entry.libraries[library as usize];
        if entry.phase != Phase::Open {
            Answer::Closed
        } else if used && !settings.rule.is_like(rule) {
            Answer::PolicyFixed
        } else {
            (settings.rule, *own) = (rule, Own::Rule.max(*own));
            Answer::Done
        }
    }

    pub(crate) fn configure_with(&mut self, entry: usize, of: Library, new: Settings) -> Answer {
        let answer = self.configure(entry, of, new.rule);
        if answer != Answer::Done {
            return answer;
        }
        if self.begins_to_limit_keys(entry, of, new) {
            // Nothing is promised about the order of uses that came before the limit.
            let pools =
                self.pools.iter_mut().filter(|(it, _)| (it.entry, it.library) == (entry, of));
            pools.for_each(|(_, it)| it.last_use = 0);
        }
        self.reach(Milestone::Reconfigured, self.has_used(entry, of));
        self.entries[entry].libraries[of as usize] = (new, Own::Everything);
        answer
    }

    pub(crate) fn set_default(&mut self, library: Library, new: Settings) {
        self.defaults[library as usize] = new;
        for entry in 0..self.entries.len() {
            if self.entries[entry].phase != Phase::Open || self.has_used(entry, library) {
                continue;
            }
            let (settings, own) = &mut self.entries[entry].libraries[library as usize];
            match own {
                Own::Nothing => *settings = new,
                Own::Rule => *settings = Settings { rule: settings.rule, ..new },
                Own::Everything => continue,
            }
            self.milestones.push(Milestone::DefaultApplied);
        }
    }

    /// Whether these settings bring in a limit on keys while the library has a lease.
    pub(crate) fn limits_leased_keys(&self, entry: usize, library: Library, new: Settings) -> bool {
        let leased = self.in_state(entry, Use::Leased);
        self.begins_to_limit_keys(entry, library, new)
            && leased.iter().any(|&it| self.handles[it].pool.library == library)
    }

    pub(crate) fn settings(&self, request: Request) -> Settings {
        self.entries[request.entry].libraries[request.library as usize].0
    }

    pub(super) fn limits(&self, request: Request) -> Limits {
        self.settings(request).rule.limits(self.declared[request.library as usize])
    }

    fn begins_to_limit_keys(&self, entry: usize, library: Library, new: Settings) -> bool {
        new.max_keys.is_some()
            && self.entries[entry].libraries[library as usize].0.max_keys.is_none()
    }

    fn has_used(&self, entry: usize, library: Library) -> bool {
        self.handles.iter().any(|it| (it.pool.entry, it.pool.library) == (entry, library))
    }
}
