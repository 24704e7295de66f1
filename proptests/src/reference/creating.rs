//! How handles come to be: creates and their failures, warm-ups, and the limit on keys.

use super::{Handle, Milestone, Phase, Pool, Reference, Request, Use};
use crate::terms::{Answer, Call, Hook};
use std::time::{Duration, Instant};

/// How long a pool makes only the creates that it needs, after a failure or a lack of memory.
const BACK_OFF: Duration = Duration::from_secs(1);
/// The most times that one lease, or one handle of a warm-up, calls the hook.
const HOOK_CALLS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    Dead,
    OutOfMemory,
    Other,
}

/// What a pool remembers for as long as it has a handle.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Growth {
    pub(super) pool: Pool,
    /// A lease has queued, and none has ended since.
    pub(super) is_dry: bool,
    /// The back-off lasts at least until then.
    backs_off_until: Option<Instant>,
    /// Greater for a key that was used later. Zero if it has not been used under the limit on keys.
    pub(super) last_use: usize,
}

impl Reference {
    /// Whether a pool under `keep` makes a create that the lease could do without. In a dead
    /// context, it gets no further than the attempt.
    pub(super) fn may_grow_freely(&mut self, request: Request) -> bool {
        if let Some(until) = self.growth(request).backs_off_until
            && !self.has_passed(until)
        {
            self.milestones.extend((!self.settings(request).short).then_some(Milestone::BackedOff));
            return false;
        }
        let short = self.settings(request).short && !self.entries[request.entry].dead;
        self.milestones.extend(short.then_some(Milestone::ShortOfMemory));
        self.growth(request).backs_off_until = short.then_some(self.in_time(BACK_OFF));
        !short
    }

    pub(super) fn create(&mut self, request: Request) -> Result<usize, Failure> {
        let (entry, pool) = (request.entry, self.pool_of(request));
        if self.size(request) == 0 {
            self.pools.retain(|it| it.pool != pool);
            self.evict_for(request);
        }
        if self.notices_death(entry) {
            return Err(Failure::Dead);
        } else if self.fails(entry, Call::Create) {
            self.growth(request).backs_off_until = Some(self.in_time(BACK_OFF));
            let out_of_memory = self.armed[Call::Create as usize].out_of_memory;
            return Err(if out_of_memory { Failure::OutOfMemory } else { Failure::Other });
        }
        self.handles.push(Handle { pool, stream: request.stream, label: None, state: Use::Idle });
        let existing = self.find(|it| it.pool.entry == entry && it.exists()).len();
        self.entries[entry].peak = self.entries[entry].peak.max(existing);
        Ok(self.handles.len() - 1)
    }

    pub(super) fn hook_for(&self, request: Request, failure: Option<Failure>) -> Option<Hook> {
        self.settings(request).hook.filter(|_| failure == Some(Failure::OutOfMemory))
    }

    /// Calls the hook of a request that is about to fail, and says whether it tries again.
    pub(super) fn retries(
        &mut self,
        request: Request,
        failure: Option<Failure>,
        calls: &mut usize,
    ) -> bool {
        let Some(hook) = self.hook_for(request, failure) else { return false };
        if *calls == HOOK_CALLS {
            self.milestones.push(Milestone::HookSpent);
            return false;
        }
        *calls += 1;
        self.hook_calls += 1;
        match hook {
            Hook::Refuse => false,
            Hook::Retry => true,
            Hook::Trim => self.trim(request.entry, None) != Answer::Trimmed(0),
        }
    }

    pub(crate) fn warm_up(&mut self, request: Request, count: usize) -> Answer {
        let (_, cap) = self.settings(request).rule.limits();
        if self.entries[request.entry].phase != Phase::Open {
            return Answer::Closed;
        } else if count > cap {
            return Answer::BeyondCap;
        }
        let (mut rounds, mut hook_calls) = (0, 0);
        while rounds < count
            && self.members(request, |it| it.stream == request.stream).len() < count
        {
            let mut unused =
                self.members(request, |it| it.state == Use::Idle && self.is_gone(it.stream));
            unused.retain(|&it| self.is_free_for(it, request.stream));
            let handle = match self.pick(&unused) {
                Some(handle) => handle,
                None if self.size(request) == cap => break,
                None => match self.create(request) {
                    Ok(handle) => handle,
                    Err(Failure::Dead) => return Answer::Closed,
                    Err(failure) if self.retries(request, Some(failure), &mut hook_calls) => {
                        continue;
                    }
                    Err(_) => return Answer::Failed,
                },
            };
            if !self.bind(request, handle) {
                return Answer::Closed;
            }
            self.growth(request).is_dry = false;
            (rounds, hook_calls) = (rounds + 1, 0);
        }
        Answer::Done
    }

    /// Whether the pool has a warmed handle, never leased, that is bound to another stream.
    pub(crate) fn has_other_spare(&self, request: Request) -> bool {
        !self.members(request, |it| it.label.is_none() && it.stream != request.stream).is_empty()
    }

    pub(super) fn mark_used(&mut self, request: Request) {
        self.last_name += 1;
        self.growth(request).last_use = self.last_name;
    }

    pub(super) fn growth(&mut self, request: Request) -> &mut Growth {
        let pool = self.pool_of(request);
        let index = self.pools.iter().position(|it| it.pool == pool).unwrap_or_else(|| {
            self.pools.push(Growth { pool, is_dry: false, backs_off_until: None, last_use: 0 });
            self.pools.len() - 1
        });
        &mut self.pools[index]
    }

    /// Ends the handles of the least recently used keys that have no lease, until one more key fits.
    fn evict_for(&mut self, request: Request) {
        let Some(max_keys) = self.settings(request).max_keys else { return };
        let own = self.pool_of(request);
        loop {
            let handles = |index: usize| self.find(|it| it.is_in(self.pools[index].pool));
            let is_rival = |&it: &usize| {
                Pool { key: own.key, ..self.pools[it].pool } == own && !handles(it).is_empty()
            };
            let mut rivals: Vec<_> = (0..self.pools.len()).filter(is_rival).collect();
            if rivals.len() < max_keys {
                return;
            }
            rivals.retain(|&it| handles(it).iter().all(|&it| self.handles[it].state == Use::Idle));
            let (oldest, unleased) =
                (rivals.iter().map(|&it| self.pools[it].last_use).min(), rivals.len());
            rivals.retain(|&it| Some(self.pools[it].last_use) == oldest);
            self.milestones.extend((rivals.len() < unleased).then_some(Milestone::EvictedOldest));
            let Some(victim) = self.pick(&rivals) else {
                return self.milestones.push(Milestone::KeysAllLeased);
            };
            let evicted = self.find(|it| it.is_in(self.pools[victim].pool));
            self.entries[request.entry].evictions += evicted.len() as u64;
            evicted.into_iter().for_each(|handle| _ = self.end(handle));
        }
    }
}
