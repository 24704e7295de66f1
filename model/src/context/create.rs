//! Adds a slot to a pool and creates its handle, which happens outside the lock.

use super::acquire::Attempt;
use super::choose::Need;
use super::claim::{Claim, Failure};
use super::lock::Locked;
use super::pool::Purpose;
use super::{PoolId, SharedContext};
use crate::contain::{clone_error, contain, quietly};
use crate::error::Outcome;
use crate::slot::{Held, Slot, Vacant};
use crate::sync::now;
use crate::{Backend, Error, Native, Policy, thread, trace};
use std::sync::Arc;

impl<N: Native> SharedContext<N> {
    pub(super) fn create<'a, B: Backend<Native = N>>(
        self: &'a Arc<Self>,
        mut state: Locked<'a, N>,
        id: PoolId,
        need: Need,
        claim: &mut Claim<B>,
    ) -> Outcome<Attempt<'a, B>, N> {
        let library = &state.libraries[id.library];
        let (policy, reserve) = (library.policy, library.rules.reserve);
        let has_neighbours = state.has_slots();
        let evicted =
            if state.pool(id).has_members() { Vec::new() } else { state.evict_for::<B::Key>(id) };

        // The slot is listed before the create, so that a close waits for it (guarantee Ordered).
        let pool = state.pool(id);
        let vacant = Vacant::new(Arc::clone(self), id, claim.stream.binding, pool.access());
        pool.add(Arc::<Slot<B>>::clone(vacant.slot()), &claim.stream);
        pool.growth.create_begins(now());
        // All of a pool's slots share its copy of the key.
        let key = Arc::clone(&pool.key).downcast().unwrap_or_else(|_| Arc::clone(&claim.key));
        if !evicted.is_empty() {
            // These go first, since the new handle may need their memory.
            state = self.end_handles(state, evicted, &mut Ok(()));
        }
        let open = state.check_open();
        let creates = state.creates.begin();
        if has_neighbours {
            self.watch_creates(&mut state);
        }
        drop(state);

        let created = open.and_then(|()| self.enter_cold()).and_then(|()| {
            contain(|| {
                let wanted = need == Need::Necessity || B::has_room(&self.native, creates, reserve);
                wanted
                    .then(|| B::create_on(&self.native, key.value(), claim.callers_stream))
                    .transpose()
            })
        });
        let failure = match created {
            Ok(Some(handle)) => return self.created(vacant.fill(handle, key), policy, claim),
            Ok(None) => None,
            Err(error) => Some(self.explain::<B>(error)),
        };
        drop(key);
        let earlier = std::mem::replace(&mut claim.failure, failure);
        quietly(|| drop(earlier));
        self.not_created(vacant, claim)
    }

    fn created<B: Backend<Native = N>>(
        &self,
        mut held: Held<B>,
        policy: Policy,
        claim: &Claim<B>,
    ) -> Outcome<Attempt<'_, B>, N> {
        trace::emit("create", B::NAME, self.address());
        let (slot, id) = (held.share(), held.pool());
        let orphan = policy.is_per_thread() && !thread::end_at_exit(held.share());
        let mut state = self.lock()?;
        self.create_ended(&mut state);
        state.count_create(id.library);
        state.apply_rules(&mut held);
        let pool = state.pool(id);
        pool.growth.create_ends();
        // It may be the first waiter's turn to create.
        pool.queue.wake_first();
        if claim.purpose == Purpose::Lease {
            pool.seat(pool.position(&*slot), &claim.stream);
        }
        if orphan {
            pool.mark_orphan(&*slot);
        }
        if !state.is_open() {
            // A close began during the create, so no lease may be granted (guarantee Unused).
            self.give_back_locked(state, held);
            return Err(Error::Closed);
        }
        Ok(Attempt::Granted(held))
    }

    /// Asks the backend whether a create failed for lack of memory. The caller still has its slot.
    fn explain<B: Backend<Native = N>>(&self, mut error: Error<N::Error>) -> Failure<N::Error> {
        let mut out_of_memory = false;
        if let Error::Vendor(vendor) = &mut error {
            let idle = || self.stats(None).idle;
            let explain = || Ok::<_, ()>(B::explain_out_of_memory(&self.native, vendor, &idle));
            out_of_memory = contain(explain).unwrap_or(false);
        }
        Failure { error, out_of_memory }
    }

    /// Ends the slot of a create that failed or was called off, and has the pool back off.
    fn not_created<B: Backend<Native = N>>(
        &self,
        vacant: Vacant<B>,
        claim: &mut Claim<B>,
    ) -> Outcome<Attempt<'_, B>, N> {
        let (slot, id) = (Arc::clone(vacant.slot()), vacant.pool());
        let error = claim.failure.as_ref().map(|failure| &failure.error);
        let recorded =
            error.filter(|it| !matches!(it, Error::Closed)).map(clone_error).map(Arc::new);
        let mut state = self.lock()?;
        self.create_ended(&mut state);
        if let Some(error) = recorded {
            state.record(Some(id.library), error);
        }
        vacant.end();
        let (pool, now) = (state.pool(id), now());
        pool.remove(&*slot);
        pool.growth.create_ends();
        pool.growth.back_off(now);
        if error.is_some() {
            claim.gives_up_at.get_or_insert(pool.growth.give_up_at(claim.queued_at, now));
        }
        if state.is_open() {
            return Ok(Attempt::Nothing(state));
        }
        state.remove_if_unused(id);
        self.end_and_unlock(state, Vec::new());
        Err(error.cloned().unwrap_or(Error::Closed))
    }
}
