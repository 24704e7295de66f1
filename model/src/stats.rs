//! Counts of handles.

use std::time::Duration;

/// A snapshot of a context's handles. `E` is the type of its last error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats<E> {
    /// Handles created so far.
    pub created: u64,
    /// Handles destroyed so far, those whose destroy failed included.
    pub destroyed: u64,
    /// Handles given up with no vendor call.
    pub abandoned: u64,
    /// Handles ready to be leased.
    pub idle: usize,
    /// Handles in a lease, or being created for one.
    pub leased: usize,
    /// The most handles that have existed at one time.
    pub peak: usize,
    /// About how much device memory the handles take now, by what their libraries declare.
    pub device_bytes: usize,
    /// Leases that had to queue for a handle.
    pub waits: u64,
    /// How long they have queued, in all.
    pub wait_time: Duration,
    /// Times that a handle went to another stream.
    pub rebinds: u64,
    /// Handles ended to keep within `max_keys`. They also count as destroyed.
    pub evictions: u64,
    /// The latest failure of a create, prepare, destroy, callback or release, or the reason why a call
    /// that can give only a vendor's status was refused.
    pub last_error: Option<E>,
}

impl<E> Stats<E> {
    /// The same counts, with the error converted.
    pub fn map_error<F>(mut self, convert: impl FnOnce(E) -> F) -> Stats<F> {
        let last_error = self.last_error.take().map(convert);
        self.with_error(last_error)
    }

    pub(crate) fn with_error<F>(&self, last_error: Option<F>) -> Stats<F> {
        let mut copy = Stats { last_error, ..Stats::default() };
        copy.add_counts(self);
        copy
    }

    /// Adds each count, and takes over the error of `other` if this has none.
    pub(crate) fn add(&mut self, other: Self) {
        self.add_counts(&other);
        self.last_error = self.last_error.take().or(other.last_error);
    }

    pub(crate) fn add_counts<F>(&mut self, other: &Stats<F>) {
        self.created += other.created;
        self.destroyed += other.destroyed;
        self.abandoned += other.abandoned;
        self.idle += other.idle;
        self.leased += other.leased;
        self.peak += other.peak;
        self.device_bytes = self.device_bytes.saturating_add(other.device_bytes);
        self.waits += other.waits;
        self.wait_time += other.wait_time;
        self.rebinds += other.rebinds;
        self.evictions += other.evictions;
    }
}

impl<E> Default for Stats<E> {
    fn default() -> Self {
        Self {
            created: 0,
            destroyed: 0,
            abandoned: 0,
            idle: 0,
            leased: 0,
            peak: 0,
            device_bytes: 0,
            waits: 0,
            wait_time: Duration::ZERO,
            rebinds: 0,
            evictions: 0,
            last_error: None,
        }
    }
}
