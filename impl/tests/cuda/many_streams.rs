//! More streams than handles, or than a thread might remember. The benchmarks have their speed.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::work::LongSum;
use crate::support::{configured, sized, streams, untracked_device};
use leasehold::cuda::{Config, Context, Cublas};
use leasehold::cudarc::driver::{CudaSlice, CudaStream};
use leasehold::{Policy, Stats};
use std::sync::Arc;

cases! {
    AnyDriver:
        eight_streams_have_a_handle_each_and_later_ones_share,
        seventeen_streams_give_the_serial_bits,
        thirty_two_streams_give_the_serial_bits,
        eight_streams_on_four_handles_give_the_serial_bits,
        three_streams_that_shared_a_handle_give_the_serial_bits;
    TestDriver: leases_stay_warm_over_640_streams;
}

pub fn bits(output: &CudaSlice<f32>) -> Vec<u32> {
    output.stream().clone_dtoh(output).unwrap().into_iter().map(f32::to_bits).collect()
}

/// Fault: every stream gets a handle, or streams share before there are eight.
fn eight_streams_have_a_handle_each_and_later_ones_share() {
    let cuda = untracked_device();
    let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, 40));
    for count in 1..=streams.len() {
        streams[..count].iter().for_each(|stream| drop(leasehold::cublas(stream).unwrap()));
        let expected = count.min(count.div_ceil(2).clamp(8, 16));
        assert_eq!(gpu.stats().created, expected as u64, "{count} streams");
    }
}

/// A long sum, and the bits that it gives with a handle to itself. It leaves no handle behind.
fn serial_sum(stream: &Arc<CudaStream>) -> (LongSum, Vec<u32>) {
    let sum = LongSum::new(stream);
    let mut output = sum.new_output(stream);
    sum.launch(&leasehold::cublas(stream).unwrap(), &mut output);
    Context::of(stream.context()).unwrap().close().unwrap();
    let serial = bits(&output);
    assert!(serial.iter().all(|&bits| bits != 0));
    (sum, serial)
}

/// Queues the sum over the streams in turn, with no wait, and counts the results that differ.
fn differing((sum, serial): &(LongSum, Vec<u32>), streams: &[Arc<CudaStream>]) -> usize {
    let turns = streams.iter().cycle().take(sized(100, 20) * streams.len());
    let mut outputs: Vec<_> = turns.map(|stream| sum.new_output(stream)).collect();
    streams[0].context().synchronize().unwrap();
    for output in &mut outputs {
        sum.launch(&leasehold::cublas(output.stream()).unwrap(), output);
    }
    streams[0].context().synchronize().unwrap();
    outputs.iter().filter(|output| bits(output) != *serial).count()
}

fn queue_in_turn(stream_count: usize, policy: Policy, handles: u64) {
    let cuda = untracked_device();
    let streams = streams(&cuda, stream_count);
    let sum = serial_sum(&streams[0]);
    let gpu = configured(&cuda, policy);
    let differing = differing(&sum, &streams);
    let Stats { created, rebinds, .. } = gpu.stats();
    println!("{stream_count} streams, {created} handles, {rebinds} rebinds, {differing} differ");
    assert_eq!((created, differing), (handles, 0));
}

/// Fault: with one stream too many, all streams rotate over all handles and crowd their workspaces.
fn seventeen_streams_give_the_serial_bits() {
    queue_in_turn(17, Policy::pooled(), 9);
}

/// Fault: the streams are spread unevenly, so that some handle gets three.
fn thirty_two_streams_give_the_serial_bits() {
    queue_in_turn(32, Policy::pooled(), 16);
}

/// Fault: the same, with a *keep* that is not the default.
fn eight_streams_on_four_handles_give_the_serial_bits() {
    queue_in_turn(8, Policy::pooled().keep(4), 4);
}

/// Fault: idle streams keep their places, so that three busy ones stay on one handle.
fn three_streams_that_shared_a_handle_give_the_serial_bits() {
    let cuda = untracked_device();
    let streams = streams(&cuda, 48);
    let sum = serial_sum(&streams[0]);
    let use_once = |stream: &Arc<CudaStream>| {
        let blas = leasehold::cublas(stream).unwrap();
        sum.0.launch(&blas, &mut sum.0.new_output(stream));
        stream.synchronize().unwrap();
        *blas.handle()
    };
    let handles: Vec<_> = streams.iter().map(use_once).collect();
    let mut trios = 0;
    for (first, handle) in handles.iter().enumerate() {
        let sharers = (first..streams.len()).filter(|&index| handles[index] == *handle);
        let trio: Vec<_> = sharers.take(3).map(|index| streams[index].clone()).collect();
        if trio.len() == 3 {
            assert_eq!(differing(&sum, &trio), 0, "beside stream {first}");
            trios += 1;
        }
    }
    assert!(trios >= 16, "the pool has more than 16 handles");
}

/// Fault: a thread remembers too few handles, so that going round them makes every lease cold. A cold
/// lease shows in the driver calls that it makes besides a warm one's.
fn leases_stay_warm_over_640_streams() {
    const STREAMS: usize = 640;
    let (controls, cuda) = (Controls::find().unwrap(), untracked_device());
    let gpu = Context::of(&cuda).unwrap();
    // With a reserve, so many handles would be more than their share of the device.
    let config = Config::<Cublas>::new().policy(Policy::pooled().keep(STREAMS)).reserve(0);
    gpu.configure_with(config).unwrap();
    let streams = streams(&cuda, STREAMS);
    let calls_of_third_round = |streams: &[Arc<CudaStream>]| {
        let round = || streams.iter().for_each(|stream| drop(leasehold::cublas(stream).unwrap()));
        (0..2).for_each(|_| round());
        let before = controls.counter("calls");
        round();
        controls.counter("calls") - before
    };
    let warm = calls_of_third_round(&streams[..1]) * STREAMS as u64;
    assert_eq!(calls_of_third_round(&streams), warm);
    assert_eq!(gpu.stats().created, STREAMS as u64);
}
