//! Memory that must not outlive its user: dropped contexts, and memory pools across a reset.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{MIB, assert_no_memory_lost, free_memory, new_context};
use crate::support::work::RawSum;
use crate::support::{device, fates, on_threads, sized};
use leasehold::cuda::Context;
use leasehold::cudarc::driver::CudaContext;
use std::sync::{Arc, Barrier, Mutex, Weak};

cases! {
    AnyDriver:
        dropped_contexts_give_their_memory_back,
        a_context_ends_with_its_last_lease,
        a_named_context_stays_until_its_close,
        #[cfg(feature = "cublaslt")]
        workspace_pools_do_not_pile_up_over_resets;
    TestDriver: a_dropped_context_is_never_named_again;
}

/// Uses a new context through `cublas` alone, and drops everything.
fn job(computes: bool) -> Weak<CudaContext> {
    let cuda = new_context(0);
    let blas = leasehold::cublas(&cuda.new_stream().unwrap()).unwrap();
    if computes {
        RawSum::new().compute(&blas);
    }
    Arc::downgrade(&cuda)
}

/// Fault: Leasehold keeps each context for a close that its user never knew to call.
fn dropped_contexts_give_their_memory_back() {
    const JOBS: usize = 200;
    let (observer, _stream) = device();
    // The first job leaves whatever the driver and cuBLAS keep for the process.
    job(true);
    let before = free_memory(&observer);
    for index in 0..JOBS {
        // A GPU takes long to load cuBLAS's kernels into each new context.
        let cuda = job(index % sized(50, 1) == 0);
        assert_eq!(cuda.strong_count(), 0, "the context of job {index} is still alive");
    }
    let after = free_memory(&observer);
    println!("{JOBS} jobs with a context each: {} MiB lost", before.saturating_sub(after) / MIB);
    assert_no_memory_lost(before, after);
}

/// Fault: the context dies under a lease, or outlives it.
fn a_context_ends_with_its_last_lease() {
    let cuda = new_context(0);
    let (watched, sum) = (Arc::downgrade(&cuda), RawSum::new());
    let blas = leasehold::cublas(&cuda.new_stream().unwrap()).unwrap();
    drop(cuda);
    sum.compute(&blas);
    drop(blas);
    println!("after the last lease, the context has {} owners", watched.strong_count());
    assert_eq!(watched.strong_count(), 0);
}

/// Fault: a context that the user named ends without its destroys and callbacks.
fn a_named_context_stays_until_its_close() {
    for leases_first in [true, false] {
        let cuda = new_context(0);
        let (watched, stream) = (Arc::downgrade(&cuda), cuda.default_stream());
        if leases_first {
            drop(leasehold::cublas(&stream).unwrap());
        }
        let gpu = Context::of(&cuda).unwrap();
        RawSum::new().compute(&leasehold::cublas(&stream).unwrap());
        drop((stream, cuda));
        assert!(watched.strong_count() > 0);
        gpu.close().unwrap();
        assert_eq!((watched.strong_count(), fates(gpu.stats())), (0, (1, 1, 0)));
    }
    println!("a named context outlived its user's last Arc, and ended at its close");
}

/// Fault: a thread's cache, a new context at the same address or `shutdown` reaches the dead one,
/// at which the test driver aborts.
fn a_dropped_context_is_never_named_again() {
    let controls = Controls::find().unwrap();
    let (stream, step) = (Mutex::new(None), Barrier::new(2));
    let work = |_| {
        for _ in 0..3 {
            step.wait();
            let stream = stream.lock().unwrap().take().unwrap();
            let blas = leasehold::cublas(&stream).unwrap();
            RawSum::new().compute(&blas);
            drop((blas, stream));
            step.wait();
        }
        step.wait();
    };
    on_threads(1, work, || {
        for _ in 0..3 {
            let cuda = new_context(0);
            *stream.lock().unwrap() = Some(cuda.default_stream());
            step.wait();
            step.wait();
            drop(cuda);
            assert_eq!(controls.counter("live_contexts"), 0);
        }
        step.wait();
    });
    assert_eq!(leasehold::shutdown(), Ok(()));
    let counts = ["cublasCreate", "cublasDestroy", "implicit_binds"];
    assert_eq!(counts.map(|name| controls.counter(name)), [3, 0, 0]);
}

/// Fault: a memory pool is abandoned like a handle, although it survives the reset.
#[cfg(feature = "cublaslt")]
fn workspace_pools_do_not_pile_up_over_resets() {
    use crate::support::{driver::reset, streams};

    const RESETS: usize = 4;
    let free_mib_after_use = || {
        let cuda = CudaContext::new(0).unwrap();
        for stream in &streams(&cuda, 16) {
            drop(leasehold::cublaslt(stream).unwrap().workspace().unwrap());
        }
        let free = free_memory(&cuda) / MIB;
        // SAFETY: the streams and the workspaces are gone.
        unsafe { reset(&cuda) };
        free
    };
    let free: Vec<_> = (0..=RESETS).map(|_| free_mib_after_use()).collect();
    println!("MiB free with workspaces on 16 streams, a reset between each: {free:?}");
    // One lost pool would be 32 MiB.
    assert!(free.iter().all(|later| later + sized(16, 0) >= free[0]));
}
