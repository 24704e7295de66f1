//! What the schedules are drawn from.

use crate::settings;
use crate::user::Op::*;
use crate::world::Declared::{LikeCublas, NoMemory, Nothing, Streams};
use crate::world::PolicyKind::{Capped, PerThread, Pooled};
use crate::world::{Clock, Memory, Scenario};

/// Handles come and go in contexts that stay open.
pub const CHURN: Scenario = Scenario {
    contexts: 2,
    libraries: 2,
    keys: 2,
    streams: 4,
    policies: &[
        Pooled { keep: 16 },
        Pooled { keep: 1 },
        Capped { cap: 1 },
        Capped { cap: 3 },
        PerThread,
        PerThread,
    ],
    declarations: &[Nothing, LikeCublas, LikeCublas, Streams(1), Streams(usize::MAX), NoMemory],
    ops: &[(8, Lease), (2, TryLease), (2, LeaseByAddress), (2, WarmUp), (2, Trim)],
    steps: 3,
    nests: true,
    together: false,
    clock: Clock::Runs,
    memory: Memory::Plenty,
    max_keys: None,
    watched: false,
    mischief: true,
    reset: false,
    check: |_| (),
};

/// Per-thread handles: exiting threads race closers and trims for them.
pub const THREAD_EXIT: Scenario = Scenario {
    contexts: 1,
    keys: 1,
    policies: &[PerThread],
    ops: &[(16, Lease), (1, Trim), (2, OnClose), (1, Close), (1, CloseTimeout)],
    steps: 2,
    ..CHURN
};

pub const CLOSE: Scenario = Scenario {
    contexts: 3,
    keys: 1,
    ops: &[
        (12, Lease),
        (2, TryLease),
        (6, LeaseByAddress),
        (2, WarmUp),
        (1, Trim),
        (3, OnClose),
        (2, Close),
        (2, CloseTimeout),
        (2, Reopen),
    ],
    ..CHURN
};

pub const ABANDON: Scenario = Scenario {
    keys: 1,
    ops: &[
        (12, Lease),
        (6, LeaseByAddress),
        (1, WarmUp),
        (2, Trim),
        (2, OnClose),
        (1, Close),
        (1, CloseTimeout),
        (2, Abandon),
        (2, Reopen),
    ],
    ..CHURN
};

pub const RESET: Scenario = Scenario {
    ops: &[(4, Lease), (16, LeaseByAddress), (2, Trim), (2, OnClose), (1, Close), (1, Reopen)],
    steps: 1,
    reset: true,
    ..ABANDON
};

pub const SHUTDOWN: Scenario = Scenario {
    ops: &[(12, Lease), (6, LeaseByAddress), (2, Trim), (3, OnClose), (1, Close), (2, Shutdown)],
    ..CLOSE
};

pub const EXIT_GATE: Scenario = Scenario {
    ops: &[
        (16, Lease),
        (6, LeaseByAddress),
        (2, Trim),
        (6, OnClose),
        (3, Close),
        (1, Abandon),
        (1, Shutdown),
        (2, ExitGate),
    ],
    ..ABANDON
};

/// One capped pool. Trims and failed creates make room in it.
pub const WAITERS: Scenario = Scenario {
    contexts: 1,
    libraries: 1,
    keys: 1,
    streams: 1,
    policies: &[Capped { cap: 1 }, Capped { cap: 2 }, Capped { cap: 3 }],
    declarations: &[Nothing, LikeCublas, Streams(1)],
    ops: &[(12, Lease), (2, TryLease), (1, Trim)],
    ..CHURN
};

/// One pool and one stream, where *keep* plays no part.
pub const BOUNDED: Scenario = Scenario {
    policies: &[Pooled { keep: 2 }],
    ops: &[(1, Lease)],
    steps: 6,
    nests: false,
    mischief: false,
    check: |context| context.native().bounded(0),
    ..WAITERS
};

/// One pool with no cap, whose leases are all patient, and whose waits never time out.
pub const QUEUE: Scenario = Scenario {
    policies: &[Pooled { keep: 2 }],
    ops: &[(1, Lease)],
    nests: false,
    clock: Clock::Stopped,
    mischief: false,
    check: |context| assert!(context.stats().peak <= 2, "broke Bounded: grew past keep"),
    ..WAITERS
};

/// The same pool, with a clock that lets it stall.
pub const STALLS: Scenario = Scenario { clock: Clock::Runs, check: |_| (), ..QUEUE };

/// Several lanes in one pool, which stall, borrow from each other and serve nested leases.
pub const LANES: Scenario = Scenario {
    streams: 6,
    policies: &[Capped { cap: 2 }, Capped { cap: 3 }, Pooled { keep: 1 }, Pooled { keep: 3 }],
    ops: &[(12, Lease), (2, TimedLease), (1, TryLease)],
    clock: Clock::LongLeases,
    mischief: false,
    ..WAITERS
};

pub const TIMEOUTS: Scenario = Scenario {
    policies: &[Capped { cap: 1 }, Capped { cap: 2 }, Pooled { keep: 1 }, Pooled { keep: 2 }],
    ops: &[(6, Lease), (8, TimedLease), (1, TryLease), (1, Trim)],
    ..WAITERS
};

pub const SLOW_CREATES: Scenario = Scenario {
    streams: 4,
    policies: &[Pooled { keep: 16 }, Pooled { keep: 2 }, Capped { cap: 3 }, PerThread],
    clock: Clock::SlowCreates,
    ..TIMEOUTS
};

/// Waiters meet warm-ups, trims and closes, on several streams.
pub const CROWDED: Scenario = Scenario {
    streams: 4,
    ops: &[(24, Lease), (12, TimedLease), (4, TryLease), (6, WarmUp), (4, Trim), (1, Close)],
    clock: Clock::SlowCreates,
    ..TIMEOUTS
};

pub const FULL_DEVICE: Scenario = Scenario {
    contexts: 1,
    ops: &[
        (8, Lease),
        (3, TimedLease),
        (1, TryLease),
        (1, WarmUp),
        (1, TrimOf),
        (1, ConfigureWith),
    ],
    steps: 2,
    memory: Memory::Scarce,
    ..CHURN
};

pub const EVICTION: Scenario =
    Scenario { keys: 5, memory: Memory::Plenty, max_keys: Some(2), ..FULL_DEVICE };

/// Contexts come and go while the second library, which nobody leases from, is configured.
pub const DEFAULTS: Scenario = Scenario {
    libraries: 1,
    declarations: &[Nothing],
    ops: &[(2, LeaseByAddress), (6, SetDefault), (1, ConfigureWith), (1, Close), (4, Reopen)],
    steps: 2,
    mischief: false,
    check: settings::check_in_force,
    ..CLOSE
};

pub const WATCHED: Scenario = Scenario {
    ops: &[
        (6, Lease),
        (8, LeaseByAddress),
        (5, DropOwner),
        (1, SetParent),
        (3, Trim),
        (2, OnClose),
        (1, Close),
        (1, Reopen),
    ],
    steps: 2,
    watched: true,
    ..ABANDON
};

/// Pauses, hooks, evictions and dropped contexts all race closes and the exit gate.
pub const ALL_AT_EXIT: Scenario = Scenario {
    keys: 3,
    ops: &[
        (10, Lease),
        (6, TimedLease),
        (8, LeaseByAddress),
        (3, DropOwner),
        (1, SetParent),
        (1, TrimOf),
        (1, ConfigureWith),
        (1, SetDefault),
        (1, Close),
        (1, Abandon),
        (1, ExitGate),
    ],
    clock: Clock::SlowCreates,
    memory: Memory::Scarce,
    max_keys: Some(1),
    ..WATCHED
};

/// Pools of one's own come and go, beside threads' exits and closes.
pub const OWN_POOLS: Scenario = Scenario {
    keys: 1,
    ops: &[
        (16, Lease),
        (2, TimedLease),
        (4, LeaseByAddress),
        (1, WarmUp),
        (1, Trim),
        (1, TrimTo),
        (3, MakePool),
        (4, DropPool),
        (1, ChangePolicy),
        (2, ChangeSetup),
        (1, Close),
    ],
    ..CHURN
};

pub const OWN_POOLS_AT_EXIT: Scenario = Scenario {
    keys: 3,
    ops: &[
        (16, Lease),
        (4, LeaseByAddress),
        (1, Trim),
        (3, MakePool),
        (4, DropPool),
        (1, Abandon),
        (1, Shutdown),
        (1, ExitGate),
    ],
    memory: Memory::Scarce,
    max_keys: Some(1),
    ..OWN_POOLS
};

/// One pool, whose cap and setup change while it is in use.
pub const CAPS: Scenario = Scenario {
    streams: 4,
    policies: &[Capped { cap: 1 }, Capped { cap: 2 }, Capped { cap: 4 }, Pooled { keep: 4 }],
    ops: &[
        (12, Lease),
        (3, TryLease),
        (1, TimedLease),
        (2, WarmUp),
        (1, Trim),
        (4, ChangePolicy),
        (2, ChangeSetup),
    ],
    clock: Clock::LongLeases,
    ..WAITERS
};

/// Leases end on other threads than they began on, beside threads' exits, closes and changes of a cap.
pub const TICKETS: Scenario = Scenario {
    contexts: 1,
    libraries: 1,
    keys: 1,
    ops: &[
        (6, Lease),
        (2, TimedLease),
        (2, LeaseByAddress),
        (8, OwnedLease),
        (12, TicketLease),
        (6, Redeem),
        (1, Trim),
        (1, TrimTo),
        (2, ChangePolicy),
        (1, Close),
    ],
    ..CHURN
};

pub const TICKETS_AT_EXIT: Scenario = Scenario {
    ops: &[
        (4, Lease),
        (4, LeaseByAddress),
        (8, OwnedLease),
        (12, TicketLease),
        (6, Redeem),
        (1, MakePool),
        (2, DropPool),
        (1, Abandon),
        (1, ExitGate),
    ],
    ..TICKETS
};
