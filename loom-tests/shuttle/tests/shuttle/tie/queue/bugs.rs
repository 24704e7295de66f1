//! Ways to doctor a trace so that it leaves `queue.spec`.

use super::OVERDUE;
use crate::record::{Entry, Fact, Word};
use crate::tie::Bug;
use crate::tie::trace::{insert_after, lock_before, never_notify, section, sleep};
use leasehold_model::control::{LaneName, Pool, Waiter};
use std::time::Duration;

/// A critical section of an open context that has one pool with one lane.
struct Section {
    lock: usize,
    unlock: usize,
    thread: usize,
    before: Pool,
    after: Pool,
    /// Since when the first waiter had been first.
    first_since: Duration,
}

fn queue(pool: &Pool) -> &[Waiter] {
    &pool.lanes[0].queue
}

/// Whether none of its handles is set aside, or has a lease that belongs to no thread.
fn is_plain(pool: &Pool) -> bool {
    pool.aside.is_empty() && pool.slots.iter().all(|slot| slot.lane != Some(LaneName::OWNED))
}

fn find_section(entries: &[Entry], suits: impl Fn(&Section) -> bool) -> Option<Section> {
    let (mut last, mut first_since) = (None::<&Pool>, Duration::ZERO);
    for (unlock, entry) in entries.iter().enumerate() {
        let Some(guarded) = entry.guarded() else { continue };
        (entry.context == Some(0) && guarded.phase == "Open").then_some(())?;
        let pool = match &guarded.pools[..] {
            [pool] if pool.lanes.len() == 1 && is_plain(pool) => Some(pool),
            _ => None,
        };
        let first = |pool: Option<&Pool>| Some(queue(pool?).first()?.signal);
        if let Some((before, after)) = last.cloned().zip(pool.cloned()) {
            let (lock, thread) = (lock_before(entries, unlock), entry.thread);
            let section = Section { lock, unlock, thread, before, after, first_since };
            if suits(&section) {
                return Some(section);
            }
        }
        if first(last) != first(pool) {
            first_since = entry.time;
        }
        last = pool;
    }
    None
}

impl Section {
    /// The slot that it promises.
    fn promises(&self) -> Option<usize> {
        let slots = self.before.slots.iter().zip(&self.after.slots);
        let mut new = slots.filter(|(old, _)| old.promised.is_none()).map(|(_, new)| new);
        new.find(|slot| slot.promised.is_some()).map(|slot| slot.word)
    }

    /// The first waiter, if another thread wakes it here because a handle has come back.
    fn wakes(&self) -> Option<Waiter> {
        let (old, new) = (*queue(&self.before).first()?, queue(&self.after).first()?);
        let is_woken = old.signal == new.signal && old.is_asleep && !new.is_asleep;
        let is_ours =
            |pool: &Pool| matches!(pool.slots[..], [only] if only.lane == Some(pool.lanes[0].name));
        let is_alone = is_ours(&self.before) && is_ours(&self.after);
        (is_woken && is_alone && old.signal.maker != self.thread).then_some(old)
    }

    /// Whether it leaves a slot idle.
    fn gives_back(&self, entries: &[Entry]) -> bool {
        section(entries, self.unlock).any(|it| matches!(it, Fact::Word { word: Word::Idle, .. }))
    }

    /// Whether the first waiter begins to sleep here.
    fn first_sleeps(&self, entries: &[Entry]) -> bool {
        let is_own = |first: &Waiter| first.signal.maker == self.thread && first.is_asleep;
        queue(&self.after).first().is_some_and(is_own) && sleep(entries, self.unlock).is_some()
    }

    fn is_overdue(&self, entries: &[Entry]) -> bool {
        !queue(&self.before).is_empty() && self.first_since + OVERDUE <= entries[self.lock].time
    }

    fn edit<'a>(&self, entries: &'a mut [Entry]) -> &'a mut Pool {
        let Fact::Unlock(guarded) = &mut entries[self.unlock].fact else { unreachable!() };
        &mut guarded.pools[0]
    }
}

pub(super) const BUGS: &[Bug] = &[
    Bug {
        name: "a lease that ends and wakes nobody",
        doctor: |entries| {
            let section = find_section(entries, |it| {
                it.wakes().is_some() && it.gives_back(entries) && it.promises().is_none()
            })?;
            never_notify(entries, section.lock, section.wakes()?.signal);
            Some(())
        },
        blocker: Some(("give_back", "wakes_first")),
    },
    Bug {
        name: "a promise to a waiter that sleeps on",
        doctor: |entries| {
            let section =
                find_section(entries, |it| it.wakes().is_some() && it.promises().is_some())?;
            never_notify(entries, section.lock, section.wakes()?.signal);
            Some(())
        },
        blocker: Some(("hand_off", "wakes_heir")),
    },
    Bug {
        name: "an overdue waiter that is promised nothing",
        doctor: |entries| {
            let section = find_section(entries, |it| {
                it.promises().is_some()
                    && it.is_overdue(entries)
                    && it.before.slots.iter().all(|slot| slot.promised.is_none())
            })?;
            section.edit(entries).slots.iter_mut().for_each(|slot| slot.promised = None);
            Some(())
        },
        blocker: Some(("give_back", "none_overdue")),
    },
    Bug {
        name: "a promised handle that another lease takes",
        doctor: |entries| {
            let section = find_section(entries, |it| it.promises().is_some())?;
            let taken = Fact::Word { slot: section.promises()?, word: Word::Held(0), frozen: true };
            insert_after(entries, section.unlock, 0, taken);
            Some(())
        },
        blocker: Some(("take", "unpromised")),
    },
    Bug {
        name: "a first waiter that sleeps beside a thawed slot",
        doctor: |entries| {
            let is_thawed = |it: &Entry| matches!(it.fact, Fact::Word { frozen: false, .. });
            let is_word = |it: &&Entry| matches!(it.fact, Fact::Word { .. });
            let section = find_section(entries, |it| {
                let mut words = entries[..it.unlock].iter().rev().filter(is_word);
                let last = words.find(|entry| entry.thread != it.thread);
                it.first_sleeps(entries)
                    && it.after.slots.len() == 1
                    && it.before.slots == it.after.slots
                    && it.after.slots[0].word == 0
                    && last.is_some_and(is_thawed)
                    && entries[..it.lock].iter().rfind(is_word).is_some_and(is_thawed)
            })?;
            let looks = |it: &mut Entry| it.thread == section.thread && is_word(&&*it);
            entries.extract_if(section.lock..section.unlock, looks).for_each(drop);
            Some(())
        },
        blocker: Some(("sleep", "saw_nothing")),
    },
    Bug {
        name: "an overdue waiter that only naps",
        doctor: |entries| {
            let section = find_section(entries, |it| {
                let was_first =
                    queue(&it.before).first().is_some_and(|first| first.signal.maker == it.thread);
                was_first && it.first_sleeps(entries) && it.is_overdue(entries)
            })?;
            section.edit(entries).lanes[0].queue[0].is_asleep = false;
            insert_after(entries, section.unlock - 1, section.thread, Fact::Waits(Duration::ZERO));
            Some(())
        },
        blocker: Some(("nap", "not_overdue")),
    },
    Bug {
        name: "a newcomer that joins at the front",
        doctor: |entries| {
            let section = find_section(entries, |it| {
                queue(&it.before).len() == 1
                    && queue(&it.after).len() == 2
                    && queue(&it.after)[1].signal.maker == it.thread
            })?;
            section.edit(entries).lanes[0].queue.reverse();
            Some(())
        },
        blocker: None,
    },
];
