//! A device with little or no free memory.

use crate::growth::block_gemms;
use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{Ballast, MIB, free_memory};
use crate::support::meter::Meter;
use crate::support::work::{SMALL, products};
use crate::support::{
    cold_pool, lease_until_refused, on_threads, sized, streams, untracked_device, wait_until,
};
use leasehold::cuda::{self, Config, Context, Cublas};
use leasehold::cudarc::driver::result;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

cases! {
    AnyDriver:
        requests_on_one_stream_share_the_only_handle,
        requests_with_a_stream_each_share_the_only_handle,
        streams_share_a_handle_below_the_reserve,
        streams_leave_most_of_the_memory_to_the_program,
        leases_that_cannot_wait_get_handles_down_to_the_reserve,
        requests_wait_for_a_handle_that_is_held_long,
        requests_wait_for_a_busy_handle_after_a_failed_create,
        the_reserve_can_be_set;
    TestDriver: blocked_gemms_leave_the_reserve;
}

const THREADS: usize = 16;
const REQUESTS: usize = 800;
/// What a cuBLAS handle takes, and the free memory that the default policy leaves alone.
const HANDLE_MIB: usize = 64;
const RESERVE_MIB: usize = 512;

/// With one handle and 100 MiB free, serves requests of a few GEMMs each, and checks their results.
fn serve(stream_count: usize) {
    let cuda = untracked_device();
    let products = products(&streams(&cuda, stream_count), THREADS, 8);
    products[0].lock().unwrap().compute();
    let _ballast = Ballast::leaving(&cuda, 100 * MIB);
    if let Some(controls) = Controls::find() {
        // Leases must overlap however few cores there are.
        controls.delay("cublasSgemm", Duration::from_micros(50));
    }
    let (meter, start) = (Meter::start(&cuda), Barrier::new(THREADS));
    let work = |index: usize| {
        let mut product = products[index].lock().unwrap();
        start.wait();
        for _ in 0..REQUESTS / THREADS {
            let Some(blas) = meter.lease(&product.stream) else { continue };
            (0..4).for_each(|_| product.launch(&blas).unwrap());
            drop(blas);
            product.check();
        }
    };
    on_threads(THREADS, work, || ());
    meter.finish(&format!("100 MiB free, {THREADS} threads, {stream_count} streams"));
    if let Some(controls) = Controls::find() {
        let creates = controls.counter("cublasCreate");
        assert!(creates < REQUESTS as u64 / 10, "{creates} creates were tried");
    }
}

/// Fault: a lease fails because a create did, although a handle is about to come back.
fn requests_on_one_stream_share_the_only_handle() {
    serve(1);
}

/// Fault: the same, or each lease on a stream without a handle repeats the create that fails.
fn requests_with_a_stream_each_share_the_only_handle() {
    serve(THREADS);
}

/// Fault: with no reserve a create is tried, and the lease then reports its failure at once.
fn requests_wait_for_a_busy_handle_after_a_failed_create() {
    cuda::set_default(Config::<Cublas>::new().reserve(0)).unwrap();
    serve(THREADS);
}

/// Fault: a lease takes one long call for a deadlock, and fails for lack of memory.
fn requests_wait_for_a_handle_that_is_held_long() {
    let cuda = untracked_device();
    let products = products(&streams(&cuda, 4), THREADS - 1, 8);
    products[0].lock().unwrap().compute();
    let (gpu, _ballast) = (Context::of(&cuda).unwrap(), Ballast::leaving(&cuda, 32 * MIB));
    let held = leasehold::cublas(&cuda.default_stream()).unwrap();
    let ask = |index: usize| products[index].lock().unwrap().compute();
    on_threads(products.len(), ask, || {
        wait_until(|| gpu.stats().waits == products.len() as u64);
        thread::sleep(Duration::from_millis(1_500));
        drop(held);
    });
    assert_eq!((gpu.stats().created, gpu.stats().last_error), (1, None));
}

/// Fault: while no lease ends, the pool grows into the reserve, and then leases fail.
fn blocked_gemms_leave_the_reserve() {
    const FREE_MIB: usize = 1_536;
    let (controls, cuda) = (Controls::find().unwrap(), cold_pool());
    let gpu = Context::of(&cuda).unwrap();
    let _ballast = Ballast::leaving(&cuda, FREE_MIB * MIB);
    block_gemms(&cuda, || {
        // The matrices take a little, so one handle less fits.
        let fitting = (FREE_MIB - RESERVE_MIB) / HANDLE_MIB - 1;
        wait_until(|| gpu.stats().created >= fitting as u64);
        // The pool asks for the free memory each time that it wants to grow.
        let asked = controls.counter("cuMemGetInfo");
        wait_until(|| controls.counter("cuMemGetInfo") > asked + 20);
    });
    assert!(free_memory(&cuda) >= RESERVE_MIB * MIB);
}

/// With no handle and `free_mib` free, 16 streams lease in turn, and then the program allocates
/// `needed_mib`. Gives the number of handles.
fn lease_in_turn(free_mib: usize, needed_mib: usize) -> u64 {
    let cuda = cold_pool();
    let products = products(&streams(&cuda, 16), 16, SMALL);
    let _ballast = Ballast::leaving(&cuda, free_mib * MIB);
    let meter = Meter::start(&cuda);
    for product in products.iter().chain(&products) {
        let mut product = product.lock().unwrap();
        if let Some(blas) = meter.lease(&product.stream) {
            product.launch(&blas).unwrap();
            product.check();
        }
    }
    let figures = meter.finish(&format!("{free_mib} MiB free, 16 streams in turn"));
    // SAFETY: the memory is never touched, and goes with the context.
    unsafe { result::malloc_sync(needed_mib * MIB) }.expect("the handles took the memory");
    figures.handles
}

/// Fault: a handle for each stream takes the last of the memory, which the program needed.
fn streams_share_a_handle_below_the_reserve() {
    assert_eq!(lease_in_turn(320, 320 - HANDLE_MIB - sized(16, 0)), 1);
}

/// Fault: handles that are made for speed alone take all the memory above the reserve, or none of it.
fn streams_leave_most_of_the_memory_to_the_program() {
    // After the first handle, an eighth of the memory holds two more.
    assert_eq!(lease_in_turn(1_400, 1_000), 3);
}

/// With one handle, and room above `reserve_mib` for two and a half more, leases are held until one
/// is refused.
fn fill_down_to(reserve_mib: usize) {
    let cuda = untracked_device();
    let (gpu, stream) = (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap());
    gpu.warm_up::<Cublas>(&stream, 1).unwrap();
    let _ballast = Ballast::leaving(&cuda, (reserve_mib + 2 * HANDLE_MIB + HANDLE_MIB / 2) * MIB);
    assert_eq!(lease_until_refused(&gpu, &stream), 3);
    assert!(free_memory(&cuda) >= reserve_mib * MIB);
}

/// Fault: the reserve is ignored, or keeps the pool from memory that is above it.
fn leases_that_cannot_wait_get_handles_down_to_the_reserve() {
    fill_down_to(RESERVE_MIB);
}

/// Fault: the default reserve applies in place of the configured one.
fn the_reserve_can_be_set() {
    cuda::set_default(Config::<Cublas>::new().reserve(128 * MIB)).unwrap();
    fill_down_to(128);
}
