//! `activity.spec`, followed in each context. Here the use of a lease is each call that it makes.

use super::ops::{CALLS, ENDINGS};
use super::table::gate;
use super::trace::{Words, about, contexts, drains_after, find, insert_after, slots};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{self, Entry, Fact, Use, Word};
use leasehold_model::control::{Access, Guarded};
use leasehold_spec::{Refusal, is};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
enum Flag {
    Abandoned,
    Calling(usize),
    Exposed(usize),
}

/// The flags of a context, which the core does not name. A slot's two are made right after its word, and
/// `abandoned` is the first one written in the critical section that changes the fate.
fn flags(entries: &[Entry], context: usize) -> BTreeMap<usize, Flag> {
    let (mut flags, mut words) = (BTreeMap::new(), Words::default());
    for (at, entry) in entries.iter().enumerate().filter(|(_, it)| it.context == Some(context)) {
        if let Some((slot, None, _)) = words.change(entry) {
            let made = entries[at + 1..].iter().filter_map(|it| flag(it, Access::New));
            flags.extend(made.zip([Flag::Calling(slot), Flag::Exposed(slot)]));
        }
    }
    let is_sealed = |it: &Entry| it.guarded().is_some_and(|it| it.fate != "Destroy");
    if let Some(at) = about(entries, context).find(|&at| is_sealed(&entries[at])) {
        let own = entries[..at].iter().rev().filter(|it| it.thread == entries[at].thread);
        let written =
            own.take_while(|it| it.fact != Fact::Lock).filter_map(|it| flag(it, Access::Write));
        flags.extend(written.last().zip(Some(Flag::Abandoned)));
    }
    flags
}

fn flag(entry: &Entry, wanted: Access) -> Option<usize> {
    let Fact::Flag { flag, access, .. } = entry.fact else { return None };
    (access == wanted).then_some(flag)
}

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let Some(gate) = gate(entries).filter(|gate| gate.by_itself) else { return Ok(()) };
    contexts(entries).into_iter().try_for_each(|context| {
        let (flags, count) = (flags(entries, context), slots(entries, context));
        if !flags.values().any(|flag| *flag == Flag::Abandoned) {
            // It closed before the gate came, or else the protocol's tie refuses the trace.
            return Ok(());
        }
        let (mut words, mut excused) = (Words::default(), Vec::new());
        // By thread: the flag that it has last read, unless it has written one since.
        let mut last_read = BTreeMap::new();
        trial.follow(&[("Slot", count)], &[], about(entries, context), |it, at, entry| {
            let t = entry.thread;
            match &entry.fact {
                Fact::Word { .. } => match words.change(entry) {
                    Some((slot, _, Word::Held(_))) => it.see(&[
                        is("stage", [slot], "Beginning"),
                        is("holder", [slot], t),
                        is("spared", [slot], false),
                    ]),
                    Some((slot, ..)) => it.compare(&[is("stage", [slot], "Unheld")]),
                    None => Ok(()),
                },
                &Fact::Flag { flag, access, value } => match (flags.get(&flag), access) {
                    (None, _) | (_, Access::New) => Ok(()),
                    (Some(&flag), Access::Read) => {
                        last_read.insert(t, flag);
                        read(it, flag, value, gate.is_waiting(t, at))
                    }
                    (Some(&flag), Access::Write) => {
                        write(it, flag, value, last_read.remove(&t) == Some(flag))
                    }
                },
                &Fact::Begin(Use::Create | Use::Lease, slot) => {
                    it.see(&[is("using", [slot], true)])
                }
                &Fact::Created(slot) | &Fact::End(slot) => {
                    it.compare(&[is("using", [slot], false)])
                }
                Fact::UnlockTable(rows) => {
                    excused.clone_from(&rows.excused);
                    Ok(())
                }
                Fact::Unlock(guarded) => {
                    if drains_after(entries, at) {
                        it.see(&[is("drained", [t], true), is("callers", [], true)])?;
                    }
                    unlock(it, guarded, &excused)?;
                    // The gate also locks to ask about streams, even in a context that it has found quiet. So
                    // it is taken to pass at its first chance, and must have had one by its last look.
                    let passes =
                        gate.is_waiting(t, at).then(|| it.compare(&[is("passed", [], true)]));
                    passes.filter(|_| gate.is_last_look(entries, at)).unwrap_or(Ok(()))
                }
                _ => Ok(()),
            }
        })
    })
}

fn read(it: &mut Follower, flag: Flag, value: bool, is_gate: bool) -> Result<(), Refusal> {
    let look = |slot, look| is("look", [slot], if value { "Busy" } else { look });
    match flag {
        Flag::Abandoned => it.see(&[is("refused", [it.thread], value)]),
        Flag::Calling(slot) if is_gate => {
            let rests = it.agrees(is("look", [slot], "Resting"));
            it.see(&[look(slot, if rests { "Resting" } else { "NotCalling" })])
        }
        Flag::Exposed(slot) if is_gate => it.see(&[look(slot, "Resting")]),
        _ => Ok(()),
    }
}

/// A holder reads `calling` just before it sets it for a call, and not before it does for the end of its lease.
fn write(it: &mut Follower, flag: Flag, value: bool, was_read: bool) -> Result<(), Refusal> {
    match flag {
        Flag::Abandoned => it.see(&[is("abandoned", [], value)]),
        Flag::Exposed(slot) => it.see(&[is("exposed", [slot], value)]),
        Flag::Calling(slot) => {
            let stage = if value && !was_read { "Ending" } else { "Leased" };
            it.see(&[is("calling", [slot], value), is("stage", [slot], stage)])
        }
    }
}

fn unlock(it: &mut Follower, guarded: &Guarded, excused: &[usize]) -> Result<(), Refusal> {
    let mut callers = guarded.ending.iter().chain(&guarded.finisher);
    it.compare(&[is("callers", [], callers.any(|thread| !excused.contains(thread)))])?;
    it.compare(&[is("sealed", [], guarded.fate != "Destroy")])?;
    for slot in guarded.pools.iter().flat_map(|pool| &pool.slots).map(|slot| slot.word) {
        let is_held = !it.agrees(is("stage", [slot], "Unheld"));
        if is_held && excused.iter().any(|thread| it.agrees(is("holder", [slot], *thread))) {
            it.compare(&[is("spared", [slot], true)])?;
        }
    }
    Ok(())
}

/// The entry at which a holder finds `abandoned` set, and the flag `calling` of the slot whose lease it has.
fn refusal(entries: &[Entry]) -> Option<(usize, usize, usize)> {
    gate(entries).filter(|gate| gate.by_itself)?;
    let flags = flags(entries, 0);
    entries.iter().enumerate().find_map(|(at, entry)| {
        let Fact::Flag { flag: read, access: Access::Read, value: true } = entry.fact else {
            return None;
        };
        let mut own = entries[..at].iter().rev().filter(|it| it.thread == entry.thread);
        (flags.get(&read) == Some(&Flag::Abandoned)).then_some(())?;
        // Its last step was the end of a call, and so its flag is down.
        let (lowered, returned) = (own.next()?, own.next()?);
        let calling = flag(lowered, Access::Write)?;
        let Fact::End(slot) = returned.fact else { return None };
        let is_bare = entries[..at].iter().rev().find_map(|it| match it.fact {
            Fact::Flag { flag, value, .. } if flags.get(&flag) == Some(&Flag::Exposed(slot)) => {
                Some(value)
            }
            _ => None,
        })?;
        (flags.get(&calling) == Some(&Flag::Calling(slot)) && !is_bare)
            .then_some((at, slot, calling))
    })
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a call that goes on though it was refused",
        doctor: |entries| {
            let (at, slot, _) = refusal(entries)?;
            insert_after(entries, at, entries[at].thread, Fact::Begin(Use::Lease, slot));
            entries[at + 1].context = Some(0);
            Some(())
        },
        blocker: Some(("begin_use", "allowed")),
    },
    Bug {
        name: "a refused holder that keeps raising its flag",
        doctor: |entries| {
            let (at, _, flag) = refusal(entries)?;
            let raise = [(Access::Write, false), (Access::Write, true), (Access::Read, false)];
            for (access, value) in [raise; 2].into_iter().flatten() {
                insert_after(entries, at, entries[at].thread, Fact::Flag { flag, access, value });
            }
            Some(())
        },
        blocker: Some(("begin_call", "not_refused")),
    },
    Bug {
        name: "a gate that passes without a look at the flags",
        doctor: |entries| {
            let (gate, flags) = (gate(entries).filter(|gate| gate.by_itself)?, flags(entries, 0));
            let is_look = |it: &Entry| {
                let read = flag(it, Access::Read).and_then(|flag| flags.get(&flag));
                it.thread == gate.thread && matches!(read, Some(Flag::Exposed(_)))
            };
            let last = about(entries, 0).find(|&at| gate.is_last_look(entries, at))?;
            let lock = entries[..last]
                .iter()
                .rposition(|it| it.thread == gate.thread && it.fact == Fact::Lock)?;
            entries[lock..last].iter().any(is_look).then_some(())?;
            // A holder that has been excused meanwhile need not be looked at.
            let excuses =
                |it: &Fact| matches!(it, Fact::UnlockTable(rows) if rows.excused.len() > 1);
            find(&entries[..last], excuses).is_none().then(|| entries.retain(|it| !is_look(it)))
        },
        blocker: Some(("pass", "all_resting")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let situations = &["exit passed", "exit gave up", "call refused", "nested call"];
    let tie = Tie {
        spec: "activity",
        follow,
        scenarios: &[CALLS, CALLS, CALLS, ENDINGS],
        schedules: 400,
        situations,
        bugs: BUGS,
    };
    tie.check_with(record::record_flags);
}
