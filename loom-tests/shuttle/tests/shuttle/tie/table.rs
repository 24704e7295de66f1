//! `table.spec`, followed through the whole trace.

use super::ops::{ADMISSIONS, ENDINGS};
use super::trace::{find, insert_after, notifies, silence, size, sleep};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Use};
use crate::runner::reach;
use crate::scenarios::{ALL_AT_EXIT, EXIT_GATE};
use crate::user::Op;
use crate::world::Scenario;
use leasehold_model::control::Rows;
use leasehold_spec::{Refusal, is};
use std::collections::BTreeMap;
use std::time::Duration;

/// More than any thread nests its admissions.
const DEPTHS: usize = 6;

/// The trace's one call of the gate.
pub(super) struct Gate {
    pub(super) thread: usize,
    /// Its first unlock of the table.
    shuts: usize,
    /// Its last one, if it says that all other threads are done.
    passes: Option<usize>,
    pub(super) by_itself: bool,
    /// If it shuts by itself, the unlock at which it stops waiting.
    ends: usize,
}

impl Gate {
    /// Whether the entry `at` is one of its steps, if that entry is `thread`'s.
    pub(super) fn is_waiting(&self, thread: usize, at: usize) -> bool {
        thread == self.thread && (self.shuts..self.ends).contains(&at)
    }

    /// Whether the entry `at` ends the look at a context by which a gate that passes finds it quiet.
    pub(super) fn is_last_look(&self, entries: &[Entry], at: usize) -> bool {
        let looks = |it: &Entry| {
            it.thread == self.thread && it.context == entries[at].context && it.guarded().is_some()
        };
        let is_last = |passes| {
            (self.shuts..passes).contains(&at) && !entries[at + 1..passes].iter().any(looks)
        };
        looks(&entries[at]) && self.passes.is_some_and(is_last)
    }
}

pub(super) fn gate(entries: &[Entry]) -> Option<Gate> {
    let called = find(entries, |fact| *fact == Fact::GateCalled)?;
    let thread = entries[called].thread;
    let is_unlock = |at: &usize| entries[*at].thread == thread && entries[*at].rows().is_some();
    let shuts = (called..entries.len()).find(is_unlock)?;
    let returned = find(entries, |fact| *fact == Fact::GateReturned);
    let passes = returned.and_then(|returned| (shuts..returned).rfind(is_unlock));
    let passes =
        passes.or(find(entries, |it| matches!(it, Fact::UnlockTable(rows) if rows.passed)));
    let ends =
        (shuts..entries.len()).find(|&at| entries[at].rows().is_some_and(|it| !it.exiting))?;
    Some(Gate { thread, shuts, passes, by_itself: entries[shuts].rows()?.exiting, ends })
}

fn follow(trial: Trial) -> Verdict {
    let (entries, gate) = (trial.entries, gate(trial.entries));
    let snapshots = || entries.iter().filter_map(Entry::rows);
    let contexts = size(snapshots().flat_map(|rows| &rows.listed).map(|listed| listed.number));
    let works = size(snapshots().map(|rows| rows.pending));
    let sizes = [("Context", contexts), ("Depth", DEPTHS), ("Work", works)];
    // A gate that shuts by itself waits for calls, and not for leases.
    let counts_leases = !gate.as_ref().is_some_and(|gate| gate.by_itself);
    let (mut uses, mut depths, mut working) = (BTreeMap::new(), BTreeMap::new(), 0);
    let mut copied: &[usize] = &[];
    trial.follow(&sizes, &[], 0..entries.len(), |it, at, entry| {
        let t = entry.thread;
        match (&entry.fact, entry.context) {
            (Fact::Lock, None) => {
                let awake = ["asleep", "napping"].map(|rest| is(rest, [t], false));
                if awake.iter().all(|reading| it.agrees(*reading)) {
                    Ok(())
                } else {
                    it.see(&awake)
                }
            }
            (Fact::UnlockTable(rows), _) => {
                let gate = gate.as_ref().filter(|gate| gate.thread == t);
                if let Some(gate) = gate.filter(|gate| gate.shuts == at) {
                    let by_itself = is("by_itself", [t], gate.by_itself);
                    it.see(&[is("step", [t], "Waiting"), is("shut", [], rows.shut), by_itself])?;
                }
                changes(it, rows, (contexts, works), notifies(entries, at))?;
                // The other sleepers are those that the gate has refused.
                let awaits_admissions = |limit| match gate {
                    // A real thread would not come back from an exit.
                    Some(gate) if at >= gate.shuts => !gate.by_itself || at < gate.ends,
                    _ => limit == Duration::MAX && !rows.excused.contains(&t),
                };
                let sleeps = sleep(entries, at).is_some_and(awaits_admissions);
                if gate.is_some_and(|gate| gate.is_waiting(t, at)) {
                    // It has copied the list of excused threads in its last critical section.
                    let is_current = std::mem::replace(&mut copied, &rows.excused) == rows.excused;
                    if sleeps && is_current {
                        it.see(&[is("napping", [t], true)])?;
                    }
                } else if sleeps {
                    it.see(&[is("asleep", [t], true)])?;
                }
                let passes = gate.is_some_and(|gate| gate.passes == Some(at));
                if passes { it.see(&[is("step", [t], "Passed")]) } else { Ok(()) }
            }
            (Fact::Unlock(guarded), Some(context)) => {
                it.compare(&[is("gated", [context], guarded.fate == "Exit")])?;
                let is_quiet = gate.as_ref().is_some_and(|gate| gate.is_last_look(entries, at));
                if is_quiet { it.see(&[is("quiet", [t, context], true)]) } else { Ok(()) }
            }
            (&Fact::Admitted(begins), _) => {
                let depth = nest(depths.entry(t).or_default(), begins);
                if depth > 0 {
                    reach("nested admission");
                }
                it.see(&[is("calling", [t, depth], begins)])
            }
            (&Fact::Drains(begins), _) => it.see(&[is("draining", [t], begins)]),
            (&Fact::Works(begins), _) => {
                it.see(&[is("working", [nest(&mut working, begins)], begins)])
            }
            (fact, Some(context)) => {
                let uses: &mut Vec<Option<usize>> = uses.entry((t, context)).or_default();
                let mut end =
                    |what| uses.iter().rposition(|it| *it == what).map(|at| uses.remove(at));
                match *fact {
                    Fact::Begin(Use::Abandon, _) => {}
                    Fact::Begin(Use::Lease, _) if !counts_leases => {}
                    Fact::Begin(_, slot) => uses.push(Some(slot)),
                    Fact::BeginCallback | Fact::BeginRelease => uses.push(None),
                    Fact::Created(slot) | Fact::End(slot) => drop(end(Some(slot))),
                    Fact::EndCallbackOrRelease => drop(end(None)),
                    _ => return Ok(()),
                }
                it.compare(&[is("using", [t, context], !uses.is_empty())])
            }
            _ => Ok(()),
        }
    })
}

/// Counts a beginning or an end, and returns the position of what begins or ends.
fn nest(count: &mut usize, begins: bool) -> usize {
    *count = if begins { *count + 1 } else { *count - 1 };
    *count - usize::from(begins)
}

/// The code only counts a thread's admissions, and all work. So the latest is taken to be the one that ends.
fn changes(
    it: &mut Follower,
    rows: &Rows,
    (contexts, works): (usize, usize),
    wakes: bool,
) -> Result<(), Refusal> {
    let mut readings = vec![is("shut", [], rows.shut)];
    let is_listed = |context| rows.listed.iter().any(|listed| listed.number == context);
    readings.extend((0..contexts).map(|context| is("listed", [context], is_listed(context))));
    readings.extend((0..works).map(|work| is("counted", [work], work < rows.pending)));
    for thread in 0..it.threads {
        let count = rows.admitted.iter().filter(|it| **it == thread).count();
        let depths = if thread == it.thread { DEPTHS } else { count + 1 };
        readings.extend((0..depths).map(|depth| is("admitted", [thread, depth], depth < count)));
    }
    readings.push(is("ending", [it.thread], rows.ending.contains(&it.thread)));
    readings.extend(rows.excused.iter().map(|thread| is("excused", [*thread], true)));
    let sleepers = (0..it.threads).filter(|thread| it.agrees(is("asleep", [*thread], true)));
    let sleepers: Vec<_> = sleepers.map(|thread| is("asleep", [thread], !wakes)).collect();
    readings.retain(|reading| !it.agrees(*reading));
    readings.into_iter().try_for_each(|reading| it.see(&[&[reading], &sleepers[..]].concat()))
}

const BUGS: &[Bug] = &[
    Bug {
        name: "an admission that is forgotten when one inside it ends",
        doctor: |entries| {
            let is_nested = |rows: &Rows| matches!(rows.admitted[..], [a, b] if a == b);
            let at = entries.iter().position(|entry| entry.rows().is_some_and(is_nested))?;
            let thread = entries[at].thread;
            let Fact::UnlockTable(rows) = &mut entries[at].fact else { return None };
            (rows.admitted[0] == thread).then(|| rows.admitted.clear())
        },
        blocker: Some(("leave", "returned")),
    },
    Bug {
        name: "a gate that overlooks a context",
        doctor: |entries| {
            let Gate { shuts, passes, .. } = gate(entries)?;
            let context = Some(entries[shuts].rows()?.listed.first()?.number);
            let is_look = |it: &mut Entry| it.context == context && it.guarded().is_some();
            entries.extract_if(shuts..passes?, is_look).for_each(drop);
            Some(())
        },
        blocker: Some(("pass", "all_quiet")),
    },
    Bug {
        name: "a callback after the gate",
        doctor: |entries| {
            let passes = gate(entries)?.passes?;
            let context = Some(entries[passes].rows()?.listed.first()?.number);
            insert_after(entries, passes, 0, Fact::BeginCallback);
            entries[passes + 1].context = context;
            Some(())
        },
        blocker: Some(("begin_use", "not_refused")),
    },
    Bug {
        name: "a gate that passes while an ending thread waits for its stream",
        doctor: |entries| {
            let Gate { shuts, passes, .. } = gate(entries).filter(|gate| gate.by_itself)?;
            let ending = *entries[shuts].rows()?.ending.first()?;
            entries[passes?].rows()?.excused.iter().all(|it| *it != ending).then_some(())?;
            entries
                .extract_if(shuts.., |it| it.thread == ending && it.context.is_none())
                .for_each(drop);
            Some(())
        },
        blocker: Some(("pass", "none_ending")),
    },
    Bug {
        name: "an admission that ends and leaves a shutdown asleep",
        doctor: |entries| {
            let is_table = |at: &usize| entries[*at].rows().is_some();
            let sleeps = (0..entries.len())
                .filter(is_table)
                .find(|&at| sleep(entries, at) == Some(Duration::MAX))?;
            let at = (sleeps + 1..entries.len()).find(is_table)?;
            let (before, after) = (entries[sleeps].rows()?, entries[at].rows()?);
            (before.excused.is_empty() && after.admitted.len() < before.admitted.len())
                .then(|| silence(entries, at))
        },
        blocker: Some(("leave", "tells_gate")),
    },
    Bug {
        name: "a gate that waits for an admission which it has put to sleep",
        doctor: |entries| {
            let Gate { thread, shuts, passes, .. } = gate(entries).filter(|gate| gate.by_itself)?;
            let is_own =
                |at: &usize| entries[*at].thread == thread && entries[*at].rows().is_some();
            let mut unlocks = (shuts..passes?).rev().filter(is_own);
            let (looks, copies) = (unlocks.next()?, unlocks.next()?);
            let (rows, copy) = (entries[looks].rows()?, entries[copies].rows()?);
            (rows.excused == copy.excused && rows.admitted.iter().any(|it| *it != thread))
                .then(|| insert_after(entries, looks - 1, thread, Fact::Waits(Duration::ZERO)))
        },
        blocker: Some(("nap", "has_cause")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    // With no lease to wait for first, a shutdown or the gate meets admissions that are still in progress.
    const NO_LEASES: Scenario =
        Scenario { ops: &[(12, Op::Tie), (2, Op::Shutdown), (1, Op::ExitGate)], ..ADMISSIONS };
    let scenarios =
        &[ADMISSIONS, ADMISSIONS, NO_LEASES, NO_LEASES, EXIT_GATE, ALL_AT_EXIT, ENDINGS];
    let situations =
        &["nested admission", "gate drained", "gate timed out", "exit passed", "exit gave up"];
    Tie { spec: "table", follow, scenarios, schedules: 1_400, situations, bugs: BUGS }.check();
}
