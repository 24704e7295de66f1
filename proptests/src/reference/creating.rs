//! How handles come to be: creates and their failures, warm-ups, and the limit on keys.

use super::{Handle, Milestone::*, Phase, Pool, Reference, Request, Use, WINDOW};
use crate::terms::{Answer, Call, Hook, Memory};
use std::collections::BTreeSet;

/// The most times that one lease, or one handle of a warm-up, calls the hook.
const HOOK_CALLS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Optional,
    Required,
    LastResort,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    CalledOff,
    Dead,
    OutOfMemory,
    Other,
}

impl Reference {
    /// Whether the pool leaves out optional creates, because a create has just come to nothing.
    pub(super) fn backs_off(&mut self, request: Request) -> bool {
        let until = self.history(request).backs_off_until.take();
        let until = until.filter(|&it| !self.has_passed(it));
        self.reach(BackedOff, until.is_some());
        self.history(request).backs_off_until = until;
        until.is_some()
    }

    pub(super) fn has_room(&self, request @ Request { entry, .. }: Request, need: Need) -> bool {
        let is_large = |it: Pool| self.declared[it.source.library as usize].memory == Memory::Large;
        let large = self.find(|it| it.pool.entry == entry && it.exists() && is_large(it.pool));
        let pools: BTreeSet<_> = large.iter().map(|&it| self.handles[it].pool).collect();
        // Seven times the memory of the handles beyond each pool's first must stay free.
        let is_plentiful = 7 * (large.len() - pools.len() + 1) < Memory::LARGE_THAT_FIT;
        match (self.limits(request).memory, need) {
            (Memory::None, _) | (_, Need::LastResort) => true,
            (Memory::Large, Need::Optional) if !is_plentiful => false,
            _ => !self.settings(request).is_short(),
        }
    }

    /// A retired handle takes the place of a create.
    pub(super) fn bring_back(&mut self, request: Request) -> Option<usize> {
        let pool = self.pool_of(request);
        let handle = *self.by_age(|it| it.pool == pool && it.state == Use::Retired).first()?;
        self.enlist(handle, Use::Idle);
        Some(handle)
    }

    pub(super) fn create(&mut self, request: Request, need: Need) -> Result<usize, Failure> {
        let (Request { entry, stream, .. }, pool) = (request, self.pool_of(request));
        if self.size(request) + self.owned_in(request) == 0 {
            self.pools.remove(&pool);
            self.evict_for(request);
        }
        if self.notices_death(entry) {
            return Err(Failure::Dead);
        }
        let has_room = self.has_room(request, need);
        if !has_room || self.fails(entry, Call::Create) {
            self.history(request).backs_off_until = Some(self.in_time(WINDOW));
            let kept = if self.settings(request).is_short() { KeptReserve } else { KeptShare };
            self.reach(kept, !has_room);
            return Err(match self.armed[Call::Create as usize].out_of_memory {
                _ if !has_room => Failure::CalledOff,
                true => Failure::OutOfMemory,
                false => Failure::Other,
            });
        }
        let (state, (lane, label, enlisted, is_adrift, marks)) = (Use::Idle, Default::default());
        self.handles.push(Handle { pool, stream, lane, label, state, enlisted, is_adrift, marks });
        self.enlist(self.handles.len() - 1, state);
        self.reach(CountedBytes, self.declared[pool.source.library as usize].bytes > 0);
        let existing = self.find(|it| it.pool.entry == entry && it.exists()).len();
        self.entries[entry].counts.peak = self.entries[entry].counts.peak.max(existing);
        Ok(self.handles.len() - 1)
    }

    /// Calls the hook of a request that is about to fail, and says whether it tries again.
    pub(super) fn retries(&mut self, of: Request, why: Option<Failure>, calls: &mut usize) -> bool {
        let hook = self.settings(of).hook.filter(|_| why == Some(Failure::OutOfMemory));
        let Some(hook) = hook else { return false };
        if *calls == HOOK_CALLS {
            self.milestones.push(HookSpent);
            return false;
        }
        *calls += 1;
        self.hook_calls += 1;
        match hook {
            Hook::Refuse => false,
            Hook::Retry => true,
            Hook::Trim => self.trim(of.entry) != Answer::Trimmed(0),
        }
    }

    pub(crate) fn warm_up(&mut self, request: Request, count: usize) -> Answer {
        let cap = self.limits(request).cap;
        if self.entries[request.entry].phase != Phase::Open {
            return Answer::Closed;
        } else if count > cap {
            return Answer::BeyondCap;
        }
        let (mut rounds, mut hook_calls) = (0, 0);
        self.forget_ended(self.pool_of(request));
        while rounds < count
            && self.members(request, |it| it.stream == request.stream).len() < count
        {
            let is_gone = |it: &Handle| it.is_adrift || self.is_gone(it.stream);
            let unused = self.idle(request, |it| {
                it.lane.is_none() && is_gone(it) && it.stream != request.stream
            });
            let handle = match self.pick(&unused) {
                Some(handle) => handle,
                None if !self.is_below(request, cap) => break,
                None => match self
                    .bring_back(request)
                    .map_or_else(|| self.create(request, Need::LastResort), Ok)
                {
                    Ok(handle) => handle,
                    Err(Failure::Dead) => return Answer::Closed,
                    Err(why) if self.retries(request, Some(why), &mut hook_calls) => continue,
                    Err(_) => return Answer::Failed,
                },
            };
            self.handles[handle].is_adrift = false;
            if !self.bind(request, handle) {
                return Answer::Closed;
            }
            (rounds, hook_calls) = (rounds + 1, 0);
        }
        Answer::Done
    }

    /// Whether the pool has a warmed handle, never leased, that is bound to another stream.
    pub(crate) fn has_other_spare(&self, request: Request) -> bool {
        !self.members(request, |it| it.label.is_none() && it.stream != request.stream).is_empty()
    }

    /// Ends the handles of the least recently used keys that have no lease, until one more key fits.
    fn evict_for(&mut self, request: Request) {
        let Some(max_keys) = self.settings(request).max_keys() else { return };
        let own = self.pool_of(request);
        loop {
            let handles = |pool| self.find(|it| it.pool == pool && it.exists());
            let mut rivals = Vec::from_iter(self.pools.keys().copied());
            rivals.retain(|&it| Pool { key: own.key, ..it } == own && !handles(it).is_empty());
            if rivals.len() < max_keys {
                return;
            }
            rivals.retain(|&it| handles(it).iter().all(|it| self.unleased(own.entry).contains(it)));
            let (oldest, unleased) =
                (rivals.iter().map(|&it| self.pools[&it].last_use).min(), rivals.len());
            rivals.retain(|&it| Some(self.pools[&it].last_use) == oldest);
            self.reach(EvictedOldest, rivals.len() < unleased);
            let Some(victim) = self.pick(&rivals) else {
                return self.milestones.push(KeysAllLeased);
            };
            let evicted = self.find(|it| it.pool == victim && it.exists());
            self.entries[request.entry].counts.evictions += evicted.len() as u64;
            evicted.into_iter().for_each(|handle| _ = self.end(handle));
        }
    }
}
