//! The checker's own books for one context.

use super::{Call, Fault};
use crate::thread::Binding;
use std::any::TypeId;
use std::collections::HashMap;

/// What a [`Checker`](super::Checker) has seen, counted apart from the core's own stats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Creates that succeeded.
    pub created: u64,
    /// Prepares that succeeded.
    pub prepared: u64,
    /// Destroys that have returned, failed ones included.
    pub destroyed: u64,
    /// Handles abandoned.
    pub abandoned: u64,
    /// Callbacks from [`Checker::callback`](super::Checker::callback) that ran.
    pub callbacks: u64,
    /// Releases of the native context.
    pub released: u64,
}

/// A library, and the hash of a key.
pub(super) type PoolName = (TypeId, u64);

/// A number that goes up and down, and the highest it has been.
#[derive(Default)]
pub(super) struct Gauge {
    pub(super) now: usize,
    pub(super) peak: usize,
}

impl Gauge {
    pub(super) fn raise(&mut self) {
        self.now += 1;
        self.peak = self.peak.max(self.now);
    }
}

#[derive(Default)]
pub(super) struct PoolRecord {
    pub(super) handles: Gauge,
    pub(super) leases: Gauge,
}

pub(super) struct HandleRecord {
    pub(super) pool: PoolName,
    pub(super) leased: bool,
    pub(super) dirty: bool,
    /// The stream that the next lease may rely on.
    pub(super) bound: Option<Binding>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) tally: Tally,
    /// The handles whose end has not begun, by serial number.
    pub(super) handles: HashMap<u64, HandleRecord>,
    pub(super) pools: HashMap<PoolName, PoolRecord>,
    /// Creates and destroys in progress.
    pub(super) in_flight: usize,
    /// A callback or the release has begun, or a close has returned.
    pub(super) finishing: bool,
    pub(super) dead: bool,
    pub(super) faults: Vec<(Call, Fault)>,
    pub(super) broken: Option<String>,
}

/// The name of a broken guarantee, and what broke it.
pub(super) type Verdict<T = ()> = Result<T, &'static str>;

pub(super) fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Ledger {
    pub(super) fn begin_call(&mut self) -> Verdict {
        self.in_flight += 1;
        require(!self.finishing, "Ordered: a create or destroy began after the context finished")?;
        require(!self.dead, "Identity: a create or destroy was made in a dead context")
    }

    /// A callback, the release, or the return of a close.
    pub(super) fn finish(&mut self) -> Verdict {
        self.finishing = true;
        let leased = self.handles.values().any(|handle| handle.leased);
        require(self.in_flight == 0, "Ordered: the context finished during a create or destroy")?;
        require(!leased, "Unused: the context finished during a lease")?;
        require(self.handles.is_empty(), "Ordered: the context finished before a handle ended")
    }

    pub(super) fn end_handle(&mut self, serial: u64) -> Verdict {
        let handle = self.handles.remove(&serial).ok_or("Once: a handle ended twice")?;
        self.pools.entry(handle.pool).or_default().handles.now -= 1;
        require(!handle.leased, "Unused: a handle ended during its lease")
    }

    /// A handle about to be prepared or leased.
    pub(super) fn free_handle(&mut self, serial: u64) -> Verdict<&mut HandleRecord> {
        require(!self.finishing, "Unused: a closed context granted a lease")?;
        let handle = self.handles.get_mut(&serial).ok_or("Unused: an ended handle was leased")?;
        require(!handle.leased, "Exclusive: a handle is in two leases")?;
        Ok(handle)
    }

    pub(super) fn take_fault(&mut self, call: Call) -> Option<Fault> {
        let index = self.faults.iter().position(|(planned, _)| *planned == call)?;
        Some(self.faults.remove(index).1)
    }
}
