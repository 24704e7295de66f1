//! Host memory, through a counting allocator: a warm lease takes none, and nothing that has come
//! and gone leaves any (Bounded).

#![cfg(not(loom))]

#[path = "common/queue.rs"]
mod queue;

use leasehold_model::testing::Noop;
use leasehold_model::{Context, Identity, Object, Ownership, Policy, Table};
use queue::Queue;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
/// Relaxed: it is read only after the threads that matter have been joined.
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: every request goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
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
/// Room for the test harness's own threads. One byte lost in each round is 90,000.
const SLACK: isize = 32 << 10;

/// The count of live bytes is the whole process's, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bytes gained between rounds 10,000 and 100,000.
fn growth(mut round: impl FnMut(u64)) -> isize {
    (0..10_000).for_each(&mut round);
    let before = LIVE_BYTES.load(Relaxed);
    (10_000..100_000).for_each(round);
    LIVE_BYTES.load(Relaxed) - before
}

#[track_caller]
fn assert_flat(policy: Policy, round: impl FnMut(u64)) {
    let gained = growth(round);
    assert!(gained < SLACK, "{gained} bytes gained under {policy:?}");
}

fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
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
        assert!(allocations(every_way) > 0, "the first leases are cold");
        assert_eq!(allocations(|| (0..100).for_each(|_| every_way())), 0, "{policy:?}");
    }
}

#[test]
fn a_warm_lease_allocates_nothing_over_16_streams_while_holding_another() {
    type Library<const ID: usize> = Noop<Arc<u8>, (), ID>;
    let _alone = alone();
    let context = open(&Table::new(), 1, 1);
    let streams = [(); 16].map(|()| Arc::new(0));
    let sweep = || {
        for stream in &streams {
            let _outer = context.lease::<Library<0>>(&(), stream).unwrap();
            let _inner = context.lease::<Library<1>>(&(), stream).unwrap();
        }
    };
    assert!(allocations(sweep) > 0);
    assert_eq!(allocations(sweep), 0);

    // A trim sends a busy handle's release through the lock; after that it is warm again.
    let lease = || context.lease::<Library<0>>(&(), &streams[0]).unwrap();
    drop((lease(), context.trim()));
    assert_eq!(allocations(|| drop(lease())), 0);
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
    assert_eq!(counts, [(1, 0), (100_000, 100_000)]);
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
