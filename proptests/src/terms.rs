//! The words that the reference model and the platforms have in common.

use std::time::Duration;

/// How many native addresses there are. Each can have many lives.
pub const DEVICES: usize = 2;
pub(crate) const WORKERS: usize = 4;
/// Created streams on each device at one time.
pub(crate) const STREAMS: usize = 3;

/// Two libraries with the same type of handle. Only the twin has more than one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Blas,
    Twin,
}

impl Library {
    pub(crate) const ALL: [Self; 2] = [Self::Blas, Self::Twin];
}

/// A policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Pooled { keep: usize, cap: Option<usize> },
    PerThread,
}

impl Rule {
    pub(crate) const DEFAULT: Self = Self::Pooled { keep: 16, cap: None };

    /// Keep and cap.
    pub(crate) fn limits(self) -> (usize, usize) {
        match self {
            Self::Pooled { keep, cap: None } => (keep, usize::MAX),
            Self::Pooled { keep, cap: Some(cap) } => (keep.min(cap), cap),
            Self::PerThread => (1, 1),
        }
    }

    /// A keep above the cap has no effect, and so makes no other policy.
    pub(crate) fn normal(self) -> Self {
        match self {
            Self::Pooled { cap, .. } => Self::Pooled { keep: self.limits().0, cap },
            Self::PerThread => self,
        }
    }
}

/// A library's whole configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub rule: Rule,
    pub max_keys: Option<usize>,
    /// The reserve is more than the device has, so memory is always short.
    pub short: bool,
    pub hook: Option<Hook>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { rule: Rule::DEFAULT, max_keys: None, short: false, hook: None }
    }
}

/// What an out-of-memory hook does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Refuse,
    Retry,
    /// It trims the context, and asks for another try if that ended a handle.
    Trim,
}

/// A lease's timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    Unlimited,
    Zero,
    /// It runs out within its step, before any of the core's own waits could.
    Brief,
    /// It outlasts the lifecycle.
    Long,
}

impl Patience {
    pub(crate) const BRIEF: Duration = Duration::from_micros(500);

    pub(crate) fn timeout(self) -> Option<Duration> {
        match self {
            Self::Unlimited => None,
            Self::Zero => Some(Duration::ZERO),
            Self::Brief => Some(Self::BRIEF),
            Self::Long => Some(Duration::from_secs(24 * 60 * 60)),
        }
    }
}

/// What a lease asks for, besides its stream.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub library: Library,
    pub key: u8,
    pub timeout: Option<Duration>,
}

/// How the next calls of one kind fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    pub times: u64,
    pub out_of_memory: bool,
}

/// A vendor call that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Create,
    Destroy,
}

/// What a call returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    /// A lease, of the handle with this label. No two handles have one label.
    Granted(u64),
    Trimmed(usize),
    Removed(bool),
    Closed,
    WouldDeadlock,
    Exhausted,
    PolicyFixed,
    BeyondCap,
    /// The leases of each library.
    TimedOut([usize; 2]),
    /// The failure that was injected.
    Failed,
}

/// What can be seen of one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    pub open: bool,
    pub created: u64,
    pub destroyed: u64,
    pub abandoned: u64,
    pub idle: usize,
    pub leased: usize,
    pub peak: usize,
    pub waits: u64,
    pub rebinds: u64,
    pub evictions: u64,
    pub has_error: bool,
}

/// What can be seen of everything, between two steps.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Snapshot {
    pub(crate) entries: Vec<View>,
    /// The creates and the destroys that reached the vendor, failed ones included.
    pub(crate) calls: [u64; 2],
    pub(crate) hook_calls: u64,
    /// Each callback that has run, and the worker it ran on.
    pub(crate) callbacks: Vec<(usize, usize)>,
}
