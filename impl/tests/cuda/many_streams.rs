//! More streams than handles, or than a thread might remember. The benchmarks have their speed.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::meter::Meter;
use crate::support::work::LongSum;
use crate::support::{configured, sized, streams, untracked_device};
use leasehold::Policy;
use leasehold::cudarc::driver::{CudaSlice, CudaStream};
use std::sync::Arc;

cases! {
    AnyDriver:
        seventeen_streams_give_the_serial_bits,
        thirty_two_streams_give_the_serial_bits,
        sixteen_streams_on_eight_handles_give_the_serial_bits;
    TestDriver: leases_stay_warm_over_33_streams, leases_stay_warm_over_640_streams;
}

pub fn bits(output: &CudaSlice<f32>) -> Vec<u32> {
    output.stream().clone_dtoh(output).unwrap().into_iter().map(f32::to_bits).collect()
}

/// Queues long sums over the streams in turn, with no wait, and compares each with a lone one.
fn queue_in_turn(stream_count: usize, keep: usize) {
    let cuda = untracked_device();
    let streams = streams(&cuda, stream_count);
    let sum = LongSum::new(&streams[0]);
    let serial = {
        let (gpu, mut output) = (configured(&cuda, Policy::shared()), sum.new_output(&streams[0]));
        sum.launch(&leasehold::cublas(&streams[0]).unwrap(), &mut output);
        gpu.close().unwrap();
        bits(&output)
    };
    assert!(serial.iter().all(|&bits| bits != 0));

    let gpu = configured(&cuda, Policy::pooled().keep(keep));
    let turns = streams.iter().cycle().take(sized(100, 20) * stream_count);
    let mut outputs: Vec<_> = turns.map(|stream| sum.new_output(stream)).collect();
    let meter = Meter::start(&cuda);
    for output in &mut outputs {
        if let Some(blas) = meter.lease(output.stream()) {
            sum.launch(&blas, output);
        }
    }
    cuda.synchronize().unwrap();
    let differing = outputs.iter().filter(|output| bits(output) != serial).count();
    let rebinds = gpu.stats().rebinds;
    let title =
        format!("{stream_count} streams, keep {keep}, {rebinds} rebinds, {differing} differ");
    assert_eq!((meter.finish(&title).handles, differing), (keep as u64, 0));
}

/// Fault: with one stream too many, all streams rotate over all handles and crowd their workspaces.
fn seventeen_streams_give_the_serial_bits() {
    queue_in_turn(17, 16);
}

/// Fault: the streams are spread unevenly, so that some handle gets three.
fn thirty_two_streams_give_the_serial_bits() {
    queue_in_turn(32, 16);
}

/// Fault: the same, with a *keep* that is not the default.
fn sixteen_streams_on_eight_handles_give_the_serial_bits() {
    queue_in_turn(16, 8);
}

/// A cold lease shows in the driver calls that it makes besides a warm one's.
fn stays_warm(stream_count: usize) {
    let (controls, cuda) = (Controls::find().unwrap(), untracked_device());
    let gpu = configured(&cuda, Policy::pooled().keep(stream_count));
    let streams = streams(&cuda, stream_count);
    let calls_of_third_round = |streams: &[Arc<CudaStream>]| {
        let round = || streams.iter().for_each(|stream| drop(leasehold::cublas(stream).unwrap()));
        (0..2).for_each(|_| round());
        let before = controls.counter("calls");
        round();
        controls.counter("calls") - before
    };
    let warm = calls_of_third_round(&streams[..1]) * stream_count as u64;
    assert_eq!(calls_of_third_round(&streams), warm);
    assert_eq!(gpu.stats().created, stream_count as u64);
}

/// Fault: a thread remembers 32 handles, so one more makes every lease cold.
fn leases_stay_warm_over_33_streams() {
    stays_warm(33);
}

/// Fault: that limit has only been raised.
fn leases_stay_warm_over_640_streams() {
    stays_warm(640);
}
