//! Grants leases and warm-ups: from the thread's cache, or else under the lock.

use super::choose::Choice;
use super::claim::Claim;
use super::lock::Locked;
use super::pool::Purpose;
use super::{Context, PoolId, SharedContext, ready, take_cached};
use crate::contain::{contain, quietly};
use crate::deadline::Patience;
use crate::error::Outcome;
use crate::library_id::LibraryId;
use crate::slot::Held;
use crate::thread::{self, Busy, Label, Origin, Scope};
use crate::{Backend, Error, Native, trace};
use std::sync::Arc;

/// The most times that one call asks an out-of-memory hook.
const HOOK_CALLS: usize = 3;

/// What came of a choice.
pub(super) enum Attempt<'a, B: Backend> {
    Granted(Held<B>),
    /// A create failed, as the claim now says, or was called off to save memory. The context is open,
    /// and the pool may be unused.
    Nothing(Locked<'a, B::Native>),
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
        ready(held, stream, patience).map_err(|error| self.refuse(error, patience))
    }

    #[cold]
    #[inline(never)]
    fn acquire_cold<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        patience: Patience,
    ) -> Outcome<Held<B>, N> {
        let mut claim = Claim::<B>::new(key, stream, Purpose::Lease, patience);
        let (held, capped) = (self.with_hook(&mut claim, |claim| self.search(claim)))
            .and_then(|found| self.enter_cold().map(|()| found))
            .map_err(|error| self.refuse_by(error, claim.deadline))?;

        let (address, stream) = (self.address(), claim.stream.binding);
        let origin =
            Origin { context: Arc::as_ptr(self).addr(), table: self.table_address(), capped };
        thread::remember(held.share(), Label { address, stream, key_hash: claim.key_hash }, origin);
        Ok(held)
    }

    /// Gets a slot from the claim's pool. Also says whether that pool has a cap.
    fn search<B: Backend<Native = N>>(
        self: &Arc<Self>,
        claim: &mut Claim<B>,
    ) -> Outcome<(Held<B>, bool), N> {
        let mut state = self.lock()?;
        state.check_open()?;
        let library = state.find_library(claim.library);
        let capped = state.libraries[library].policy.is_capped();
        if capped && claim.could_deadlock() {
            return Err(Error::WouldDeadlock);
        }
        let pool = state.libraries[library].find_pool::<B>(library, &claim.key, claim.key_hash);
        let mut ticket = None;
        loop {
            let (locked, choice) = self.await_turn(state, pool, claim, ticket)?;
            match self.carry_out(locked, pool, choice, claim)? {
                Attempt::Granted(held) => return Ok((held, capped)),
                Attempt::Nothing(locked) => state = locked,
            }
            if !state.pool(pool).has_members() && claim.failure.is_some() {
                // There is no other handle to wait for.
                return Err(claim.give_up(state, pool));
            }
            ticket = Some(state.pool(pool).queue.rejoin_first());
        }
    }

    pub(crate) fn warm_up<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        count: usize,
    ) -> Outcome<(), N> {
        let mut claim = Claim::<B>::new(key, stream, Purpose::WarmUp, Patience::NONE);
        self.lock()?.check_open()?;
        // At most `count` rounds, so that a racing trim cannot keep this going.
        for _ in 0..count {
            let Some(held) = self.with_hook(&mut claim, |claim| self.warm_one(claim, count))?
            else {
                break;
            };
            drop(ready(held, stream, Patience::NONE)?);
        }
        Ok(())
    }

    /// Gets one more slot for a warm-up to `count` handles, unless it is done.
    fn warm_one<B: Backend<Native = N>>(
        self: &Arc<Self>,
        claim: &mut Claim<B>,
        count: usize,
    ) -> Outcome<Option<Held<B>>, N> {
        let mut state = self.lock()?;
        state.check_open()?;
        let library = state.find_library(claim.library);
        let policy = state.libraries[library].policy;
        if count > policy.hard_limit() {
            return Err(Error::BeyondCap { requested: count, cap: policy.hard_limit() });
        }
        let pool = state.libraries[library].find_pool::<B>(library, &claim.key, claim.key_hash);
        let choice = state.pool(pool).choose_for_warm_up(count, claim.stream.binding, policy);
        let Some(choice) = choice else { return Ok(None) };
        match self.carry_out(state, pool, choice, claim)? {
            Attempt::Granted(held) => self.enter_cold().map(|()| Some(held)),
            Attempt::Nothing(state) => Err(claim.give_up(state, pool)),
        }
    }

    /// Takes the slot that was chosen, or adds one and creates its handle.
    fn carry_out<'a, B: Backend<Native = N>>(
        self: &'a Arc<Self>,
        mut state: Locked<'a, N>,
        pool: PoolId,
        choice: Choice,
        claim: &mut Claim<B>,
    ) -> Outcome<Attempt<'a, B>, N> {
        let index = match choice {
            Choice::Create(need) => return self.create(state, pool, need, claim),
            Choice::Take(index) => index,
        };
        let mut held = state.pool(pool).take::<B>(index, &claim.stream, claim.purpose);
        state.apply_rules(&mut held);
        if held.stream() != claim.stream.binding {
            held.move_to(claim.stream.binding);
            state.libraries[pool.library].counts.rebinds += 1;
            drop(state);
            trace::emit("rebind", B::NAME, self.address());
        }
        Ok(Attempt::Granted(held))
    }

    /// Runs `attempt`, and runs it again whenever it fails for lack of memory and the library's hook
    /// asks for that.
    fn with_hook<B: Backend<Native = N>, T>(
        self: &Arc<Self>,
        claim: &mut Claim<B>,
        attempt: impl Fn(&mut Claim<B>) -> Outcome<T, N>,
    ) -> Outcome<T, N> {
        for _ in 0..HOOK_CALLS {
            let outcome = attempt(claim);
            let out_of_memory = claim.failure.take().is_some_and(|failure| failure.out_of_memory);
            if !(out_of_memory
                && matches!(outcome, Err(Error::Vendor(_)))
                && self.call_hook(claim.library)?)
            {
                return outcome;
            }
        }
        attempt(claim)
    }

    /// Says whether the library has a hook, and that hook asks for another try.
    fn call_hook(self: &Arc<Self>, library: LibraryId) -> Outcome<bool, N> {
        let mut state = self.lock()?;
        let library = state.find_library(library);
        let hook =
            state.libraries[library].rules.on_out_of_memory.clone().filter(|_| state.is_open());
        drop(state);
        let Some(hook) = hook else { return Ok(false) };
        let context = Context(Arc::clone(self));
        let answer = thread::unless_in_hook(|| contain(|| Ok(hook(&context))));
        quietly(|| drop(hook));
        answer.unwrap_or(Ok(false))
    }
}
