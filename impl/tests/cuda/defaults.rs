//! `set_default`: a configuration for the whole process.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{new_context, reset};
use crate::support::twin::Twin;
use crate::support::work::RawSum;
use crate::support::{configured, device, on_threads, wait_until};
use leasehold::cuda::{self, Config, Context, Cublas, Library, Request, request};
use leasehold::cudarc::driver::{CudaContext, CudaStream};
use leasehold::{Error, Policy};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

cases! {
    AnyDriver:
        a_default_cap_outlasts_closes_under_workers,
        a_default_cap_outlasts_resets,
        a_contexts_own_configuration_comes_first,
        an_invalid_default_leaves_the_last_one;
    TestDriver: a_per_thread_handle_is_not_destroyed_after_its_dropped_context;
}

/// More leases than any cap here allows.
const UNCAPPED: usize = 9;

pub fn capped(cap: usize) -> Config<Cublas> {
    Config::new().policy(Policy::pooled().cap(cap))
}

/// How many leases can be held at once, up to [`UNCAPPED`].
pub fn room<'a, L: Library<Key = ()>>(
    request: impl Fn() -> Request<'a, L, &'a Arc<CudaStream>>,
) -> usize {
    let lease = |_| match request().timeout(Duration::ZERO).lease() {
        Err(Error::Exhausted { .. }) => None,
        other => Some(other.unwrap()),
    };
    let held: Vec<_> = (0..UNCAPPED).map_while(lease).collect();
    held.len()
}

/// Fault: a close discards the cap, and a worker's lease fixes the policy before it is set again.
fn a_default_cap_outlasts_closes_under_workers() {
    const CLOSES: usize = 10;
    cuda::set_default(capped(2)).unwrap();
    let (cuda, stream) = device();
    let (stop, [leases, holders, most]) = (AtomicBool::new(false), [0; 3].map(AtomicUsize::new));
    let work = |_| {
        while !stop.load(SeqCst) {
            match leasehold::cublas(&stream) {
                Ok(_blas) => {
                    most.fetch_max(holders.fetch_add(1, SeqCst) + 1, SeqCst);
                    thread::sleep(Duration::from_micros(200));
                    holders.fetch_sub(1, SeqCst);
                    leases.fetch_add(1, SeqCst);
                }
                Err(Error::Closed) => thread::yield_now(),
                Err(error) => panic!("{error}"),
            }
        }
    };
    on_threads(8, work, || {
        for _ in 0..CLOSES {
            let seen = leases.load(SeqCst);
            wait_until(|| leases.load(SeqCst) > seen + 20);
            let gpu = Context::of(&cuda).unwrap();
            gpu.close().unwrap();
            assert!((1..=2).contains(&gpu.stats().created), "{:?}", gpu.stats());
        }
        stop.store(true, SeqCst);
    });
    let most = most.into_inner();
    println!("cap 2, 8 workers, {CLOSES} closes: at most {most} leases at once");
    assert!(most <= 2);
    assert_eq!(room(|| request::<Cublas>(&stream)), 2);
}

/// Fault: the entry that follows a reset starts with no cap.
fn a_default_cap_outlasts_resets() {
    cuda::set_default(capped(2)).unwrap();
    let cuda = CudaContext::new(0).unwrap();
    let stream = cuda.default_stream();
    for _ in 0..2 {
        assert_eq!(room(|| request::<Cublas>(&stream)), 2);
        // SAFETY: the default stream is built in, and there is nothing else.
        unsafe { reset(&cuda) };
    }
    on_threads(8, |_| drop(leasehold::cublas(&stream).unwrap()), || ());
    let handles = room(|| request::<Cublas>(&stream));
    println!("cap 2, 2 resets: room for {handles} leases");
    assert_eq!(handles, 2);
}

/// Fault: the default overrides a context's own choice, or spreads to another library.
fn a_contexts_own_configuration_comes_first() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::pooled().cap(3));
    cuda::set_default(capped(2)).unwrap();
    assert_eq!(
        [room(|| request::<Cublas>(&stream)), room(|| request::<Twin>(&stream))],
        [3, UNCAPPED]
    );
    gpu.close().unwrap();

    let gpu = Context::of(&cuda).unwrap();
    gpu.configure_with(capped(4)).unwrap();
    assert_eq!(room(|| request::<Cublas>(&stream)), 4);
    gpu.close().unwrap();
    assert_eq!(room(|| request::<Cublas>(&stream)), 2);
}

/// Fault: a refused default takes effect, or a later valid one does not.
fn an_invalid_default_leaves_the_last_one() {
    [3, 2].into_iter().for_each(|cap| cuda::set_default(capped(cap)).unwrap());
    assert!(matches!(cuda::set_default(capped(0)), Err(Error::InvalidPolicy { .. })));
    let stream = device().1;
    assert_eq!(room(|| request::<Cublas>(&stream)), 2);
}

/// Fault: a thread's exit destroys its handle in a context that has ended with its user's last
/// `Arc`, at which the test driver aborts.
fn a_per_thread_handle_is_not_destroyed_after_its_dropped_context() {
    cuda::set_default(Config::<Cublas>::new().policy(Policy::per_thread())).unwrap();
    let (controls, cuda, step) = (Controls::find().unwrap(), new_context(0), Barrier::new(2));
    let watched = Arc::downgrade(&cuda);
    let work = |_| {
        let blas = leasehold::cublas(&watched.upgrade().unwrap().default_stream()).unwrap();
        RawSum::new().compute(&blas);
        drop(blas);
        step.wait();
        step.wait();
    };
    on_threads(1, work, || {
        step.wait();
        drop(cuda);
        assert_eq!(controls.counter("live_contexts"), 0);
        step.wait();
    });
    assert_eq!(["cublasCreate", "cublasDestroy"].map(|name| controls.counter(name)), [1, 0]);
}
