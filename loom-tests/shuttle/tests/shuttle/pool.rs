//! Checks on the log of a context that has one pool.

use crate::record::{Fact, Log, Terms, Word};
use crate::runner::reach;
use leasehold_model::control::{LaneName, Pool};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A stalled pool adds one handle in this time, once none has come back for twice as long.
const WINDOW: Duration = Duration::from_millis(32);
/// The longest that a lease makes way for a create.
const PAUSE: Duration = Duration::from_millis(8);

/// Each fact, with its time and its thread.
fn timed(log: &Log) -> impl Iterator<Item = (Duration, usize, &Fact)> {
    log.iter().scan(Duration::ZERO, |now, (thread, fact)| {
        if let Fact::Clock(time) = fact {
            *now = *time;
        }
        Some((*now, *thread, fact))
    })
}

/// Tells the writes by which a thread takes or adds a slot.
#[derive(Default)]
pub struct Words(BTreeMap<usize, Word>);

impl Words {
    /// The slot that the thread takes or adds, if it does.
    pub fn taken(&mut self, thread: usize, fact: &Fact) -> Option<usize> {
        let Fact::Word { slot, word, .. } = *fact else { return None };
        (self.0.insert(slot, word) != Some(word) && word == Word::Held(thread)).then_some(slot)
    }
}

/// Progress: those who wait for the same handles are served in the order they came. This does not read the
/// pool's queues. The leases must be on one stream, and none may be nested, timed or have a create fail.
pub fn check_order(log: &Log) {
    let (mut words, mut line) = (Words::default(), Vec::new());
    // Whether each thread that asks has yet to get a slot.
    let mut wants = BTreeMap::new();
    for &(thread, ref fact) in log {
        let place = line.iter().position(|it| *it == thread);
        match fact {
            Fact::Asks(_) => drop(wants.insert(thread, true)),
            Fact::Unlock(_) if wants.get(&thread) == Some(&true) && place.is_none() => {
                line.push(thread);
            }
            _ if words.taken(thread, fact).is_some() => {
                wants.insert(thread, false);
                let Some(place) = place else { continue };
                assert_eq!(place, 0, "broke Progress: one waiter passed another");
                line.remove(0);
                reach(if line.len() >= 7 { "served before seven others" } else { "served" });
            }
            _ => {}
        }
    }
}

/// Progress: no lease sleeps for longer than it agreed to. One that has its slot is making way for a
/// create, which is brief, is never asked of a busy thread, and is only for a library that declares it.
pub fn check_waits(log: &Log) {
    let mut words = Words::default();
    // By thread: its calls in progress, each with the slot that it took last.
    let mut calls: BTreeMap<usize, Vec<(Terms, Option<usize>)>> = BTreeMap::new();
    for &(thread, ref fact) in log {
        let (slot, calls) = (words.taken(thread, fact), calls.entry(thread).or_default());
        match (fact, calls.last_mut()) {
            (Fact::Asks(terms), _) => calls.push((*terms, None)),
            (Fact::Answered, _) => drop(calls.pop()),
            (_, Some((_, taken))) if slot.is_some() => *taken = slot,
            (Fact::Waits(limit), Some((terms, taken))) => {
                assert!(*limit <= terms.patience, "broke Progress: a lease outslept its timeout");
                if taken.is_some_and(|slot| words.0[&slot] == Word::Held(thread)) {
                    assert!(*limit <= PAUSE && !terms.busy, "broke Progress: a wrong pause");
                    assert!(terms.starves, "a lease paused for a create that does not starve");
                    reach("paused");
                } else if terms.busy {
                    reach("waited while holding");
                }
            }
            _ => {}
        }
    }
}

/// An open context that has had a handle goes on having one. Only trims with a floor of one may end handles.
pub fn check_floor(log: &Log) {
    let (mut handles, mut has_ended_one) = (BTreeSet::new(), false);
    for (_, fact) in log {
        match fact {
            Fact::Created(slot) => drop(handles.insert(slot)),
            Fact::Word { slot, word: Word::Ended, .. } => has_ended_one |= handles.remove(slot),
            Fact::Unlock(guarded) if guarded.phase == "Open" && has_ended_one => {
                assert!(!handles.is_empty(), "a trim went below its floor");
            }
            _ => {}
        }
    }
}

/// Bounded: a pool grows past *keep*, or past twice *keep* for a lease that is nested or out of time, only
/// for a thread that holds all its handles, or slowly once none comes back. No create may fail.
pub fn check_growth(log: &Log) {
    let mut words = Words::default();
    let mut calls: BTreeMap<usize, Vec<(Terms, Duration)>> = BTreeMap::new();
    // By slot. The core reads the clock once in a search, so a time within one counts as its start.
    let (mut came_back, mut locked_at) = (BTreeMap::new(), None);
    let (mut pool, mut grew_at): (Option<&Pool>, _) = (None, None);
    for (now, thread, fact) in timed(log) {
        let calls = calls.entry(thread).or_default();
        match (fact, pool) {
            (Fact::Asks(terms), _) => calls.push((*terms, now)),
            (Fact::Answered, _) => drop(calls.pop()),
            (Fact::Lock, _) => locked_at = Some(now),
            (Fact::Unlock(guarded), _) => (pool, locked_at) = (guarded.pools.first(), None),
            (&Fact::Word { slot, word: Word::Idle, .. }, _) if words.0[&slot] != Word::Idle => {
                came_back.insert(slot, locked_at.unwrap_or(now));
            }
            (Fact::Word { slot, .. }, Some(pool)) if !words.0.contains_key(slot) => {
                let (terms, since) = *calls.last().expect("only a lease creates");
                let is_urgent = terms.busy || now - since >= terms.patience;
                if pool.slots.len() < pool.keep {
                    reach("grew to keep");
                } else if is_urgent && pool.slots.len() < pool.cap.unwrap_or(2 * pool.keep) {
                    reach("grew to twice keep");
                } else if words.0.values().all(|word| *word == Word::Held(thread)) {
                    reach("grew for a thread that holds all");
                } else {
                    let usable = pool.slots.iter();
                    let usable =
                        usable.filter(|it| terms.busy || it.lane != Some(LaneName::NESTED));
                    let latest = usable.filter_map(|it| came_back.get(&it.word)).max();
                    let quiet = now - since.max(latest.copied().unwrap_or_default());
                    assert!(quiet >= 2 * WINDOW, "broke Bounded: grew without a stall");
                    let is_slow = grew_at.replace(now).is_none_or(|at| now - at >= WINDOW);
                    assert!(is_slow, "broke Bounded: grew twice in a window");
                    reach("grew after a stall");
                }
            }
            _ => {}
        }
        words.taken(thread, fact);
    }
}
