//! Who a handle belongs to, and how many there may be.

/// How a context shares out the handles of one library. The default is [`Policy::pooled`].
///
/// ```
/// # use leasehold_model::Policy;
/// let at_most_four = Policy::pooled().cap(4);
/// assert_eq!(Policy::pooled().cap(1), Policy::shared());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    per_thread: bool,
    keep: Option<usize>,
    cap: Option<usize>,
}

const DEFAULT_KEEP: usize = 16;

impl Policy {
    /// A handle serves whoever leases it, its last thread and stream first, and outlives threads.
    ///
    /// A pool grows freely to [`keep`](Self::keep) handles. After that, a lease that finds them all
    /// in use queues for one, and creates another only if none comes back for 32 ms. A lease that
    /// must not wait creates one at once.
    #[must_use]
    pub const fn pooled() -> Self {
        Self { per_thread: false, keep: None, cap: None }
    }

    /// Each thread has one handle, destroyed when the thread exits or the context closes.
    /// A thread cannot lease it twice at once. On Windows, a thread's exit leaves its handle for a
    /// trim or a close, because a destroy there would run under the loader lock.
    #[must_use]
    pub const fn per_thread() -> Self {
        Self { per_thread: true, keep: None, cap: None }
    }

    /// All threads take turns on one handle: `pooled().cap(1)`.
    #[must_use]
    pub const fn shared() -> Self {
        Self::pooled().cap(1)
    }

    /// Lets up to `handles` exist just so that streams and threads need not share them. The default
    /// is 16.
    #[must_use]
    pub const fn keep(mut self, handles: usize) -> Self {
        self.keep = Some(handles);
        self
    }

    /// Limits each pool to `handles`. With all of them in use, `lease` waits its turn and
    /// `try_lease` refuses. There is no cap by default.
    #[must_use]
    pub const fn cap(mut self, handles: usize) -> Self {
        self.cap = Some(handles);
        self
    }

    /// Why `configure` must refuse this policy, if it must.
    pub(crate) fn flaw(self) -> Option<&'static str> {
        if self.cap == Some(0) {
            Some("a cap of zero could never grant a lease")
        } else if self.per_thread && (self.keep.is_some() || self.cap.is_some()) {
            Some("per_thread takes neither keep nor cap")
        } else {
            None
        }
    }

    pub(crate) fn is_per_thread(self) -> bool {
        self.per_thread
    }

    pub(crate) fn is_capped(self) -> bool {
        self.cap.is_some()
    }

    /// The most handles in one pool. Under `per_thread`, each thread has a pool of its own.
    pub(crate) fn hard_limit(self) -> usize {
        if self.per_thread { 1 } else { self.cap.unwrap_or(usize::MAX) }
    }

    /// The size from which a pool shares its handles rather than create another.
    pub(crate) fn soft_limit(self) -> usize {
        self.keep.unwrap_or(DEFAULT_KEEP).min(self.hard_limit())
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::pooled()
    }
}

/// Policies are equal when they behave alike.
impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        let behaviour = |policy: &Self| (policy.per_thread, policy.soft_limit(), policy.cap);
        behaviour(self) == behaviour(other)
    }
}

impl Eq for Policy {}
