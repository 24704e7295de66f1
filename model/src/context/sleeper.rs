//! Tells the model checkers when a waiter should not be asleep. No other build has this file.
//!
//! It does not call `choose`, which changes the pool, and it names only the cases in which `choose`
//! is sure to find something.

use super::PoolId;
use super::choose::Haste;
use super::pool::Pool;
use super::queue::Ticket;
use super::state::State;
use crate::deadline::Deadline;
use crate::slot::SlotState;
use crate::thread::Binding;
use crate::{Native, Policy};
use std::time::{Duration, Instant};

/// A waiter, as it was when it fell asleep. Time alone wakes nobody, so the clock is read as it was then.
pub(super) struct Sleeper {
    pub(super) id: PoolId,
    pub(super) stream: Binding,
    pub(super) haste: Haste,
    pub(super) now: Instant,
    pub(super) wake_at: Deadline,
}

impl Sleeper {
    /// Has each unlock check this waiter, until its ticket is notified or the result is dropped.
    pub(super) fn watch<N: Native>(self, state: &State<N>, ticket: &Ticket) -> impl Sized + use<N> {
        let own = Ticket::clone(ticket);
        crate::sync::sleepers::watch(ticket, state, move |state| {
            if !state.is_open() {
                return true;
            }
            let library = &state.libraries[self.id.library];
            let pool = &library.pools[&self.id];
            pool.queue.is_turn_of(Some(&own))
                && (self.could_take(pool) || self.could_create(pool, library.policy))
        })
    }

    fn could_take<N: Native>(&self, pool: &Pool<N>) -> bool {
        let mut idle = pool.members.iter().filter(|it| it.slot.peek() == SlotState::Idle);
        idle.any(|it| {
            self.haste != Haste::Choosy || it.stream.binding == self.stream || it.seats(self.stream)
        })
    }

    /// Whether it could create a handle now, or will still be asleep when a stall lets it.
    fn could_create<N: Native>(&self, pool: &Pool<N>, policy: Policy) -> bool {
        let (size, growth) = (pool.members.len(), &pool.growth);
        if self.haste == Haste::AfterFailure || size >= policy.hard_limit() {
            return size == 0;
        }
        let grows_freely = size < policy.soft_limit()
            && !growth.is_creating(self.now)
            && !growth.is_backing_off(self.now);
        let misses_the_stall = match self.wake_at {
            Deadline::At(at) if growth.awaits_lease_end() => {
                growth.is_stalled(at - Duration::from_nanos(1))
            }
            _ => true,
        };
        size == 0 || self.haste == Haste::Urgent || grows_freely || misses_the_stall
    }
}
