//! Adds a slot to a pool and creates its handle, which happens outside the lock.

use super::acquire::ColdLease;
use super::lock::Locked;
use super::{Context, PoolId, SharedContext};
use crate::contain::{clone_error, contain, quietly};
use crate::deadline::{Deadline, Patience};
use crate::error::Outcome;
use crate::library_id::Which;
use crate::pool::{Ask, Need};
use crate::slot::{Held, Slot, Vacant};
use crate::sync::now;
use crate::{Backend, Error, Native, thread, trace};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The most times that one call asks an out-of-memory hook.
const HOOK_CALLS: usize = 3;

/// The lock of an open context, and the new slot unless its create came to nothing.
type Created<'a, B> = (Locked<'a, <B as Backend>::Native>, Option<Held<B>>);

impl<N: Native> SharedContext<N> {
    /// Fails if the context has closed, or if this was the lease's last resort.
    pub(super) fn create<'a, B: Backend<Native = N>>(
        self: &'a Arc<Self>,
        mut state: Locked<'a, N>,
        id: PoolId,
        (ask, need): (&mut Ask, Need),
        lease: &mut ColdLease<B>,
    ) -> Outcome<Created<'a, B>, N> {
        let is_first = state.pool(id).handles.is_empty();
        let evicted = if is_first { state.evict_for::<B::Key>(id) } else { Vec::new() };
        // A context with no other handle has no leases that could starve a create.
        let can_starve = lease.sharing.create_starves && state.has_slots();

        // The slot is listed before the create, so that a close waits for it (guarantee Ordered).
        let vacant = Vacant::new(Arc::clone(self), id, ask.stream.binding);
        state.change(id, |pool| pool.add(Arc::<Slot<B>>::clone(vacant.slot()), ask, now()));
        // All of a pool's slots share its copy of the key.
        let key = Arc::clone(&state.keyed(id).key).downcast();
        let key = key.unwrap_or_else(|_| Arc::clone(&lease.key));
        if !evicted.is_empty() {
            // These go first, since the new handle may need their memory.
            state = self.end_handles(state, evicted, &mut Ok(()));
        }
        let open = state.check_serves(id.library);
        state.creates.begin(can_starve, now());
        self.announce_starving(&state);
        let room = state.room_needed(id, need, lease.sharing);
        drop(state);

        let created = open.and_then(|()| self.enter_cold()).and_then(|()| {
            contain(|| {
                room.is_none_or(|(creates, bytes)| B::has_room(&self.native, creates, bytes))
                    .then(|| B::create_on(&self.native, key.value(), lease.stream))
                    .transpose()
            })
        });
        let failure = match created {
            Ok(Some(handle)) => return self.created(vacant.fill(handle, key), can_starve),
            Ok(None) => None,
            Err(Error::Vendor(mut error)) => {
                let idle = || self.stats(Which::All).idle;
                let explain =
                    || Ok::<_, ()>(B::explain_out_of_memory(&self.native, &mut error, &idle));
                let out_of_memory = contain(explain).unwrap_or(false);
                Some((Error::Vendor(error), out_of_memory))
            }
            Err(error) => Some((error, false)),
        };
        drop(key);
        let earlier = std::mem::replace(&mut lease.failure, failure);
        quietly(|| drop(earlier));

        let error = lease.failure.as_ref().map(|(error, _)| error);
        let recorded = error.filter(|it| !matches!(it, Error::Closed)).map(clone_error);
        let mut state = self.end_create(can_starve)?;
        if let Some(error) = recorded {
            state.record(Some(id.library), Arc::new(error));
        }
        let index = state.keyed(id).index_of(&**vacant.slot());
        vacant.end();
        state.change(id, |pool| pool.not_created(index, ask, need, now()));
        if state.check_serves(id.library).is_err() {
            state.remove_if_unused(id);
            self.end_and_unlock(state, Vec::new());
            Err(error.cloned().unwrap_or(Error::Closed))
        } else if need == Need::LastResort {
            Err(lease.give_up(state, id, ask))
        } else {
            Ok((state, None))
        }
    }

    fn created<B: Backend<Native = N>>(
        self: &Arc<Self>,
        mut held: Held<B>,
        can_starve: bool,
    ) -> Outcome<Created<'_, B>, N> {
        trace::emit("create", B::NAME, self.address());
        let id = held.pool();
        let is_orphan = id.has_owner() && !thread::tell_of_exit(Arc::<Self>::downgrade(self));
        let mut state = self.end_create(can_starve)?;
        state.count_create(id.library);
        state.apply_rules(&mut held);
        let index = state.index_of(&held);
        state.change(id, |pool| pool.created(index, now()));
        state.keyed(id).is_orphan = is_orphan;
        if state.check_serves(id.library).is_err() {
            // The context or the pool was closed during the create, so no lease is granted (guarantee Unused).
            let ended = state.give_back(held);
            self.end_and_unlock(state, ended);
            return Err(Error::Closed);
        }
        Ok((state, Some(held)))
    }

    fn end_create(&self, can_starve: bool) -> Outcome<Locked<'_, N>, N> {
        let mut state = self.lock()?;
        state.creates.end(can_starve);
        self.announce_starving(&state);
        Ok(state)
    }

    /// Tells warm leases whether they may have to pause, and wakes those that no longer need to.
    fn announce_starving(&self, state: &Locked<N>) {
        let can_starve = state.creates.can_starve();
        if can_starve != self.may_pause() {
            // Relaxed: see `may_pause`.
            self.starving.store(can_starve, Relaxed);
            if !can_starve {
                self.changed.notify_all();
            }
        }
    }

    #[inline]
    pub(super) fn may_pause(&self) -> bool {
        // Relaxed: `true` only leads to the lock, and after a stale `false` the next lease pauses.
        self.starving.load(Relaxed)
    }

    /// Waits out the pause that is in force, if any. The caller holds a slot, but no lease.
    pub(super) fn pause(&self, patience: Patience) -> Outcome<(), N> {
        let mut state = self.relock();
        let Some(end) = state.creates.pause(now()) else { return Ok(()) };
        let (deadline, mut expired) = (patience.deadline().min(Deadline::At(end)), false);
        while !expired && state.is_open() && state.creates.can_starve() {
            (state, expired) = state.wait(&self.changed, deadline);
        }
        state.check_open()
    }

    /// Runs `attempt`, and runs it again whenever it fails for lack of memory and the library's hook
    /// asks for that.
    pub(super) fn with_hook<B: Backend<Native = N>, T>(
        self: &Arc<Self>,
        lease: &mut ColdLease<B>,
        attempt: impl Fn(&mut ColdLease<B>) -> Outcome<T, N>,
    ) -> Outcome<T, N> {
        for _ in 0..HOOK_CALLS {
            let outcome = attempt(lease);
            let out_of_memory = lease.failure.take().is_some_and(|(_, is)| is);
            if !out_of_memory || !matches!(outcome, Err(Error::Vendor(_))) {
                return outcome;
            }
            let state = self.lock()?;
            let library = state.libraries.select(Which::One(lease.library)).next();
            let hook = library.filter(|_| state.is_open());
            let hook = hook.and_then(|library| library.chosen.on_out_of_memory.clone());
            drop(state);
            let context = Context(Arc::clone(self));
            let call = || contain(|| Ok(hook.as_ref().is_some_and(|hook| hook(&context))));
            let answer = thread::unless_in_hook(call);
            quietly(|| drop(hook));
            lease.is_retry = answer.unwrap_or(Ok(false))?;
            if !lease.is_retry {
                return outcome;
            }
        }
        attempt(lease)
    }
}
