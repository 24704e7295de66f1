//! The host memory of Leasehold and cudarc, counted to the byte. The test driver has an allocator of
//! its own, and is left out.

use crate::harness::{cases, deep, sanitized};
use crate::support::driver::new_context;
use crate::support::twin::Twin;
use crate::support::{configured, device, on_threads};
use leasehold::Policy;
use leasehold::cuda::{Config, Cublas, Pool};
use leasehold::cudarc::driver::CudaContext;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

cases! {
    TestDriver: is_flat_over_threads, is_flat_over_streams, is_flat_over_context_lives, is_flat_over_pools;
}

/// Relaxed: it is read only after the threads that changed it were joined.
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: `System` does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn assert_flat(what: &str, step: impl Fn(usize)) {
    assert_flat_until(if sanitized() { 10_000 } else { 100_000 }, what, step);
}

fn assert_flat_until(last: usize, what: &str, step: impl Fn(usize)) {
    let [early, late] = [0..last / 10, last / 10..last].map(|steps| {
        steps.for_each(&step);
        LIVE_BYTES.load(Relaxed)
    });
    println!("{early} bytes after {} {what}, {late} after {last}", last / 10);
    // A thread's lists of recent handles are bounded, but not always equally full.
    assert!(late <= early + 4_096);
}

/// Fault: something is kept for each thread that ever leased.
fn is_flat_over_threads() {
    let (cuda, _) = device();
    let (gpu, stream) = (configured(&cuda, Policy::pooled()), cuda.per_thread_stream());
    gpu.configure::<Twin>(Policy::per_thread()).unwrap();
    // In waves, since a busy machine is slow to schedule so many threads one after another.
    const WAVE: usize = 50;
    let all_hold = Barrier::new(WAVE);
    let work = |index: usize| {
        let _blas = index.is_multiple_of(2).then(|| leasehold::cublas(&stream).unwrap());
        let _twin = (index % 2 == 1).then(|| gpu.lease::<Twin>(&stream).unwrap());
        all_hold.wait();
    };
    assert_flat("threads", |step| {
        if step.is_multiple_of(WAVE) {
            on_threads(WAVE, work, || ());
        }
    });
}

/// Fault: something is kept for each stream that was ever leased for.
fn is_flat_over_streams() {
    let (cuda, _kept) = device();
    assert_flat("streams", |_| drop(leasehold::cublas(&cuda.new_stream().unwrap()).unwrap()));
}

/// Fault: a long-lived thread, or the table, keeps something for each closed context.
fn is_flat_over_context_lives() {
    assert_flat("context lives", |step| {
        let cuda = if step % 2 == 0 { CudaContext::new(0).unwrap() } else { new_context(0) };
        let gpu = configured(&cuda, crate::support::POLICIES[step % 3]);
        drop(leasehold::cublas(&cuda.default_stream()).unwrap());
        gpu.close().unwrap();
    });
}

/// Fault: the table, a context or a long-lived thread keeps something for each pool that was dropped.
fn is_flat_over_pools() {
    let (_cuda, stream) = device();
    assert_flat_until(if deep() { 1_000_000 } else { 10_000 }, "pools", |step| {
        let policy = crate::support::POLICIES[step % 3];
        let pool = Pool::new(crate::configuration::tf32().policy(policy)).unwrap();
        pool.configure(Config::<Cublas>::new().reserve(step)).unwrap();
        let _outlasts_the_pool = (step % 4 == 0).then(|| pool.request(&stream).lease().unwrap());
        if step % 4 == 1 {
            pool.request(&stream).with_cudarc(|_| ()).unwrap();
        }
        drop(pool);
    });
}
