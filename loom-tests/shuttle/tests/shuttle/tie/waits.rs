//! `waits.spec`, followed through the whole trace.

use super::ops::ADMISSIONS;
use super::trace::{
    Words, find, has_tickets, insert_after, misreport, never_notify, notified, notifies, size,
    sleep,
};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, OWNED, Use, Word};
use crate::scenarios::*;
use leasehold_model::control::{Guarded, LaneName, PoolName};
use leasehold_spec::{Refusal, is};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The threads in each queue of a context that has any, from the first.
type Queues = BTreeMap<(usize, PoolName, LaneName), Vec<usize>>;

fn queues(context: usize, guarded: &Guarded) -> Queues {
    let mut queues = Queues::new();
    for pool in &guarded.pools {
        for (lane, waiter) in pool.waiters() {
            queues.entry((context, pool.name, lane.name)).or_default().push(waiter.signal.maker);
        }
    }
    queues
}

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let table = size(entries.iter().filter_map(|entry| entry.context));
    let all = entries.iter().filter_map(|entry| Some(queues(entry.context?, entry.guarded()?)));
    let names = Vec::from_iter(BTreeSet::from_iter(all.flat_map(Queues::into_keys)));
    let for_nested =
        |(at, name): (usize, &(_, _, _))| is("for_nested", [at], name.2 == LaneName::NESTED);
    let constants: Vec<_> = names.iter().enumerate().map(for_nested).collect();
    let sizes = [("Place", table + 1), ("Queue", names.len().max(1))];
    let (mut words, mut latest) = (Words::default(), BTreeMap::<usize, &Guarded>::new());
    let (mut is_exiting, mut leaving) = (false, BTreeMap::new());
    trial.follow(&sizes, &constants, 0..entries.len(), |it, at, entry| {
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
            // Nobody waits for this thread to end a lease that another is going to end.
            (&Fact::Kept(slot), Some(context)) => {
                let Some(until) = passed_on(entries, at, slot) else { return Ok(()) };
                leaving.insert((context, slot), until);
                let fact = Fact::Word { slot, word: Word::Held(OWNED), frozen: true };
                words.change(&Entry { fact, ..entry.clone() });
                let is_busy = is_busy(t, &words, context, latest.get(&context).copied());
                it.compare(&[is("busy", [t, context], is_busy)])
            }
            (&Fact::Word { slot, .. }, Some(context))
                if leaving.get(&(context, slot)) > Some(&at) =>
            {
                Ok(())
            }
            (Fact::Word { .. } | Fact::Unlock(_), Some(context)) => {
                words.change(entry);
                let Some(guarded) = entry.guarded() else {
                    // A waiter that takes a slot has left its queue, but that shows only at the unlock.
                    if !it.agrees(is("queued", [t], false)) {
                        return Ok(());
                    }
                    let is_busy = is_busy(t, &words, context, latest.get(&context).copied());
                    return it.compare(&[is("busy", [t, context], is_busy)]);
                };
                let before = latest.insert(context, guarded).map(|it| queues(context, it));
                let (before, after) = (before.unwrap_or_default(), queues(context, guarded));
                for signal in notified(entries, at) {
                    if before.values().flatten().any(|it| *it == signal.maker) {
                        it.thread = signal.maker;
                        it.compare(&[is("wait", [it.thread], "Awake")])?;
                    }
                }
                let number = |name| names.binary_search(name).expect("a queue of this trace");
                for (name, old) in &before {
                    leave(it, number(name), old, after.get(name).map_or(&[], Vec::as_slice))?;
                }
                it.thread = t;
                it.compare(&[is(
                    "busy",
                    [t, context],
                    is_busy(t, &words, context, Some(guarded)),
                )])?;
                let own = after.iter().find(|(_, queue)| queue.contains(&t));
                if let Some((name, queue)) = own {
                    let head = is("head", [number(name)], queue[0]);
                    it.compare(&[is("queued", [t], true), is("queue", [t], number(name)), head])?;
                }
                wait(
                    it,
                    sleep(entries, at),
                    if own.is_some() { "ForItsTurn" } else { "ForBusyThreads" },
                )
            }
            _ => Ok(()),
        }
    })
}

/// The entry at which the lease that is kept at `at` gets another holder, if it does.
fn passed_on(entries: &[Entry], at: usize, kept: usize) -> Option<usize> {
    let mut later = (at..entries.len()).filter(|&it| entries[it].context == entries[at].context);
    later.find_map(|it| match entries[it].fact {
        Fact::Word { slot, word, .. } if slot == kept && word != Word::Held(entries[at].thread) => {
            Some(matches!(word, Word::Held(_)).then_some(it))
        }
        _ => None,
    })?
}

fn is_busy(thread: usize, words: &Words, context: usize, guarded: Option<&Guarded>) -> bool {
    let works = |it: &Guarded| it.ending.contains(&thread) || it.finisher == Some(thread);
    words.holds(thread, context) || guarded.is_some_and(works)
}

/// Has the threads that are no longer in a queue leave it, from the back.
fn leave(it: &mut Follower, queue: usize, old: &[usize], new: &[usize]) -> Result<(), Refusal> {
    for &thread in old.iter().rev().filter(|thread| !new.contains(thread)) {
        it.thread = thread;
        // A close dismisses a waiter that naps, and does not wake it.
        if it.agrees(is("wait", [thread], "Limited")) {
            it.see(&[is("wait", [thread], "Awake")])?;
        }
        let mut readings = vec![is("queued", [thread], false)];
        readings.extend(new.first().map(|&head| is("head", [queue], head)));
        it.see(&readings)?;
    }
    Ok(())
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
    Bug {
        name: "a first waiter that sleeps with no timer",
        doctor: |entries| {
            let at = (0..entries.len()).find(|&at| {
                let is_first = |queue: &Vec<usize>| queue[0] == entries[at].thread;
                let queues = entries[at].guarded().map(|it| queues(0, it));
                queues.is_some_and(|it| it.values().any(is_first)) && sleep(entries, at).is_some()
            })?;
            insert_after(entries, at - 1, entries[at].thread, Fact::Waits(Duration::MAX));
            Some(())
        },
        blocker: Some(("wait_for_its_turn", "behind")),
    },
    Bug {
        name: "a second waiter that is never woken",
        doctor: |entries| {
            let (at, waiter) = (0..entries.len()).find_map(|at| {
                let mut pools = entries[at].guarded()?.pools.iter();
                let (_, waiter) = pools.find_map(|pool| pool.waiter_of(entries[at].thread))?;
                (sleep(entries, at)? == Duration::MAX).then_some((at, waiter.signal))
            })?;
            let next = entries[at + 1..].iter().find(|it| it.thread == waiter.maker)?;
            let wakes = [Fact::Notifies(waiter), Fact::NotifiesUnlocked(waiter)];
            let mut asleep = entries[at..].iter().take_while(|it| !std::ptr::eq(*it, next));
            asleep.find(|it| wakes.contains(&it.fact))?;
            never_notify(entries, at, waiter);
            Some(())
        },
        blocker: None,
    },
    Bug {
        name: "a nested lease in the queue of other leases",
        doctor: |entries| {
            (!has_tickets(entries)).then_some(())?;
            let mut words = Words::default();
            let at = (0..entries.len()).find(|&at| {
                let entry = &entries[at];
                words.change(entry);
                let holds = entry.context.is_some_and(|it| words.holds(entry.thread, it));
                let waits =
                    |it: &Guarded| it.pools.iter().any(|it| it.waiter_of(entry.thread).is_some());
                holds && entry.guarded().is_some_and(waits)
            })?;
            misreport(&mut entries[at..=at], |guarded, thread| {
                let pool = guarded.pools.iter_mut().find(|it| it.waiter_of(thread).is_some())?;
                let nested = pool.lanes.iter().position(|it| it.name == LaneName::NESTED)?;
                let other = pool.lanes.iter().position(|it| it.name != LaneName::NESTED)?;
                let waiter = pool.lanes[nested].queue.pop_if(|it| it.signal.maker == thread)?;
                pool.lanes[other].queue.push(waiter);
                Some(())
            })
        },
        blocker: Some(("join", "own_queue")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let scenarios = &[
        ADMISSIONS,
        ADMISSIONS,
        ADMISSIONS,
        CLOSE,
        SHUTDOWN,
        TIMEOUTS,
        FULL_DEVICE,
        LANES,
        OWN_POOLS,
        TICKETS,
    ];
    let situations =
        &["WouldDeadlock", "re-entered", "hook re-entered", "WouldDeadlock after a minute"];
    Tie { spec: "waits", follow, scenarios, schedules: 700, situations, bugs: BUGS }.check();
}
