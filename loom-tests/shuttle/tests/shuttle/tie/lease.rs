//! `lease.spec`, followed through each call for a lease that waits or creates.

use super::trace::{MINUTE, find, insert_after, unlock_after};
use super::{Bug, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Word};
use crate::scenarios::*;
use crate::world::{Memory, Scenario};
use leasehold_spec::is;
use std::collections::{BTreeMap, BTreeSet};

/// What a call does, apart from the calls that are nested in it.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Creates,
    Fails,
    Waits,
    CallsHook,
    Returns,
}

/// The steps of each call for a lease, by the index of their entries.
fn steps_of_calls(entries: &[Entry]) -> Vec<BTreeMap<usize, Step>> {
    let (mut stacks, mut born, mut made) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    let mut calls = Vec::new();
    for (at, Entry { thread, context, fact, .. }) in entries.iter().enumerate() {
        let stack: &mut Vec<_> = stacks.entry(thread).or_default();
        let step = match fact {
            Fact::Calls(call) => {
                stack.push((call.late_from.is_some(), BTreeMap::new()));
                continue;
            }
            Fact::Created(slot) => {
                made.insert((context, slot));
                continue;
            }
            Fact::Word { slot, .. } if born.insert((context, slot)) => Step::Creates,
            Fact::Word { slot, word: Word::Ended, .. } if !made.contains(&(context, slot)) => {
                Step::Fails
            }
            Fact::Unlock(it) if it.pools.iter().any(|it| it.waiter_of(*thread).is_some()) => {
                Step::Waits
            }
            Fact::Hook => Step::CallsHook,
            Fact::Returns => Step::Returns,
            _ => continue,
        };
        stack.last_mut().expect("such a step is part of a call").1.insert(at, step);
        let ended = stack.pop_if(|_| step == Step::Returns);
        calls.extend(ended.filter(|(is_lease, steps)| *is_lease && steps.len() > 1).map(|it| it.1));
    }
    calls
}

fn follow(trial: Trial) -> Verdict {
    steps_of_calls(trial.entries).into_iter().try_for_each(|steps| {
        let mut first_wait = None;
        trial.follow(&[], &[], steps.keys().copied(), |it, at, entry| {
            let stage = |stage| is("stage", [], stage);
            match steps[&at] {
                Step::Creates => it.see(&[stage("Creating")]),
                Step::Fails => {
                    if first_wait.is_some_and(|since| since + MINUTE <= entry.time) {
                        it.compare(&[is("old", [], true)])?;
                    }
                    it.see(&[stage("Looking"), is("has_failed", [], true)])
                }
                Step::Waits => {
                    first_wait.get_or_insert(entry.time);
                    it.compare(&[stage("Queued"), is("has_waited", [], true)])
                }
                Step::CallsHook => {
                    first_wait = None;
                    let anew = ["has_failed", "has_waited", "old"].map(|name| is(name, [], false));
                    it.see(&[&anew[..], &[stage("Looking")]].concat())
                }
                Step::Returns => it.see(&[stage("Returned")]),
            }
        })
    })
}

/// After a create has come to nothing, has its call add a slot and end it, `times` times, each followed by `then`.
fn fail_again(
    entries: &mut Vec<Entry>,
    times: usize,
    then: impl Fn(&Entry) -> Option<Entry>,
) -> Option<()> {
    let calls = steps_of_calls(entries);
    let (&at, _) = calls.iter().flatten().find(|(_, step)| **step == Step::Fails)?;
    let (thread, unlock) = (entries[at].thread, entries[unlock_after(entries, at).0].clone());
    for slot in (0..times).map(|it| usize::MAX - it) {
        entries.splice(at + 1..at + 1, then(&unlock));
        for word in [Word::Ended, Word::Held(thread)] {
            insert_after(entries, at, thread, Fact::Word { slot, word, frozen: true });
        }
    }
    Some(())
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a lease that spins on creates that fail",
        doctor: |entries| fail_again(entries, 3, |_| None),
        blocker: Some(("create", "untried")),
    },
    Bug {
        name: "a hook that is asked for ever",
        doctor: |entries| {
            find(entries, |it| *it == Fact::Hook)?;
            fail_again(entries, 4, |it| Some(Entry { fact: Fact::Hook, ..it.clone() }))?;
            let first =
                find(entries, |it| matches!(it, Fact::Word { slot, .. } if *slot > 1 << 16))?;
            entries.insert(first, Entry { fact: Fact::Hook, ..entries[first].clone() });
            Some(())
        },
        blocker: Some(("call_hook", "has_retry")),
    },
    Bug {
        name: "a waiter that leaves for creates after its minute",
        doctor: |entries| {
            let (at, waits) = steps_of_calls(entries).into_iter().find_map(|steps| {
                let mut steps = steps.into_iter().skip_while(|(_, step)| *step != Step::Waits);
                steps.next().map(|(at, _)| (at, entries[at].clone()))
            })?;
            let late = Entry { time: waits.time + MINUTE, ..waits };
            for slot in (0..4).map(|it| usize::MAX - it) {
                let words = [Word::Held(late.thread), Word::Ended];
                let words = words.map(|word| Fact::Word { slot, word, frozen: true });
                let again = words.map(|fact| Entry { fact, ..late.clone() });
                entries.splice(at + 1..at + 1, again.into_iter().chain([late.clone()]));
            }
            Some(())
        },
        blocker: Some(("join", "has_hope")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    const SCARCE: Scenario = Scenario { memory: Memory::Scarce, ..CROWDED };
    const NO_ROOM: Scenario = Scenario { memory: Memory::NoRoom, ..LANES };
    let (scenarios, situations) =
        (&[FULL_DEVICE, SCARCE, NO_ROOM], &["no room", "hook re-entered"]);
    Tie { spec: "lease", follow, scenarios, schedules: 300, situations, bugs: BUGS }.check();
}
