//! The process exits while other threads use cuBLAS. On a GPU these are the slow cases.
//!
//! The test driver aborts if a library call overlaps or follows its exit handlers.

pub mod gate;
pub mod guard;
pub mod matrix;
pub mod own;
pub mod thread_end;

use crate::harness::{cases, deep, on_gpu, sanitized};
use crate::support::children::{assert_all_clean, runs, seed};
use crate::support::controls::Controls;
use crate::support::work::Product;
use crate::support::{POLICIES, configured, device, jitter, on_thread, wait_until};
use leasehold::cuda::{Context, Lease};
use leasehold::cudarc::driver::CudaContext;
use leasehold::{Error, Policy};
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{process, thread};

cases! {
    AnyDriver:
        main_returns_while_workers_are_inside_gemms,
        main_never_touched_the_library,
        main_returns_as_workers_finish,
        process_exit_as_workers_finish,
        a_child_that_was_forked_off_the_main_thread_has_a_gate;
    AnyDriver: another_thread_exits_after_prepare_exit;
    TestDriver:
        another_thread_exits_after_shutdown,
        the_main_threads_own_handle_is_left_to_the_gate,
        the_gate_waits_for_a_context_that_is_being_opened,
        shutdown_refuses_everywhere_before_it_waits,
        #[cfg(feature = "tracing")]
        a_subscriber_hears_nothing_from_an_ending_thread;
    Parent: busy, untouched, finishing, finishing_then_exit, shutting_down, preparing, forking;
}

const WORKERS: usize = 4;

fn assert_clean(program: &str, count: u64) {
    let count = if sanitized() { count.min(24) } else { count };
    assert_all_clean(&runs(program, count));
}

/// Fault: cuBLAS's exit handlers free what detached workers are using.
fn main_returns_while_workers_are_inside_gemms() {
    assert_clean("exit::busy", 100);
}

/// Fault: the gate is armed only by a call from the main thread.
fn main_never_touched_the_library() {
    assert_clean("exit::untouched", 100);
}

fn finishing_runs() -> u64 {
    if on_gpu() && !deep() { 28 } else { 300 }
}

/// Fault: a thread's destructor destroys its handle while the exit handlers run.
fn main_returns_as_workers_finish() {
    assert_clean("exit::finishing", finishing_runs());
}

/// Fault: the same, where `process::exit` skips the end of `main`.
fn process_exit_as_workers_finish() {
    assert_clean("exit::finishing_then_exit", finishing_runs());
}

/// Fault: an exit from a thread other than the main one passes no gate, so `shutdown` must be one.
fn another_thread_exits_after_shutdown() {
    assert_clean("exit::shutting_down", 20);
}

/// Fault: a signal handler's thread exits while workers keep their leases and go on calling.
fn another_thread_exits_after_prepare_exit() {
    assert_clean("exit::preparing", 28);
}

fn preparing() {
    let exiting = thread::spawn(|| {
        busy();
        assert!(leasehold::prepare_exit(Duration::from_secs(60)));
        process::exit(0);
    });
    exiting.join().unwrap();
}

/// Fault: it is destroyed before the gate shuts, which waits for a busy device without limit.
fn the_main_threads_own_handle_is_left_to_the_gate() {
    extern "C" fn check() {
        assert_eq!(Controls::find().unwrap().counter("cublasDestroy"), 0);
    }
    let (cuda, stream) = device();
    configured(&cuda, Policy::per_thread());
    Product::new(&stream, 0).compute();
    // SAFETY: the handler is part of the program.
    unsafe { libc::atexit(check) };
}

/// Fault: the exit handlers start while a worker is still starting its context.
fn the_gate_waits_for_a_context_that_is_being_opened() {
    let controls = Controls::find().unwrap();
    controls.block("cuDevicePrimaryCtxRetain", 1);
    let opener = thread::spawn(|| Context::primary(0));
    controls.await_blocked("cuDevicePrimaryCtxRetain");
    assert!(!leasehold::prepare_exit(Duration::ZERO));
    controls.release("cuDevicePrimaryCtxRetain");
    assert!(leasehold::prepare_exit(Duration::from_secs(60)));
    assert_eq!(controls.counter("primary_retains:0"), 0);
    assert_eq!(opener.join().unwrap(), Err(Error::ShutDown));
}

/// Fault: one context goes on granting leases while a shutdown waits for another.
fn shutdown_refuses_everywhere_before_it_waits() {
    let streams = [0, 1].map(|ordinal| CudaContext::new(ordinal).unwrap().default_stream());
    let held = streams.each_ref().map(|stream| leasehold::cublas(stream).unwrap());
    let gpus = streams.each_ref().map(|stream| Context::of(stream.context()).unwrap());
    let closer = thread::spawn(leasehold::shutdown);
    for (gpu, stream) in gpus.iter().zip(&streams) {
        wait_until(|| gpu.lease::<leasehold::cuda::Cublas>(stream).is_err());
    }
    drop(held);
    assert_eq!(closer.join().unwrap(), Ok(()));
}

/// Fault: the thread that forked is the child's main thread, but has no gate.
fn a_child_that_was_forked_off_the_main_thread_has_a_gate() {
    crate::harness::ignore_if_sanitized("the child leaks what the parent's other threads owned");
    assert_clean("exit::forking", 14);
}

fn forking() {
    on_thread(|| crate::fork::in_fork(untouched));
}

/// Fault: the subscriber panics, because its thread-locals are gone. Any panic fails a case.
#[cfg(feature = "tracing")]
fn a_subscriber_hears_nothing_from_an_ending_thread() {
    use tracing_subscriber::filter::LevelFilter;
    tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG).init();
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::per_thread());
    on_thread(|| drop(leasehold::cublas(&stream).unwrap()));
    assert_eq!(gpu.stats().destroyed, 1);
    drop(leasehold::cublas(&stream).unwrap());
}

fn lease_unless_exiting(product: &Product) -> Option<Lease<leasehold::cuda::Cublas>> {
    match leasehold::cublas(&product.stream) {
        Ok(blas) => Some(blas),
        Err(Error::Closed | Error::ShutDown) => None,
        Err(error) => panic!("{error}"),
    }
}

/// Starts workers that each check one product, and then `go_on`. Returns once all have got there.
fn detach(policy: Policy, go_on: impl Fn(usize, Product) + Copy + Send + 'static) {
    let cuda = CudaContext::new(0).unwrap();
    configured(&cuda, policy);
    if let Some(controls) = Controls::find() {
        controls.delay("cublasSgemm", Duration::from_micros(300));
        controls.delay("cublasDestroy", Duration::from_micros(300));
    }
    let ready = Arc::new(Barrier::new(WORKERS + 1));
    for index in 0..WORKERS {
        let (mut product, ready) =
            (Product::new(&cuda.new_stream().unwrap(), index), ready.clone());
        thread::spawn(move || {
            product.compute();
            ready.wait();
            go_on(index, product);
        });
    }
    ready.wait();
}

/// Half the workers lease for each GEMM, and half keep one lease. Once refused, they free their
/// memory and streams if the seed is odd, and otherwise leave the driver alone.
fn busy() {
    let seed = seed();
    detach(POLICIES[seed as usize / 2 % 2], move |index, mut product| {
        while let Some(blas) = lease_unless_exiting(&product) {
            while product.launch(&blas).is_ok() && index % 2 == 0 {}
        }
        if seed.is_multiple_of(2) {
            thread::sleep(Duration::MAX);
        }
    });
    jitter(seed, 3_000);
}

fn untouched() {
    thread::spawn(busy).join().unwrap();
}

/// Most seeds are under `per_thread`, where a thread's exit makes a vendor call.
fn finishing() {
    let seed = seed();
    let policy = if seed % 4 == 3 { Policy::pooled() } else { Policy::per_thread() };
    detach(policy, move |index, mut product| {
        jitter(seed << 8 | (index as u64 + 1), 1_500);
        if let Some(blas) = lease_unless_exiting(&product) {
            // The gate may shut between the lease and the launch.
            let _ = product.launch(&blas);
        }
    });
    jitter(seed << 8, 2_000);
}

fn finishing_then_exit() {
    finishing();
    process::exit(0);
}

fn shutting_down() {
    let seed = seed();
    let exiting = thread::spawn(move || {
        detach(Policy::per_thread(), |_, mut product| {
            while let Some(blas) = lease_unless_exiting(&product) {
                product.launch(&blas).unwrap();
            }
        });
        jitter(seed, 3_000);
        leasehold::shutdown().unwrap();
        assert_eq!(Controls::find().unwrap().counter("live_handles"), 0);
        process::exit(0);
    });
    exiting.join().unwrap();
}
