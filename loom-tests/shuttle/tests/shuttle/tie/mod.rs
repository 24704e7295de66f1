//! Ties the proofs to the code: each recorded change of state must be an action of a spec.
//!
//! The module that is named after a spec says what the facts show about its observed variables. It names
//! no action: the spec's machine has to find one that is enabled and makes exactly that change. Each
//! module also doctors true traces so that they show bugs, and those must be refused.

mod activity;
mod bounded;
mod closing;
mod driver;
mod dropping;
mod identity;
mod lease;
mod lives;
mod ops;
mod pools;
mod protocol;
mod queue;
mod table;
mod trace;
mod waits;

pub use ops::use_table;

use crate::dice::{one_in, pick};
use crate::record::Entry;
use crate::runner::{explore, reach};
use crate::world::{Scenario, play};
use leasehold_spec::{Machine, Reading, Refusal, Spec};

/// About this many of a test's traces are offered to each doctor, or more in the deep checks.
const DOCTORED: usize = 700;

/// The index of the entry that a spec refuses, and why it does.
type Verdict = Result<(), (usize, Refusal)>;

/// A spec, and a trace to hold against it.
#[derive(Clone, Copy)]
struct Trial<'a> {
    spec: &'a Spec,
    entries: &'a [Entry],
    /// Whether the actions in it count as seen, which those of a doctored trace do not.
    is_true: bool,
}

impl<'a> Trial<'a> {
    /// Shows `step` each of these entries, with a machine that has all the trace's threads.
    fn follow(
        self,
        sizes: &[(&str, usize)],
        constants: &[Reading],
        indices: impl IntoIterator<Item = usize>,
        mut step: impl FnMut(&mut Follower, usize, &'a Entry) -> Result<(), Refusal>,
    ) -> Verdict {
        let threads = self.entries.iter().map(|entry| entry.thread + 1).max().unwrap_or(0);
        let machine = Machine::new(self.spec, &[sizes, &[("Thread", threads)]].concat(), constants);
        let mut follower = Follower { machine, thread: 0, threads, is_true: self.is_true };
        indices.into_iter().try_for_each(|at| {
            follower.thread = self.entries[at].thread;
            step(&mut follower, at, &self.entries[at]).map_err(|refusal| (at, refusal))
        })
    }
}

struct Follower<'a> {
    machine: Machine<'a>,
    /// The thread of the current entry.
    thread: usize,
    threads: usize,
    is_true: bool,
}

impl Follower<'_> {
    fn agrees(&self, reading: Reading) -> bool {
        self.machine.agrees(reading)
    }

    /// Takes a step that sets the variable of the first reading.
    fn see(&mut self, readings: &[Reading]) -> Result<(), Refusal> {
        let action = self.machine.follow(self.thread, readings)?;
        if self.is_true {
            reach(action);
        }
        Ok(())
    }

    /// The same, unless the first reading is no news.
    fn compare(&mut self, readings: &[Reading]) -> Result<(), Refusal> {
        if self.agrees(readings[0]) { Ok(()) } else { self.see(readings) }
    }
}

/// A way to doctor a true trace.
struct Bug {
    name: &'static str,
    /// Returns `None` if the trace has no place for it.
    doctor: fn(&mut Vec<Entry>) -> Option<()>,
    /// The action and guard that must refuse it, if any action comes close.
    blocker: Option<(&'static str, &'static str)>,
}

struct Tie {
    spec: &'static str,
    follow: fn(Trial) -> Verdict,
    scenarios: &'static [Scenario],
    schedules: usize,
    /// What the schedules must reach, besides every action and a place for every bug.
    situations: &'static [&'static str],
    bugs: &'static [Bug],
}

impl Tie {
    fn check(self) {
        self.check_with(|| ());
    }

    /// The same, where each schedule begins with `prepare`.
    fn check_with(self, prepare: fn()) {
        let spec = leasehold_spec::named(self.spec);
        let actions = spec.actions.iter().map(|action| action.name);
        let mut expected: Vec<_> = actions.chain(self.bugs.iter().map(|bug| bug.name)).collect();
        expected.extend(self.situations);
        let odds = self.schedules.div_ceil(DOCTORED);
        explore(self.schedules, &expected, move || {
            prepare();
            let entries = play(pick(self.scenarios), true).entries;
            if let Err((at, why)) =
                (self.follow)(Trial { spec: &spec, entries: &entries, is_true: true })
            {
                let recent = entries[at.saturating_sub(30)..=at].iter();
                let recent: Vec<_> = recent.map(|entry| format!("{entry:?}")).collect();
                panic!("left {}.spec at the last entry: {why}\n{}", self.spec, recent.join("\n"));
            }
            for Bug { name, doctor, blocker } in self.bugs.iter().filter(|_| one_in(odds)) {
                let mut entries = entries.clone();
                if doctor(&mut entries).is_some() {
                    let verdict =
                        (self.follow)(Trial { spec: &spec, entries: &entries, is_true: false });
                    let (_, why) = verdict.err().unwrap_or_else(|| panic!("accepted {name}"));
                    let is_named = blocker.is_none_or(|blocker| why.blocked.contains(&blocker));
                    assert!(is_named, "{name} was refused for another reason: {why}");
                    reach(name);
                }
            }
        });
    }
}
