//! Host memory, through a counting allocator: a warm lease takes none, and nothing that has come
//! and gone leaves any (Bounded).

#![cfg(not(loom))]

#[path = "common/queue.rs"]
mod queue;

use leasehold_model::testing::Noop;
use leasehold_model::{
    Book, Config, Context, Identity, Ledger, Object, Ownership, Policy, Request, Table,
};
use queue::Queue;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::hint::black_box;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
/// Relaxed: it is read only after the threads that matter have been joined, or have sent a message.
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
thread_local! {
    /// The bytes that this thread has ever asked for.
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    /// How often this thread has hashed or compared a [`Key`].
    static KEY_CALLS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every request goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

const POLICIES: [Policy; 2] = [Policy::pooled(), Policy::per_thread()];
/// Room for the test harness's own threads. It is less than one byte lost in each round.
const SLACK: isize = 32 << 10;
const ROUNDS: u64 = 40_000;

/// The count of live bytes is the whole process's, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bytes gained after the first tenth of the rounds.
fn growth(mut round: impl FnMut(u64)) -> isize {
    (0..ROUNDS / 10).for_each(&mut round);
    let before = LIVE_BYTES.load(Relaxed);
    (ROUNDS / 10..ROUNDS).for_each(round);
    LIVE_BYTES.load(Relaxed) - before
}

#[track_caller]
fn assert_flat(policy: Policy, round: impl FnMut(u64)) {
    let gained = growth(round);
    assert!(gained < SLACK, "{gained} bytes gained under {policy:?}");
}

fn allocated(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

fn open(table: &Table<()>, address: usize, life: u64) -> Context<()> {
    table.open(Identity { address, life }, (), Ownership::Owned, ()).unwrap()
}

fn context<B: leasehold_model::Backend<Native = ()>>(policy: Policy) -> Context<()> {
    let context = open(&Table::new(), 1, 1);
    context.configure::<B>(policy).unwrap();
    context
}

#[test]
fn the_meter_sees_one_byte_lost_in_each_round() {
    let _alone = alone();
    assert!(growth(|_| std::mem::forget(black_box(Box::new(0_u8)))) > SLACK);
}

#[test]
fn a_warm_lease_allocates_nothing() {
    type Blas = Noop<Arc<u8>, String>;
    let _alone = alone();
    let (key, stream) = ("a key that a clone would allocate for".to_owned(), Arc::new(0));
    for policy in [Policy::pooled(), Policy::per_thread(), Policy::shared()] {
        let table = Table::new();
        let context = open(&table, 1, 1);
        context.configure::<Blas>(policy).unwrap();
        let object = Object::new((), Ownership::Owned, ());
        let every_way = || {
            context.lease::<Blas>(&key, &stream).unwrap().mark_dirty();
            context.try_lease::<Blas>(&key, &stream).unwrap().enter().unwrap();
            drop(table.lease::<Blas>(1, &key, &stream, || unreachable!()).unwrap());
            drop(object.lease::<Blas>(&key, &stream).unwrap());
        };
        assert!(allocated(every_way) > 0, "the first leases are cold");
        assert_eq!(allocated(|| (0..100).for_each(|_| every_way())), 0, "{policy:?}");
    }
}

#[test]
fn a_warm_lease_allocates_nothing_over_8_streams_while_holding_another() {
    type Library<const ID: usize> = Noop<Arc<u8>, (), ID>;
    let _alone = alone();
    let context = open(&Table::new(), 1, 1);
    let streams = [(); 8].map(|()| Arc::new(0));
    let sweep = || {
        for stream in &streams {
            let _outer = context.lease::<Library<0>>(&(), stream).unwrap();
            let _inner = context.lease::<Library<1>>(&(), stream).unwrap();
        }
    };
    assert!(allocated(sweep) > 0);
    assert_eq!(allocated(sweep), 0);

    // A trim sends a busy handle's release through the lock; after that it is warm again.
    let lease = || context.lease::<Library<0>>(&(), &streams[0]).unwrap();
    drop((lease(), context.trim()));
    assert_eq!(allocated(|| drop(lease())), 0);
}

#[test]
fn memory_is_flat_over_threads() {
    let _alone = alone();
    // Starting threads is the cost here, so each serves both policies.
    let contexts = POLICIES.map(context::<Noop<Queue>>);
    let gained = growth(|_| {
        let contexts = contexts.clone();
        let lease = |context: Context<()>| context.lease::<Noop<Queue>>(&(), &Queue::PerThread);
        std::thread::spawn(move || drop(contexts.map(lease))).join().unwrap();
    });
    assert!(gained < SLACK, "{gained} bytes gained");
    let counts = contexts.map(|context| (context.stats().created, context.stats().destroyed));
    assert_eq!(counts, [(1, 0), (ROUNDS, ROUNDS)]);
}

#[test]
fn memory_is_flat_over_pools() {
    let _alone = alone();
    let table = Table::new();
    let context = open(&table, 1, 1);
    // The meter sees a byte lost in each round of the quick run, too.
    let pools_in_a_round = if leasehold_switches::deep() { 1_000_000 / ROUNDS } else { 1 };
    let gained = growth(|round| {
        for _ in 0..pools_in_a_round {
            let config = Config::<Noop>::new().policy(POLICIES[round as usize % 2]);
            let pool = table.own_pool(config.setup(|()| Ok(()))).unwrap();
            let lease = Request::<Noop>::new(&(), &()).pool(pool.number()).lease(&context).unwrap();
            if round % 4 < 2 { drop((lease, pool)) } else { drop((pool, lease)) }
        }
    });
    assert!(gained < SLACK, "{gained} bytes gained");
    assert_eq!(context.stats().destroyed, ROUNDS * pools_in_a_round);
}

#[test]
fn a_warm_lease_of_a_pool_through_a_book_allocates_nothing_and_tickets_leave_nothing_behind() {
    let _alone = alone();
    let (table, ledger, mut book) = (Table::new(), Ledger::new(), Book::new());
    let (context, pool) = (open(&table, 1, 1), table.own_pool(Config::<Noop>::new()).unwrap());
    let request = || Request::<Noop>::new(&(), &()).pool(pool.number());
    let mut round = || {
        let ticket = book.keep(&ledger, request().lease(&context).unwrap(), ());
        drop(book.take(ticket).unwrap());
    };
    assert!(allocated(&mut round) > 0);
    assert_eq!(allocated(|| (0..100).for_each(|_| round())), 0);

    assert_flat(Policy::pooled(), |_| {
        let owned = ledger.keep_owned(request().owned().lease(&context).unwrap());
        let ticket = book.keep(&ledger, request().lease(&context).unwrap(), ());
        drop([owned, ticket].map(|ticket| ledger.take(ticket).unwrap()));
        book.take_released().unwrap();
    });
}

#[test]
fn memory_is_flat_over_streams() {
    let _alone = alone();
    for policy in POLICIES {
        let context = context::<Noop<Arc<u64>>>(policy);
        assert_flat(policy, |round| {
            drop(context.lease::<Noop<Arc<u64>>>(&(), &Arc::new(round)).unwrap());
        });
        assert_eq!(context.stats().created, 1);
    }
}

#[test]
fn memory_is_flat_over_keys_that_are_trimmed() {
    let _alone = alone();
    for policy in POLICIES {
        let context = context::<Noop<(), u64>>(policy);
        assert_flat(policy, |key| {
            drop(context.lease::<Noop<(), u64>>(&key, &()).unwrap());
            assert_eq!(context.trim(), 1);
        });
    }
}

#[test]
fn memory_is_flat_over_context_lives() {
    let _alone = alone();
    for policy in POLICIES {
        let table = Table::new();
        // Each address has three lives, which end in the three possible ways.
        assert_flat(policy, |life| {
            let context = open(&table, life as usize / 3, life);
            context.configure::<Noop>(policy).unwrap();
            context.on_close(|| ()).unwrap();
            drop(context.lease::<Noop>(&(), &()).unwrap());
            match life % 3 {
                0 => (),
                1 => context.abandon(),
                _ => context.close().unwrap(),
            }
        });
    }
}

#[test]
fn a_warm_lease_allocates_nothing_over_thousands_of_keys() {
    let _alone = alone();
    let context = context::<Noop<(), u64>>(Policy::pooled());
    let round = || (0..3_000).for_each(|key| drop(context.lease::<Noop<(), u64>>(&key, &())));
    round();
    assert_eq!(allocated(round), 0);
}

#[test]
fn a_trim_or_a_close_frees_the_keys_of_a_thread_that_never_leases_again() {
    const MIB: isize = 1 << 20;
    let _alone = alone();
    let keys = if leasehold_switches::deep() { 500_000 } else { 10_000 };
    let ways: [fn(&Context<()>); 2] = [|it| _ = it.trim(), |it| it.close().unwrap()];
    for policy in POLICIES {
        for (end, is_by_itself) in ways.into_iter().flat_map(|end| [(end, true), (end, false)]) {
            let (context, before) = (&context::<Noop<(), u64>>(policy), LIVE_BYTES.load(Relaxed));
            let gained = || LIVE_BYTES.load(Relaxed) - before;
            std::thread::scope(|scope| {
                let ((arrive, arrived), (_stay, stays)) = (mpsc::channel(), mpsc::channel::<()>());
                scope.spawn(move || {
                    (0..keys).for_each(|key| drop(context.lease::<Noop<(), u64>>(&key, &())));
                    let peak = gained();
                    is_by_itself.then(|| end(context));
                    arrive.send(peak).unwrap();
                    stays.recv().unwrap_err();
                });
                assert!(arrived.recv().unwrap() > 4 * MIB);
                (!is_by_itself).then(|| end(context));
                assert!(gained() < MIB / 16, "{} bytes stay under {policy:?}", gained());
                assert_eq!(context.stats().destroyed, keys);
            });
        }
    }
}

#[derive(Clone, Eq)]
struct Key(usize);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        KEY_CALLS.set(KEY_CALLS.get() + 1);
        self.0 == other.0
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        KEY_CALLS.set(KEY_CALLS.get() + 1);
        self.0.hash(state);
    }
}

/// The bytes that 1,000 evictions allocate, and their calls to keys.
fn work_of_evictions(policy: Policy, max_keys: usize) -> [usize; 2] {
    let context = open(&Table::new(), 1, 1);
    context
        .configure_with(Config::<Noop<(), Key>>::new().policy(policy).max_keys(max_keys))
        .unwrap();
    let lease = |key| drop(context.lease::<Noop<(), Key>>(&Key(key), &()).unwrap());
    // The first evictions bring the order of use up to date, once for each lease before them.
    (0..max_keys + 1_000).for_each(lease);
    KEY_CALLS.set(0);
    let bytes = allocated(|| (max_keys + 1_000..max_keys + 2_000).for_each(lease));
    assert_eq!(context.stats().evictions, 2_000);
    context.close().unwrap();
    [bytes, KEY_CALLS.get()]
}

#[test]
fn an_eviction_allocates_no_more_and_looks_at_no_more_keys_among_many() {
    let _alone = alone();
    // Both are more than a thread's cache keeps, so that its sweeps cost the same.
    let limits = [2_000, if leasehold_switches::deep() { 20_000 } else { 8_000 }];
    for policy in POLICIES {
        let [few, many] = limits.map(|keys| work_of_evictions(policy, keys));
        assert!(many[0] <= few[0] + few[0] / 2 && many[1] <= few[1], "{few:?}, then {many:?}");
    }
}
