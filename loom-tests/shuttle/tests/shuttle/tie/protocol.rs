//! `protocol.spec`, followed in each context.

use super::ops::{ADMISSIONS, STALE_OPENS};
use super::trace::{about, contexts, find, insert_after, misreport, section, slots};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, OWNED, Use, Word};
use crate::scenarios::*;
use leasehold_model::control::Guarded;
use leasehold_spec::{Refusal, is};

fn follow(trial: Trial) -> Verdict {
    contexts(trial.entries).into_iter().try_for_each(|context| {
        let (slots, mut was_listed) = (slots(trial.entries, context), false);
        trial.follow(&[("Slot", slots)], &[], about(trial.entries, context), |it, _, entry| match (
            &entry.fact,
            entry.context,
        ) {
            (Fact::UnlockTable(rows), _) => {
                let is_listed = rows.listed.iter().any(|listed| listed.number == context);
                was_listed |= is_listed;
                it.compare(&[is("in_table", [], is_listed || !was_listed)])
            }
            (Fact::Lock, None) => Ok(()),
            (Fact::Unlock(guarded), _) => unlock(it, guarded, slots),
            (fact, _) => step(it, fact),
        })
    })
}

fn unlock(it: &mut Follower, guarded: &Guarded, slots: usize) -> Result<(), Refusal> {
    // One critical section can pass through `Closing` and beyond.
    if it.agrees(is("phase", [], "Open")) && guarded.phase != "Open" {
        it.see(&[is("phase", [], "Closing")])?;
    }
    it.compare(&[is("fate", [], guarded.fate)])?;
    for thread in 0..it.threads {
        it.compare(&[is("ending", [thread], guarded.ending.contains(&thread))])?;
    }
    let mut phase = vec![is("phase", [], guarded.phase)];
    phase.extend(guarded.finisher.map(|thread| is("finisher", [], thread)));
    if !phase.iter().all(|reading| it.agrees(*reading)) {
        it.see(&phase)?;
    }
    let is_listed =
        |slot| guarded.pools.iter().any(|it| it.slot(slot).is_some() || it.aside.contains(&slot));
    let mut readings = vec![is("locked", [it.thread], false)];
    readings.extend((0..slots).map(|slot| is("listed", [slot], is_listed(slot))));
    it.see(&readings)
}

fn step(it: &mut Follower, fact: &Fact) -> Result<(), Refusal> {
    let (t, over) = (it.thread, is("over", [], true));
    let doing = |slot, what| is("doing", [t, slot], what);
    match *fact {
        Fact::Lock => it.see(&[is("locked", [t], true)]),
        Fact::Word { slot, word: Word::Held(OWNED), frozen } => {
            it.see(&[is("frozen", [slot], frozen), is("owned", [slot], true)])
        }
        Fact::Word { slot, word: Word::Held(holder), frozen }
            if is_held_by_another(it, slot, holder) =>
        {
            // The ledger has given the lease to this thread, but that call is yet to return.
            it.see(&[is("parked", [slot], false)])?;
            let (frozen, owned) = (is("frozen", [slot], frozen), is("owned", [slot], false));
            it.see(&[is("holder", [slot], holder), frozen, owned])
        }
        Fact::Kept(slot) => it.see(&[is("parked", [slot], true)]),
        Fact::Redeemed(slot) if is_held_by_another(it, slot, t) => {
            it.see(&[is("parked", [slot], false)])
        }
        Fact::Redeemed(slot) => it.compare(&[is("parked", [slot], false)]),
        Fact::Word { slot, word, frozen } => {
            let name = match word {
                Word::Idle => "Idle",
                Word::Held(_) => "Held",
                Word::Ended => "Ended",
            };
            let mut readings = vec![is("word", [slot], name), is("frozen", [slot], frozen)];
            if let Word::Held(holder) = word {
                readings.push(is("holder", [slot], holder));
            }
            if it.agrees(readings[0]) {
                readings.swap(0, 1);
            }
            it.see(&readings)
        }
        Fact::Begin(Use::Create, slot) => it.see(&[doing(slot, "Creating")]),
        Fact::Begin(Use::Lease, slot) => it.see(&[doing(slot, "Leasing")]),
        Fact::Begin(Use::Destroy, slot) => it.see(&[doing(slot, "Destroying")]),
        Fact::Begin(Use::Abandon, slot) => it.see(&[doing(slot, "Abandoning")]),
        Fact::Created(slot) => it.see(&[doing(slot, "Nothing"), is("made", [slot], true)]),
        Fact::End(slot) => it.see(&[doing(slot, "Nothing")]),
        Fact::BeginCallback => it.see(&[is("running", [t], "Callback"), over]),
        Fact::BeginRelease => it.see(&[is("running", [t], "Release"), over]),
        Fact::EndCallbackOrRelease => it.see(&[is("running", [t], "Quiet")]),
        Fact::Died => it.see(&[is("dead", [], true)]),
        Fact::AbandonCalled => it.see(&[is("given_up", [], true)]),
        Fact::GateCalled => it.see(&[is("exiting", [], true)]),
        Fact::CloseReturned => it.see(&[over]),
        Fact::GateReturned => it.see(&[is("passed", [t], true)]),
        Fact::Exited => it.see(&[is("gone", [t], true)]),
        _ => Ok(()),
    }
}

fn is_held_by_another(it: &Follower, slot: usize, thread: usize) -> bool {
    let is_own = it.agrees(is("holder", [slot], thread)) && it.agrees(is("owned", [slot], false));
    it.agrees(is("word", [slot], "Held")) && !is_own
}

/// Puts a fact of another thread just after a use of a handle has begun.
fn interrupt(entries: &mut Vec<Entry>, during: Use, fact: fn(usize) -> Fact) -> Option<()> {
    let at = find(entries, |fact| matches!(fact, Fact::Begin(what, _) if *what == during))?;
    let Fact::Begin(_, slot) = entries[at].fact else { unreachable!() };
    insert_after(entries, at, 0, fact(slot));
    Some(())
}

/// Has a close that nothing interferes with report the fate `fate`.
fn close_without_cause(entries: &mut [Entry], fate: &'static str) -> Option<()> {
    let cause =
        find(entries, |it| matches!(it, Fact::Died | Fact::AbandonCalled | Fact::GateCalled));
    let before = cause.unwrap_or(entries.len());
    misreport(&mut entries[..before], |it, _| (it.phase == "Closing").then(|| it.fate = fate))
}

const BUGS: &[Bug] = &[
    Bug {
        name: "two leases of a handle",
        doctor: |entries| interrupt(entries, Use::Lease, |slot| Fact::Begin(Use::Lease, slot)),
        blocker: Some(("begin_lease", "holder")),
    },
    Bug {
        name: "a ticket that is redeemed twice",
        doctor: |entries| {
            let at = find(entries, |it| matches!(it, Fact::Redeemed(_)))?;
            let again = entries[at].fact.clone();
            insert_after(entries, at, 0, again);
            Some(())
        },
        blocker: Some(("redeem", "parked")),
    },
    Bug {
        name: "a thread's end that gives back a lease which is in the ledger",
        doctor: |entries| {
            let at = find(entries, |it| matches!(it, Fact::Kept(_)))?;
            let Fact::Kept(slot) = entries[at].fact else { unreachable!() };
            let idle = Fact::Word { slot, word: Word::Idle, frozen: true };
            insert_after(entries, at, entries[at].thread, idle);
            Some(())
        },
        blocker: Some(("give_back", "holder")),
    },
    Bug {
        name: "a destroy during a lease",
        doctor: |entries| interrupt(entries, Use::Lease, |slot| Fact::Begin(Use::Destroy, slot)),
        blocker: Some(("begin_destroy", "may_destroy")),
    },
    Bug {
        name: "a word ended during a create",
        doctor: |entries| {
            interrupt(entries, Use::Create, |slot| Fact::Word {
                slot,
                word: Word::Ended,
                frozen: true,
            })
        },
        blocker: Some(("end_idle", "saw_idle")),
    },
    Bug {
        name: "a close that returns during a destroy",
        doctor: |entries| interrupt(entries, Use::Destroy, |_| Fact::CloseReturned),
        blocker: Some(("close_succeeds", "closed")),
    },
    Bug {
        name: "a destroy that no closer would wait for",
        doctor: |entries| {
            let at = find(entries, |it| matches!(it, Fact::Unlock(it) if !it.ending.is_empty()))?;
            // The caller may only be asking whether the context is alive.
            section(entries, at).find(|it| matches!(it, Fact::Word { word: Word::Ended, .. }))?;
            misreport(&mut entries[at..], |it, _| it.ending.pop().map(drop))
        },
        blocker: Some(("unlock", "batch_named")),
    },
    Bug {
        name: "a closer that does not wait for a slot",
        doctor: |entries| {
            misreport(entries, |it, thread| {
                let waiting =
                    it.phase == "Closing" && it.pools.iter().any(|it| !it.slots.is_empty());
                waiting.then(|| (it.phase, it.finisher) = ("Finishing", Some(thread)))
            })
        },
        blocker: Some(("begin_finishing", "no_slot")),
    },
    Bug {
        name: "a second release",
        doctor: |entries| {
            find(entries, |it| *it == Fact::BeginRelease)
                .map(|at| entries.insert(at, entries[at].clone()))
        },
        blocker: Some(("begin_release", "may_call")),
    },
    Bug {
        name: "a live slot that is not listed",
        doctor: |entries| misreport(entries, |it, _| it.pools.first_mut()?.slots.pop().map(drop)),
        blocker: None,
    },
    Bug {
        name: "a gate that returns during another thread's callback",
        doctor: |entries| {
            let at = find(entries, |it| *it == Fact::BeginCallback)?;
            insert_after(entries, at, 0, Fact::GateReturned);
            Some(())
        },
        blocker: Some(("gate_passes", "alone")),
    },
    Bug {
        name: "a plain close that abandons its handles",
        doctor: |entries| close_without_cause(entries, "Abandon"),
        blocker: Some(("revoke", "has_cause")),
    },
    Bug {
        name: "a plain close that acts as the exit gate",
        doctor: |entries| close_without_cause(entries, "Exit"),
        blocker: Some(("shut_gate", "has_cause")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let scenarios = &[
        [CHURN, THREAD_EXIT, CLOSE, ABANDON, RESET, SHUTDOWN, WAITERS],
        [CHURN, THREAD_EXIT, CLOSE, ABANDON, STALE_OPENS, SHUTDOWN, ADMISSIONS],
        [CHURN, THREAD_EXIT, CLOSE, ABANDON, RESET, SHUTDOWN, ALL_AT_EXIT],
        [QUEUE, TIMEOUTS, SLOW_CREATES, FULL_DEVICE, EVICTION, DEFAULTS, WATCHED],
        [OWN_POOLS, OWN_POOLS, OWN_POOLS_AT_EXIT, CAPS, TICKETS, TICKETS, TICKETS_AT_EXIT],
        // The rarest action is that of a gate that shuts between two callbacks.
        [EXIT_GATE; 7],
        [EXIT_GATE; 7],
    ];
    let situations = &[
        "timed out",
        "no room",
        "hook",
        "evicted",
        "owner dropped",
        "configured",
        "pool dropped during a close",
        "a lease outlived its first thread",
        "a thread's end gave a lease back",
    ];
    let scenarios = scenarios.as_flattened();
    Tie { spec: "protocol", follow, scenarios, schedules: 7_000, situations, bugs: BUGS }.check();
}
