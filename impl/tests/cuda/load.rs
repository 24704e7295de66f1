//! Bursts and crowds of threads on the default policy. The benchmark has their throughput.

use crate::harness::{cases, on_gpu};
use crate::support::controls::Controls;
use crate::support::meter::Meter;
use crate::support::work::{SMALL, products, shape};
use crate::support::{cold_pool, on_threads, sized, streams, wait_until};
use leasehold::cudarc::cublas::{GemmConfig, result::sgemm};
use leasehold::cudarc::driver::DevicePtr;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

cases! {
    AnyDriver:
        a_burst_of_single_gemms_shares_handles,
        a_long_burst_on_one_stream_shares_handles,
        a_long_burst_with_a_stream_each_shares_handles,
        a_burst_on_a_busy_device_shares_handles,
        a_crowd_on_one_stream_needs_few_handles_and_starves_nobody,
        a_crowd_with_a_stream_each_needs_few_handles_and_starves_nobody;
    Gpu: hundreds_on_one_stream_need_few_handles;
}

/// Twice the default *keep*.
const MOST_HANDLES: u64 = 32;

/// On the test driver, makes calls slow enough that leases overlap however few cores there are.
fn slow_down(create: Duration, gemm: Duration) {
    if let Some(controls) = Controls::find() {
        controls.delay("cublasCreate", create);
        controls.delay("cublasSgemm", gemm);
    }
}

fn burst(threads: usize, stream_count: usize, gemms: usize) {
    let cuda = cold_pool();
    let products = products(&streams(&cuda, stream_count), threads, sized(SMALL, 4));
    slow_down(Duration::from_millis(5), Duration::from_micros(200));
    let (meter, start) = (Meter::start(&cuda), Barrier::new(threads));
    let work = |index: usize| {
        let mut product = products[index].lock().unwrap();
        start.wait();
        for _ in 0..gemms {
            if let Some(blas) = meter.lease(&product.stream) {
                product.launch(&blas).unwrap();
            }
        }
    };
    on_threads(threads, work, || ());
    let figures =
        meter.finish(&format!("{threads} threads, {stream_count} streams, {gemms} GEMMs"));
    assert!(figures.handles <= MOST_HANDLES, "the pool grew with the threads");
    products.iter().for_each(|product| product.lock().unwrap().check());
}

/// Fault: each thread that finds no idle handle creates one.
fn a_burst_of_single_gemms_shares_handles() {
    burst(sized(512, 128), 1, 1);
}

/// Fault: the same, until the device is full.
fn a_long_burst_on_one_stream_shares_handles() {
    burst(sized(1_500, 128), 1, 20);
}

/// Fault: the same, because no handle is bound to the new stream.
fn a_long_burst_with_a_stream_each_shares_handles() {
    let threads = sized(1_500, 128);
    burst(threads, threads, 20);
}

/// Fault: launches block on a full queue, and the pool takes the long leases for stuck ones.
fn a_burst_on_a_busy_device_shares_handles() {
    // On a GPU, twice as many launches as a stream queues without blocking.
    let (threads, gemms, side) = (sized(512, 128), 4, sized(4_096, 8));
    let cuda = cold_pool();
    let stream = cuda.new_stream().unwrap();
    let ones = stream.clone_htod(&vec![1.0_f32; side * side]).unwrap();
    let total = stream.alloc_zeros::<f32>(side * side).unwrap();
    let [a, c] = [&ones, &total].map(|matrix| matrix.device_ptr(&stream).0);
    let GemmConfig { transa: op, n, .. } = shape(side, side);
    // A real stream runs its GEMMs in turn, but the test driver runs each on its caller's thread.
    let (beta, expected) = sized((1.0, threads * gemms * side), (0.0, side));
    slow_down(Duration::from_millis(5), Duration::from_millis(5));

    let (meter, start) = (Meter::start(&cuda), Barrier::new(threads));
    let square = |&handle: &_| {
        // SAFETY: both matrices are `side` square, and all their users are on one stream.
        unsafe { sgemm(handle, op, op, n, n, n, &1.0, a as _, n, a as _, n, &beta, c as _, n) }
    };
    let work = |_| {
        start.wait();
        for blas in (0..gemms).filter_map(|_| meter.lease(&stream)) {
            blas.call(square).unwrap().unwrap();
        }
    };
    on_threads(threads, work, || ());
    let figures = meter.finish(&format!("{threads} threads, {gemms} GEMMs of side {side}"));
    assert!(figures.handles <= MOST_HANDLES, "the pool grew with the threads");
    assert!(stream.clone_dtoh(&total).unwrap().iter().all(|&sum| sum == expected as f32));
}

/// Threads lease and launch without a break. Only a GPU is held to `most_handles`, since the test
/// driver shares its cores, and leases that lose theirs look long to the pool.
fn crowd(threads: usize, stream_count: usize, most_handles: u64) {
    // On the test driver this only tells slow from never.
    let limit = Duration::from_millis(sized(if threads <= 64 { 100 } else { 1_000 }, 5_000));
    let cuda = cold_pool();
    let products = products(&streams(&cuda, stream_count), threads, SMALL);
    if let Some(controls) = Controls::find() {
        controls.starve_creates(Duration::from_millis(1));
    }
    // Relaxed: the flag and the counts guard no other data.
    let stop = AtomicBool::new(false);
    let rounds: Vec<_> = (0..threads).map(|_| AtomicU64::new(0)).collect();
    let (meter, start) = (Meter::start(&cuda), Barrier::new(threads + 1));
    let work = |index: usize| {
        let mut product = products[index].lock().unwrap();
        start.wait();
        while !stop.load(Relaxed) {
            if let Some(blas) = meter.lease(&product.stream) {
                product.launch(&blas).unwrap();
            }
            rounds[index].fetch_add(1, Relaxed);
        }
    };
    on_threads(threads, work, || {
        start.wait();
        thread::sleep(Duration::from_millis(sized(1_000, 500)));
        // The crowd goes on until each thread has been served once more, or one has starved.
        let since = Instant::now();
        for count in &rounds {
            let seen = count.load(Relaxed);
            wait_until(|| count.load(Relaxed) > seen || since.elapsed() > limit);
        }
        stop.store(true, Relaxed);
    });
    let figures = meter.finish(&format!("{threads} threads without pause, {stream_count} streams"));
    assert!(figures.slowest <= limit, "a lease starved");
    assert!(figures.handles <= most_handles || !on_gpu(), "the pool grew for no gain");
    products.iter().for_each(|product| product.lock().unwrap().check());
}

/// Fault: each thread gets a handle, although one stream is no faster for it. Or a lease waits for a
/// create, which the other threads' launches lock out.
fn a_crowd_on_one_stream_needs_few_handles_and_starves_nobody() {
    crowd(16, 1, 3);
}

/// Fault: the same, where two streams could have shared each handle.
fn a_crowd_with_a_stream_each_needs_few_handles_and_starves_nobody() {
    crowd(16, 16, 8);
}

/// Fault: with more threads than cores, holders that lose theirs make the pool grow.
fn hundreds_on_one_stream_need_few_handles() {
    crowd(256, 1, 3);
}
