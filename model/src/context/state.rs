//! The data under a context's lock.

use super::Outcome;
use super::library::{Library, Place};
use super::pool::Pool;
use crate::slot::AnySlot;
use crate::slot::SlotState;
use crate::thread::ThreadId;
use crate::{Backend, Error, Native, Stats};
use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// Every slot is frozen, and none is added or taken.
    Closing,
    /// No handle is left; this thread is running the callbacks and the release.
    Finishing(ThreadId),
    Closed,
}

/// What becomes of the handles. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Destroy,
    /// The context is dead: handles are abandoned, and the parent is let go.
    Abandon,
    /// The process is exiting: handles are abandoned, and nothing else is touched.
    Exit,
}

pub(crate) type Callback = Box<dyn FnOnce() + Send>;

pub(crate) struct State<N: Native> {
    pub(crate) phase: Phase,
    pub(crate) fate: Fate,
    pub(crate) libraries: Vec<Library<N>>,
    /// One name for each batch of unlisted slots whose handles have not all ended yet (Ordered).
    pub(crate) ending: Vec<ThreadId>,
    pub(crate) callbacks: BTreeMap<u64, Callback>,
    pub(crate) parent: Option<Box<dyn Send>>,
    last_error: Option<Arc<Error<N::Error>>>,
}

impl<N: Native> State<N> {
    pub(crate) fn new(parent: Option<Box<dyn Send>>) -> Self {
        Self {
            phase: Phase::Open,
            fate: Fate::Destroy,
            libraries: Vec::new(),
            ending: Vec::new(),
            callbacks: BTreeMap::new(),
            parent,
            last_error: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub(crate) fn check_open(&self) -> Outcome<(), N> {
        if self.is_open() { Ok(()) } else { Err(Error::Closed) }
    }

    /// The index of a library's shelf, which is added at its first use and then stays.
    pub(crate) fn find_library<B: Backend>(&mut self) -> usize {
        let found = self.libraries.iter().position(|shelf| shelf.library == TypeId::of::<B>());
        found.unwrap_or_else(|| {
            self.libraries.push(Library::new::<B>());
            self.libraries.len() - 1
        })
    }

    pub(crate) fn pool(&mut self, place: Place) -> &mut Pool<N> {
        self.libraries[place.shelf].pool(place.pool)
    }

    /// Refuses new leases. The caller must freeze every slot before it drops the lock, so that
    /// warm leases fail too.
    pub(crate) fn begin_closing(&mut self) {
        if self.is_open() {
            self.phase = Phase::Closing;
            let pools = self.libraries.iter_mut().flat_map(|shelf| shelf.pools.values_mut());
            pools.for_each(Pool::wake_all);
        }
    }

    pub(crate) fn freeze_all(&self) {
        self.libraries.iter().flat_map(|shelf| shelf.pools.values()).for_each(Pool::freeze_all);
    }

    /// Freezes every slot, and ends the words of the idle ones. The caller must end their handles.
    #[must_use]
    pub(crate) fn remove_idle(&mut self) -> Vec<Arc<dyn AnySlot<N>>> {
        let mut ended = Vec::new();
        self.libraries.iter_mut().for_each(|shelf| shelf.remove_idle(&mut ended));
        ended
    }

    /// Whether the callbacks and the release may begin: no slot is left, and no destroy is running.
    pub(crate) fn can_finish(&self) -> bool {
        let mut pools = self.libraries.iter().flat_map(|shelf| shelf.pools.values());
        self.phase == Phase::Closing && self.ending.is_empty() && !pools.any(Pool::has_members)
    }

    /// Whether a thread besides `me` may be in a vendor call. Exact once every slot is frozen.
    pub(crate) fn is_busy_beside(&self, me: ThreadId) -> bool {
        matches!(self.phase, Phase::Finishing(thread) if thread != me)
            || self.ending.iter().any(|&thread| thread != me)
            || self.libraries.iter().flat_map(Library::peek).any(|seen| seen != SlotState::Held(me))
    }

    /// Each library that has leases, with their number.
    pub(crate) fn leases(&self) -> Vec<(&'static str, usize)> {
        let counts = self.libraries.iter().map(|shelf| (shelf.name, shelf.peek().count()));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    pub(crate) fn record(&mut self, shelf: Option<usize>, error: Arc<Error<N::Error>>) {
        if let Some(shelf) = shelf {
            self.libraries[shelf].last_error = Some(Arc::clone(&error));
        }
        self.last_error = Some(error);
    }

    pub(crate) fn stats(&self, library: Option<TypeId>) -> Stats<Arc<Error<N::Error>>> {
        let mut stats = Stats::default();
        for shelf in &self.libraries {
            if library.is_none_or(|library| library == shelf.library) {
                shelf.add_counts_to(&mut stats);
                stats.last_error.clone_from(&shelf.last_error);
            }
        }
        if library.is_none() {
            stats.last_error.clone_from(&self.last_error);
        }
        stats
    }
}
