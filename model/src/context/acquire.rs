//! Grants leases: from the thread's cache, or by a search under the lock, the queue and a create.

use super::assignment::Assignment;
use super::lock::Locked;
use super::pool::{Choice, Purpose};
use super::{Outcome, Patience, PoolId, SharedContext, ready, take_cached};
use crate::contain::contain;
use crate::deadline::Deadline;
use crate::slot::{Held, Slot, Vacant};
use crate::thread::{self, Busy, Label, Origin, Scope};
use crate::{Backend, Error, Native, Policy, trace};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::Arc;

/// What a cold lease or a warm-up asks for. All of the user's code for it has run by now.
struct Claim<B: Backend> {
    key: Arc<B::Key>,
    key_hash: u64,
    stream: Assignment,
    purpose: Purpose,
    /// Whether the thread was busy before it made this claim.
    was_busy: bool,
    _busy: Busy,
}

impl<B: Backend> Claim<B> {
    fn new(key: &B::Key, stream: &B::Stream, purpose: Purpose) -> Self {
        Self {
            key: Arc::new(key.clone()),
            key_hash: FxBuildHasher.hash_one(key),
            stream: Assignment::new(stream),
            purpose,
            was_busy: thread::is_busy(),
            _busy: Busy::new(),
        }
    }
}

impl<N: Native> SharedContext<N> {
    /// Gets a slot whose handle is ready for a lease on `stream`.
    #[inline(always)]
    pub(crate) fn acquire<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        patience: Patience,
    ) -> Outcome<(Held<B>, Busy), N> {
        self.check_fork()?;
        let scope = Scope::Context(Arc::as_ptr(self).addr());
        let held = match take_cached(scope, self.address(), key, stream, patience) {
            Some(held) => held,
            None => self.acquire_cold(key, stream, patience)?,
        };
        ready(held, stream)
    }

    #[cold]
    #[inline(never)]
    fn acquire_cold<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        patience: Patience,
    ) -> Outcome<Held<B>, N> {
        let claim = Claim::<B>::new(key, stream, Purpose::Lease);
        let mut state = self.relock();
        state.check_open()?;
        let library = state.find_library::<B>();
        let policy = state.libraries[library].policy;
        if patience == Patience::Wait && policy.is_capped() && claim.was_busy {
            return Err(Error::WouldDeadlock);
        }
        let pool = state.libraries[library].find_pool(library, &claim.key, claim.key_hash);
        let (state, choice) = self.await_turn(state, pool, &claim, policy, patience)?;
        let held = self.carry_out(state, pool, choice, &claim)?;
        self.enter_cold()?;

        let (address, stream) = (self.address(), claim.stream.binding);
        let (context, table) = (Arc::as_ptr(self).addr(), self.table_address());
        let origin = Origin { context, table, capped: policy.is_capped() };
        thread::remember(held.share(), Label { address, stream, key_hash: claim.key_hash }, origin);
        Ok(held)
    }

    /// Searches the pool, and at the cap waits in line (guarantee Progress).
    fn await_turn<'a, B: Backend>(
        &'a self,
        mut state: Locked<'a, N>,
        id: PoolId,
        claim: &Claim<B>,
        policy: Policy,
        patience: Patience,
    ) -> Outcome<(Locked<'a, N>, Choice), N> {
        let mut ticket = None;
        loop {
            state.check_open()?;
            let pool = state.pool(id);
            if pool.is_turn_of(ticket.as_ref())
                && let Some(choice) = pool.choose(claim.stream.binding, policy)
            {
                if ticket.is_some() {
                    pool.leave_queue();
                }
                return Ok((state, choice));
            }
            if patience == Patience::Refuse {
                return Err(Error::Exhausted { library: B::NAME });
            }
            if policy.is_per_thread() {
                // This thread itself holds the one handle that could serve it.
                return Err(Error::WouldDeadlock);
            }
            if let Some(ticket) = &ticket {
                state = state.wait(ticket, Deadline::Never).0;
                continue;
            }
            ticket = Some(pool.join_queue());
            if trace::ENABLED {
                drop(state);
                trace::emit("wait", B::NAME, self.address());
                state = self.relock();
            }
        }
    }

    /// Takes the slot that was chosen, or adds one and creates its handle.
    fn carry_out<B: Backend<Native = N>>(
        self: &Arc<Self>,
        mut state: Locked<N>,
        id: PoolId,
        choice: Choice,
        claim: &Claim<B>,
    ) -> Outcome<Held<B>, N> {
        let policy = state.libraries[id.library].policy;
        let pool = state.pool(id);
        if let Choice::Take(index) = choice {
            let held = pool.take(index, &claim.stream, claim.purpose);
            drop(state);
            return Ok(self.reassign(held, claim));
        }
        // The slot is listed before the create, so that a close waits for it (guarantee Ordered).
        let vacant = Vacant::new(Arc::clone(self), id, claim.stream.binding, pool.access());
        pool.add(Arc::<Slot<B>>::clone(vacant.slot()), &claim.stream, claim.purpose);
        // All of a pool's slots share its copy of the key.
        let key = Arc::clone(&pool.key).downcast().unwrap_or_else(|_| Arc::clone(&claim.key));
        drop(state);
        match self.enter_cold().and_then(|()| contain(|| B::create(&self.native, &key))) {
            Ok(handle) => self.created(vacant.fill(handle, key), policy),
            Err(error) => self.create_failed(vacant, claim, error),
        }
    }

    /// Tells a slot that was just taken which stream it now serves.
    fn reassign<B: Backend>(&self, held: Held<B>, claim: &Claim<B>) -> Held<B> {
        if held.stream() != claim.stream.binding {
            held.move_to(claim.stream.binding);
            trace::emit("rebind", B::NAME, self.address());
        }
        held
    }

    fn created<B: Backend<Native = N>>(
        &self,
        held: Held<B>,
        policy: Policy,
    ) -> Outcome<Held<B>, N> {
        trace::emit("create", B::NAME, self.address());
        let orphan = policy.is_per_thread() && !thread::end_at_exit(held.share());
        let mut state = self.lock()?;
        state.libraries[held.pool().library].created += 1;
        if orphan {
            state.pool(held.pool()).mark_orphan(&*held.share());
        }
        if !state.is_open() {
            // A close began during the create, so no lease may be granted (guarantee Unused).
            self.give_back_locked(state, held);
            return Err(Error::Closed);
        }
        Ok(held)
    }

    /// Ends the slot of a failed create. A lease takes an idle handle instead, if there is one.
    fn create_failed<B: Backend<Native = N>>(
        &self,
        vacant: Vacant<B>,
        claim: &Claim<B>,
        error: Error<N::Error>,
    ) -> Outcome<Held<B>, N> {
        let (slot, id) = (Arc::clone(vacant.slot()), vacant.pool());
        let recorded = (!matches!(error, Error::Closed)).then(|| Arc::new(error.clone()));
        let mut state = self.lock()?;
        if let Some(error) = recorded {
            state.record(Some(id.library), error);
        }
        let fall_back = claim.purpose == Purpose::Lease && state.is_open();
        let pool = state.pool(id);
        let idle = if fall_back { pool.any_idle() } else { None };
        let idle = idle.map(|index| pool.take(index, &claim.stream, claim.purpose));
        vacant.end();
        state.remove(id, &*slot);
        self.end_and_unlock(state, Vec::new());
        idle.map(|held| self.reassign(held, claim)).ok_or(error)
    }

    pub(crate) fn warm_up<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        count: usize,
    ) -> Outcome<(), N> {
        let claim = Claim::<B>::new(key, stream, Purpose::WarmUp);
        self.lock()?.check_open()?;
        // At most `count` rounds, so that a racing trim cannot keep this going.
        for _ in 0..count {
            let mut state = self.lock()?;
            state.check_open()?;
            let library = state.find_library::<B>();
            let policy = state.libraries[library].policy;
            if count > policy.hard_limit() {
                return Err(Error::BeyondCap { requested: count, cap: policy.hard_limit() });
            }
            let pool = state.libraries[library].find_pool(library, &claim.key, claim.key_hash);
            let choice = state.pool(pool).choose_for_warm_up(count, claim.stream.binding, policy);
            let Some(choice) = choice else { break };
            drop(ready(self.carry_out(state, pool, choice, &claim)?, stream)?);
        }
        Ok(())
    }
}
