//! A view of the private state of a context or a table, for shuttle tests. Nothing in the core calls it.

use crate::context::PoolId;
use crate::context::state::{Fate, Phase, State};
use crate::sync::control::{Signal, probe, stop_observing, thread_named};
use crate::table::gate::Stage;
use crate::thread::ThreadId;
use crate::{Context, Identity, Native, table};
use std::any::{Any, TypeId};
use std::fmt;

/// A copy of what a context's lock guards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guarded {
    /// The name of the phase.
    pub phase: &'static str,
    /// The thread that the `Finishing` phase names.
    pub finisher: Option<usize>,
    /// The name of the fate.
    pub fate: &'static str,
    /// The pools of all libraries.
    pub pools: Vec<Pool>,
    /// The threads that are ending unlisted slots.
    pub ending: Vec<usize>,
}

/// Tells the pools of one context apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolName(PoolId);

impl fmt::Debug for PoolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// A copy of one pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    /// It may come back, after the pool has been removed.
    pub name: PoolName,
    /// The type of the backend whose handles it has.
    pub backend: TypeId,
    /// The size up to which it grows freely.
    pub keep: usize,
    /// The most handles that it may have. Under `per_thread` that is one.
    pub cap: Option<usize>,
    /// The word of each slot.
    pub slots: Vec<usize>,
    /// What each waiter sleeps on, from the first. The waiter made it.
    pub queue: Vec<Signal>,
    /// Whether it awaits the end of a lease.
    pub dry: bool,
}

fn named(threads: &[ThreadId]) -> Vec<usize> {
    threads.iter().filter_map(|thread| thread_named(thread.bits())).collect()
}

impl Guarded {
    /// Reads the data of a mutex, if that is the lock of a context of platform `N`.
    pub fn read<N: Native>(data: &dyn Any) -> Option<Self> {
        let state = data.downcast_ref::<State<N>>()?;
        let (phase, finisher) = match state.phase {
            Phase::Open => ("Open", None),
            Phase::Closing => ("Closing", None),
            Phase::Finishing(thread) => ("Finishing", thread_named(thread.bits())),
            Phase::Closed => ("Closed", None),
        };
        let fate = match state.fate {
            Fate::Destroy => "Destroy",
            Fate::Abandon => "Abandon",
            Fate::Exit => "Exit",
        };
        let pools = state.libraries.iter().flat_map(|library| {
            library.pools.iter().map(|(&id, pool)| Pool {
                name: PoolName(id),
                backend: id.backend,
                keep: library.policy.soft_limit(),
                cap: Some(library.policy.hard_limit()).filter(|cap| *cap < usize::MAX),
                slots: probe(|| pool.peek().for_each(drop)),
                queue: pool.queue.0.iter().map(|ticket| ticket.1).collect(),
                dry: pool.growth.awaits_lease_end(),
            })
        });
        Some(Self { phase, finisher, fate, pools: pools.collect(), ending: named(&state.callers) })
    }
}

/// A copy of what a table's lock guards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    /// Whether it refuses admissions and new contexts.
    pub shut: bool,
    /// Its contexts.
    pub listed: Vec<Listed>,
    /// A thread for each admission.
    pub admitted: Vec<usize>,
    /// How many `Pending` values there are.
    pub pending: usize,
    /// The threads that the gate does not wait for.
    pub excused: Vec<usize>,
    /// Whether the gate is shutting by itself.
    pub exiting: bool,
    /// Whether it has done so, and reached no limit.
    pub passed: bool,
}

/// A context in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The test's name for it.
    pub number: usize,
    /// The life that the core takes it for.
    pub identity: Identity,
}

impl Rows {
    /// Reads the data of a mutex, if that is the lock of a table of platform `N`.
    pub fn read<N: Native>(data: &dyn Any, number: impl Fn(&N) -> usize) -> Option<Self> {
        let rows = data.downcast_ref::<table::Rows<N>>()?;
        let listed = rows.contexts().into_iter().filter_map(|context| {
            Some(Listed { number: number(&context.native), identity: context.identity()? })
        });
        Some(Self {
            shut: rows.shut,
            listed: listed.collect(),
            admitted: named(&rows.admitted),
            pending: rows.gate.pending,
            excused: named(&rows.gate.excused),
            exiting: matches!(rows.gate.stage, Stage::Waiting(_)),
            passed: rows.gate.stage == Stage::Passed,
        })
    }
}

/// Stands in for the end of the process, once a schedule is over: a context that the exit gate has
/// shut stays in its table, and millions of those would fill the memory.
pub fn unlist<N: Native>(context: &Context<N>) {
    stop_observing();
    if let Some(registration) = &context.0.registration {
        registration.table.remove(&context.0);
    }
}
