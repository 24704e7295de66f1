//! A device with little or no free memory.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{Ballast, MIB, free_memory};
use crate::support::meter::{Figures, Meter};
use crate::support::work::products;
use crate::support::{on_threads, sized, streams, untracked_device};
use leasehold::cuda::{self, Config, Cublas};
use std::sync::Barrier;
use std::time::Duration;

cases! {
    AnyDriver:
        requests_on_one_stream_share_the_only_handle,
        requests_with_a_stream_each_share_the_only_handle,
        streams_share_a_handle_below_the_reserve,
        streams_get_handles_down_to_the_reserve,
        requests_wait_for_a_busy_handle_after_a_failed_create,
        the_reserve_can_be_set;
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

/// With one handle and `free_mib` free, 16 streams lease in turn. Also gives the MiB left free.
fn lease_in_turn(free_mib: usize) -> (Figures, usize) {
    let cuda = untracked_device();
    let products = products(&streams(&cuda, 16), 16, 8);
    products[0].lock().unwrap().compute();
    let _ballast = Ballast::leaving(&cuda, free_mib * MIB);
    let meter = Meter::start(&cuda);
    for product in products.iter().chain(&products) {
        let mut product = product.lock().unwrap();
        if let Some(blas) = meter.lease(&product.stream) {
            product.launch(&blas).unwrap();
            product.check();
        }
    }
    (meter.finish(&format!("{free_mib} MiB free, 16 streams in turn")), free_memory(&cuda) / MIB)
}

/// Fault: a handle for each stream takes the last of the memory, which the program needed.
fn streams_share_a_handle_below_the_reserve() {
    let (figures, left) = lease_in_turn(256);
    assert_eq!(figures.handles, 1);
    assert!(left >= sized(250, 256), "{left} MiB are left");
}

/// Fault: the reserve is ignored, or keeps the pool from memory that is above it.
fn streams_get_handles_down_to_the_reserve() {
    let (figures, left) = lease_in_turn(RESERVE_MIB + 2 * HANDLE_MIB + HANDLE_MIB / 2);
    // A create that starts above the reserve may end below it.
    assert!((3..=4).contains(&figures.handles));
    assert!(left >= RESERVE_MIB - HANDLE_MIB, "{left} MiB are left");
}

/// Fault: with no reserve a create is tried, and the lease then reports its failure at once.
fn requests_wait_for_a_busy_handle_after_a_failed_create() {
    cuda::set_default(Config::<Cublas>::new().reserve(0)).unwrap();
    serve(THREADS);
}

/// Fault: the default reserve applies in place of the configured one.
fn the_reserve_can_be_set() {
    cuda::set_default(Config::<Cublas>::new().reserve(128 * MIB)).unwrap();
    let (figures, left) = lease_in_turn(128 + 2 * HANDLE_MIB + HANDLE_MIB / 2);
    assert!((3..=4).contains(&figures.handles));
    assert!(left >= 128 - HANDLE_MIB, "{left} MiB are left");
}
