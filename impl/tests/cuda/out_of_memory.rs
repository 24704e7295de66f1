//! A create that fails for lack of memory: its error, the hook, and the pool's back-off.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{Ballast, MIB};
use crate::support::twin::{BEFORE_CREATE, Twin};
use crate::support::work::Product;
use crate::support::{device, streams};
use leasehold::Error;
use leasehold::cuda::{Config, Context, Cublas};
use leasehold::cudarc::driver::CudaStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

cases! {
    AnyDriver:
        #[cfg(feature = "cusolver")]
        cusolvers_error_counts_the_idle_handles,
        #[cfg(feature = "cusolver")]
        a_hook_that_trims_gets_cusolver_its_lease,
        a_hook_that_says_no_is_asked_once,
        a_hook_that_always_says_yes_is_not_asked_for_ever,
        a_hook_that_panics_fails_only_that_lease,
        a_failing_create_is_not_repeated_at_each_lease;
    TestDriver: another_failure_is_not_put_down_to_memory;
}

/// A full device with eight idle cuBLAS handles, whose memory would hold cuSOLVER and its code.
#[cfg(feature = "cusolver")]
fn full_of_idle_handles() -> (Context, Arc<CudaStream>, Ballast) {
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    gpu.warm_up::<Cublas>(&stream, 8).unwrap();
    (gpu, stream, Ballast::leaving(&cuda, 0))
}

/// Fault: the user sees cuSOLVER's "internal error", and no hint that a `trim` would help.
#[cfg(feature = "cusolver")]
fn cusolvers_error_counts_the_idle_handles() {
    let (gpu, stream, _ballast) = full_of_idle_handles();
    let error = leasehold::cusolver(&stream).unwrap_err();
    println!("{error}");
    assert!(error.is_out_of_memory() && error.to_string().contains("8 idle handle"));
    assert_eq!(gpu.trim(), 8, "a handle was destroyed unasked");
    drop(leasehold::cusolver(&stream).unwrap());
}

/// Fault: the hook is not called, may not call back into the context, or no retry follows.
#[cfg(feature = "cusolver")]
fn a_hook_that_trims_gets_cusolver_its_lease() {
    use leasehold::cuda::Cusolver;

    let (gpu, stream, _ballast) = full_of_idle_handles();
    gpu.configure_with(Config::<Cusolver>::new().on_out_of_memory(|gpu| gpu.trim() > 0)).unwrap();
    let _solver = leasehold::cusolver(&stream).unwrap();
    let (trimmed, created) =
        (gpu.stats_of::<Cublas>().destroyed, gpu.stats_of::<Cusolver>().created);
    println!("the hook trimmed {trimmed} cuBLAS handles, and cuSOLVER then created {created}");
    assert_eq!((trimmed, created), (8, 1));
}

static HOOK_CALLS: AtomicUsize = AtomicUsize::new(0);

/// A context with no handle, whose cuBLAS hook counts its calls and then asks `answer`.
fn hooked(answer: fn() -> bool) -> (Context, Arc<CudaStream>) {
    let (cuda, stream) = device();
    // cuBLAS loads its code while there is room for it.
    Product::new(&stream, 0).compute();
    Context::of(&cuda).unwrap().close().unwrap();
    let gpu = Context::of(&cuda).unwrap();
    let expected = gpu.clone();
    let config = Config::<Cublas>::new().on_out_of_memory(move |gpu| {
        assert_eq!(*gpu, expected);
        HOOK_CALLS.fetch_add(1, SeqCst);
        answer()
    });
    gpu.configure_with(config).unwrap();
    (gpu, stream)
}

/// Gives the error of a first lease on a full device, and how often the hook ran. With memory
/// free again, the next lease must work.
fn fail_with_hook(answer: fn() -> bool) -> (Error, usize) {
    let (gpu, stream) = hooked(answer);
    let ballast = Ballast::leaving(stream.context(), 0);
    let error = leasehold::cublas(&stream).unwrap_err();
    drop(ballast);
    Product::new(&stream, 1).compute();
    gpu.close().unwrap();
    let calls = HOOK_CALLS.load(SeqCst);
    println!("after {calls} calls of the hook: {error}");
    (error, calls)
}

/// Fault: the create is tried again although nothing was freed.
fn a_hook_that_says_no_is_asked_once() {
    let (error, calls) = fail_with_hook(|| false);
    assert_eq!((error.is_out_of_memory(), calls), (true, 1));
}

/// Fault: the lease spins for as long as the hook asks for another try.
fn a_hook_that_always_says_yes_is_not_asked_for_ever() {
    let (error, calls) = fail_with_hook(|| {
        assert!(HOOK_CALLS.load(SeqCst) <= 100, "the retries are not bounded");
        true
    });
    assert!(error.is_out_of_memory() && calls > 0);
}

/// Fault: the panic unwinds through the pool, and leaves a create in progress for good.
fn a_hook_that_panics_fails_only_that_lease() {
    let (error, calls) = fail_with_hook(|| std::panic::resume_unwind(Box::new("a broken hook")));
    assert!(error.is_out_of_memory() || matches!(error, Error::Panicked { .. }));
    assert_eq!(calls, 1);
}

/// Fault: every failed create calls the hook, and passes for a full device.
fn another_failure_is_not_put_down_to_memory() {
    let (_gpu, stream) = hooked(|| true);
    Controls::find().unwrap().fail("cublasCreate", 1, 14);
    let error = leasehold::cublas(&stream).unwrap_err();
    assert!(matches!(error, Error::Vendor { library: "cuBLAS", status: 14, .. }), "{error}");
    assert_eq!((error.is_out_of_memory(), HOOK_CALLS.load(SeqCst)), (false, 0));
}

/// Fault: with no reserve to stop it, each lease on a stream without a handle tries a create.
fn a_failing_create_is_not_repeated_at_each_lease() {
    const LEASES: usize = 800;
    static CREATES: AtomicUsize = AtomicUsize::new(0);
    let (cuda, stream) = device();
    let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, 16));
    gpu.configure_with(Config::<Twin>::new().reserve(0)).unwrap();
    gpu.warm_up::<Twin>(&stream, 1).unwrap();
    let _ballast = Ballast::leaving(&cuda, 32 * MIB);
    for stream in streams.iter().cycle().take(LEASES) {
        BEFORE_CREATE.set(Some(Box::new(|| _ = CREATES.fetch_add(1, SeqCst))));
        drop(gpu.lease::<Twin>(stream).unwrap());
    }
    let (creates, handles) = (CREATES.load(SeqCst), gpu.stats().created);
    println!("32 MiB free, no reserve: {LEASES} leases, {creates} creates tried, {handles} handle");
    assert_eq!(handles, 1);
    assert!((1..LEASES / 10).contains(&creates));
}
