//! `queue.spec`, followed once for each lane that ever has a waiter.

use super::pools::{Story, calls, stories};
use super::trace::{MINUTE, Words, notified, sleep, unlock_after};
use super::{Follower, Tie, Trial, Verdict};
use crate::record::{Call, Entry, Fact, OWNED, Word};
use crate::scenarios::*;
use crate::user::Op;
use crate::world::{Memory, PolicyKind, Scenario};
use leasehold_model::control::{LaneName, NAP, Pool, Signal, Slot};
use leasehold_spec::{Reading, Refusal, is};
use std::collections::BTreeSet;
use std::time::Duration;

mod bugs;

/// A waiter that has been first for this long is overdue, as Progress says. The core may hand off sooner.
const OVERDUE: Duration = Duration::from_millis(2);

fn follow(trial: Trial) -> Verdict {
    let (entries, calls) = (trial.entries, calls(trial.entries));
    stories(entries).iter().try_for_each(|story| {
        let (mut names, mut waiters) = (BTreeSet::new(), Vec::new());
        let pools = story.indices.iter().filter_map(|&at| story.at(entries[at].guarded()?));
        for (lane, waiter) in pools.flat_map(Pool::waiters) {
            names.insert(lane.name);
            if !waiters.contains(&waiter.signal) {
                waiters.push(waiter.signal);
            }
        }
        let empty = &Pool { slots: Vec::new(), lanes: Vec::new(), ..story.pool.clone() };
        let sizes = [("Waiter", waiters.len()), ("Slot", story.slots())];
        let verdicts = names.into_iter().map(|name| {
            let (waiters, words, first_since) = (&waiters[..], Words::default(), Duration::ZERO);
            let (before, after) = (empty, empty);
            let mut lane = Lane {
                entries,
                story,
                name,
                waiters,
                words,
                before,
                after,
                first_since,
                arrivals: Vec::new(),
            };
            trial.follow(&sizes, &[], story.indices.iter().copied(), |it, at, entry| {
                // The spec's steps are taken by waiters, and each step that needs one names it.
                it.thread = 0;
                match entry.fact {
                    Fact::Lock => {
                        lane.after = story.at(unlock_after(entries, at).1).unwrap_or(empty);
                        lane.lock(it, at, calls[at])
                    }
                    Fact::Word { frozen, slot, .. } => lane.word(it, at, slot, frozen),
                    _ => lane.unlock(it, at),
                }
            })
        });
        verdicts.filter_map(Result::err).min_by_key(|(at, _)| *at).map_or(Ok(()), Err)
    })
}

/// Splits each critical section into steps. Wake-ups come first, and then a waiter that leaves, the writes
/// to words, the changes of lanes, and a waiter that joins or sleeps.
struct Lane<'a> {
    entries: &'a [Entry],
    story: &'a Story<'a>,
    name: LaneName,
    /// The spec knows a waiter by its position here.
    waiters: &'a [Signal],
    words: Words,
    /// The pool at the last unlock, and at the next one if the lock is held.
    before: &'a Pool,
    after: &'a Pool,
    /// Since when the first waiter has been first, at the latest.
    first_since: Duration,
    /// By waiter: when it arrived, at the latest.
    arrivals: Vec<Duration>,
}

impl Lane<'_> {
    fn number(&self, waiter: Signal) -> usize {
        self.waiters.iter().position(|it| *it == waiter).expect("a waiter of this pool")
    }

    fn place(&self, pool: &Pool, waiter: Signal) -> Option<&'static str> {
        let (lane, _) = pool.waiters().find(|(_, it)| it.signal == waiter)?;
        Some(if lane.name == self.name { "Here" } else { "Elsewhere" })
    }

    fn head(&self, pool: &Pool) -> Option<Signal> {
        pool.waiters().find(|(lane, _)| lane.name == self.name).map(|(_, first)| first.signal)
    }

    fn owner(&self, slot: &Slot) -> Reading {
        let owner = match slot.lane {
            _ if self.name == LaneName::NESTED => "Ours",
            Some(lane) if lane == self.name => "Ours",
            Some(LaneName::NESTED) => "Nested",
            Some(_) => "Theirs",
            None => self.free(),
        };
        is("owner", [self.story.slot(slot.word)], owner)
    }

    /// Every handle serves the queue of nested leases, so a stall means nothing there.
    fn stalled(&self) -> Reading {
        let own = self.after.lanes.iter().find(|it| it.name == self.name);
        is("stalled", [], self.name != LaneName::NESTED && own.is_some_and(|it| it.is_stalled))
    }

    /// What is read as a waiter joins or leaves a queue. The step is that waiter's.
    fn moves(&self, it: &mut Follower, waiter: Signal, place: &'static str) -> Vec<Reading> {
        it.thread = self.number(waiter);
        let (mut readings, head) = (vec![is("place", [it.thread], place)], self.head(self.after));
        readings.extend(head.map(|head| is("head", [], self.number(head))));
        readings.extend((head != self.head(self.before)).then(|| is("overdue", [], false)));
        readings
    }

    fn wake(&self, it: &mut Follower, waiter: Signal) -> Result<(), Refusal> {
        it.thread = self.number(waiter);
        it.compare(&[is("rest", [it.thread], "Awake")])
    }

    fn lock(&mut self, it: &mut Follower, at: usize, call: Option<Call>) -> Result<(), Refusal> {
        let (end, guarded) = unlock_after(self.entries, at);
        let own = self.before.waiter_of(self.entries[at].thread).map(|(_, waiter)| waiter.signal);
        let woken = notified(self.entries, end).into_iter().chain(own);
        woken.filter(|it| self.waiters.contains(it)).try_for_each(|woken| self.wake(it, woken))?;

        let is_overdue = self.first_since + OVERDUE <= self.entries[at].time;
        if is_overdue && self.head(self.before).is_some() && it.agrees(is("overdue", [], false)) {
            let naps = |waiter: &usize| it.agrees(is("rest", [*waiter], "Napping"));
            let mut readings = vec![is("overdue", [], true)];
            readings.extend((0..self.waiters.len()).filter(naps).map(|w| is("rest", [w], "Awake")));
            it.see(&readings)?;
        }
        for waiter in 0..self.arrivals.partition_point(|&it| it + MINUTE <= self.entries[at].time) {
            it.thread = waiter;
            it.compare(&[is("old", [waiter], true)])?;
        }
        let number = self.story.pool.number;
        if guarded.phase != "Open" || (number != 0 && !guarded.own_pools.contains(&(number, false)))
        {
            return self.dismiss(it);
        }
        let is_heir = |own| self.before.slots.iter().any(|slot| slot.promised == Some(own));
        let Some(own) = own.filter(|&own| self.place(self.after, own).is_none() && !is_heir(own))
        else {
            return Ok(());
        };
        let is_late =
            call.and_then(|it| it.late_from).is_some_and(|it| it <= self.entries[end].time);
        let is_behind =
            self.place(self.before, own) == Some("Here") && self.head(self.before) != Some(own);
        let place = if is_late && is_behind {
            "TimedOut"
        } else if self.after.slots.iter().any(|slot| self.before.slot(slot.word).is_none()) {
            "Creating"
        } else {
            "Gone"
        };
        let readings = self.moves(it, own, place);
        it.see(&readings)
    }

    fn dismiss(&self, it: &mut Follower) -> Result<(), Refusal> {
        let waiters = self.before.waiters().map(|(_, waiter)| self.number(waiter.signal));
        let mut readings: Vec<_> = waiters.map(|waiter| is("place", [waiter], "Gone")).collect();
        if readings.is_empty() {
            return Ok(());
        }
        readings.extend(self.before.slots.iter().filter_map(|slot| self.promise(slot, false)));
        readings.push(is("overdue", [], false));
        it.see(&readings)
    }

    fn promise(&self, slot: &Slot, holds: bool) -> Option<Reading> {
        Some(is("promise", [self.story.slot(slot.word), self.number(slot.promised?)], holds))
    }

    fn word(
        &mut self,
        it: &mut Follower,
        at: usize,
        word: usize,
        frozen: bool,
    ) -> Result<(), Refusal> {
        let (entry, slot) = (&self.entries[at], self.story.slot(word));
        let (was_frozen, was_live) = (it.agrees(is("frozen", [slot], true)), is_live(it, slot));
        let is_counted = self.after.slot(word).is_some_and(|it| it.lane != Some(LaneName::OWNED));
        let (old, new) = match self.words.change(entry) {
            Some((_, _, Word::Held(OWNED))) => return self.remove(it, slot, "Aside"),
            None | Some((_, Some(Word::Held(_)), Word::Held(_))) if was_live => {
                return it.compare(&[is("frozen", [slot], frozen)]);
            }
            Some((_, old, new)) if was_live || is_counted => (old, new),
            _ => return Ok(()),
        };
        let comes_to_nothing = it.agrees(is("fails", [slot], true));
        let mut readings = match (old, new) {
            (Some(Word::Held(_)), Word::Ended) if !comes_to_nothing => {
                return self.remove(it, slot, "Aside");
            }
            (_, Word::Ended) => return self.remove(it, slot, "Absent"),
            (_, Word::Idle) if was_frozen && self.after.aside.contains(&word) => {
                return self.remove(it, slot, "Aside");
            }
            (_, Word::Idle) => vec![is("word", [slot], "Idle"), is("frozen", [slot], frozen)],
            (_, Word::Held(_)) => vec![is("word", [slot], "Held"), is("frozen", [slot], frozen)],
        };
        if old.is_none() {
            let is_made =
                |it: &Entry| it.context == entry.context && it.fact == Fact::Created(word);
            readings.push(is("fails", [slot], !self.entries[at..].iter().any(is_made)));
        } else if new == Word::Idle && !was_live {
            // An owned lease ends, and its handle has no lane.
            it.see(&[
                is("word", [slot], "Held"),
                is("frozen", [slot], true),
                is("owner", [slot], self.free()),
            ])?;
        }
        // `protocol.spec` shows that a word which is frozen, or new, changes only under the lock.
        if let Some(noted) = self.after.slot(word).filter(|_| was_frozen || !was_live) {
            if new == Word::Idle {
                readings.push(self.stalled());
                readings.extend(self.promise(noted, true));
            } else {
                readings.push(self.owner(noted));
            }
            if let Some(kept) = self.before.slot(word)
                && let Some(heir) = kept.promised.filter(|heir| heir.maker == entry.thread)
            {
                readings.extend(self.promise(kept, false));
                readings.extend(self.moves(it, heir, "Gone"));
            }
        }
        it.see(&readings)
    }

    /// Whose a handle with no lane is.
    fn free(&self) -> &'static str {
        if self.name == LaneName::NESTED { "Ours" } else { "Free" }
    }

    /// If that leaves only handles for nested leases, the pool frees those at once.
    fn remove(&self, it: &mut Follower, slot: usize, word: &'static str) -> Result<(), Refusal> {
        let (frozen, fails) = (is("frozen", [slot], false), is("fails", [slot], false));
        it.see(&[is("word", [slot], word), frozen, fails, is("owner", [slot], "Ours")])?;
        let live: Vec<_> = (0..self.story.slots()).filter(|slot| is_live(it, *slot)).collect();
        if live.is_empty() || !live.iter().all(|slot| it.agrees(is("owner", [*slot], "Nested"))) {
            return Ok(());
        }
        it.see(&Vec::from_iter(live.iter().map(|slot| is("owner", [*slot], "Free"))))
    }

    fn unlock(&mut self, it: &mut Follower, at: usize) -> Result<(), Refusal> {
        for slot in self.after.aside.iter().map(|word| self.story.slot(*word)) {
            if is_live(it, slot) {
                self.remove(it, slot, "Aside")?;
            }
        }
        let own = self.after.waiter_of(self.entries[at].thread).map(|(_, waiter)| *waiter);
        let counted = || self.after.slots.iter().filter(|it| it.lane != Some(LaneName::OWNED));
        counted().try_for_each(|slot| it.compare(&[self.owner(slot)]))?;
        let all_are_owned = counted().next().is_none() && !self.after.slots.is_empty();
        it.compare(&[self.stalled()])?;
        if let Some(own) =
            own.map(|it| it.signal).filter(|it| self.place(self.before, *it).is_none())
        {
            let readings = self.moves(it, own, self.place(self.after, own).expect("it waits"));
            it.see(&readings)?;
            if self.number(own) == self.arrivals.len() {
                self.arrivals.push(self.entries[at].time);
            }
        }
        self.check_unchanged(it)?;
        if self.head(self.before) != self.head(self.after) {
            self.first_since = self.entries[at].time;
        }
        self.before = self.after;

        // With a cap that is full of owned leases, a waiter has only its timer, and counts as awake.
        let Some(own) = own.filter(|_| !all_are_owned) else { return Ok(()) };
        it.thread = self.number(own.signal);
        match sleep(self.entries, at) {
            Some(limit) if limit < NAP && !own.is_asleep => {
                let is_here = self.place(self.after, own.signal) == Some("Here");
                if is_here { it.see(&[is("rest", [it.thread], "Napping")]) } else { Ok(()) }
            }
            None if !own.is_asleep => Ok(()),
            _ => it.see(&[is("rest", [it.thread], "Asleep")]),
        }
    }

    /// Refuses any change to the queues or the promises that the steps so far do not explain.
    fn check_unchanged(&self, it: &Follower) -> Result<(), Refusal> {
        let (mut readings, mut gone) = (Vec::new(), Vec::new());
        for (_, waiter) in self.before.waiters().chain(self.after.waiters()) {
            let place = |pool| {
                Some(is("place", [self.number(waiter.signal)], self.place(pool, waiter.signal)?))
            };
            match place(self.after) {
                Some(reading) => readings.push(reading),
                None => gone.extend(place(self.before)),
            }
        }
        readings.extend(self.head(self.after).map(|head| is("head", [], self.number(head))));
        readings.extend(self.after.slots.iter().filter_map(|slot| self.promise(slot, true)));
        let is_kept =
            |old: &&Slot| self.after.slot(old.word).is_some_and(|it| it.promised == old.promised);
        gone.extend(
            self.before
                .slots
                .iter()
                .filter(|it| !is_kept(it))
                .filter_map(|it| self.promise(it, true)),
        );
        readings.retain(|reading| !it.agrees(*reading));
        readings.extend(gone.into_iter().filter(|reading| it.agrees(*reading)));
        if readings.is_empty() { Ok(()) } else { Err(Refusal { readings, blocked: Vec::new() }) }
    }
}

fn is_live(it: &Follower, slot: usize) -> bool {
    ["Idle", "Held"].iter().any(|word| it.agrees(is("word", [slot], *word)))
}

#[test]
fn the_code_follows_the_spec() {
    const SCARCE: Scenario = Scenario { memory: Memory::Scarce, ..CROWDED };
    // A trim or a failed create can leave only the handles that were made for nested leases.
    const NESTED: Scenario = Scenario {
        policies: &[PolicyKind::Pooled { keep: 1 }],
        ops: &[(3, Op::Lease), (1, Op::Trim)],
        ..WAITERS
    };
    let scenarios = &[
        WAITERS,
        LANES,
        LANES,
        STALLS,
        NESTED,
        TIMEOUTS,
        SLOW_CREATES,
        CROWDED,
        SCARCE,
        FULL_DEVICE,
        CLOSE,
        CAPS,
        TICKETS,
        OWN_POOLS,
    ];
    let situations = &["timed out", "timed out while holding", "no room", "hook"];
    Tie { spec: "queue", follow, scenarios, schedules: 2_100, situations, bugs: bugs::BUGS }
        .check();
}
