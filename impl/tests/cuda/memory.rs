//! How many handles there are, and the device memory that they take.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{Ballast, MIB, assert_no_memory_lost, free_memory, new_raw_context};
use crate::support::twin::Twin;
use crate::support::work::{Product, RawSum};
use crate::support::{configured, device, fates, jitter, on_thread, on_threads};
use leasehold::cuda::{Context, Cublas};
use leasehold::{Error, Ownership, Policy};
use std::ptr::null_mut;
use std::sync::Barrier;

cases! {
    AnyDriver:
        a_thousand_threads_in_turn_create_one_handle,
        exiting_threads_race_the_close_of_an_owned_context,
        close_gives_all_memory_back,
        handles_follow_the_peak_and_trim_spares_the_busy_one,
        a_recreated_worker_with_two_libraries_keeps_memory_flat,
        a_full_device_is_survived;
    TestDriver: one_failed_create_is_not_remembered;
}

/// Fault: each new thread pays for a handle.
fn a_thousand_threads_in_turn_create_one_handle() {
    let (cuda, stream) = device();
    let mut product = Product::new(&stream, 0);
    for _ in 0..1_000 {
        on_thread(|| product.compute());
    }
    let stats = Context::of(&cuda).unwrap().stats();
    println!("1000 threads in turn, 1000 right products, {} handle created", stats.created);
    assert_eq!(fates(stats), (1, 0, 0));
}

/// Fault: a thread's exit and the close both destroy a handle, or neither does, or the context
/// dies during the thread's destroy.
fn exiting_threads_race_the_close_of_an_owned_context() {
    const THREADS: usize = 8;
    let (observer, _stream) = device();
    let round = |round: u64| {
        // SAFETY: the context is new, and nothing of it is used after the close.
        let gpu = unsafe { Context::from_native(new_raw_context(0), Ownership::Owned) }.unwrap();
        gpu.configure::<Cublas>(Policy::per_thread()).unwrap();
        let (sum, done) = (RawSum::new(), Barrier::new(THREADS + 1));
        let work = |index: usize| {
            // SAFETY: the default stream is built in.
            sum.compute(&unsafe { gpu.lease_raw::<Cublas>(null_mut()) }.unwrap());
            done.wait();
            jitter(round << 8 | (index as u64 + 1), 2_000);
        };
        let early = on_threads(THREADS, work, || {
            done.wait();
            jitter(round << 8, 2_000);
            let early = gpu.stats().destroyed;
            gpu.close().unwrap();
            assert_eq!(fates(gpu.stats()), (8, 8, 0), "as the close of round {round} returned");
            early
        });
        let stats = gpu.stats();
        assert_eq!(stats.last_error, None);
        [stats.created, stats.destroyed, early]
    };
    // The first round leaves whatever the driver and cuBLAS keep for the process.
    round(0);
    let before = free_memory(&observer);
    let rounds: Vec<_> = (1..=100).map(round).collect();
    let after = free_memory(&observer);
    let [created, destroyed, early] = [0, 1, 2].map(|at| rounds.iter().map(|r| r[at]).sum::<u64>());
    println!(
        "100 rounds of 8 threads: {created} created, {destroyed} destroyed ({early} before the \
         close began); free memory {} MiB before, {} MiB after",
        before / MIB,
        after / MIB
    );
    assert_eq!((created, destroyed), (800, 800));
    assert!(0 < early && early < destroyed, "the exits never raced the close");
    assert_no_memory_lost(before, after);
}

/// Fault: handles outlast the close, in a context that stays alive.
fn close_gives_all_memory_back() {
    let (cuda, _) = device();
    let mut products: Vec<_> =
        (0..8).map(|seed| Product::new(&cuda.new_stream().unwrap(), seed)).collect();
    let mut round = || {
        let before = free_memory(&cuda);
        products.iter_mut().for_each(Product::compute);
        let during = free_memory(&cuda);
        Context::of(&cuda).unwrap().close().unwrap();
        [before, during, free_memory(&cuda)]
    };
    // cuBLAS loads its code at first use, and the context keeps that.
    let [cold, ..] = round();
    let [before, during, after] = round();
    println!(
        "free memory: {} MiB before, {} with 8 handles, {} after close; cuBLAS's first use kept {}",
        before / MIB,
        during / MIB,
        after / MIB,
        cold.saturating_sub(before) / MIB
    );
    assert!(during + 8 * MIB < before, "the handles took no memory, so this shows nothing");
    assert_no_memory_lost(before, after);
}

/// Fault: handles pile up with the threads that have come and gone, or `trim` takes one in use.
fn handles_follow_the_peak_and_trim_spares_the_busy_one() {
    const PEAK: usize = 20;
    let (cuda, stream) = device();
    let (gpu, mut product) = (Context::of(&cuda).unwrap(), Product::new(&stream, 0));
    for _ in 0..10_000 {
        on_thread(|| product.queue());
    }
    product.check();
    assert_eq!(gpu.stats().created, 1);
    let with_one = free_memory(&cuda);

    let all_hold = Barrier::new(PEAK);
    let work = |_| {
        let _blas = leasehold::cublas(&stream).unwrap();
        all_hold.wait();
    };
    on_threads(PEAK, work, || ());
    assert_eq!(gpu.stats().created, PEAK as u64);
    let at_peak = free_memory(&cuda);

    let step = Barrier::new(2);
    let trimmed = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mid_call = |&handle: &_| {
                step.wait();
                step.wait();
                product.launch_raw(handle)
            };
            leasehold::cublas(&stream).unwrap().call(mid_call).unwrap().unwrap();
        });
        step.wait();
        let trimmed = gpu.trim();
        assert_eq!((gpu.stats().idle, gpu.stats().leased), (0, 1));
        step.wait();
        trimmed
    });
    product.check();
    let [peak, left] =
        [at_peak, free_memory(&cuda)].map(|free| with_one.saturating_sub(free) / MIB);
    println!(
        "10000 threads in turn: 1 handle; {PEAK} at once: {} handles, {peak} MiB more; \
         trim destroyed {trimmed}, leaving {left} MiB more",
        gpu.stats().created
    );
    assert_eq!(trimmed, PEAK - 1);
    assert!(left <= peak / PEAK, "trim left more than a handle's worth of memory");
}

/// Fault: each new worker leaks the handles of the last.
fn a_recreated_worker_with_two_libraries_keeps_memory_flat() {
    let (cuda, _) = device();
    let gpu = configured(&cuda, Policy::pooled());
    gpu.configure::<Twin>(Policy::per_thread()).unwrap();
    let sum = RawSum::new();
    let round = || {
        on_thread(|| {
            let stream = cuda.new_stream().unwrap();
            let (blas, twin) = (gpu.lease::<Cublas>(&stream), gpu.lease::<Twin>(&stream));
            sum.compute(&blas.unwrap());
            sum.compute(&twin.unwrap());
        });
        free_memory(&cuda)
    };
    let first = round();
    let least = (1..200).map(|_| round()).min().unwrap();
    println!("free memory: {} MiB after one worker, at least {} since", first / MIB, least / MIB);
    assert_eq!(fates(gpu.stats_of::<Cublas>()), (1, 0, 0));
    assert_eq!(fates(gpu.stats_of::<Twin>()), (200, 200, 0));
    assert_no_memory_lost(first, least);
}

#[track_caller]
fn assert_out_of_memory(error: Option<Error>) {
    assert!(error.as_ref().is_some_and(Error::is_out_of_memory), "{error:?}");
}

/// Fault: a lease fails although a handle is idle, or the failure outlasts its cause.
fn a_full_device_is_survived() {
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    let mut first = Product::new(&stream, 0);
    let mut second = Product::new(&cuda.new_stream().unwrap(), 1);
    first.compute();
    let ballast = Ballast::leaving(&cuda, 0);
    println!("with {} MiB free, a new stream takes the idle handle", free_memory(&cuda) / MIB);

    let fallback = leasehold::cublas(&second.stream).unwrap();
    for _ in 0..3 {
        assert_out_of_memory(leasehold::cublas(&stream).err());
    }
    assert_eq!((gpu.stats().created, gpu.stats().leased), (1, 1));

    drop(ballast);
    second.launch(&fallback).unwrap();
    second.check();
    first.compute();
    assert_eq!(gpu.stats().created, 2);
}

/// Fault: the first failure is cached, or uses up the pool's only place.
fn one_failed_create_is_not_remembered() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::shared());
    Controls::find().unwrap().fail("cublasCreate", 1, 3);
    assert_out_of_memory(leasehold::cublas(&stream).err());
    Product::new(&stream, 0).compute();
    assert_eq!(fates(gpu.stats()), (1, 0, 0));
}
