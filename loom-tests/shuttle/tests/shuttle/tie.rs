//! Ties the proof to the code: each recorded change of state must be an action of the spec.
//!
//! This file says what a fact shows about the spec's observed variables. It names no action: the
//! spec's machine has to find one that is enabled and makes exactly that change.

use crate::record::{Fact, Log, Use, Word};
use crate::runner::reach;
use leasehold_model::control::Guarded;
use leasehold_spec::Value::{self, Bool, Named, Thread};
use leasehold_spec::{Machine, PROTOCOL, Reading, Refusal, Spec};
use std::sync::LazyLock;

static SPEC: LazyLock<Spec> = LazyLock::new(|| Spec::parse(PROTOCOL).unwrap());

struct Follower {
    machine: Machine<'static>,
    threads: usize,
    slots: usize,
    /// The thread of the current fact.
    thread: usize,
}

impl Follower {
    fn reading(&self, variable: &'static str, slot: usize, value: Value) -> Reading {
        Reading { variable, thread: self.thread, slot, value }
    }

    fn is(&self, variable: &'static str, value: Value) -> bool {
        self.machine.agrees(&self.reading(variable, 0, value))
    }

    fn follow(&mut self, slot: usize, readings: &[Reading]) -> Result<(), Refusal> {
        self.machine.follow(self.thread, slot, readings).map(reach)
    }

    fn see<const N: usize>(
        &mut self,
        slot: usize,
        values: [(&'static str, Value); N],
    ) -> Result<(), Refusal> {
        self.follow(slot, &values.map(|(variable, value)| self.reading(variable, slot, value)))
    }

    /// Follows the readings, unless they are no news.
    fn compare(&mut self, readings: &[Reading]) -> Result<(), Refusal> {
        let same = readings.iter().all(|reading| self.machine.agrees(reading));
        if same { Ok(()) } else { self.follow(0, readings) }
    }

    /// No other thread can see a guarded field change before the unlock, so each changes here.
    fn unlock(&mut self, guarded: &Guarded) -> Result<(), Refusal> {
        // One critical section can pass through `Closing` and beyond.
        if self.is("phase", Named("Open")) && guarded.phase != "Open" {
            self.see(0, [("phase", Named("Closing"))])?;
        }
        self.compare(&[self.reading("fate", 0, Named(guarded.fate))])?;
        for thread in 0..self.threads {
            let value = Bool(guarded.ending.contains(&thread));
            self.compare(&[Reading { variable: "ending", thread, slot: 0, value }])?;
        }
        let mut phase = vec![self.reading("phase", 0, Named(guarded.phase))];
        phase.extend(guarded.finisher.map(|it| self.reading("finisher", 0, Thread(it))));
        self.compare(&phase)?;
        let listed = |slot| self.reading("listed", slot, Bool(guarded.listed.contains(&slot)));
        let unlocked = self.reading("locked", 0, Bool(false));
        self.follow(0, &(0..self.slots).map(listed).chain([unlocked]).collect::<Vec<_>>())
    }

    fn fact(&mut self, fact: &Fact) -> Result<(), Refusal> {
        let (nothing, over) = (("doing", Named("Nothing")), ("over", Bool(true)));
        match *fact {
            Fact::Lock => self.see(0, [("locked", Bool(true))]),
            Fact::Unlock(ref guarded) => self.unlock(guarded),
            Fact::Word { slot, word, frozen } => {
                let frozen = ("frozen", Bool(frozen));
                match word {
                    Word::Idle => self.see(slot, [("word", Named("Idle")), frozen]),
                    Word::Ended => self.see(slot, [("word", Named("Ended")), frozen]),
                    Word::Held(holder) => self
                        .see(slot, [("word", Named("Held")), ("holder", Thread(holder)), frozen]),
                }
            }
            Fact::Begin(Use::Create, slot) => self.see(slot, [("doing", Named("Creating"))]),
            Fact::Begin(Use::Lease, slot) => self.see(slot, [("doing", Named("Leasing"))]),
            Fact::Begin(Use::Destroy, slot) => self.see(slot, [("doing", Named("Destroying"))]),
            Fact::Begin(Use::Abandon, slot) => self.see(slot, [("doing", Named("Abandoning"))]),
            Fact::Created(slot) => self.see(slot, [nothing, ("made", Bool(true))]),
            Fact::End(slot) => self.see(slot, [nothing]),
            Fact::BeginCallback => self.see(0, [("running", Named("Callback")), over]),
            Fact::BeginRelease => self.see(0, [("running", Named("Release")), over]),
            Fact::EndCallbackOrRelease => self.see(0, [("running", Named("Quiet"))]),
            Fact::Died => self.see(0, [("dead", Bool(true))]),
            Fact::CloseReturned => self.see(0, [over]),
            // A context leaves its table as it finishes, and a later gate never meets it.
            Fact::GateReturned
                if !self.is("fate", Named("Exit"))
                    && (self.is("phase", Named("Finishing"))
                        || self.is("phase", Named("Closed"))) =>
            {
                Ok(())
            }
            Fact::GateReturned => self.see(0, [("passed", Bool(true))]),
            Fact::Exited => self.see(0, [("gone", Bool(true))]),
            Fact::Asks(_) | Fact::Answered | Fact::Waits(_) | Fact::Clock(_) => Ok(()),
        }
    }
}

/// The index of the first fact that the spec refuses, and why it does.
fn refusal(log: &Log) -> Option<(usize, Refusal)> {
    let threads = log.iter().map(|(thread, _)| thread + 1).max()?;
    let slots = log.iter().filter_map(|(_, fact)| match fact {
        Fact::Word { slot, .. } => Some(slot + 1),
        _ => None,
    });
    let slots = slots.max().unwrap_or(0);
    let machine = Machine::new(&SPEC, threads, slots);
    let mut follower = Follower { machine, threads, slots, thread: 0 };
    log.iter().enumerate().find_map(|(index, (thread, fact))| {
        follower.thread = *thread;
        follower.fact(fact).err().map(|refusal| (index, refusal))
    })
}

/// Panics with the last few facts if the spec refuses one. Reaches the name of each action.
fn check(log: &Log) {
    if let Some((index, refusal)) = refusal(log) {
        let recent = log[index.saturating_sub(15)..=index].iter();
        let recent: Vec<_> = recent.map(|(thread, fact)| format!("{thread:>4} {fact:?}")).collect();
        panic!("left the spec at the last fact: {refusal}\nthread, fact\n{}", recent.join("\n"));
    }
}

mod tests {
    use super::*;
    use crate::dice::{one_in, pick};
    use crate::runner::explore;
    use crate::scenarios::*;
    use crate::world::play;

    #[test]
    fn every_change_is_an_action_and_every_action_is_seen() {
        let actions: Vec<_> = SPEC.actions.iter().map(|action| action.name).collect();
        explore(9_800, &actions, || {
            let others = pick(&[CHURN, THREAD_EXIT, CLOSE, ABANDON, RESET, SHUTDOWN, WAITERS]);
            // The rarest action is that of a gate that shuts between two callbacks.
            play(if one_in(3) { EXIT_GATE } else { others }, true).iter().for_each(check);
        });
    }

    #[test]
    fn growth_eviction_and_dropped_contexts_stay_within_the_spec() {
        let expected = ["timed out", "no room", "hook", "evicted", "owner dropped", "configured"];
        explore(2_100, &expected, || {
            let scenarios = [
                QUEUE,
                TIMEOUTS,
                SLOW_CREATES,
                FULL_DEVICE,
                EVICTION,
                DEFAULTS,
                WATCHED,
                ALL_AT_EXIT,
            ];
            play(pick(&scenarios), true).iter().for_each(check);
        });
    }

    /// Edits a true log so that it shows a bug, if the log has a place for that.
    type Doctor = fn(&mut Log) -> Option<()>;

    fn find(log: &Log, wanted: impl Fn(&Fact) -> bool) -> Option<usize> {
        log.iter().position(|(_, fact)| wanted(fact))
    }

    /// Puts a fact of another thread just after a use of a handle has begun.
    fn interrupt(log: &mut Log, during: Use, fact: fn(usize) -> Fact) -> Option<()> {
        let at = find(log, |fact| matches!(fact, Fact::Begin(what, _) if *what == during))?;
        let Fact::Begin(_, slot) = log[at].1 else { unreachable!() };
        log.insert(at + 1, (0, fact(slot)));
        Some(())
    }

    /// Edits the state at the first unlock that `edit` says it has changed.
    fn misreport(log: &mut Log, edit: fn(&mut Guarded, usize) -> Option<()>) -> Option<()> {
        log.iter_mut().find_map(|(thread, fact)| match fact {
            Fact::Unlock(guarded) => edit(guarded, *thread),
            _ => None,
        })
    }

    /// The action and guard that must refuse a bug, if any action comes close.
    type Blocker = Option<(&'static str, &'static str)>;

    const BUGS: [(&str, Doctor, Blocker); 8] = [
        (
            "two leases of a handle",
            |log| interrupt(log, Use::Lease, |slot| Fact::Begin(Use::Lease, slot)),
            Some(("begin_lease", "holder")),
        ),
        (
            "a destroy during a lease",
            |log| interrupt(log, Use::Lease, |slot| Fact::Begin(Use::Destroy, slot)),
            Some(("begin_destroy", "may_destroy")),
        ),
        (
            "a word ended during a create",
            |log| {
                interrupt(log, Use::Create, |slot| Fact::Word {
                    slot,
                    word: Word::Ended,
                    frozen: true,
                })
            },
            Some(("end_idle", "saw_idle")),
        ),
        (
            "a close that returns during a destroy",
            |log| interrupt(log, Use::Destroy, |_| Fact::CloseReturned),
            Some(("close_succeeds", "closed")),
        ),
        (
            "a destroy that no closer would wait for",
            |log| misreport(log, |guarded, _| guarded.ending.pop().map(drop)),
            Some(("unlock", "batch_named")),
        ),
        (
            "a closer that does not wait for a slot",
            |log| {
                misreport(log, |guarded, thread| {
                    let waiting = guarded.phase == "Closing" && !guarded.listed.is_empty();
                    waiting.then(|| (guarded.phase, guarded.finisher) = ("Finishing", Some(thread)))
                })
            },
            Some(("begin_finishing", "no_slot")),
        ),
        (
            "a second release",
            |log| {
                find(log, |it| *it == Fact::BeginRelease).map(|at| log.insert(at, log[at].clone()))
            },
            Some(("begin_release", "may_call")),
        ),
        (
            "a live slot that is not listed",
            |log| misreport(log, |guarded, _| guarded.listed.pop().map(drop)),
            None,
        ),
    ];

    #[test]
    fn a_doctored_trace_is_refused() {
        explore(200, &BUGS.map(|(bug, ..)| bug), || {
            for log in play(THREAD_EXIT, true) {
                check(&log);
                for (bug, doctor, blocker) in BUGS {
                    let mut doctored = log.clone();
                    if doctor(&mut doctored).is_some() {
                        let (_, why) = refusal(&doctored).unwrap_or_else(|| panic!("took {bug}"));
                        let named = blocker.is_none_or(|blocker| why.blocked.contains(&blocker));
                        assert!(named, "{bug} was refused for another reason: {why}");
                        reach(bug);
                    }
                }
            }
        });
    }
}
