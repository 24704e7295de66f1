//! `queue.spec`, followed in each pool that ever has a waiter.

use super::pools::{Story, askers, stories};
use super::trace::{Words, insert_after, misreport, section, silence, sleep, unlock_after};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Entry, Fact, Word};
use crate::scenarios::*;
use crate::user::Op::*;
use crate::world::{Clock, Memory, Scenario};
use leasehold_model::control::{Guarded, Signal};
use leasehold_spec::{Reading, Refusal, is};
use std::time::Duration;

/// The longest that the first waiter may leave a handle or a place unused. That is after a failed create.
const PATIENCE: Duration = Duration::from_secs(1);

fn follow(trial: Trial) -> Verdict {
    let (entries, askers) = (trial.entries, askers(trial.entries));
    stories(entries).iter().filter(|story| story.has_waiters).try_for_each(|story| {
        let mut pool = Pool {
            entries,
            story,
            words: Words::default(),
            size: 0,
            queue: &[],
            since: None,
            spent: false,
        };
        let (sizes, capped) =
            ([("Slot", story.slots())], is("capped", [], story.pool.cap.is_some()));
        trial.follow(&sizes, &[capped], story.indices.iter().copied(), |it, at, entry| match entry
            .fact
        {
            Fact::Lock => pool.lock(it, at, askers[at]),
            Fact::Word { slot, frozen, .. } => pool.word(it, at, story.slot(slot), frozen),
            _ => pool.unlock(it, at),
        })
    })
}

struct Pool<'a> {
    entries: &'a [Entry],
    story: &'a Story<'a>,
    words: Words,
    size: usize,
    /// As of the last unlock.
    queue: &'a [Signal],
    /// When the first waiter's patience began, and whether it has been seen to end.
    since: Option<Duration>,
    spent: bool,
}

fn waits(queue: &[Signal], thread: usize) -> bool {
    queue.iter().any(|signal| signal.maker == thread)
}

impl<'a> Pool<'a> {
    fn queue_at(&self, guarded: &'a Guarded) -> &'a [Signal] {
        self.story.at(guarded).map_or(&[], |pool| &pool.queue)
    }

    fn set_patience(&mut self, since: Option<Duration>) -> Reading {
        (self.since, self.spent) = (since, false);
        is("patience", [], if since.is_some() { "Running" } else { "Fresh" })
    }

    /// A waiter that leaves the queue in this critical section does so first, as in the code.
    fn lock(&mut self, it: &mut Follower, at: usize, asker: &'static str) -> Result<(), Refusal> {
        let (t, after) = (it.thread, self.queue_at(unlock_after(self.entries, at).1));
        if !self.spent && self.since.is_some_and(|since| since + PATIENCE <= self.entries[at].time)
        {
            self.spent = true;
            it.see(&[is("patience", [], "Spent")])?;
        }
        it.compare(&[is("asleep", [t], false)])?;
        it.see(&[is("locked", [t], true), is("asker", [], asker)])?;
        if !waits(self.queue, t) || waits(after, t) {
            return Ok(());
        }
        let mut readings = vec![is("queued", [t], false)];
        readings.extend(after.first().map(|first| is("head", [], first.maker)));
        readings.extend((self.queue[0].maker == t).then(|| self.set_patience(None)));
        it.see(&readings)
    }

    fn word(
        &mut self,
        it: &mut Follower,
        at: usize,
        slot: usize,
        frozen: bool,
    ) -> Result<(), Refusal> {
        let frozen = is("frozen", [slot], frozen);
        let Some((_, old, new)) = self.words.change(&self.entries[at]) else {
            return it.see(&[frozen]);
        };
        let mut readings = match new {
            Word::Idle => vec![is("word", [slot], "Idle"), frozen],
            Word::Held(_) => vec![is("word", [slot], "Held"), frozen],
            Word::Ended => vec![is("word", [slot], "Absent")],
        };
        self.size = self.size + usize::from(old.is_none()) - usize::from(new == Word::Ended);
        readings.push(is("room", [], self.story.pool.cap.is_none_or(|cap| self.size < cap)));
        match (old, new) {
            (None, _) => {
                let now = unlock_after(self.entries, at).0.time;
                readings.push(self.set_patience(self.since.map(|_| now)));
            }
            (Some(Word::Held(_)), Word::Ended) => readings.push(self.set_patience(None)),
            _ => {}
        }
        it.see(&readings)
    }

    fn unlock(&mut self, it: &mut Follower, at: usize) -> Result<(), Refusal> {
        let (t, (entry, guarded)) = (it.thread, unlock_after(self.entries, at));
        let after = self.queue_at(guarded);
        let before = std::mem::replace(&mut self.queue, after);
        if let Some(first) = after.first().filter(|_| waits(after, t)) {
            it.compare(&[is("queued", [t], true), is("head", [], first.maker)])?;
        }
        for fact in section(self.entries, at) {
            if let Fact::Notifies(signal) = fact
                && before.contains(signal)
            {
                it.see(&[is("asleep", [signal.maker], false)])?;
            }
        }
        if guarded.phase != "Open" && it.agrees(is("open", [], true)) {
            let mut readings = vec![is("open", [], false), self.set_patience(None)];
            readings
                .extend(before.iter().map(|it| is("queued", [it.maker], waits(after, it.maker))));
            it.see(&readings)?;
        }
        // No action explains any other change to the queue.
        for waiter in before.iter().chain(after) {
            it.compare(&[is("queued", [waiter.maker], waits(after, waiter.maker))])?;
        }
        after.first().map_or(Ok(()), |first| it.compare(&[is("head", [], first.maker)]))?;

        let mut readings = vec![is("locked", [t], false), is("asker", [], "Patient")];
        if let Some(limit) = sleep(self.entries, at).filter(|_| waits(after, t)) {
            readings.push(is("asleep", [t], true));
            if after[0].maker == t {
                let since = self.since.unwrap_or(entry.time);
                readings.extend(self.since.is_none().then(|| self.set_patience(Some(since))));
                readings.push(is(
                    "alarm",
                    [],
                    entry.time.saturating_add(limit) <= since + PATIENCE,
                ));
            }
        }
        it.see(&readings)
    }
}

/// The first unlock that leaves an open context's only pool with a queue that `suits` its thread.
fn unlock_with(entries: &[Entry], suits: impl Fn(usize, &[Signal]) -> bool) -> Option<usize> {
    (0..entries.len()).find(|&at| match entries[at].guarded().map(|it| &it.pools[..]) {
        Some([pool]) => !pool.queue.is_empty() && suits(at, &pool.queue),
        _ => false,
    })
}

/// The entry at which the critical section that ends at `at` gave back a slot, if it did.
fn gave_back(entries: &[Entry], at: usize) -> Option<usize> {
    let mut words = Words::default();
    let is_own = |it: &Entry| it.thread == entries[at].thread;
    let lock = entries[..at].iter().rposition(|it| is_own(it) && it.fact == Fact::Lock)?;
    (0..at).find(|&index| {
        let change = words.change(&entries[index]);
        index > lock && is_own(&entries[index]) && matches!(change, Some((_, _, Word::Idle)))
    })
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a lease that ends and wakes nobody",
        doctor: |entries| {
            let at = unlock_with(entries, |at, _| gave_back(entries, at).is_some())?;
            silence(entries, at);
            Some(())
        },
        blocker: Some(("unlock", "paid")),
    },
    Bug {
        name: "a slot that thaws beside a waiter",
        doctor: |entries| {
            let at = unlock_with(entries, |at, _| gave_back(entries, at).is_some())?;
            let at = gave_back(entries, at)?;
            let Fact::Word { frozen, .. } = &mut entries[at].fact else { return None };
            *frozen = false;
            Some(())
        },
        blocker: Some(("give_back", "stays_frozen")),
    },
    Bug {
        name: "a newcomer that joins at the front",
        doctor: |entries| {
            let at = unlock_with(entries, |at, queue| {
                queue.len() == 2
                    && queue[1].maker == entries[at].thread
                    && section(entries, at).count() == 0
            })?;
            misreport(&mut entries[at..], |it, _| {
                it.pools[0].queue.reverse();
                Some(())
            })
        },
        blocker: Some(("rejoin", "had_turn")),
    },
    Bug {
        name: "a first waiter that sleeps for ever in a pool with no cap",
        doctor: |entries| {
            let at = unlock_with(entries, |at, queue| {
                let is_uncapped = entries[at].guarded().is_some_and(|it| it.pools[0].cap.is_none());
                is_uncapped && queue[0].maker == entries[at].thread && sleep(entries, at).is_some()
            })?;
            insert_after(entries, at - 1, entries[at].thread, Fact::Waits(Duration::MAX));
            Some(())
        },
        blocker: Some(("sleep", "has_cause")),
    },
];

/// Waiters meet warm-ups, trims and closes, on several streams.
const CROWDED: Scenario = Scenario {
    streams: 4,
    ops: &[(24, Lease), (12, TimedLease), (4, TryLease), (6, WarmUp), (4, Trim), (1, Close)],
    clock: Clock::SlowCreates,
    ..TIMEOUTS
};

#[test]
fn the_code_follows_the_spec() {
    const SCARCE: Scenario = Scenario { memory: Memory::Scarce, ..CROWDED };
    let scenarios =
        &[WAITERS, QUEUE, STALLS, TIMEOUTS, SLOW_CREATES, CROWDED, SCARCE, FULL_DEVICE, CLOSE];
    let situations = &["timed out", "timed out while holding", "no room", "hook"];
    Tie { spec: "queue", follow, scenarios, schedules: 2_100, situations, bugs: BUGS }.check();
}
