//! `closing.spec`, followed in each context.

use super::dropping::drop_that_sleeps;
use super::ops::{ENDINGS, STALE_OPENS};
use super::trace::{
    Words, about, contexts, drains_after, insert_after, notifies, silence, sleep, slots,
    unlock_after,
};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, OWNED, Word};
use crate::scenarios::*;
use leasehold_model::control::{Guarded, HORIZON};
use leasehold_spec::{Refusal, is};
use std::time::Duration;

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let gate =
        entries.iter().find(|entry| entry.fact == Fact::GateCalled).map(|entry| entry.thread);
    contexts(entries).into_iter().try_for_each(|context| {
        let own = about(entries, context).filter(|at| entries[*at].context.is_some());
        // The gate wakes, unlocks, and locks again to look. Those first two steps are left out.
        let (mut words, mut gate_sleeps) = (Words::default(), false);
        trial.follow(&[("Slot", slots(entries, context))], &[], own, |it, at, entry| {
            let t = entry.thread;
            match &entry.fact {
                Fact::Lock => {
                    it.compare(&[is("asleep", [t], false)])?;
                    if gate_sleeps && gate == Some(t) {
                        Ok(())
                    } else {
                        it.see(&[is("locked", [t], true)])
                    }
                }
                Fact::Unlock(_) if gate == Some(t) && std::mem::take(&mut gate_sleeps) => Ok(()),
                Fact::Unlock(guarded) => {
                    if drains_after(entries, at) {
                        it.see(&[is("drained", [t], true), is("caller", [t], true)])?;
                    }
                    changes(it, guarded)?;
                    if notifies(entries, at) {
                        it.see(&Vec::from_iter((0..it.threads).map(|u| is("asleep", [u], false))))?;
                    }
                    let role =
                        if gate == Some(t) && guarded.fate == "Exit" { "Gate" } else { "Closer" };
                    // A closer's callback or destroy may call the gate. For the spec, that call just returns.
                    let is_nested = role == "Gate" && is_closer_at_work(it, guarded);
                    let sleeps = is_endless(entries, at) && !is_nested;
                    gate_sleeps |= sleeps && role == "Gate";
                    unlock(it, guarded, sleeps.then_some(role))
                }
                _ => words
                    .change(entry)
                    .map_or(Ok(()), |(slot, old, word)| change_word(it, slot, old, word)),
            }
        })
    })
}

/// Whether the unlock `at` begins the sleep of a closer or the gate, which no time limit will end.
fn is_endless(entries: &[Entry], at: usize) -> bool {
    entries[at].guarded().is_some_and(|guarded| guarded.phase != "Open")
        && sleep(entries, at).is_some_and(|limit| limit >= HORIZON)
        && drop_that_sleeps(entries, at).is_none()
}

/// Whether the thread is a closer that unlocks only to destroy a handle or to run a callback.
fn is_closer_at_work(it: &Follower, guarded: &Guarded) -> bool {
    let has_work = guarded.ending.contains(&it.thread) || guarded.finisher == Some(it.thread);
    has_work && it.agrees(is("role", [it.thread], "Closer"))
}

fn change_word(
    it: &mut Follower,
    slot: usize,
    old: Option<Word>,
    word: Word,
) -> Result<(), Refusal> {
    let name = match word {
        Word::Held(OWNED) => return it.see(&[is("owned", [slot], true)]),
        Word::Held(holder) if matches!(old, Some(Word::Held(_))) => {
            return it.see(&[is("owned", [slot], false), is("holder", [slot], holder)]);
        }
        Word::Idle => "Idle",
        Word::Held(_) => "Held",
        Word::Ended => "Absent",
    };
    let mut readings = vec![is("word", [slot], name)];
    readings.extend(it.agrees(is("phase", [], "Open")).then(|| is("holder", [slot], it.thread)));
    it.see(&readings)
}

fn changes(it: &mut Follower, guarded: &Guarded) -> Result<(), Refusal> {
    for thread in 0..it.threads {
        it.compare(&[is("caller", [thread], guarded.ending.contains(&thread))])?;
    }
    if it.agrees(is("phase", [], "Open")) && guarded.phase != "Open" {
        it.see(&[is("phase", [], "Closing")])?;
    }
    it.compare(&[is("exiting", [], guarded.fate == "Exit")])?;
    let mut phase = vec![is("phase", [], guarded.phase)];
    phase.extend(guarded.finisher.map(|thread| is("finisher", [], thread)));
    it.compare(&phase)
}

fn unlock(
    it: &mut Follower,
    guarded: &Guarded,
    sleeps_as: Option<&'static str>,
) -> Result<(), Refusal> {
    let (t, unlocked) = (it.thread, is("locked", [it.thread], false));
    if let Some(role) = sleeps_as {
        return it.see(&[unlocked, is("asleep", [t], true), is("role", [t], role)]);
    }
    if !is_closer_at_work(it, guarded) {
        it.compare(&[is("role", [t], "Bystander")])?;
    }
    it.see(&[unlocked])
}

/// The first unlock that leaves a context closed.
fn closed(entries: &[Entry]) -> Option<usize> {
    entries.iter().position(|entry| entry.guarded().is_some_and(|it| it.phase == "Closed"))
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a close that ends and wakes no other closer",
        doctor: |entries| closed(entries).map(|at| silence(entries, at)),
        blocker: Some(("unlock", "paid")),
    },
    Bug {
        name: "a closer that sleeps with nothing to wait for",
        doctor: |entries| {
            let at = closed(entries)?;
            insert_after(entries, at - 1, entries[at].thread, Fact::Waits(Duration::MAX));
            Some(())
        },
        blocker: Some(("sleep", "has_cause")),
    },
    Bug {
        name: "a lease that becomes owned and leaves the gate asleep",
        doctor: |entries| {
            let mut words = Words::default();
            let at = entries.iter().enumerate().position(|(at, entry)| {
                let is_disowned = matches!(words.change(entry), Some((.., Word::Held(OWNED))));
                is_disowned && {
                    let guarded = unlock_after(entries, at).1;
                    let holds = entry.context.is_some_and(|it| words.holds(entry.thread, it));
                    guarded.phase != "Open" && !holds && !guarded.ending.contains(&entry.thread)
                }
            })?;
            let (unlock, _) = unlock_after(entries, at);
            silence(entries, unlock);
            Some(())
        },
        blocker: Some(("unlock", "paid")),
    },
    Bug {
        name: "a poll that holds up a close",
        doctor: |entries| {
            let is_closing = |it: &Entry| it.guarded().is_some_and(|it| it.phase == "Closing");
            let at = entries.iter().position(is_closing)?;
            let mut guarded = entries[at].guarded()?.clone();
            guarded.ending.push(0);
            insert_after(entries, at, 0, Fact::Unlock(guarded));
            insert_after(entries, at, 0, Fact::Lock);
            Some(())
        },
        blocker: Some(("begin_calls", "has_handle")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let scenarios = &[
        THREAD_EXIT,
        CLOSE,
        ABANDON,
        STALE_OPENS,
        SHUTDOWN,
        EXIT_GATE,
        EXIT_GATE,
        ALL_AT_EXIT,
        OWN_POOLS_AT_EXIT,
        TICKETS,
        TICKETS_AT_EXIT,
        ENDINGS,
    ];
    let situations = &["gate drained", "close met the gate"];
    Tie { spec: "closing", follow, scenarios, schedules: 1_400, situations, bugs: BUGS }.check();
}
