//! `dropping.spec`, followed for each pool of one's own in each context.

use super::trace::{Words, about, contexts, insert_after, notifies, silence, sleep, slots};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Use, Word};
use crate::scenarios::{OWN_POOLS, OWN_POOLS_AT_EXIT};
use leasehold_model::control::Guarded;
use leasehold_spec::{Refusal, is};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The number of the pool whose drop goes to sleep at the unlock `at`.
pub(super) fn drop_that_sleeps(entries: &[Entry], at: usize) -> Option<u64> {
    let (thread, guarded) = (entries[at].thread, entries[at].guarded()?);
    let is_queued = guarded.pools.iter().any(|pool| pool.waiter_of(thread).is_some());
    (sleep(entries, at)? == Duration::MAX && !is_queued).then_some(())?;
    let mut returned = BTreeSet::new();
    entries[..at].iter().rev().filter(|it| it.thread == thread).find_map(|it| match it.fact {
        Fact::DroppedPool { number, .. } => returned.replace(number).and(None),
        Fact::DropsPool(number) => (!returned.contains(&number)).then_some(number),
        _ => None,
    })
}

/// The slots of each own pool that a context has known.
fn own_pools(entries: &[Entry], context: usize) -> BTreeMap<u64, BTreeSet<usize>> {
    let mut pools = BTreeMap::<_, BTreeSet<_>>::new();
    for guarded in about(entries, context).filter_map(|at| entries[at].guarded()) {
        for &(number, _) in &guarded.own_pools {
            let own = guarded.pools.iter().filter(|pool| pool.number == number);
            pools.entry(number).or_default().extend(own.flat_map(|it| &it.slots).map(|it| it.word));
        }
    }
    pools
}

fn follow(trial: Trial) -> Verdict {
    let entries = trial.entries;
    let of = |context| own_pools(entries, context).into_iter().map(move |pool| (context, pool));
    let verdicts = contexts(entries).into_iter().flat_map(of).map(|(context, (number, own))| {
        let (mut words, mut is_known) = (Words::default(), false);
        // By thread: the slots whose handles it has ended, and is yet to count.
        let mut to_count = BTreeMap::<usize, Vec<usize>>::new();
        let sizes = [("Slot", slots(entries, context))];
        trial.follow(&sizes, &[], about(entries, context), |it, at, entry| {
            let t = entry.thread;
            match entry.fact {
                Fact::Lock if entry.context.is_some() => it.compare(&[is("asleep", [t], false)]),
                Fact::Word { slot, word, frozen } if own.contains(&slot) => {
                    let was_held = it.agrees(is("word", [slot], "Held"));
                    let frozen = is("frozen", [slot], frozen);
                    match words.change(entry).map(|_| word) {
                        Some(Word::Idle) => it.see(&[is("word", [slot], "Idle"), frozen]),
                        Some(Word::Held(_)) if !was_held => {
                            it.see(&[is("word", [slot], "Held"), frozen])
                        }
                        Some(Word::Ended) => {
                            let is_empty = it.agrees(is("has_handle", [slot], false));
                            let word = if is_empty { "Ended" } else { "Ending" };
                            it.see(&[is("word", [slot], word), frozen])
                        }
                        _ => it.compare(&[frozen]),
                    }
                }
                Fact::Begin(Use::Create, slot) if own.contains(&slot) => {
                    it.see(&[is("has_handle", [slot], true)])
                }
                Fact::End(slot) if own.contains(&slot) && !ends_a_lease(entries, at, slot) => {
                    let is_ending = it.agrees(is("word", [slot], "Ending"));
                    to_count.entry(t).or_default().extend(is_ending.then_some(slot));
                    it.see(&[is("has_handle", [slot], false)])
                }
                Fact::Unlock(ref guarded) => {
                    for slot in to_count.remove(&t).unwrap_or_default() {
                        count(it, slot, notifies(entries, at))?;
                    }
                    is_known |= guarded.own_pools.iter().any(|it| it.0 == number);
                    if is_known {
                        changes(it, guarded, number)?;
                    }
                    if drop_that_sleeps(entries, at) != Some(number) {
                        return Ok(());
                    }
                    it.see(&[is("asleep", [t], true), is("answer", [t], "Waiting")])
                }
                Fact::DroppedPool { number: dropped, is_gone, waits } if dropped == number => {
                    let answer = match (is_gone, waits) {
                        (true, _) => "Gone",
                        (false, true) => "Waited",
                        (false, false) => "DidNotWait",
                    };
                    it.see(&[is("answer", [t], answer)])
                }
                _ => Ok(()),
            }
        })
    });
    verdicts.filter_map(Result::err).min_by_key(|(at, _)| *at).map_or(Ok(()), Err)
}

fn ends_a_lease(entries: &[Entry], at: usize, slot: usize) -> bool {
    let earlier = entries[..at].iter().rev().filter(|it| it.context == entries[at].context);
    let mut uses = earlier.filter(|it| matches!(it.fact, Fact::Begin(_, used) if used == slot));
    uses.next().is_some_and(|it| it.fact == Fact::Begin(Use::Lease, slot))
}

fn count(it: &mut Follower, slot: usize, wakes: bool) -> Result<(), Refusal> {
    let sleepers = (0..it.threads).filter(|thread| it.agrees(is("asleep", [*thread], true)));
    let mut readings = vec![is("word", [slot], "Ended")];
    readings.extend(sleepers.map(|thread| is("asleep", [thread], !wakes)));
    it.see(&readings)
}

/// A context that is finishing its close may leave the table before a drop comes, so it counts as having had that.
fn changes(it: &mut Follower, guarded: &Guarded, number: u64) -> Result<(), Refusal> {
    let is_over = guarded.finisher.is_some() || it.agrees(is("listed", [], false));
    let is_dropped = is_over || !guarded.own_pools.contains(&(number, false));
    let is_listed = !is_over && guarded.own_pools.iter().any(|it| it.0 == number);
    it.compare(&[is("exiting", [], guarded.fate == "Exit")])?;
    it.compare(&[is("dropped", [], is_dropped)])?;
    it.compare(&[is("listed", [], is_listed)])
}

/// The first unlock at which a drop goes to sleep, and the number of its pool.
fn first_sleep(entries: &[Entry]) -> Option<(usize, u64)> {
    (0..entries.len()).find_map(|at| Some((at, drop_that_sleeps(entries, at)?)))
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a pool that is said to be gone during a destroy",
        doctor: |entries| {
            let (at, number) = first_sleep(entries)?;
            let returns = Fact::DroppedPool { number, is_gone: true, waits: true };
            insert_after(entries, at, entries[at].thread, returns);
            Some(())
        },
        blocker: Some(("return", "forgotten")),
    },
    Bug {
        name: "a destroy that leaves a drop asleep",
        doctor: |entries| {
            let (at, number) = first_sleep(entries)?;
            let (thread, context) = (entries[at].thread, entries[at].context);
            let own = own_pools(entries, context?).remove(&number)?;
            let mut asleep = (at + 1..entries.len()).take_while(|&it| entries[it].thread != thread);
            let end = asleep.find(|&it| {
                let is_own = |slot| own.contains(&slot) && !ends_a_lease(entries, it, slot);
                entries[it].context == context
                    && matches!(entries[it].fact, Fact::End(slot) if is_own(slot))
            })?;
            let is_unlock = |it: &Entry| it.thread == entries[end].thread && it.guarded().is_some();
            let unlock = asleep.find(|&it| is_unlock(&entries[it]))?;
            let is_woken = |it: &Entry| {
                it.thread != entries[end].thread && matches!(it.fact, Fact::Notifies(_))
            };
            let has_failed = |it: &Entry| {
                it.thread == entries[end].thread && matches!(it.fact, Fact::Word { .. })
            };
            let counts = !entries[end..unlock].iter().any(has_failed);
            (counts && !entries[at..unlock].iter().any(is_woken)).then(|| silence(entries, unlock))
        },
        blocker: Some(("count", "tells_drop")),
    },
    Bug {
        name: "a handle that comes back to a dropped pool",
        doctor: |entries| {
            let (at, slot) = entries.iter().enumerate().find_map(|(at, entry)| {
                let guarded = entry.guarded()?;
                let mut pools = guarded.pools.iter();
                let dropped = pools.find(|it| guarded.own_pools.contains(&(it.number, true)))?;
                Some((at, dropped.slots.first()?.word))
            })?;
            insert_after(entries, at, 0, Fact::Word { slot, word: Word::Idle, frozen: true });
            Some(())
        },
        blocker: Some(("give_back", "serves")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let scenarios = &[OWN_POOLS, OWN_POOLS_AT_EXIT];
    let situations = &["pool dropped during a close", "destroy in the exit hook"];
    Tie { spec: "dropping", follow, scenarios, schedules: 400, situations, bugs: BUGS }.check();
}
