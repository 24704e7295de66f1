//! Bad input and misuse, and what `stats` shows.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::twin::Twin;
use crate::support::work::Product;
use crate::support::{configured, device, fates, on_thread, on_threads, wait_until};
use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::driver::CudaContext;
use leasehold::{Error, Ownership, Policy, Stats};
use std::time::Duration;

cases! {
    AnyDriver:
        bad_input_gets_an_error_that_names_it,
        #[cfg(feature = "cusolver")]
        a_holder_may_lease_another_capped_library;
    TestDriver:
        a_holder_never_waits_for_itself,
        stats_count_each_library_and_the_total,
        a_close_that_timed_out_is_finished_by_the_next,
        shutdown_closes_every_context_for_good;
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: leasehold::Result<T>, words: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    error
}

/// Fault: a hang, a panic or a bare vendor status in place of the cause.
fn bad_input_gets_an_error_that_names_it() {
    let count = CudaContext::device_count().unwrap() as usize;
    // The last would be device 0 if it were cut to the driver's `int`.
    for ordinal in [count, usize::MAX, 1 << 32] {
        let error = refused(Context::primary(ordinal), &format!("no device {ordinal}"));
        assert_eq!(error, Error::NoSuchDevice { ordinal, count });
    }
    // SAFETY: null is allowed.
    let null = unsafe { Context::from_native(std::ptr::null_mut(), Ownership::Owned) };
    assert!(matches!(refused(null, "context is null"), Error::NullHandle { .. }));

    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::pooled().cap(2));
    let zero = refused(gpu.configure::<Cublas>(Policy::pooled().cap(0)), "cap of zero");
    assert!(matches!(zero, Error::InvalidPolicy { .. }));
    let beyond = refused(gpu.warm_up::<Cublas>(&stream, 3), "cap is 2");
    assert_eq!((beyond, gpu.stats().created), (Error::BeyondCap { requested: 3, cap: 2 }, 0));

    let mut product = Product::new(&stream, 0);
    product.compute();
    let late = refused(gpu.configure::<Cublas>(Policy::per_thread()), "after its first lease");
    assert_eq!(late, Error::PolicyFixed { library: "cuBLAS" });
    gpu.configure::<Cublas>(Policy::pooled().cap(2)).unwrap();
    product.compute();
}

/// Fault: a thread waits for the lease that it holds itself.
fn a_holder_never_waits_for_itself() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::shared());
    let blas = leasehold::cublas(&stream).unwrap();
    assert_eq!(leasehold::cublas(&stream).err(), Some(Error::WouldDeadlock));
    assert_eq!(
        gpu.try_lease::<Cublas>(&stream).err(),
        Some(Error::Exhausted { library: "cuBLAS" })
    );
    assert_eq!([gpu.close(), leasehold::shutdown()], [const { Err(Error::WouldDeadlock) }; 2]);
    drop(blas);
    Product::new(&stream, 0).compute();
}

/// Fault: a holder is refused by every pool with a cap, although its handle is idle or will come back.
#[cfg(feature = "cusolver")]
fn a_holder_may_lease_another_capped_library() {
    use leasehold::cuda::Cusolver;

    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::shared());
    gpu.configure::<Cusolver>(Policy::shared()).unwrap();
    let nest = |_| {
        let _blas = leasehold::cublas(&stream).unwrap();
        drop(leasehold::cusolver(&stream).unwrap());
    };
    // The first creates the handle, and the second finds it idle.
    (0..2).for_each(nest);
    let solver = leasehold::cusolver(&stream).unwrap();
    drop(leasehold::cublas(&stream).unwrap());
    on_threads(1, nest, || {
        wait_until(|| gpu.stats_of::<Cusolver>().waits == 1);
        drop(solver);
    });
    assert_eq!((gpu.stats().created, gpu.stats().waits), (2, 1));
}

/// Fault: the counts drift from what the driver saw, or mix up libraries.
fn stats_count_each_library_and_the_total() {
    let (controls, (cuda, stream)) = (Controls::find().unwrap(), device());
    let gpu = Context::of(&cuda).unwrap();
    let counts = |stats: Stats| (stats.created, stats.destroyed, stats.idle, stats.leased);
    let all = || [gpu.stats_of::<Cublas>(), gpu.stats_of::<Twin>(), gpu.stats()].map(counts);
    assert_eq!(gpu.stats(), Stats::default());
    gpu.warm_up::<Cublas>(&stream, 3).unwrap();
    let leases = (gpu.lease::<Cublas>(&stream).unwrap(), gpu.lease::<Twin>(&stream).unwrap());
    assert_eq!(all(), [(3, 0, 2, 1), (1, 0, 0, 1), (4, 0, 2, 2)]);
    assert_eq!(gpu.trim(), 2);
    assert_eq!(all(), [(3, 2, 0, 1), (1, 0, 0, 1), (4, 2, 0, 2)]);

    controls.fail("cublasCreate", u64::MAX, 3);
    let error = gpu.lease::<Twin>(&stream).err();
    assert!(error.is_some());
    let errors = [gpu.stats_of::<Cublas>(), gpu.stats_of::<Twin>(), gpu.stats()];
    assert_eq!(errors.map(|stats| stats.last_error), [None, error.clone(), error]);

    drop(leases);
    gpu.close().unwrap();
    assert_eq!(all(), [(3, 3, 0, 0), (1, 1, 0, 0), (4, 4, 0, 0)]);
    assert_eq!(["cublasDestroy", "live_handles"].map(|name| controls.counter(name)), [4, 0]);
}

/// Fault: a close takes a handle out from under a running GEMM, or cannot be taken up again.
fn a_close_that_timed_out_is_finished_by_the_next() {
    let (controls, (cuda, stream)) = (Controls::find().unwrap(), device());
    let gpu = Context::of(&cuda).unwrap();
    controls.block("cublasSgemm", 1);
    let work = |_| Product::new(&stream, 0).compute();
    on_threads(1, work, || {
        controls.await_blocked("cublasSgemm");
        assert_eq!(gpu.trim(), 0);
        let error = refused(gpu.close_timeout(Duration::ZERO), "cuBLAS still has 1 lease");
        assert_eq!(error, Error::TimedOut { leases: vec![("cuBLAS", 1)] });
        assert_eq!(leasehold::cublas(&stream).err(), Some(Error::Closed));
        controls.release("cublasSgemm");
        wait_until(|| gpu.stats().leased == 0);
    });
    gpu.close().unwrap();
    assert_eq!(fates(gpu.stats()), (1, 1, 0));
    Product::new(&stream, 1).compute();
}

/// Fault: a context is missed, or a late lease opens one again.
fn shutdown_closes_every_context_for_good() {
    let controls = Controls::find().unwrap();
    let streams = [0, 1].map(|ordinal| CudaContext::new(ordinal).unwrap().default_stream());
    streams.iter().for_each(|stream| Product::new(stream, 0).compute());
    assert_eq!([leasehold::shutdown(), leasehold::shutdown()], [Ok(()), Ok(())]);
    assert_eq!(controls.counter("live_handles"), 0);
    let calls = controls.counter("calls");
    assert_eq!(leasehold::cublas(&streams[0]).err(), Some(Error::ShutDown));
    assert_eq!(on_thread(|| Context::primary(1)), Err(Error::ShutDown));
    assert_eq!(controls.counter("calls"), calls);
    drop(streams);
    assert_eq!(controls.counter("live_contexts"), 0);
}
