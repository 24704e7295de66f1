//! Counts of handles.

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
    /// Leases that had to queue for a handle.
    pub waits: u64,
    /// Times that a handle went to another stream.
    pub rebinds: u64,
    /// Handles ended to keep within `max_keys`. They also count as destroyed.
    pub evictions: u64,
    /// The latest failure of a create, prepare, destroy, callback or release.
    pub last_error: Option<E>,
}

impl<E> Stats<E> {
    /// The same counts, with the error converted.
    pub fn map_error<F>(self, convert: impl FnOnce(E) -> F) -> Stats<F> {
        let Self {
            created,
            destroyed,
            abandoned,
            idle,
            leased,
            peak,
            waits,
            rebinds,
            evictions,
            last_error,
        } = self;
        let last_error = last_error.map(convert);
        Stats {
            created,
            destroyed,
            abandoned,
            idle,
            leased,
            peak,
            waits,
            rebinds,
            evictions,
            last_error,
        }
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
            waits: 0,
            rebinds: 0,
            evictions: 0,
            last_error: None,
        }
    }
}
