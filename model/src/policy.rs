//! Who a handle belongs to, and how many there may be.

use crate::Sharing;
use crate::pool::Limits;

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
    is_amendment: bool,
}

const DEFAULT_KEEP: usize = 16;
/// The driver takes launches about as fast from 8 threads as from more.
const DEFAULT_UNSHARED: usize = 8;
/// The most streams that a handle remembers. Some kinds of stream are never seen to end.
const MOST_STREAMS: usize = 64;

impl Policy {
    /// A handle serves whoever leases it, its last thread and stream first, and outlives threads.
    ///
    /// The first 8 streams get a handle each, and later ones share, two to a handle. Threads on one
    /// stream take turns on its handle, and get more only if their leases are long. The
    /// [guarantees](crate#guarantees) Bounded and Progress give the limits.
    #[must_use]
    pub const fn pooled() -> Self {
        Self { per_thread: false, keep: None, cap: None, is_amendment: false }
    }

    /// Each thread has one handle, destroyed when the thread exits or the context closes.
    /// A thread cannot lease it twice at once. On Windows, a thread's exit leaves its handle for a
    /// trim or a close, because a destroy there would run under the loader lock.
    #[must_use]
    pub const fn per_thread() -> Self {
        Self { per_thread: true, ..Self::pooled() }
    }

    /// All threads take turns on one handle: `pooled().cap(1)`.
    #[must_use]
    pub const fn shared() -> Self {
        Self::pooled().cap(1)
    }

    /// Sets how many handles a pool may create for speed alone, and gives that many streams a handle
    /// each. The default is 16 handles, of which the first 8 go to a stream each.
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

    /// Like [`pooled`](Self::pooled), but it keeps an earlier *keep* or cap unless it sets its own.
    #[doc(hidden)]
    #[must_use]
    pub const fn amendment() -> Self {
        Self { is_amendment: true, ..Self::pooled() }
    }

    /// What is in force when this is set after `earlier`.
    pub(crate) fn over(self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier.filter(|_| self.is_amendment) else { return self };
        let (keep, cap) = (self.keep.or(earlier.keep), self.cap.or(earlier.cap));
        Self { per_thread: false, keep, cap, ..earlier }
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

    /// What this allows a pool of a library. Under `per_thread`, each thread has a pool of its own.
    pub(crate) fn limits(self, sharing: Sharing) -> Limits {
        let cap = if self.per_thread { 1 } else { self.cap.unwrap_or(usize::MAX) };
        let keep_or = |default: usize| self.keep.unwrap_or(default).max(1).min(cap);
        let unshared = keep_or(DEFAULT_UNSHARED);
        Limits {
            unshared,
            keep: if sharing.streams == usize::MAX { unshared } else { keep_or(DEFAULT_KEEP) },
            cap,
            streams_per_handle: sharing.streams.clamp(1, MOST_STREAMS),
            is_free: sharing.device_memory == Some(0),
        }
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
        let behaviour = |policy: &Self| {
            let Limits { unshared, keep, .. } = policy.limits(Sharing::new());
            (policy.per_thread, unshared, keep, policy.cap)
        };
        behaviour(self) == behaviour(other)
    }
}

impl Eq for Policy {}
