//! The loads that take a pool past *keep*, and how far they take it.

use crate::harness::{cases, on_gpu};
use crate::support::controls::Controls;
use crate::support::meter::Meter;
use crate::support::work::products;
use crate::support::{cold_pool, on_threads, sized, streams, wait_until};
use leasehold::Error;
use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::driver::CudaContext;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

cases! {
    AnyDriver:
        leases_that_can_only_end_together_are_all_granted,
        so_are_such_leases_with_a_stream_each,
        leases_that_time_out_stop_at_twice_keep,
        #[cfg(feature = "cusolver")]
        two_libraries_nested_in_both_orders_share_handles;
    TestDriver: blocked_gemms_add_handles_slowly;
}

/// Each of 64 threads holds a lease until all have one, and then they do it again.
fn end_together(stream_count: usize) {
    const THREADS: usize = 64;
    let cuda = cold_pool();
    let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, stream_count));
    let round = || {
        let (all_hold, start) = (Barrier::new(THREADS), Instant::now());
        let work = |index: usize| {
            let _blas = leasehold::cublas(&streams[index % stream_count]).unwrap();
            all_hold.wait();
        };
        on_threads(THREADS, work, || ());
        (start.elapsed(), gpu.stats())
    };
    let [(time, first), (time_again, second)] = [round(), round()];
    println!("{THREADS} leases held together in {time:.1?}, and again in {time_again:.1?}");
    assert_eq!([first.created, second.created], [THREADS as u64; 2]);
    assert_eq!(second.waits, first.waits, "a lease waited although there were enough handles");
    assert!(time < Duration::from_secs(3) || !on_gpu(), "the pool grew too slowly");
}

/// Fault: threads queue for handles that come back only once those threads have handles too.
fn leases_that_can_only_end_together_are_all_granted() {
    end_together(1);
}

/// Fault: the same, or the second time a stream waits for its partner beside an idle handle.
fn so_are_such_leases_with_a_stream_each() {
    end_together(64);
}

/// Fault: each lease whose time is up creates a handle, until the device is full.
fn leases_that_time_out_stop_at_twice_keep() {
    const THREADS: usize = 512;
    let cuda = cold_pool();
    let (gpu, stream) = (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap());
    // Relaxed: it is read after the threads have been joined.
    let (start, refused) = (Barrier::new(THREADS), AtomicUsize::new(0));
    let work = |_| {
        start.wait();
        for _ in 0..sized(20, 4) {
            match gpu.request::<Cublas>(&stream).timeout(Duration::from_millis(10)).lease() {
                Ok(_blas) => thread::sleep(Duration::from_millis(3)),
                Err(Error::Exhausted { .. }) => _ = refused.fetch_add(1, Relaxed),
                Err(error) => panic!("{error}"),
            }
        }
    };
    on_threads(THREADS, work, || ());
    let (handles, refused) = (gpu.stats().created, refused.into_inner());
    println!("{THREADS} threads with a timeout: {handles} handles, {refused} leases refused");
    assert!(handles <= 32, "the pool grew with the threads");
}

/// Fault: each pool's holders wait for the other pool, so both grow until every thread has two handles.
#[cfg(feature = "cusolver")]
fn two_libraries_nested_in_both_orders_share_handles() {
    use crate::support::work::SMALL;
    use leasehold::{cublas, cusolver};

    const THREADS: usize = 256;
    let cuda = cold_pool();
    let handles_with = |stream_count| {
        let products = products(&streams(&cuda, stream_count), THREADS, sized(SMALL, 4));
        // cuSOLVER's first create loads its code, during which no lease ends.
        drop(cusolver(&cuda.default_stream()).unwrap());
        let (gpu, start) = (Context::of(&cuda).unwrap(), Barrier::new(THREADS));
        gpu.trim();
        let work = |index: usize| {
            let mut product = products[index].lock().unwrap();
            let stream = product.stream.clone();
            start.wait();
            for _ in 0..sized(20, 4) {
                let early = index.is_multiple_of(2).then(|| cusolver(&stream).unwrap());
                let blas = cublas(&stream).unwrap();
                // The other threads get their first lease meanwhile, however few cores there are.
                thread::sleep(Duration::from_micros(100));
                let _solver = early.unwrap_or_else(|| cusolver(&stream).unwrap());
                product.launch(&blas).unwrap();
            }
        };
        let began = Instant::now();
        on_threads(THREADS, work, || ());
        let (handles, time) = (gpu.stats().idle, began.elapsed());
        println!("{THREADS} threads, {stream_count} streams: {handles} handles in all, {time:.1?}");
        products.iter().for_each(|product| product.lock().unwrap().check());
        gpu.close().unwrap();
        handles
    };
    for stream_count in [1, THREADS] {
        // A busy host can stop every holder for long enough to add handles, so it gets several tries.
        let is_small = (0..sized(1, 5)).any(|_| handles_with(stream_count) <= 80);
        assert!(is_small, "the pools grew with the threads");
    }
}

/// Has 512 threads, with a stream each, lease and launch while every GEMM blocks. The block lasts until
/// `meanwhile` returns. Every lease must succeed.
pub fn block_gemms(cuda: &Arc<CudaContext>, meanwhile: impl FnOnce()) {
    const THREADS: usize = 512;
    let controls = Controls::find().unwrap();
    let products = products(&streams(cuda, THREADS), THREADS, 4);
    let (meter, start) = (Meter::start(cuda), Barrier::new(THREADS));
    controls.block("cublasSgemm", u64::MAX);
    let work = |index: usize| {
        let mut product = products[index].lock().unwrap();
        start.wait();
        for _ in 0..2 {
            if let Some(blas) = meter.lease(&product.stream) {
                product.launch(&blas).unwrap();
            }
        }
    };
    on_threads(THREADS, work, || {
        meanwhile();
        controls.release("cublasSgemm");
    });
    meter.finish(&format!("{THREADS} threads behind blocked GEMMs"));
    products.iter().for_each(|product| product.lock().unwrap().check());
}

/// Fault: one long call looks like a deadlock, and the pool grows ever faster to end it.
fn blocked_gemms_add_handles_slowly() {
    let cuda = cold_pool();
    let gpu = Context::of(&cuda).unwrap();
    block_gemms(&cuda, || {
        wait_until(|| gpu.stats().created >= 16);
        let (start, before) = (Instant::now(), gpu.stats().created);
        wait_until(|| gpu.stats().created >= 64);
        // The 48 handles past *keep* take 1.5 s, but this thread may have missed the first few.
        let least = Duration::from_millis(1_500) * (63 - before.min(63)) as u32 / (64 - 16);
        assert!(start.elapsed() >= least, "64 handles after {:.1?}", start.elapsed());
    });
}
