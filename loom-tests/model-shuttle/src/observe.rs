//! A view of the private state of a context or a table, for shuttle tests. Nothing in the core calls it.

use crate::context::PoolId;
use crate::context::state::{Fate, Phase, State};
use crate::gate::Stage;
use crate::slot::AnySlot;
use crate::sync::Condvar;
use crate::sync::control::{Signal, probe, stop_observing, thread_named};
use crate::thread::ThreadId;
use crate::{Context, Identity, Native, Policy, Sharing, pool, table};
use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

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
    /// For each library of an `OwnPool`: that pool's number, and whether it has been dropped.
    pub own_pools: Vec<(u64, bool)>,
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
    /// The number of its `OwnPool`, or else zero.
    pub number: u64,
    /// The type of the backend whose handles it has.
    pub backend: TypeId,
    /// The most handles that it makes for speed alone.
    pub keep: usize,
    /// The most handles that it may have. Under `per_thread` that is one.
    pub cap: Option<usize>,
    /// Its handles.
    pub slots: Vec<Slot>,
    /// The words of its other handles, which are set aside or beyond the cap.
    pub aside: Vec<usize>,
    /// Its lanes.
    pub lanes: Vec<Lane>,
}

/// Tells the lanes of one pool apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneName(u64);

impl LaneName {
    /// The lane of nested leases, and of the handles that are kept for them.
    pub const NESTED: Self = Self(pool::NESTED);
    /// Stands for the lane of a handle whose lease belongs to no thread.
    pub const OWNED: Self = Self(u64::MAX);
}

/// What a pool notes about one handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Names its state word.
    pub word: usize,
    /// Its lane, if it has one.
    pub lane: Option<LaneName>,
    /// What the waiter that it is promised to sleeps on.
    pub promised: Option<Signal>,
}

/// A copy of one lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    /// It may come back, after the pool has been removed.
    pub name: LaneName,
    /// Whether its waiters may borrow the handles of other lanes.
    pub is_stalled: bool,
    /// From the first.
    pub queue: Vec<Waiter>,
}

/// A lease in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiter {
    /// What it sleeps on. Its thread made that, for this lease alone.
    pub signal: Signal,
    /// Whether the pool thinks that it has to be woken.
    pub is_asleep: bool,
}

type CorePool<N> = pool::Pool<Arc<dyn AnySlot<N>>, Arc<Condvar>>;

impl Pool {
    fn read<N: Native>(id: PoolId, policy: Policy, pool: &CorePool<N>) -> Self {
        // Under `per_thread`, owned leases come from a pool that no thread has.
        let is_for_owned = policy.is_per_thread() && !id.has_owner();
        let limits = if is_for_owned { Policy::pooled() } else { policy }.limits(Sharing::new());
        let heir = |number| {
            let mut waiters = pool.lanes.iter().flat_map(|lane| &lane.queue);
            let heir = waiters.find(|waiter| waiter.number == number);
            heir.expect("broke Progress: a handle is promised to nobody").waker.signal
        };
        let mut words = probe(|| pool.slots().for_each(|slot| _ = slot.peek()));
        let aside = words.split_off(pool.handles.len());
        let slots = pool.handles.iter().zip(words).map(|(handle, word)| Slot {
            word,
            lane: handle.lane.map(LaneName),
            promised: handle.promised.map(heir),
        });
        let lanes = pool.lanes.iter().map(|lane| Lane {
            name: LaneName(lane.id),
            is_stalled: lane.is_stalled,
            queue: Vec::from_iter(
                lane.queue
                    .iter()
                    .map(|it| Waiter { signal: it.waker.signal, is_asleep: it.is_asleep }),
            ),
        });
        Self {
            name: PoolName(id),
            number: id.library.0,
            backend: id.backend,
            keep: limits.keep,
            cap: Some(limits.cap).filter(|cap| *cap < usize::MAX),
            slots: slots.collect(),
            aside,
            lanes: lanes.collect(),
        }
    }

    /// The slot that has this word.
    pub fn slot(&self, word: usize) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.word == word)
    }

    /// Each waiter, with its lane.
    pub fn waiters(&self) -> impl Iterator<Item = (&Lane, &Waiter)> {
        self.lanes.iter().flat_map(|lane| lane.queue.iter().map(move |waiter| (lane, waiter)))
    }

    /// The lease with which a thread waits here, and its lane.
    pub fn waiter_of(&self, thread: usize) -> Option<(&Lane, &Waiter)> {
        self.waiters().find(|(_, waiter)| waiter.signal.maker == thread)
    }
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
            library.pools.iter().map(|(&id, keyed)| Pool::read(id, library.policy, &keyed.pool))
        });
        let own_pools = state.libraries.iter().map(|it| (it.position.0, it.is_dropped));
        let own_pools = own_pools.filter(|(number, _)| *number != 0).collect();
        let (pools, ending) = (pools.collect(), named(&state.callers));
        Some(Self { phase, finisher, fate, pools, ending, own_pools })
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
    /// The threads that are ending, and have yet to finish waiting for their streams.
    pub ending: Vec<usize>,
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
        let ending = rows.gate.endings.0.iter().filter(|it| it.expiry.is_none());
        Some(Self {
            shut: rows.shut,
            listed: listed.collect(),
            admitted: named(&rows.admitted),
            pending: rows.gate.pending,
            excused: named(rows.gate.excused()),
            ending: named(&Vec::from_iter(ending.map(|it| it.thread))),
            exiting: rows.gate.is_waiting(),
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
