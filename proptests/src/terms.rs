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

    pub(crate) fn cap(self) -> usize {
        if let Self::Pooled { cap, .. } = self { cap.unwrap_or(usize::MAX) } else { 1 }
    }

    pub(crate) fn limits(self, Declared { streams, memory, .. }: Declared) -> Limits {
        let (keep, cap) =
            (if let Self::Pooled { keep, .. } = self { keep } else { None }, self.cap());
        let default_keep = if streams == usize::MAX { 8 } else { 16 };
        let [unshared, keep] = [8, default_keep].map(|it| keep.unwrap_or(it).clamp(1, cap));
        Limits { unshared, keep, cap, streams, memory }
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    /// How many streams a handle bears.
    pub streams: usize,
    pub memory: Memory,
    /// What a handle adds to `device_bytes`.
    pub bytes: usize,
}

/// The device memory that a handle takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    None,
    /// It is not declared, or is too little to limit a pool.
    #[default]
    Slight,
    Large,
}

impl Memory {
    /// The device always has free memory for this many large handles.
    pub const LARGE_THAT_FIT: usize = 15;
    /// The bytes of a large handle, which are more than the default reserve.
    pub const LARGE: usize = 1 << 30;
}

/// Two settings of a handle, which are zero by default. A setup of a different name sets each.
pub type Marks = [u8; 2];

/// A configuration. It changes only what it sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub rule: Option<Rule>,
    /// `usize::MAX` lifts the limit.
    pub max_keys: Option<usize>,
    /// Whether the reserve is more than the device has, so that memory is always short.
    pub short: Option<bool>,
    pub hook: Option<Hook>,
    /// The mark that each setup leaves. Only `Blas` has the second. The first does nothing if it is zero.
    pub setups: [Option<u8>; 2],
}

impl Settings {
    pub(crate) fn over(self, earlier: Self) -> Self {
        Self {
            rule: self.rule.or(earlier.rule),
            max_keys: self.max_keys.or(earlier.max_keys),
            short: self.short.or(earlier.short),
            hook: self.hook.or(earlier.hook),
            setups: [0, 1].map(|name| self.setups[name].or(earlier.setups[name])),
        }
    }

    pub(crate) fn rule(self) -> Rule {
        self.rule.unwrap_or(Rule::DEFAULT)
    }

    pub(crate) fn max_keys(self) -> Option<usize> {
        self.max_keys.filter(|&keys| keys < usize::MAX)
    }

    pub(crate) fn is_short(self) -> bool {
        self.short == Some(true)
    }

    pub(crate) fn marks(self) -> Marks {
        self.setups.map(Option::unwrap_or_default)
    }

    /// The bytes to reserve, if this sets that.
    pub fn reserve(self) -> Option<usize> {
        self.short.map(|is_short| if is_short { usize::MAX } else { 512 << 20 })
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

/// How a program keeps a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeping {
    ByValue,
    /// Any thread may end it.
    ByTicket,
    /// The same, and it belongs to no thread.
    Owned,
}

/// What a lease or a warm-up asks for, besides its stream.
#[derive(Clone, Debug)]
pub struct Order<Pool> {
    pub library: Library,
    /// `None` is the process's.
    pub pool: Option<Pool>,
    pub key: u8,
    pub timeout: Option<Duration>,
    pub keeping: Keeping,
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
    /// A lease, of the handle with this label, which no other has, and with these settings.
    Granted(u64, Marks),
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
    pub device_bytes: usize,
    pub waits: u64,
    pub rebinds: u64,
    pub evictions: u64,
    pub has_error: bool,
}

/// What can be seen of everything, between two steps.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Snapshot {
    pub(crate) entries: Vec<View>,
    /// For each pool of one's own: its idle handles, its leased ones and their bytes, in all entries.
    pub(crate) pools: [Option<[usize; 3]>; 2],
    /// The creates and the destroys that reached the vendor, failed ones included.
    pub(crate) calls: [u64; 2],
    pub(crate) hook_calls: u64,
    /// Each callback that has run, and the worker it ran on.
    pub(crate) callbacks: Vec<(usize, usize)>,
}
