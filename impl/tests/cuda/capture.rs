//! Graph captures, in global mode: the one that other threads can spoil.

use crate::harness::cases;
use crate::support::work::{LongSum, Product};
use crate::support::{configured, fates, on_thread, untracked_device};
use leasehold::Policy;
use leasehold::cuda::{Context, Cublas, Lease};
use leasehold::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use leasehold::cudarc::driver::{CudaContext, CudaGraph, CudaSlice, CudaStream, DriverError};
use std::sync::Arc;
use std::thread;

cases! {
    AnyDriver:
        the_first_lease_is_inside_a_capture_that_outlives_its_thread_and_handle,
        a_just_moved_handle_spoils_no_capture,
        one_handle_moves_in_and_out_of_a_capture,
        captures_loop_while_threads_lease_change_stream_and_exit;
}

pub struct Graph(pub CudaGraph);

// SAFETY: CUDA lets any thread use a graph, one at a time.
unsafe impl Send for Graph {}

pub fn capture(stream: &Arc<CudaStream>, record: impl FnOnce()) -> Result<Graph, DriverError> {
    capture_in(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL, stream, record)
}

pub fn capture_in(
    mode: CUstreamCaptureMode,
    stream: &Arc<CudaStream>,
    record: impl FnOnce(),
) -> Result<Graph, DriverError> {
    stream.begin_capture(mode).unwrap();
    record();
    stream.end_capture(CUgraphInstantiate_flags(0)).map(|graph| Graph(graph.unwrap()))
}

#[track_caller]
fn replay(graph: &Graph, product: &mut Product) {
    for _ in 0..2 {
        graph.0.launch().unwrap();
        product.check();
    }
}

/// Each has a stream of its own. They are made beforehand, since that would spoil a capture.
fn products(cuda: &Arc<CudaContext>, count: usize) -> Vec<Product> {
    (0..count).map(|seed| Product::new(&cuda.new_stream().unwrap(), seed)).collect()
}

/// Fault: the create spoils the capture, or the graph depends on the handle.
fn the_first_lease_is_inside_a_capture_that_outlives_its_thread_and_handle() {
    let cuda = untracked_device();
    let stream = cuda.new_stream().unwrap();
    let mut product = Product::new(&stream, 0);
    let graph = on_thread(|| capture(&stream, || product.queue())).expect("a spoiled capture");
    let gpu = Context::of(&cuda).unwrap();
    assert_eq!(gpu.trim(), 1);
    assert_eq!(fates(gpu.stats()), (1, 1, 0));
    replay(&graph, &mut product);
}

/// Fault: cuBLAS allocates in the first call after a change of stream, which spoils the capture of
/// another thread.
fn a_just_moved_handle_spoils_no_capture() {
    type Launch<'a> = &'a (dyn Fn(&Lease<Cublas>, &mut CudaSlice<f32>) + Sync);
    let cuda = untracked_device();
    let (gpu, capturing) = (configured(&cuda, Policy::shared()), cuda.new_stream().unwrap());
    // Only a GEMM that uses the handle's workspace has anything to do about the move.
    let (sum, mut marks) = (LongSum::new(&capturing), capturing.alloc_zeros::<u8>(4).unwrap());
    let mut is_harmless = |launch: Launch| {
        let streams = [(); 2].map(|()| cuda.new_stream().unwrap());
        let [mut before, mut after] = streams.each_ref().map(|stream| sum.new_output(stream));
        cuda.synchronize().unwrap();
        sum.launch(&leasehold::cublas(&streams[0]).unwrap(), &mut before);
        let graph = capture(&capturing, || {
            capturing.memset_zeros(&mut marks).unwrap();
            on_thread(|| launch(&leasehold::cublas(&streams[1]).unwrap(), &mut after));
        });
        assert_eq!(streams[0].clone_dtoh(&before).unwrap(), streams[1].clone_dtoh(&after).unwrap());
        graph.is_ok()
    };
    assert!(is_harmless(&|blas, output| sum.launch(blas, output)), "a trait spoiled the capture");
    assert!(
        is_harmless(&|blas, output| blas.call(|&handle| sum.launch_raw(handle, output)).unwrap()),
        "Lease::call spoiled the capture"
    );

    // The control: `handle` leaves the capture mode to its caller.
    let bare = is_harmless(&|blas, output| sum.launch_raw(*blas.handle(), output));
    println!("harmless on a just-moved handle: traits true, call true, the bare handle {bare}");
    assert!(!bare, "the control spoiled nothing, so this case shows nothing");
    assert_eq!(gpu.stats().created, 1);
}

/// Fault: a handle that was last used in a capture ties the next stream to it.
fn one_handle_moves_in_and_out_of_a_capture() {
    let cuda = untracked_device();
    let gpu = configured(&cuda, Policy::shared());
    let [captured, other] = &mut products(&cuda, 2)[..] else { unreachable!() };
    other.compute();
    let graph = capture(&captured.stream.clone(), || {
        for _ in 0..3 {
            captured.queue();
            on_thread(|| other.queue());
        }
    });
    let graph = graph.expect("a spoiled capture");
    other.check();
    replay(&graph, captured);
    assert_eq!(gpu.stats().created, 1);
}

/// Fault: a create, a rebind or a thread's exit spoils another thread's capture.
fn captures_loop_while_threads_lease_change_stream_and_exit() {
    const ROUNDS: usize = 50;
    let cuda = untracked_device();
    // So many streams that they share handles, 13 at least.
    let mut others = products(&cuda, 25);
    let (gpu, mut captured) = (Context::of(&cuda).unwrap(), others.pop().unwrap());
    for round in 0..ROUNDS {
        let graph = capture(&captured.stream.clone(), || {
            thread::scope(|scope| {
                let threads: Vec<_> = others
                    .chunks_mut(6)
                    .map(|share| scope.spawn(|| share.iter_mut().for_each(Product::queue)))
                    .collect();
                captured.queue();
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            });
        });
        let graph = graph.unwrap_or_else(|error| panic!("capture {round} was spoiled: {error}"));
        others.iter_mut().for_each(Product::check);
        if round % 10 == 9 {
            gpu.trim();
        }
        replay(&graph, &mut captured);
    }
    let (created, destroyed, _) = fates(gpu.stats());
    println!("{ROUNDS} captures replayed right, beside {created} creates");
    assert!(created >= 5 * 13 && destroyed == created);
}
