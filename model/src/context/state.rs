//! The data under a context's lock. [`internals`](crate::internals) has the table of its states.

use super::PoolId;
use super::libraries::Libraries;
use super::library::{KeyedPool, Library, Pool, Position};
use crate::error::Outcome;
use crate::library_id::Which;
use crate::pool::{Creates, Need};
use crate::thread::{Overflow, ThreadId};
use crate::{Error, Native, Sharing, Stats};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// Handles beyond each pool's first leave this many times their own memory free, or no optional one is made.
const FREE_SHARE: usize = 7;

/// How far a context is with closing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// Every slot is frozen, and none is added or taken.
    Closing,
    /// No handle is left, and this thread is running the callbacks and the release.
    Finishing(ThreadId),
    Closed,
}

/// What becomes of a handle when its slot ends. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Destroy,
    /// The context is dead. Handles are abandoned, and then the parent is dropped.
    Abandon,
    /// The process is exiting. Handles are abandoned, and nothing else is touched.
    Exit,
}

pub(super) type Callback<N> = Box<dyn FnOnce() -> Result<(), <N as Native>::Error> + Send>;

pub(crate) struct State<N: Native> {
    pub(crate) phase: Phase,
    pub(crate) fate: Fate,
    /// Whether the native object is known to be dead, once `Fate::Exit` no longer shows that.
    pub(super) is_dead: bool,
    pub(crate) libraries: Libraries<N>,
    /// The counts of the libraries that have been removed.
    pub(super) past: Stats<()>,
    /// The threads that are making vendor calls with no slot to show for it, such as the destroys
    /// of slots that have ended. A close waits for them too (guarantee Ordered).
    pub(crate) callers: Vec<ThreadId>,
    pub(super) creates: Creates,
    /// Where threads that have used many slots keep those of this context.
    pub(super) overflows: Vec<Weak<Overflow>>,
    /// The most handles that all libraries have had at one time.
    peak: usize,
    /// Oldest first.
    pub(super) callbacks: BTreeMap<u64, Callback<N>>,
    pub(super) parent: Option<Box<dyn Send>>,
    pub(super) last_error: Option<Arc<Error<N::Error>>>,
}

impl<N: Native> State<N> {
    pub(super) fn new(parent: Option<Box<dyn Send>>) -> Self {
        Self {
            phase: Phase::Open,
            fate: Fate::Destroy,
            is_dead: false,
            libraries: Libraries::new(),
            past: Stats::default(),
            callers: Vec::new(),
            creates: Creates::default(),
            overflows: Vec::new(),
            peak: 0,
            callbacks: BTreeMap::new(),
            parent,
            last_error: None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub(super) fn check_open(&self) -> Outcome<(), N> {
        if self.is_open() { Ok(()) } else { Err(Error::Closed) }
    }

    /// The same for a lease that has let go of the lock, and whose `OwnPool` may so have been dropped.
    pub(super) fn check_serves(&self, library: Position) -> Outcome<(), N> {
        self.check_open()?;
        self.libraries.get(library).filter(|it| !it.is_dropped).map(|_| ()).ok_or(Error::Closed)
    }

    /// A pool that has a handle or a waiter, or was found in this critical section.
    pub(super) fn keyed(&mut self, id: PoolId) -> &mut KeyedPool<N> {
        self.libraries[id.library].pools.get_mut(&id).expect("a pool in use is not removed")
    }

    pub(super) fn pool(&mut self, id: PoolId) -> &Pool<N> {
        &self.keyed(id).pool
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = &Pool<N>> {
        self.libraries.iter().flat_map(|library| library.pools.values()).map(|it| &it.pool)
    }

    pub(super) fn has_slots(&self) -> bool {
        self.pools().any(|pool| pool.slots().next().is_some())
    }

    /// What to ask a backend's `has_room` before a create that has been counted, or `None` if it goes
    /// ahead whatever the answer.
    pub(super) fn room_needed(
        &self,
        id: PoolId,
        need: Need,
        of: Sharing,
    ) -> Option<(usize, usize)> {
        let (reserve, creates) = (self.libraries[id.library].chosen.reserve(), self.creates.count);
        if need == Need::LastResort || reserve == 0 || of.device_memory == Some(0) {
            return None;
        }
        let Some(each) = of.device_memory else { return Some((creates, reserve)) };
        let coming = creates.saturating_mul(each);
        let further = self.libraries.iter().map(Library::further_memory);
        let share = further.fold(coming, usize::saturating_add).saturating_mul(FREE_SHARE);
        let left = if need == Need::Optional { reserve.max(share) } else { reserve };
        Some((0, left.saturating_add(coming)))
    }

    /// Counts a new handle of the library at this position.
    pub(super) fn count_create(&mut self, library: Position) {
        let library = &mut self.libraries[library];
        library.counts.created += 1;
        library.counts.peak = library.counts.peak.max(library.handles());
        self.peak = self.peak.max(self.libraries.iter().map(Library::handles).sum());
    }

    pub(super) fn freeze_all(&self) {
        self.libraries.iter().for_each(Library::freeze_all);
    }

    /// Whether the callbacks and the release may begin: no slot is left, and no destroy is running.
    pub(super) fn can_finish(&self) -> bool {
        self.phase == Phase::Closing && self.callers.is_empty() && !self.has_slots()
    }

    /// Each library that has slots, with their number. In a close, all of those are leased.
    pub(super) fn leases(&self) -> Vec<(&'static str, usize)> {
        let counts = self.libraries.iter().map(|library| (library.id.name, library.peek().count()));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    pub(super) fn stats(&self, which: Which) -> Stats<Arc<Error<N::Error>>> {
        let mut stats = Stats::default();
        self.libraries.select(which).for_each(|library| stats.add(library.stats()));
        if which == Which::All {
            stats.add(self.past.with_error(None));
            stats.peak = self.peak;
            stats.last_error.clone_from(&self.last_error);
        }
        stats
    }
}
