//! cuDNN.

use super::lifecycle::{Subject, library_cases};
use super::{address, numbers, untracked};
use leasehold::cuda::{Cudnn, Lease};
use leasehold::cudarc::cudnn::{ConvForward, result, sys};
use leasehold::cudarc::driver::CudaStream;
use leasehold::cudarc::driver::sys::CUstream;
use std::ptr::null_mut;
use std::sync::Arc;

library_cases! {
    Cudnn;
    AnyDriver: the_stream_is_restored;
    Gpu: convolution_matches_the_cpu, cudarcs_convolution_matches_the_cpu;
}

impl Subject for Cudnn {
    const STEM: &str = "cudnn";
    const MIB: i64 = 0;
    const LEASE: fn(&Arc<CudaStream>) -> leasehold::Result<Lease<Self>> = leasehold::cudnn;

    fn bound(handle: sys::cudnnHandle_t) -> Option<CUstream> {
        let mut stream = null_mut();
        // SAFETY: the handle is leased.
        unsafe { sys::cudnnGetStream(handle, &raw mut stream) }.result().unwrap();
        Some(stream.cast())
    }
}

fn the_stream_is_restored() {
    let (cuda, stream) = untracked();
    let other = cuda.new_stream().unwrap();
    for _ in 0..2 {
        let lease = leasehold::cudnn(&stream).unwrap();
        assert_eq!(Cudnn::bound(*lease.handle()), Some(stream.cu_stream()));
        // SAFETY: the handle is leased, and the stream is alive.
        unsafe { result::set_stream(*lease.handle(), other.cu_stream().cast()) }.unwrap();
    }
}

/// Each shape is outermost first: images or filters, channels, rows, columns.
const INPUT: [usize; 4] = [2, 3, 12, 10];
const FILTER: [usize; 4] = [4, 3, 3, 2];
const OUTPUT: [usize; 4] = [2, 4, 10, 9];

fn cells([a, b, c, d]: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    (0..a * b * c * d).map(move |i| [i / (b * c * d), i / (c * d) % b, i / d % c, i % d])
}

fn offset([_, b, c, d]: [usize; 4], at: [usize; 4]) -> usize {
    ((at[0] * b + at[1]) * c + at[2]) * d + at[3]
}

/// An input, a filter, and their convolution.
fn problem() -> [Vec<f32>; 3] {
    let (x, w) =
        (numbers::<f32>(cells(INPUT).count(), 1), numbers::<f32>(cells(FILTER).count(), 2));
    let mut expected = vec![0.0; cells(OUTPUT).count()];
    for out @ [image, filter, row, column] in cells(OUTPUT) {
        for tap @ [_, channel, down, right] in cells(FILTER).filter(|tap| tap[0] == filter) {
            let pixel = offset(INPUT, [image, channel, row + down, column + right]);
            expected[offset(OUTPUT, out)] += x[pixel] * w[offset(FILTER, tap)];
        }
    }
    [x, w, expected]
}

fn convolution_matches_the_cpu() {
    let ([x, w, expected], (_, stream)) = (problem(), untracked());
    let [x, w, y] =
        [x, w, vec![99.0; expected.len()]].map(|host| stream.clone_htod(&host).unwrap());
    let (float, format) =
        (sys::cudnnDataType_t::CUDNN_DATA_FLOAT, sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW);
    let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
    let algorithm = sys::cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    let (alpha, beta, mut bytes) = (1.0_f32, 0.0_f32, 0);
    let lease = leasehold::cudnn(&stream).unwrap();
    let handle = *lease.handle();
    // SAFETY: each descriptor has its array's shape, and the buffer has the size asked for.
    unsafe {
        let [input, output] = [INPUT, OUTPUT].map(|shape| {
            let tensor = result::create_tensor_descriptor().unwrap();
            result::set_tensor4d_descriptor(tensor, format, float, shape.map(|n| n as i32))
                .unwrap();
            tensor
        });
        let filter = result::create_filter_descriptor().unwrap();
        result::set_filter4d_descriptor(filter, float, format, FILTER.map(|n| n as i32)).unwrap();
        let convolution = result::create_convolution_descriptor().unwrap();
        // No padding, and a stride and dilation of one.
        result::set_convolution2d_descriptor(convolution, 0, 0, 1, 1, 1, 1, mode, float).unwrap();
        sys::cudnnGetConvolutionForwardWorkspaceSize(
            handle,
            input,
            filter,
            convolution,
            output,
            algorithm,
            &raw mut bytes,
        )
        .result()
        .unwrap();
        let buffer = stream.alloc_zeros::<u8>(bytes.max(1)).unwrap();
        sys::cudnnConvolutionForward(
            handle,
            (&raw const alpha).cast(),
            input,
            address(&x),
            filter,
            address(&w),
            convolution,
            algorithm,
            address(&buffer),
            bytes,
            (&raw const beta).cast(),
            output,
            address(&y),
        )
        .result()
        .unwrap();
        result::destroy_convolution_descriptor(convolution).unwrap();
        result::destroy_filter_descriptor(filter).unwrap();
        result::destroy_tensor_descriptor(input).unwrap();
        result::destroy_tensor_descriptor(output).unwrap();
    }
    assert_eq!(stream.clone_dtoh(&y).unwrap(), expected);
    println!("cuDNN: {INPUT:?} convolved with {FILTER:?} equals the CPU's");
}

/// Fault: cudarc's descriptors fail on a pooled handle, or once they have outlived their lease.
fn cudarcs_convolution_matches_the_cpu() {
    let ([x, w, expected], (cuda, _)) = (problem(), untracked());
    let format = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW;
    let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
    let algorithm = sys::cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    for _ in 0..3 {
        let stream = cuda.new_stream().unwrap();
        let [input, weights] = [&x, &w].map(|host| stream.clone_htod(host).unwrap());
        let build_and_run = |cudnn: &Arc<leasehold::cudarc::cudnn::Cudnn>| {
            let [x, y] = [INPUT, OUTPUT].map(|shape| {
                cudnn.create_4d_tensor::<f32>(format, shape.map(|n| n as i32)).unwrap()
            });
            let w = cudnn.create_4d_filter::<f32>(format, FILTER.map(|n| n as i32)).unwrap();
            let conv = cudnn.create_conv2d::<f32>([0; 2], [1; 2], [1; 2], mode).unwrap();
            let (stream, input, weights, expected) = (&stream, &input, &weights, &expected);
            let run = move || {
                let forward = ConvForward { conv: &conv, x: &x, w: &w, y: &y };
                let mut buffer = stream
                    .alloc_zeros::<u8>(forward.get_workspace_size(algorithm).unwrap().max(1))
                    .unwrap();
                let mut output = stream.alloc_zeros::<f32>(expected.len()).unwrap();
                // SAFETY: each descriptor has its array's shape, and the buffer has the size asked for.
                unsafe {
                    forward.launch(
                        algorithm,
                        Some(&mut buffer),
                        (1.0, 0.0),
                        input,
                        weights,
                        &mut output,
                    )
                }
                .unwrap();
                assert_eq!(stream.clone_dtoh(&output).unwrap(), *expected);
            };
            run();
            run
        };
        leasehold::cuda::request::<Cudnn>(&stream).with_cudarc(build_and_run).unwrap()();
    }
    leasehold::cuda::Context::of(&cuda).unwrap().close().unwrap();
}
