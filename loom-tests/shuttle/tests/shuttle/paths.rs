//! Names the ways in which a pool has served its leases, so that a test can require its schedules to go there.

use crate::pool::Words;
use crate::record::{Fact, Log};
use crate::runner::reach;
use leasehold_model::control::{LaneName, Pool};

/// Reads the log of a context that has one pool.
pub fn note(log: &Log) {
    let (mut words, mut before): (_, Option<&Pool>) = (Words::default(), None);
    // The thread that has the lock, and the slot that it has taken or added there.
    let (mut locked, mut taken) = (None, None);
    let mut signals = Vec::new();
    for &(thread, ref fact) in log {
        match (fact, words.taken(thread, fact)) {
            (Fact::Lock, _) => locked = Some(thread),
            (_, Some(slot)) if locked == Some(thread) => taken = Some(slot),
            (_, Some(slot)) if before.is_some_and(|pool| is_awaited(pool, slot)) => {
                reach("a warm lease overtook a waiter");
            }
            (Fact::Unlock(guarded), _) => {
                let after = guarded.pools.first();
                if let Some((before, after)) = before.zip(after) {
                    taken.into_iter().for_each(|slot| note_take(before, after, thread, slot));
                    if let Some((_, waiter)) = after.waiter_of(thread)
                        && before.waiter_of(thread).is_none()
                    {
                        let is_back = signals.contains(&waiter.signal);
                        reach(if is_back { "waited again after a create" } else { "waited" });
                        signals.push(waiter.signal);
                    }
                }
                (before, locked, taken) = (after, None, None);
            }
            _ => {}
        }
    }
}

/// Whether anyone waits in a slot's own lane.
fn is_awaited(pool: &Pool, slot: usize) -> bool {
    pool.slot(slot).is_some_and(|slot| pool.waiters().any(|(lane, _)| Some(lane.name) == slot.lane))
}

fn note_take(before: &Pool, after: &Pool, thread: usize, slot: usize) {
    let new_lane = after.slot(slot).and_then(|it| it.lane);
    let Some(old) = before.slot(slot) else {
        if new_lane == Some(LaneName::NESTED) {
            reach("made a handle for nested leases");
        }
        return;
    };
    if old.lane == Some(LaneName::NESTED) && new_lane == old.lane {
        reach("reused a handle for nested leases");
    }
    let Some((lane, _)) = before.waiter_of(thread) else {
        if is_awaited(before, slot) {
            reach("a cold lease overtook a waiter");
        }
        return;
    };
    let is_foreign = old.lane.is_some_and(|it| it != lane.name);
    if old.promised.is_some() {
        reach(match lane.name {
            LaneName::NESTED => "handed to a nested lease",
            _ if is_foreign => "handed to a stalled lane",
            _ => "handed to the first waiter",
        });
    } else if is_foreign && new_lane == Some(lane.name) {
        reach("took over an unused handle");
    } else if is_foreign && new_lane == old.lane && lane.is_stalled {
        reach("borrowed in a stall");
    }
}
