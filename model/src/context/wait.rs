//! How a cold lease waits in its pool's queue (guarantee Progress).

use super::choose::{Choice, Haste};
use super::claim::Claim;
use super::lock::Locked;
use super::queue::Ticket;
use super::{PoolId, SharedContext};
use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::sync::now;
use crate::{Backend, Error, Native, trace};

impl<N: Native> SharedContext<N> {
    /// Returns once the claim has a choice to carry out, and has left the queue. It may already
    /// have a `ticket`.
    pub(super) fn await_turn<'a, B: Backend<Native = N>>(
        &'a self,
        mut state: Locked<'a, N>,
        id: PoolId,
        claim: &mut Claim<B>,
        mut ticket: Option<Ticket>,
    ) -> Outcome<(Locked<'a, N>, Choice), N> {
        let policy = state.libraries[id.library].policy;
        loop {
            state.check_open()?;
            let (pool, now) = (state.pool(id), now());
            let (haste, is_first) = (claim.haste(now), pool.queue.is_turn_of(ticket.as_ref()));
            // With no cap, a lease that passes the queue only makes the first waiter stall, and create.
            let may_look = is_first || (haste == Haste::Urgent && !policy.is_capped());
            let choice = if may_look {
                pool.choose(claim.stream.binding, policy, haste, now)
            } else if ticket.is_none() && !policy.is_capped() {
                pool.choose_spare(claim.stream.binding)
            } else {
                None
            };
            let out_of_time = claim.limit().has_passed(now);
            if let Some(ticket) = ticket.as_ref().filter(|_| choice.is_some() || out_of_time) {
                pool.queue.leave(ticket);
            }
            if let Some(choice) = choice {
                if is_first && matches!(choice, Choice::Take(_)) {
                    pool.growth.lease_ended();
                }
                return Ok((state, choice));
            }
            if policy.is_per_thread() && claim.deadline != Deadline::Now {
                // This thread itself holds the one handle that could serve it.
                return Err(Error::WouldDeadlock);
            }
            if out_of_time {
                return Err(claim.give_up(state, id));
            }

            let ticket = ticket.get_or_insert_with(|| pool.queue.join());
            let mut wake_at = claim.limit();
            if is_first {
                // These are the times at which `choose` could change its mind by itself.
                let stall = pool.growth.await_lease_end(now);
                let may_grow =
                    haste != Haste::AfterFailure && pool.members.len() < policy.hard_limit();
                let choosy = claim
                    .choosy_until(now)
                    .filter(|_| haste == Haste::Choosy && pool.members.len() > 1);
                let times = [may_grow.then_some(stall), choosy].into_iter().flatten();
                wake_at = times.map(Deadline::At).fold(wake_at, Deadline::min);
            }
            if claim.queued_at.is_none() {
                claim.queued_at = Some(now);
                state.libraries[id.library].counts.waits += 1;
                if trace::ENABLED {
                    drop(state);
                    trace::emit("wait", B::NAME, self.address());
                    state = self.relock();
                    continue;
                }
            }
            #[cfg(checker)]
            let _watched =
                super::sleeper::Sleeper { id, stream: claim.stream.binding, haste, now, wake_at }
                    .watch(&state, ticket);
            state = state.wait(ticket, wake_at).0;
        }
    }
}
