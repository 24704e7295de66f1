//! What the lifecycles run on.

use crate::{Answer, Call, Declared, Fault, Hook, Library, Marks, Order, Rule, Settings, View};
use leasehold_model::{CloseToken, Policy, Stats};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The code under test, and the vendor beneath it. One value serves one lifecycle.
///
/// A method panics on any result that has no [`Answer`].
pub trait Platform: Send + Sync + Sized + 'static {
    type Context: Clone + PartialEq + Send + 'static;
    type Stream: Clone + Send + 'static;
    /// Keeps its stream alive.
    type Lease: 'static;
    /// A pool of one's own, for one library.
    type Pool: Clone + Send + 'static;

    /// The device whose context belongs to its user, if the platform has one.
    const WATCHED: Option<usize> = None;
    /// What the libraries declare, if a lifecycle cannot choose that.
    const DECLARED: Option<[Declared; 2]> = None;
    /// Whether it has what only C programs get: tickets, owned leases, and an answer from a pool's drop.
    const SERVES_C: bool = false;

    fn new(declared: [Declared; 2]) -> Self;
    /// The user drops the watched context, which has no lease, and makes another at its address.
    fn drop_context(&self) {}
    /// Foreign code ends the device's context, and starts another at the same address.
    fn reset(&self, device: usize);
    fn arm(&self, call: Call, fault: Fault);
    /// The creates and the destroys that have reached the vendor.
    fn calls(&self) -> [u64; 2];

    fn default_stream(&self, device: usize) -> Self::Stream;
    fn per_thread_stream(&self, device: usize) -> Self::Stream;
    fn new_stream(&self, device: usize) -> Self::Stream;

    fn open(&self, device: usize) -> Self::Context;
    /// The one-line lease, which finds or opens the entry itself.
    fn lease_by_address(
        &self,
        device: usize,
        order: Order<Self::Pool>,
        stream: &Self::Stream,
    ) -> Result<Self::Lease, Answer>;
    fn lease(
        context: &Self::Context,
        order: Order<Self::Pool>,
        stream: &Self::Stream,
    ) -> Result<Self::Lease, Answer>;
    /// Checks that a new lease is Clean, may change its settings, and gives its handle's label and marks.
    fn inspect(lease: &Self::Lease, change_settings: bool) -> (u64, Marks);
    /// Ends the lease of the handle with this label by its ticket, and says whether that was accepted.
    fn redeem(_label: u64) -> bool {
        false
    }
    /// Makes a call through a lease.
    fn call(lease: &Self::Lease) -> Answer;

    fn configure(context: &Self::Context, library: Library, rule: Rule) -> Answer;
    fn configure_with(context: &Self::Context, library: Library, settings: Settings) -> Answer;
    /// Configures a pool of one's own, or else the process's, in all entries.
    fn set_default(
        &self,
        library: Library,
        pool: Option<&Self::Pool>,
        settings: Settings,
    ) -> Answer;
    fn warm_up(
        context: &Self::Context,
        order: Order<Self::Pool>,
        stream: &Self::Stream,
        count: usize,
    ) -> Answer;
    fn on_close(
        context: &Self::Context,
        callback: impl FnOnce() + Send + 'static,
    ) -> Result<CloseToken, Answer>;
    fn trim(context: &Self::Context) -> usize;
    fn trim_to(context: &Self::Context, library: Library, floor: usize) -> usize;
    /// `close`, or without `wait`, `close_timeout` of zero.
    fn close(context: &Self::Context, wait: bool) -> Answer;
    fn abandon(context: &Self::Context);

    fn make_pool(&self, library: Library, settings: Settings) -> Self::Pool;
    fn trim_pool(pool: &Self::Pool, floor: usize) -> usize;
    /// No clone of it is left.
    fn drop_pool(pool: Self::Pool) -> Answer;

    fn view(context: &Self::Context) -> View;
    fn view_pool(pool: &Self::Pool) -> View;
    /// Checks the vendor's own records of an entry that has closed, `orderly` or by being given up.
    fn audit(&self, context: &Self::Context, orderly: bool);
}

/// The policy that a rule stands for.
pub fn policy(rule: Rule) -> Policy {
    let Rule::Pooled { keep, cap } = rule else { return Policy::per_thread() };
    let policy = keep.map_or(Policy::pooled(), |keep| Policy::pooled().keep(keep));
    cap.map_or(policy, |cap| policy.cap(cap))
}

/// The calls of hooks in this process, which runs one lifecycle at a time.
static HOOK_CALLS: AtomicU64 = AtomicU64::new(0);

impl Hook {
    /// The body of the hook.
    pub fn run(self, trim: impl FnOnce() -> usize) -> bool {
        HOOK_CALLS.fetch_add(1, SeqCst);
        match self {
            Self::Refuse => false,
            Self::Retry => true,
            Self::Trim => trim() > 0,
        }
    }

    pub(crate) fn calls() -> u64 {
        HOOK_CALLS.load(SeqCst)
    }
}

impl View {
    pub fn new<E>(open: bool, stats: &Stats<E>) -> Self {
        let &Stats {
            created,
            destroyed,
            abandoned,
            idle,
            leased,
            peak,
            device_bytes,
            waits,
            rebinds,
            evictions,
            ..
        } = stats;
        let has_error = stats.last_error.is_some();
        Self {
            open,
            created,
            destroyed,
            abandoned,
            idle,
            leased,
            peak,
            device_bytes,
            waits,
            rebinds,
            evictions,
            has_error,
        }
    }
}

impl Answer {
    /// `TimedOut`, from the error's list and the name of each [`Library`].
    pub fn timed_out(leases: &[(&str, usize)], names: [&str; 2]) -> Self {
        assert!(leases.iter().all(|(name, count)| names.contains(name) && *count > 0));
        let count = |wanted| leases.iter().filter(|(name, _)| *name == wanted).map(|it| it.1).sum();
        Self::TimedOut(names.map(count))
    }
}
