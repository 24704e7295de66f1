//! Checks on the log of a context that has one pool, and stays open.

use crate::record::{Fact, Log, Terms, Word};
use crate::runner::reach;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long a pool at `keep` goes without serving a lease before it grows.
const STALL: Duration = Duration::from_millis(32);
/// How many handles a stalled pool adds one `STALL` apart.
const SLOW_CREATES: usize = 16;
/// The longest that a lease makes way for a create.
const PAUSE: Duration = Duration::from_millis(10);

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
struct Words(BTreeMap<usize, Word>);

impl Words {
    fn is_take(&mut self, thread: usize, fact: &Fact) -> bool {
        let Fact::Word { slot, word, .. } = *fact else { return false };
        self.0.insert(slot, word) != Some(word) && word == Word::Held(thread)
    }
}

struct Asker {
    thread: usize,
    since: Duration,
    terms: Terms,
}

/// Progress: waiters are served in the order they came, whatever their streams, so none starves.
///
/// A thread joins the line when it first lets go of the lock without a slot. From then on, nobody who
/// came later may take one, by the warm path or the cold, unless the time of one of the two is up. The one
/// exception is a newcomer to a pool with no cap, if it leaves another slot idle.
pub fn check_order(log: &Log) {
    let (mut words, mut asking) = (Words::default(), BTreeMap::new());
    let mut line: Vec<Asker> = Vec::new();
    // Those who were passed under a cap, and so must have given up.
    let mut passed = BTreeSet::new();
    for (now, thread, fact) in timed(log) {
        let place = line.iter().position(|it| it.thread == thread);
        match *fact {
            Fact::Asks(terms) => drop(asking.insert(thread, Asker { thread, since: now, terms })),
            Fact::Unlock(_) => {
                line.extend(asking.remove(&thread).filter(|it| !it.terms.patience.is_zero()));
            }
            Fact::Answered => {
                if let Some(place) = place {
                    reach(if place > 0 { "left from behind" } else { "left from the front" });
                    line.remove(place);
                }
                asking.remove(&thread);
                passed.remove(&thread);
            }
            _ if words.is_take(thread, fact) => {
                assert!(!passed.contains(&thread), "broke Progress: a waiter was overtaken");
                let ahead = place.unwrap_or(line.len());
                let taker = place.map(|place| line.remove(place)).or(asking.remove(&thread));
                let Some(taker) = taker else { continue };
                if ahead > 0 && now - taker.since >= taker.terms.passes_after {
                    reach("passed the queue");
                    continue;
                }
                let leaves_one = words.0.values().any(|word| *word == Word::Idle);
                if ahead > 0 && place.is_none() && !taker.terms.capped && leaves_one {
                    reach("took a spare handle");
                    continue;
                }
                for other in line.drain(..ahead) {
                    let is_late = now - other.since >= other.terms.patience;
                    assert!(is_late, "broke Progress: a waiter was overtaken");
                    passed.insert(other.thread);
                }
                if place.is_some() {
                    reach(if line.len() >= 7 { "served before seven others" } else { "served" });
                }
            }
            _ => {}
        }
    }
}

/// Progress: while anyone waits, a warm-up takes no idle handle, and leaves a place under the `cap`
/// for each waiter. Threads must not nest calls, so that a take outside a lease is a warm-up's.
pub fn check_warm_ups(log: &Log, cap: usize) {
    let (mut words, mut asking, mut waiting) = (Words::default(), BTreeSet::new(), BTreeSet::new());
    for &(thread, ref fact) in log {
        let slots = words.0.len();
        match fact {
            Fact::Asks(_) => drop(asking.insert(thread)),
            // One that sleeps with a slot is making way for a create, and is not in the queue.
            Fact::Waits(_) if words.0.values().any(|word| *word == Word::Held(thread)) => {}
            Fact::Waits(_) if asking.contains(&thread) => drop(waiting.insert(thread)),
            Fact::Answered => drop((asking.remove(&thread), waiting.remove(&thread))),
            _ if !words.is_take(thread, fact) => {}
            _ if asking.contains(&thread) => drop(waiting.remove(&thread)),
            _ if !waiting.is_empty() => {
                let handles = words.0.values().filter(|word| **word != Word::Ended).count();
                let is_fair = words.0.len() > slots && handles + waiting.len() <= cap;
                assert!(is_fair, "broke Progress: a warm-up overtook a waiter");
                reach("warmed up beside a waiter");
            }
            _ => {}
        }
    }
}

/// Progress: no lease sleeps for longer than it agreed to. One that has its slot is making way for a
/// create, which is brief, and is never asked of a busy thread.
pub fn check_waits(log: &Log) {
    let mut words = Words::default();
    // By thread: its calls in progress, each with the slot that it took last.
    let mut calls: BTreeMap<usize, Vec<(Terms, Option<usize>)>> = BTreeMap::new();
    for &(thread, ref fact) in log {
        let (is_take, calls) = (words.is_take(thread, fact), calls.entry(thread).or_default());
        match (fact, calls.last_mut()) {
            (Fact::Asks(terms), _) => calls.push((*terms, None)),
            (Fact::Answered, _) => drop(calls.pop()),
            (Fact::Word { slot, .. }, Some((_, taken))) if is_take => *taken = Some(*slot),
            (Fact::Waits(limit), Some((terms, taken))) => {
                assert!(*limit <= terms.patience, "broke Progress: a lease outslept its timeout");
                if taken.is_some_and(|slot| words.0[&slot] == Word::Held(thread)) {
                    assert!(*limit <= PAUSE && !terms.busy, "broke Progress: a wrong pause");
                    reach("paused");
                } else if terms.busy {
                    reach("waited while holding");
                }
            }
            _ => {}
        }
    }
}

/// Bounded: for patient leases, a pool grows past `keep` only when it has stalled, and slowly at first.
pub fn check_stalls(log: &Log, keep: usize) {
    let (mut words, mut since, mut creates) = (Words::default(), Duration::ZERO, 0);
    for (now, thread, fact) in timed(log) {
        let handles = words.0.len();
        if !words.is_take(thread, fact) {
            continue;
        }
        if words.0.len() == handles {
            (since, creates) = (now, 0);
        } else if handles >= keep {
            let early = now - since < STALL;
            assert!(!early || creates >= SLOW_CREATES, "broke Bounded: grew without a stall");
            reach(if early { "grew faster in a long stall" } else { "grew after a stall" });
            (since, creates) = (now, creates + 1);
        }
    }
}

/// Bounded: a pool that has `keep` handles adds one only at a moment when all are in use.
///
/// The peak number of leases rarely shows a miscount in a crowd, where it is high anyway.
pub fn check_growth(log: &Log, keep: usize) {
    let mut words = Vec::new();
    for (_, fact) in log {
        let Fact::Word { slot, word, .. } = *fact else { continue };
        if slot < words.len() {
            words[slot] = word;
            continue;
        }
        if words.len() >= keep.max(1) {
            assert!(!words.contains(&Word::Idle), "broke Bounded: created beside an idle handle");
            reach("grew past keep");
        }
        words.push(word);
    }
}
