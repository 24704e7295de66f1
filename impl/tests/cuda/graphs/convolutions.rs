//! Captured convolutions, beside other streams that need a cuDNN handle.

use super::convolution::{Convolution, Way};
use super::under_each_policy;
use crate::capture::{Graph, capture, capture_in};
use crate::harness::cases;
use crate::support::{on_thread, untracked_device};
use leasehold::cuda::Cudnn;
use leasehold::cudarc::cudnn::result;
use leasehold::cudarc::driver::sys::CUstreamCaptureMode::*;
use std::sync::Barrier;
use std::thread;

cases! {
    AnyDriver:
        thirty_two_threads_capture_at_once,
        one_stream_captures_while_thirty_two_run,
        many_graphs_from_one_stream_cost_one_handle,
        without_leasehold_a_shared_handle_spoils_the_capture;
}

const WAYS: [Way; 2] = [Way::Lease, Way::WithCudarc];

#[track_caller]
fn replay(graph: &Graph, convolution: &mut Convolution) {
    graph.0.launch().unwrap();
    convolution.check();
}

/// Fault: a handle goes from one capture to another, which spoils the first.
fn thirty_two_threads_capture_at_once() {
    for way in WAYS {
        under_each_policy::<Cudnn>(|cuda, _| {
            let (mut convolutions, all_queued) = (Convolution::several(cuda, 32), Barrier::new(32));
            // In global mode, the end of one capture could be barred by the others.
            let record = |convolution: &mut Convolution| {
                capture_in(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, &convolution.stream.clone(), || {
                    convolution.queue(way);
                    all_queued.wait();
                })
            };
            let graphs: Vec<_> = thread::scope(|scope| {
                let threads: Vec<_> =
                    convolutions.iter_mut().map(|it| scope.spawn(|| record(it))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            for (graph, convolution) in graphs.into_iter().zip(&mut convolutions) {
                replay(&graph.expect("a spoiled capture"), convolution);
            }
        });
    }
}

/// Fault: the captured handle serves another stream, which gets status 4000 and spoils the capture.
fn one_stream_captures_while_thirty_two_run() {
    for way in WAYS {
        under_each_policy::<Cudnn>(|cuda, _| {
            let mut others = Convolution::several(cuda, 33);
            let mut captured = others.pop().unwrap();
            let graph = capture(&captured.stream.clone(), || {
                for _ in 0..2 {
                    captured.queue(way);
                    on_thread(|| others.iter_mut().for_each(|other| other.queue(way)));
                }
            });
            let graph = graph.expect("a spoiled capture");
            others.iter_mut().for_each(Convolution::check);
            replay(&graph, &mut captured);
        });
    }
}

/// Fault: each graph keeps a handle for as long as it lives.
fn many_graphs_from_one_stream_cost_one_handle() {
    for way in WAYS {
        under_each_policy::<Cudnn>(|cuda, gpu| {
            let convolution = &mut Convolution::several(cuda, 1)[0];
            let stream = convolution.stream.clone();
            let record =
                |_| capture(&stream, || convolution.queue(way)).expect("a spoiled capture");
            let graphs: Vec<_> = (0..20).map(record).collect();
            assert_eq!(gpu.stats().created, 1);
            graphs.iter().for_each(|graph| replay(graph, convolution));
        });
    }
}

/// Shows that the cases above can fail: this convolution does tie its handle to the capture.
fn without_leasehold_a_shared_handle_spoils_the_capture() {
    crate::harness::ignore_if_sanitized("it leaks on purpose");
    let convolutions = Convolution::several(&untracked_device(), 2);
    let handle = result::create_handle().unwrap();
    let launch = |convolution: &Convolution| {
        // SAFETY: the handle and the stream are alive.
        unsafe { result::set_stream(handle, convolution.stream.cu_stream().cast()) }?;
        convolution.launch_raw(handle)
    };
    let (mut first, mut second) = (Ok(()), Ok(()));
    let graph = capture_in(CU_STREAM_CAPTURE_MODE_RELAXED, &convolutions[0].stream, || {
        (first, second) = (launch(&convolutions[0]), launch(&convolutions[1]));
    });
    println!("in the capture {first:?}, beside it {second:?}, and a graph: {}", graph.is_ok());
    assert!(first.is_ok() && graph.is_err(), "so the other cases of convolutions show nothing");
    // A GPU may still count the second stream as part of the spoiled capture.
    std::mem::forget(convolutions);
}
