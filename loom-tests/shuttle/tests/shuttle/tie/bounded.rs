//! `bounded.spec`, followed in each pool.

use super::pools::{Story, askers, stories};
use super::trace::{find, unlock_after};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Word};
use crate::scenarios::*;
use leasehold_model::control::Guarded;
use leasehold_spec::{Reading, Refusal, is};
use std::time::Duration;

const STALL: Duration = Duration::from_millis(32);

fn follow(trial: Trial) -> Verdict {
    let (entries, askers) = (trial.entries, askers(trial.entries));
    let one_stream =
        find(entries, |it| matches!(it, Fact::Calls(call) if !call.one_stream)).is_none();
    stories(entries).iter().try_for_each(|story| {
        let constants = [
            is("keep", [], story.pool.keep),
            is("capped", [], story.pool.cap.is_some()),
            is("cap", [], story.pool.cap.unwrap_or(0)),
            is("one_stream", [], one_stream),
        ];
        let slots = vec![Slot::default(); story.slots()];
        let mut pool = Pool { entries, story, slots, first: None, dry_since: None };
        trial.follow(&[], &constants, story.indices.iter().copied(), |it, at, entry| {
            match entry.fact {
                Fact::Lock => pool.lock(it, at, askers[at]),
                Fact::Word { slot, word, frozen } => {
                    let slot = story.slot(slot);
                    if pool.slots[slot].count.is_none() && word != Word::Ended {
                        pool.note_drought(it, entry.time)?;
                    }
                    pool.word(it, slot, word, frozen)
                }
                _ => pool.unlock(it, at),
            }
        })
    })
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Slot {
    /// The count that it is in, if it is live.
    count: Option<&'static str>,
    warmed: bool,
    seen: bool,
}

struct Pool<'a> {
    entries: &'a [Entry],
    story: &'a Story<'a>,
    slots: Vec<Slot>,
    /// The first waiter, as of the last unlock.
    first: Option<usize>,
    dry_since: Option<Duration>,
}

impl Pool<'_> {
    fn counts(&self) -> Vec<Reading> {
        let count = |name, of: &dyn Fn(&Slot) -> bool| {
            is(name, [], self.slots.iter().filter(|it| of(it)).count())
        };
        let states = ["idle_thawed", "idle_frozen", "held_thawed", "held_frozen"];
        let states = states.map(|name| count(name, &|slot| slot.count == Some(name)));
        [&states[..], &[count("warmed", &|it| it.warmed), count("seen", &|it| it.seen)]].concat()
    }

    fn forget_looks(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.seen = false);
    }

    /// A drought that ends in this critical section does so first, as in the code.
    fn lock(&mut self, it: &mut Follower, at: usize, asker: &'static str) -> Result<(), Refusal> {
        let guarded = unlock_after(self.entries, at).1;
        let place =
            self.first.map_or("Alone", |first| if first == it.thread { "First" } else { "Behind" });
        self.forget_looks();
        it.see(&[is("asker", [], asker), is("place", [], place), is("seen", [], 0)])?;
        if !self.story.at(guarded).is_some_and(|pool| pool.dry) {
            self.dry_since = None;
            return it.compare(&[is("drought", [], "NoDrought")]);
        }
        self.dry_since.get_or_insert(self.entries[at].time);
        Ok(())
    }

    /// A drought can begin, and become a stall, in the critical section that then adds a slot.
    fn note_drought(&self, it: &mut Follower, now: Duration) -> Result<(), Refusal> {
        let Some(since) = self.dry_since else { return Ok(()) };
        if it.agrees(is("drought", [], "NoDrought")) {
            it.see(&[is("drought", [], "Dry")])?;
        }
        if since + STALL <= now { it.compare(&[is("drought", [], "Stalled")]) } else { Ok(()) }
    }

    fn word(
        &mut self,
        it: &mut Follower,
        slot: usize,
        word: Word,
        frozen: bool,
    ) -> Result<(), Refusal> {
        let old = self.slots[slot];
        let was_held = matches!(old.count, Some("held_thawed" | "held_frozen"));
        let count = match (word, frozen) {
            (Word::Idle, false) => Some("idle_thawed"),
            (Word::Idle, true) => Some("idle_frozen"),
            (Word::Held(_), false) => Some("held_thawed"),
            (Word::Held(_), true) => Some("held_frozen"),
            (Word::Ended, _) => None,
        };
        let is_held = matches!(word, Word::Held(_));
        if was_held && !is_held && (old.count == Some("held_frozen") || count.is_none()) {
            self.forget_looks();
        }
        let warmed =
            if old.count.is_some() { old.warmed } else { it.agrees(is("asker", [], "WarmUp")) };
        self.slots[slot] =
            Slot { count, warmed: warmed && count.is_some(), seen: was_held && is_held };
        let mut readings = self.counts();
        // The write changes no count if the slot was frozen, and has been looked at or is idle.
        let Some(news) = readings.iter().position(|reading| !it.agrees(*reading)) else {
            return Ok(());
        };
        readings.swap(0, news);
        it.see(&readings)
    }

    fn unlock(&mut self, it: &mut Follower, at: usize) -> Result<(), Refusal> {
        let pool = self.story.at(unlock_after(self.entries, at).1);
        self.first = pool.and_then(|pool| pool.queue.first()).map(|signal| signal.maker);
        self.note_drought(it, self.entries[at].time)
    }
}

/// Where a patient lease takes its pool from *keep* handles to one more: the new word, and the unlock.
fn growth_past_keep(entries: &[Entry]) -> Option<(usize, usize)> {
    let is_past_keep = |it: &Guarded| it.pools.iter().any(|pool| pool.slots.len() > pool.keep);
    let at = entries.iter().position(|entry| entry.guarded().is_some_and(is_past_keep))?;
    let own = |wanted: fn(&Fact) -> bool| {
        entries[..at].iter().rposition(|it| it.thread == entries[at].thread && wanted(&it.fact))
    };
    let is_patient = askers(entries)[own(|it| *it == Fact::Lock)?] == "Patient";
    let is_only_pool = entries[at].guarded()?.pools.len() == 1;
    own(|it| matches!(it, Fact::Word { .. }))
        .filter(|_| is_patient && is_only_pool)
        .map(|word| (word, at))
}

const BUGS: &[Bug] = &[
    Bug {
        name: "growth past keep before a stall",
        doctor: |entries| {
            let (_, unlock) = growth_past_keep(entries)?;
            let time = entries[unlock].time;
            entries[..unlock].iter_mut().for_each(|entry| entry.time = time);
            Some(())
        },
        blocker: Some(("add", "has_cause")),
    },
    Bug {
        name: "growth past keep beside an idle handle",
        doctor: |entries| {
            let (word, unlock) = growth_past_keep(entries)?;
            let (thread, slot) =
                (entries[word].thread, entries[unlock].guarded()?.pools[0].slots[0]);
            let idle = Fact::Word { slot, word: Word::Idle, frozen: true };
            entries[..word]
                .iter()
                .rfind(|it| it.guarded().is_some())?
                .guarded()?
                .pools
                .first()?
                .queue
                .first()?;
            entries.insert(word, Entry { thread, fact: idle, ..entries[word].clone() });
            Some(())
        },
        blocker: Some(("add", "needed")),
    },
];

#[test]
fn the_code_follows_the_spec() {
    let scenarios =
        &[CHURN, BOUNDED, STALLS, STALLS, TIMEOUTS, SLOW_CREATES, FULL_DEVICE, EVICTION];
    Tie {
        spec: "bounded",
        follow,
        scenarios,
        schedules: 1_400,
        situations: &["evicted"],
        bugs: BUGS,
    }
    .check();
}
