//! `bounded.spec`, followed in each pool.

use super::pools::{Story, calls, stories};
use super::trace::{find, has_tickets, lock_before, misreport, unlock_after};
use super::{Bug, Follower, Tie, Trial, Verdict};
use crate::record::{Call, Entry, Fact, OWNED, Word};
use crate::scenarios::*;
use crate::user::Op::*;
use crate::world::PolicyKind::Capped;
use crate::world::Scenario;
use leasehold_model::control::{self, LaneName};
use leasehold_spec::{Refusal, is};

/// No schedule has a greater cap or *keep*.
const GREATEST_LIMIT: usize = 16;

fn follow(trial: Trial) -> Verdict {
    let (entries, calls) = (trial.entries, calls(trial.entries));
    stories(entries).iter().try_for_each(|story| {
        let constants = [is("one_stream", [], has_one_stream(entries))];
        let mut pool = Pool { story, slots: vec![Slot::default(); story.slots()], locked: None };
        trial.follow(
            &[("Int", GREATEST_LIMIT + 1)],
            &constants,
            story.indices.iter().copied(),
            |it, at, entry| match entry.fact {
                Fact::Lock => {
                    pool.locked = story.at(unlock_after(entries, at).1).map(|to| (it.thread, to));
                    pool.forget_looks();
                    if pool.slots.iter().all(|slot| slot.count.is_none()) {
                        pool.follow_policy(it)?;
                    }
                    it.see(&[is("asker", [], asker(calls[at])), is("seen", [], 0)])
                }
                Fact::Word { slot, word, frozen } => pool.word(it, slot, word, frozen),
                _ => pool.unlock(it),
            },
        )
    })
}

fn has_one_stream(entries: &[Entry]) -> bool {
    find(entries, |it| matches!(it, Fact::Calls(call) if !call.one_stream)).is_none()
}

fn asker(call: Option<Call>) -> &'static str {
    match call {
        Some(Call { late_from: None, .. }) => "WarmUp",
        Some(Call { is_nested: true, .. }) => "Nested",
        _ => "Plain",
    }
}

const COUNTS: [&str; 6] =
    ["idle_thawed", "idle_frozen", "promised", "held_thawed", "held_frozen", "extra"];

#[derive(Clone, Copy, Default, PartialEq)]
struct Slot {
    /// The count that it is in, if it is live.
    count: Option<&'static str>,
    seen: bool,
    is_owned: bool,
}

struct Pool<'a> {
    story: &'a Story<'a>,
    slots: Vec<Slot>,
    /// The thread that has the lock, and the pool as it will leave it.
    locked: Option<(usize, &'a control::Pool)>,
}

impl Pool<'_> {
    fn forget_looks(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.seen = false);
    }

    fn follow_policy(&self, it: &mut Follower) -> Result<(), Refusal> {
        let Some((_, pool)) = self.locked else { return Ok(()) };
        it.compare(&[is("keep", [], pool.keep)])?;
        let cap = [is("cap", [], pool.cap.unwrap_or(0)), is("capped", [], pool.cap.is_some())];
        it.compare(&cap)
    }

    /// Takes a step, unless no count has changed.
    fn recount(&self, it: &mut Follower) -> Result<(), Refusal> {
        let count = |of: &dyn Fn(&Slot) -> bool| self.slots.iter().filter(|it| of(it)).count();
        let mut readings =
            COUNTS.map(|name| is(name, [], count(&|it| it.count == Some(name)))).to_vec();
        readings.push(is("seen", [], count(&|it| it.seen)));
        readings.push(is("owned", [], count(&|it| it.is_owned)));
        let Some(news) = readings.iter().position(|reading| !it.agrees(*reading)) else {
            return Ok(());
        };
        readings.swap(0, news);
        it.see(&readings)
    }

    fn word(
        &mut self,
        it: &mut Follower,
        slot: usize,
        word: Word,
        frozen: bool,
    ) -> Result<(), Refusal> {
        let locked = self.locked.filter(|(thread, _)| *thread == it.thread);
        let is_aside = locked.is_some_and(|(_, pool)| pool.aside.contains(&slot));
        let (noted, slot) = (locked.and_then(|(_, pool)| pool.slot(slot)), self.story.slot(slot));
        if self.slots[slot].is_owned && !matches!(word, Word::Held(_)) {
            self.slots[slot].is_owned = false;
            self.recount(it)?;
        }
        let old = self.slots[slot].count;
        let was_held = matches!(old, Some("held_thawed" | "held_frozen"));
        let is_idle = matches!(old, Some("idle_thawed" | "idle_frozen"));
        let is_nested = old.is_none() && noted.is_some_and(|it| it.lane == Some(LaneName::NESTED));
        let is_warmed = noted.is_some() && !was_held && it.agrees(is("asker", [], "WarmUp"));
        let count = match (word, frozen) {
            (Word::Ended, _) => None,
            (Word::Idle, _) if old.is_none() || (is_aside && !is_idle) => None,
            _ if old == Some("extra") => old,
            (Word::Held(_), _) if is_nested || is_warmed => Some("extra"),
            (Word::Idle, true) if noted.is_some_and(|it| it.promised.is_some()) => Some("promised"),
            (Word::Idle, true) if old == Some("promised") => old,
            (Word::Idle, true) => Some("idle_frozen"),
            (Word::Idle, false) => Some("idle_thawed"),
            (Word::Held(_), true) => Some("held_frozen"),
            (Word::Held(_), false) => Some("held_thawed"),
        };
        if old == Some("held_frozen") && count != old {
            self.forget_looks();
        }
        if old == Some("promised") && count.is_none() {
            self.dismiss(it, slot)?;
        }
        let seen = was_held && count == Some("held_frozen");
        self.slots[slot] = Slot { count, seen, ..self.slots[slot] };
        self.recount(it)?;
        if word == Word::Held(OWNED) && !self.slots[slot].is_owned {
            if count != Some("extra") {
                self.forget_looks();
            }
            self.slots[slot] = Slot { count: Some("extra"), seen: false, is_owned: true };
        }
        self.recount(it)
    }

    fn dismiss(&mut self, it: &mut Follower, slot: usize) -> Result<(), Refusal> {
        self.slots[slot].count = Some("idle_frozen");
        self.recount(it)
    }

    fn unlock(&mut self, it: &mut Follower) -> Result<(), Refusal> {
        let noted = self.locked.into_iter().flat_map(|(_, pool)| &pool.slots);
        for slot in noted.filter(|it| it.promised.is_none()).map(|it| self.story.slot(it.word)) {
            if self.slots[slot].count == Some("promised") {
                self.dismiss(it, slot)?;
            }
        }
        for &word in self.locked.into_iter().flat_map(|(_, pool)| &pool.aside) {
            self.slots[self.story.slot(word)].count = None;
            self.recount(it)?;
        }
        self.follow_policy(it)?;
        self.locked = None;
        Ok(())
    }
}

/// Has a handle come back just before a plain lease adds another, to a pool that `suits`.
fn grow_beside_an_idle_handle(
    entries: &mut Vec<Entry>,
    suits: impl Fn(&control::Pool) -> bool,
) -> Option<()> {
    let (calls, mut slots) = (calls(entries), 0);
    if calls.iter().any(|call| asker(*call) != "Plain")
        || entries.iter().any(|it| it.context > Some(0))
        || has_tickets(entries)
    {
        return None;
    }
    let at = entries.iter().position(|entry| {
        let pools = entry.guarded().map_or(&[][..], |it| &it.pools);
        matches!(pools, [pool] if std::mem::replace(&mut slots, pool.slots.len()) < slots && suits(pool))
    })?;
    let pool = &entries[at].guarded()?.pools[0];
    let (old, new) = (pool.slots[0], pool.slots.last()?.word);
    let adds = |it: &Entry| matches!(it.fact, Fact::Word { slot, .. } if slot == new);
    let add =
        (lock_before(entries, at)..at).find(|&it| adds(&entries[it]) && old.promised.is_none())?;
    let idle = Fact::Word { slot: old.word, word: Word::Idle, frozen: true };
    entries.insert(add, Entry { fact: idle, ..entries[add].clone() });
    Some(())
}

const BUGS: &[Bug] = &[
    Bug {
        name: "growth past keep beside an idle handle",
        doctor: |entries| grow_beside_an_idle_handle(entries, |it| it.slots.len() > it.keep),
        blocker: Some(("add", "needed")),
    },
    Bug {
        name: "a second handle for one stream beside an idle one",
        doctor: |entries| {
            has_one_stream(entries).then_some(())?;
            grow_beside_an_idle_handle(entries, |it| it.slots.len() == 2 && it.keep >= 2)
        },
        blocker: Some(("add", "needed")),
    },
    Bug {
        name: "growth past the cap",
        doctor: |entries| {
            let pools = entries.iter().filter_map(Entry::guarded).flat_map(|it| &it.pools);
            let most = pools.map(|pool| pool.slots.len()).max().filter(|most| *most > 1)?;
            calls(entries).iter().all(|call| asker(*call) == "Plain").then_some(())?;
            for entry in entries {
                if let Fact::Unlock(guarded) = &mut entry.fact {
                    guarded.pools.iter_mut().for_each(|pool| pool.cap = Some(most - 1));
                }
            }
            Some(())
        },
        blocker: Some(("add", "below_cap")),
    },
    Bug {
        name: "a lowered cap that leaves an idle handle in reach",
        doctor: |entries| {
            let is_plain = |call: &Option<Call>| asker(*call) == "Plain";
            let calls = calls(entries);
            let before = calls.iter().position(|it| !is_plain(it)).unwrap_or(entries.len());
            (!has_tickets(entries)).then_some(())?;
            misreport(&mut entries[..before], |guarded, _| {
                let pool = guarded.pools.iter_mut().find(|pool| !pool.aside.is_empty())?;
                (pool.slots.len() >= pool.cap?).then_some(())?;
                let word = pool.aside.pop()?;
                pool.slots.push(control::Slot { word, lane: None, promised: None });
                Some(())
            })
        },
        blocker: None,
    },
];

#[test]
fn the_code_follows_the_spec() {
    const WARMED: Scenario = Scenario { ops: &[(4, Lease), (2, WarmUp), (1, Trim)], ..LANES };
    const CLOSED: Scenario = Scenario {
        policies: &[Capped { cap: 1 }],
        ops: &[(10, Lease), (1, Close)],
        steps: 6,
        ..STALLS
    };
    let scenarios = &[
        CHURN,
        BOUNDED,
        BOUNDED,
        CLOSED,
        LANES,
        CLOSED,
        WARMED,
        CROWDED,
        SLOW_CREATES,
        FULL_DEVICE,
        EVICTION,
        CAPS,
        CAPS,
        TICKETS,
        OWN_POOLS,
    ];
    let situations = &["evicted", "lease beside handles beyond a lowered cap"];
    Tie { spec: "bounded", follow, scenarios, schedules: 1_400, situations, bugs: BUGS }.check();
}
