//! What the cases share.

pub mod children;
pub mod controls;
pub mod driver;
pub mod fft;
pub mod fixtures;
mod folder;
pub mod impulse;
pub mod keyed;
pub mod meter;
pub mod twin;
pub mod work;

pub use folder::Folder;

use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::driver::{CudaContext, CudaStream};
use leasehold::{Error, Policy, Stats};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

pub const POLICIES: [Policy; 3] = [Policy::pooled(), Policy::per_thread(), Policy::shared()];

/// Device 0's primary context, and a new stream of it.
pub fn device() -> (Arc<CudaContext>, Arc<CudaStream>) {
    let cuda = CudaContext::new(0).unwrap();
    let stream = cuda.new_stream().unwrap();
    (cuda, stream)
}

/// Device 0's primary context without cudarc's events, which a capture cannot wait for and which
/// would put streams in order.
pub fn untracked_device() -> Arc<CudaContext> {
    let cuda = CudaContext::new(0).unwrap();
    // SAFETY: its users wait for a stream before another one touches the same memory.
    unsafe { cuda.disable_event_tracking() };
    cuda
}

/// Such a context with no handle, in which cuBLAS has already loaded the code of a small GEMM.
pub fn cold_pool() -> Arc<CudaContext> {
    let cuda = untracked_device();
    work::Product::of_side(&cuda.default_stream(), work::SMALL, 0).compute();
    Context::of(&cuda).unwrap().close().unwrap();
    cuda
}

pub fn streams(cuda: &Arc<CudaContext>, count: usize) -> Vec<Arc<CudaStream>> {
    (0..count).map(|_| cuda.new_stream().unwrap()).collect()
}

/// A case's full size on a GPU, and a quick one on the test driver.
pub fn sized<T>(full: T, quick: T) -> T {
    if crate::harness::on_gpu() { full } else { quick }
}

/// The entry for `cuda`, with a policy for cuBLAS.
pub fn configured(cuda: &Arc<CudaContext>, policy: Policy) -> Context {
    let gpu = Context::of(cuda).unwrap();
    gpu.configure::<Cublas>(policy).unwrap();
    gpu
}

/// Handles created, destroyed and abandoned.
pub fn fates(stats: Stats) -> (u64, u64, u64) {
    (stats.created, stats.destroyed, stats.abandoned)
}

/// Has one thread after another take a cuBLAS lease without waiting, and hold it until one is refused.
/// Gives the number of leases.
pub fn lease_until_refused(gpu: &Context, stream: &Arc<CudaStream>) -> usize {
    on_thread(|| match gpu.try_lease::<Cublas>(stream) {
        Ok(_held) => {
            assert!(gpu.stats().leased < 100, "no lease is ever refused");
            1 + lease_until_refused(gpu, stream)
        }
        Err(error) => {
            assert_eq!(error, Error::Exhausted { library: "cuBLAS" });
            0
        }
    })
}

/// Runs `work` on a new thread, and waits for that thread's destructors too.
pub fn on_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// The same on `count` threads at once, while this one runs `meanwhile`.
pub fn on_threads<R>(
    count: usize,
    work: impl Fn(usize) + Sync,
    meanwhile: impl FnOnce() -> R,
) -> R {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        let result = meanwhile();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        result
    })
}

#[track_caller]
pub fn wait_until(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(30), "another thread is stuck");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Sleeps for up to `micros`, the same time for the same seed.
pub fn jitter(seed: u64, micros: u64) {
    thread::sleep(Duration::from_micros(fastrand::Rng::with_seed(seed).u64(..micros)));
}
