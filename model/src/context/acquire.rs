//! Granting leases: the warm attempt, the search under the lock, the queue and the create.

use super::assignment::Assignment;
use super::library::{HashedKey, Place};
use super::pool::Choice;
use super::{Locked, Outcome, SharedContext};
use crate::contain::contain;
use crate::deadline::Deadline;
use crate::lease::Patience;
use crate::slot::StateWord;
use crate::slot::{AnySlot, Slot};
use crate::thread::{self, Busy, ThreadId};
use crate::thread::{CachedSlot, Scope};
use crate::{Backend, Error, Lease, Native, Policy, trace};
use std::sync::Arc;

/// What a cold lease or warm-up asks for. It counts as a hold, since it makes backend calls.
struct Request<B: Backend> {
    me: ThreadId,
    key: HashedKey<B::Key>,
    stream: Assignment,
    /// Whether the thread held anything before this request.
    was_busy: bool,
    _busy: Busy,
}

impl<B: Backend> Request<B> {
    fn new(key: &B::Key, stream: &B::Stream) -> Self {
        let me = ThreadId::current();
        Self {
            me,
            key: HashedKey::new(key),
            stream: Assignment::new(stream, me),
            was_busy: thread::is_busy(),
            _busy: Busy::new(),
        }
    }
}

/// A slot that the calling thread has come to hold.
enum Grant<B: Backend> {
    Idle(Arc<dyn AnySlot<B::Native>>),
    Empty(Arc<Slot<B>>),
}

impl<N: Native> SharedContext<N> {
    #[inline(always)]
    pub(crate) fn lease<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        patience: Patience,
    ) -> Outcome<Lease<B>, N> {
        self.check_fork()?;
        match Lease::warm(Scope::Context(Arc::as_ptr(self).addr()), key, stream, patience) {
            Some(lease) => lease,
            None => self.lease_cold(key, stream, patience)?,
        }
        .ready(stream)
    }

    #[cold]
    #[inline(never)]
    fn lease_cold<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        patience: Patience,
    ) -> Outcome<Lease<B>, N> {
        let request = Request::<B>::new(key, stream);
        // Declared before the guard, to be dropped after it.
        let (pool, key);
        let mut state = self.state.lock();
        state.check_open()?;
        let shelf = state.find_library::<B>();
        let policy = state.libraries[shelf].policy;
        if patience == Patience::Wait && policy.can_wait() && request.was_busy {
            return Err(Error::WouldDeadlock);
        }
        (pool, key) = state.libraries[shelf].find_pool(&request.key, request.me);
        let place = Place { shelf, pool };
        let (mut state, choice) = self.await_turn(state, place, &request, policy, patience)?;
        let grant = match choice {
            Choice::Take(index) => {
                Grant::Idle(state.pool(place).take(index, request.me, &request.stream))
            }
            Choice::Create => Grant::Empty(self.add_slot(&mut state, place, &key, &request, false)),
        };
        drop(state);

        let slot = match grant {
            Grant::Idle(slot) => self.reassign(slot, &request),
            Grant::Empty(slot) => self.fill(slot, &request, policy, true)?,
        };
        // SAFETY: both arms leave this thread holding a slot that has a handle.
        let lease = unsafe { Lease::new(&slot) };
        self.enter_cold()?;
        thread::remember(CachedSlot::new(slot, request.stream.binding, policy.can_wait()));
        Ok(lease)
    }

    /// Searches the pool, and at the cap waits in line (Progress).
    fn await_turn<'a, B: Backend>(
        &'a self,
        mut state: Locked<'a, N>,
        place: Place,
        request: &Request<B>,
        policy: Policy,
        patience: Patience,
    ) -> Outcome<(Locked<'a, N>, Choice), N> {
        let mut ticket = None;
        loop {
            state.check_open()?;
            let pool = state.pool(place);
            if pool.is_turn_of(ticket.as_ref())
                && let Some(choice) = pool.choose(request.stream.binding, policy)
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
                // The one handle that could serve is in this thread's own hands.
                return Err(Error::WouldDeadlock);
            }
            if let Some(ticket) = &ticket {
                state = ticket.wait(state, Deadline::Never).0;
                continue;
            }
            ticket = Some(pool.join_queue());
            if trace::ENABLED {
                drop(state);
                trace::emit("wait", B::NAME, self.address());
                state = self.state.lock();
            }
        }
    }

    /// Lists a slot before its handle exists, so that a close waits for the create (Ordered).
    fn add_slot<B: Backend<Native = N>>(
        self: &Arc<Self>,
        state: &mut Locked<N>,
        place: Place,
        key: &Arc<B::Key>,
        request: &Request<B>,
        spare: bool,
    ) -> Arc<Slot<B>> {
        let pool = state.pool(place);
        let word = StateWord::held_by(request.me, pool.has_waiters());
        let slot =
            Slot::new(Arc::clone(self), Arc::clone(key), place, word, request.stream.binding);
        let slot = Arc::new(slot);
        pool.add(Arc::<Slot<B>>::clone(&slot), &request.stream, spare);
        slot
    }

    /// Tells a slot, just taken from `B`'s shelf, which stream it now serves.
    fn reassign<B: Backend<Native = N>>(
        &self,
        slot: Arc<dyn AnySlot<N>>,
        request: &Request<B>,
    ) -> Arc<Slot<B>> {
        // SAFETY: a shelf lists only the slots of its own backend (Identity).
        let slot = unsafe { Arc::from_raw(Arc::into_raw(slot).cast::<Slot<B>>()) };
        let binding = request.stream.binding;
        // SAFETY: `Pool::take` made this thread the holder.
        let moved = unsafe {
            slot.notes(|notes| {
                let moved = std::mem::replace(&mut notes.binding, binding) != binding;
                notes.needs.rebind |= moved;
                moved
            })
        };
        if moved {
            trace::emit("rebind", B::NAME, self.address());
        }
        slot
    }

    /// Creates the handle of a new slot. On success the caller holds the slot that is returned:
    /// this one, or with `fall_back`, an idle one after a failed create.
    fn fill<B: Backend<Native = N>>(
        &self,
        slot: Arc<Slot<B>>,
        request: &Request<B>,
        policy: Policy,
        fall_back: bool,
    ) -> Outcome<Arc<Slot<B>>, N> {
        let handle =
            match self.enter_cold().and_then(|()| contain(|| B::create(&self.native, &slot.key))) {
                Ok(handle) => handle,
                Err(error) => return self.create_failed(&slot, request, error, fall_back),
            };
        trace::emit("create", B::NAME, self.address());
        // SAFETY: a slot's first holder is the thread that added it.
        unsafe { *slot.handle() = Some(handle) };
        let late = policy.is_per_thread() && !thread::own(Arc::<Slot<B>>::clone(&slot));

        let mut state = self.lock()?;
        state.libraries[slot.place.shelf].created += 1;
        if late {
            // SAFETY: this thread is still the holder.
            unsafe { Self::orphan(&slot) };
        }
        if !state.is_open() {
            // Unused: a close began during the create, and gets the handle.
            // SAFETY: this thread is still the holder.
            unsafe { self.give_back_locked(state, &slot) };
            return Err(Error::Closed);
        }
        drop(state);
        Ok(slot)
    }

    fn create_failed<B: Backend<Native = N>>(
        &self,
        slot: &Slot<B>,
        request: &Request<B>,
        error: Error<N::Error>,
        fall_back: bool,
    ) -> Outcome<Arc<Slot<B>>, N> {
        let recorded = Arc::new(error.clone());
        let mut state = self.lock()?;
        if !matches!(error, Error::Closed) {
            state.record(Some(slot.place.shelf), recorded);
        }
        let fall_back = fall_back && state.is_open();
        let pool = state.pool(slot.place);
        let idle = if fall_back { pool.any_idle() } else { None };
        let idle = idle.map(|index| pool.take(index, request.me, &request.stream));
        state.libraries[slot.place.shelf].remove(slot);
        self.end_and_unlock(state, Vec::new());
        idle.map(|slot| self.reassign(slot, request)).ok_or(error)
    }

    pub(crate) fn warm_up<B: Backend<Native = N>>(
        self: &Arc<Self>,
        key: &B::Key,
        stream: &B::Stream,
        count: usize,
    ) -> Outcome<(), N> {
        let request = Request::<B>::new(key, stream);
        self.lock()?.check_open()?;
        // Counted, so that a racing trim cannot keep this going.
        for _ in 0..count {
            // Declared before the guard, to be dropped after it.
            let (pool, key);
            let mut state = self.lock()?;
            state.check_open()?;
            let shelf = state.find_library::<B>();
            let policy = state.libraries[shelf].policy;
            if count > policy.hard_limit() {
                return Err(Error::BeyondCap { requested: count, cap: policy.hard_limit() });
            }
            (pool, key) = state.libraries[shelf].find_pool(&request.key, request.me);
            let place = Place { shelf, pool };
            if !state.pool(place).lacks(count, request.stream.binding, policy) {
                break;
            }
            let slot = self.add_slot(&mut state, place, &key, &request, true);
            drop(state);
            let slot = self.fill(slot, &request, policy, false)?;
            // SAFETY: `fill` leaves this thread holding a slot that has a handle.
            drop(unsafe { Lease::new(&slot) }.ready(stream)?);
        }
        Ok(())
    }
}
