//! Handles that a capture or its graph goes on using.

use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaGraph, CudaSlice, CudaStream, DevicePtr, DriverError};

use crate::support::*;

fn capture(stream: &Arc<CudaStream>, work: impl FnOnce()) -> Result<CudaGraph, DriverError> {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    work();
    stream.end_capture(CUgraphInstantiate_flags(0)).map(Option::unwrap)
}

fn address(array: &CudaSlice<f32>) -> u64 {
    array.device_ptr(array.stream()).0
}

fn read(array: &CudaSlice<f32>) -> Vec<f32> {
    array.stream().clone_dtoh(array).unwrap()
}

fn create(name: &str) -> usize {
    let mut created = 0;
    assert_eq!(call!(name, &mut created => &mut usize; i32), 0);
    created
}

#[test]
fn an_fft_convolution_ties_its_handle_to_the_capture() {
    const GEMM: i32 = 0;
    const FFT_TILING: i32 = 5;
    passes(|| {
        let (own, other, handle) = (stream(), stream(), create("cudnnCreate"));
        let [x, y] = [3.0, 0.0].map(|value| own.clone_htod(&[value]).unwrap());
        let [one, plain] =
            ["cudnnCreateTensorDescriptor", "cudnnCreateConvolutionDescriptor"].map(create);
        call!("cudnnSetTensor4dDescriptor", one => usize, 0 => i32, 0 => i32,
            1 => i32, 1 => i32, 1 => i32, 1 => i32; i32);
        let square = |stream: &CudaStream, algorithm| {
            call!("cudnnSetStream", handle => usize, stream.cu_stream() => _; i32);
            call!("cudnnConvolutionForward", handle => usize, &1.0 => &f32, one => usize,
                address(&x) => u64, one => usize, address(&x) => u64, plain => usize, algorithm => i32,
                0 => usize, 0 => usize, &0.0 => &f32, one => usize, address(&y) => u64; i32)
        };
        for (algorithm, status) in [(GEMM, 0), (FFT_TILING, 4000)] {
            let graph = capture(&own, || {
                let statuses = [&own, &own, &other].map(|stream| square(stream, algorithm));
                assert_eq!(statuses, [0, 0, status]);
            });
            assert_eq!(graph.is_ok(), status == 0);
            assert_eq!((square(&other, algorithm), read(&y)), (0, vec![9.0]));
        }
    });
}

/// A plan of one point, whose transform changes nothing.
fn plan() -> i32 {
    let mut plan = 0;
    call!("cufftPlan1d", &mut plan => &mut i32, 1 => i32, 0x29 => i32, 1 => i32; i32);
    plan
}

fn point() -> CudaSlice<f32> {
    stream().clone_htod(&[1.0, 2.0]).unwrap()
}

fn transform(plan: i32, data: &CudaSlice<f32>) {
    call!("cufftSetStream", plan => i32, data.stream().cu_stream() => _; i32);
    let at = address(data);
    assert_eq!(call!("cufftExecC2C", plan => i32, at => u64, at => u64, -1 => i32; i32), 0);
}

#[test]
fn a_replay_beside_another_use_of_its_plan_goes_wrong() {
    passes(|| {
        for (replay_is_first, waits) in [(true, true), (true, false), (false, true), (false, false)]
        {
            let (mut order, plan) = ([point(), point()], plan());
            let captured = &order[usize::from(!replay_is_first)];
            let graph = capture(captured.stream(), || transform(plan, captured)).unwrap();
            for (turn, data) in order.iter_mut().enumerate() {
                if (turn == 0) == replay_is_first {
                    graph.launch().unwrap()
                } else {
                    transform(plan, data)
                }
                if waits {
                    data.stream().synchronize().unwrap();
                }
            }
            assert_eq!(order.map(|data| read(&data) == [1.0, 2.0]), [true, waits]);
        }
    });
}

#[test]
fn a_replay_outlives_its_plan() {
    aborts("a plan that was destroyed", || {
        let (data, plan) = (point(), plan());
        let graph = capture(data.stream(), || transform(plan, &data)).unwrap();
        call!("cufftDestroy", plan => i32; i32);
        graph.launch().unwrap();
    });
}
