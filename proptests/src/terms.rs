//! The words that the reference model and the platforms have in common.

use std::time::Duration;

/// How many native addresses there are. Each can have many lives.
pub const DEVICES: usize = 2;
pub(crate) const WORKERS: usize = 4;
/// The created streams that most steps choose from, on each device.
pub(crate) const STREAMS: usize = 3;
/// The created streams of a sweep, which are more than a default pool has places for.
pub(crate) const ALL_STREAMS: usize = 36;

/// Two libraries with the same type of handle. Only the twin has more than one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    Pooled { keep: Option<usize>, cap: Option<usize> },
    PerThread,
}

impl Rule {
    pub(crate) const DEFAULT: Self = Self::Pooled { keep: None, cap: None };

    pub(crate) fn limits(self, Declared { streams, memory }: Declared) -> Limits {
        let (keep, cap) = match self {
            Self::Pooled { keep, cap } => (keep, cap.unwrap_or(usize::MAX)),
            Self::PerThread => (None, 1),
        };
        let default_keep = if streams == usize::MAX { 8 } else { 16 };
        let [unshared, keep] = [8, default_keep].map(|it| keep.unwrap_or(it).clamp(1, cap));
        Limits { unshared, keep, cap, streams, memory }
    }

    /// Policies that behave alike count as the same.
    pub(crate) fn is_like(self, other: Self) -> bool {
        let behaviour = |it: Self| (it == Self::PerThread, it.limits(Declared::default()));
        behaviour(self) == behaviour(other)
    }
}

/// What a policy and a library's declarations allow a pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Limits {
    /// This many streams get a handle each.
    pub(crate) unshared: usize,
    pub(crate) keep: usize,
    pub(crate) cap: usize,
    pub(crate) streams: usize,
    pub(crate) memory: Memory,
}

/// What a library declares about its handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declared {
    /// How many streams a handle bears.
    pub streams: usize,
    pub memory: Memory,
}

impl Default for Declared {
    fn default() -> Self {
        Self { streams: 2, memory: Memory::Slight }
    }
}

/// The device memory that a handle takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    None,
    /// It is not declared, or is too little to limit a pool.
    Slight,
    Large,
}

impl Memory {
    /// The device always has free memory for this many large handles.
    pub const LARGE_THAT_FIT: usize = 15;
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
    /// It runs out within its step.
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
