//! `waits.spec`, followed through the whole trace.

use super::ops::ADMISSIONS;
use super::trace::{Words, find, insert_after, notifies, size, sleep};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Use};
use crate::scenarios::*;
use leasehold_model::control::Guarded;
use leasehold_spec::{Refusal, is};
use std::collections::BTreeMap;
use std::time::Duration;

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let table = size(entries.iter().filter_map(|entry| entry.context));
    let (mut words, mut latest) = (Words::default(), BTreeMap::<usize, &Guarded>::new());
    let mut is_exiting = false;
    trial.follow(&[("Place", table + 1)], &[], 0..entries.len(), |it, at, entry| {
        let t = entry.thread;
        match (&entry.fact, entry.context) {
            (Fact::Lock, _) => it.compare(&[is("wait", [t], "Awake")]),
            (Fact::UnlockTable(rows), _) => {
                it.compare(&[is("busy", [t, table], rows.admitted.contains(&t))])?;
                if std::mem::replace(&mut is_exiting, rows.exiting) != rows.exiting {
                    let sleeps = |u: &usize| it.agrees(is("wait", [*u], "ForTheGate"));
                    let after = if notifies(entries, at) { "Awake" } else { "ForTheGate" };
                    let mut readings = vec![is("exiting", [t], rows.exiting)];
                    readings.extend((0..it.threads).filter(sleeps).map(|u| is("wait", [u], after)));
                    it.see(&readings)?;
                }
                let is_refused = rows.exiting && rows.excused.contains(&t);
                wait(
                    it,
                    sleep(entries, at),
                    if is_refused { "ForTheGate" } else { "ForBusyThreads" },
                )
            }
            (Fact::Word { .. } | Fact::Unlock(_), Some(context)) => {
                words.change(entry);
                latest.extend(entry.guarded().map(|guarded| (context, guarded)));
                let works = |it: &&Guarded| it.ending.contains(&t) || it.finisher == Some(t);
                let is_busy = words.holds(t, context) || latest.get(&context).is_some_and(works);
                it.compare(&[is("busy", [t, context], is_busy)])?;
                wait(it, entry.guarded().and_then(|_| sleep(entries, at)), "ForBusyThreads")
            }
            _ => Ok(()),
        }
    })
}

fn wait(it: &mut Follower, limit: Option<Duration>, endless: &'static str) -> Result<(), Refusal> {
    let Some(limit) = limit else { return Ok(()) };
    it.see(&[is("wait", [it.thread], if limit == Duration::MAX { endless } else { "Limited" })])
}

/// Has a thread that has just done `fact` lock a context, and wait there with no limit.
fn wait_after(entries: &mut Vec<Entry>, fact: fn(&Fact) -> bool) -> Option<()> {
    let at = find(entries, fact)?;
    let unlock = entries[..at].iter().rfind(|entry| entry.guarded().is_some())?.clone();
    let thread = entries[at].thread;
    entries.insert(at + 1, Entry { thread, ..unlock });
    insert_after(entries, at, thread, Fact::Waits(Duration::MAX));
    Some(())
}

const BUGS: &[Bug] = &[
    Bug {
        name: "an endless wait during a lease",
        doctor: |entries| wait_after(entries, |it| matches!(it, Fact::Begin(Use::Lease, _))),
        blocker: Some(("wait_for_busy_threads", "not_busy")),
    },
    Bug {
        name: "an endless wait inside an admission",
        doctor: |entries| wait_after(entries, |it| *it == Fact::Admitted(true)),
        blocker: Some(("wait_for_busy_threads", "not_busy")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let scenarios = &[ADMISSIONS, ADMISSIONS, ADMISSIONS, CLOSE, SHUTDOWN, TIMEOUTS, FULL_DEVICE];
    let situations = &["WouldDeadlock", "re-entered", "hook re-entered"];
    Tie { spec: "waits", follow, scenarios, schedules: 700, situations, bugs: BUGS }.check();
}
