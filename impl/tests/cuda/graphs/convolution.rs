//! A convolution by `FFT_TILING`, which forks onto streams that its cuDNN handle owns.

use crate::support::sized;
use leasehold::cuda::{self, Cudnn};
use leasehold::cudarc::cudnn::result::{self, CudnnError};
use leasehold::cudarc::cudnn::{ConvForward, Cudnn as Wrapper, sys};
use leasehold::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use std::sync::Arc;

use sys::cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING as FFT_TILING;
use sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION as MODE;
use sys::cudnnDataType_t::CUDNN_DATA_FLOAT as FLOAT;
use sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW as NCHW;

/// The input, the filter and the output. On a GPU, an image has several tiles each way.
fn shapes() -> [[i32; 4]; 3] {
    let (images, channels, side) = sized((4, 16, 96), (1, 2, 4));
    [
        [images, channels, side, side],
        [channels, channels, 3, 3],
        [images, channels, side - 2, side - 2],
    ]
}

/// Lends cudarc's description of the convolution.
fn describe<R>(cudnn: &Arc<Wrapper>, routine: impl FnOnce(ConvForward<f32, f32, f32>) -> R) -> R {
    let [x, w, y] = shapes();
    let [x, y] = &[x, y].map(|shape| cudnn.create_4d_tensor(NCHW, shape).unwrap());
    let w = &cudnn.create_4d_filter(NCHW, w).unwrap();
    let conv = &cudnn.create_conv2d([0; 2], [1; 2], [1; 2], MODE).unwrap();
    routine(ConvForward { conv, x, w, y })
}

/// How a convolution gets its handle.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Lease,
    WithCudarc,
}

/// A flat image under a filter of ones, with a stream and a workspace of its own.
pub struct Convolution {
    pub stream: Arc<CudaStream>,
    input: CudaSlice<f32>,
    filter: CudaSlice<f32>,
    output: CudaSlice<f32>,
    workspace: CudaSlice<u8>,
    expected: f32,
}

impl Convolution {
    /// One of them has run already, on a handle outside the pool, so that cuDNN has loaded its code.
    pub fn several(cuda: &Arc<CudaContext>, count: u8) -> Vec<Self> {
        let cudnn = Wrapper::new(cuda.new_stream().unwrap()).unwrap();
        let bytes = describe(&cudnn, |forward| forward.get_workspace_size(FFT_TILING)).unwrap();
        let [x, w, y] = shapes().map(|shape| shape.iter().product::<i32>() as usize);
        let new = |level: u8| {
            let stream = cuda.new_stream().unwrap();
            Self {
                input: stream.clone_htod(&vec![f32::from(level); x]).unwrap(),
                filter: stream.clone_htod(&vec![1.0; w]).unwrap(),
                output: stream.alloc_zeros(y).unwrap(),
                workspace: stream.alloc_zeros(bytes.max(1)).unwrap(),
                expected: f32::from(level) * (shapes()[1][1] * 9) as f32,
                stream,
            }
        };
        let mut all: Vec<_> = (1..=count).map(new).collect();
        cuda.synchronize().unwrap();
        all[0].launch(&cudnn).unwrap();
        cuda.synchronize().unwrap();
        all[0].check();
        all
    }

    /// Leases a handle just for one launch.
    #[track_caller]
    pub fn queue(&mut self, way: Way) {
        let stream = self.stream.clone();
        let request = cuda::request::<Cudnn>(&stream);
        let launched = match way {
            Way::Lease => request.call_keeping_settings(|&handle| self.launch_raw(handle)),
            Way::WithCudarc => request.with_cudarc(|cudnn| self.launch(cudnn)),
        };
        assert_eq!(launched, Ok(Ok(())), "{way:?}");
    }

    fn launch(&mut self, cudnn: &Arc<Wrapper>) -> Result<(), CudnnError> {
        let Self { input, filter, output, workspace, .. } = self;
        // SAFETY: each descriptor has its array's shape, and the workspace has the size asked for.
        describe(cudnn, |forward| unsafe {
            forward.launch(FFT_TILING, Some(workspace), (1.0, 0.0), input, filter, output)
        })
    }

    /// `handle` is bound to this convolution's stream.
    pub fn launch_raw(&self, handle: sys::cudnnHandle_t) -> Result<(), CudnnError> {
        let [x, w, y] =
            [&self.input, &self.filter, &self.output].map(|it| it.device_ptr(&self.stream).0);
        let (workspace, bytes) = (self.workspace.device_ptr(&self.stream).0, self.workspace.len());
        let ([x_shape, w_shape, y_shape], alpha, beta) = (shapes(), 1.0_f32, 0.0_f32);
        // SAFETY: as in `launch`. cuDNN reads the descriptors only during the call.
        unsafe {
            let (input, output) =
                (result::create_tensor_descriptor()?, result::create_tensor_descriptor()?);
            let (filter, conv) =
                (result::create_filter_descriptor()?, result::create_convolution_descriptor()?);
            result::set_tensor4d_descriptor(input, NCHW, FLOAT, x_shape)?;
            result::set_tensor4d_descriptor(output, NCHW, FLOAT, y_shape)?;
            result::set_filter4d_descriptor(filter, FLOAT, NCHW, w_shape)?;
            result::set_convolution2d_descriptor(conv, 0, 0, 1, 1, 1, 1, MODE, FLOAT)?;
            let launched = result::convolution_forward(
                handle,
                (&raw const alpha).cast(),
                input,
                x as _,
                filter,
                w as _,
                conv,
                FFT_TILING,
                workspace as _,
                bytes,
                (&raw const beta).cast(),
                output,
                y as _,
            );
            result::destroy_convolution_descriptor(conv)?;
            result::destroy_filter_descriptor(filter)?;
            result::destroy_tensor_descriptor(input)?;
            result::destroy_tensor_descriptor(output)?;
            launched
        }
    }

    /// Checks the output, and clears it so that it cannot pass twice. The slack allows for TF32.
    #[track_caller]
    pub fn check(&mut self) {
        let output = self.stream.clone_dtoh(&self.output).unwrap();
        self.stream.memset_zeros(&mut self.output).unwrap();
        self.stream.synchronize().unwrap();
        let is_right = |value: &f32| (value / self.expected - 1.0).abs() < 0.01;
        let wrong = output.iter().step_by(sized(7, 1)).find(|value| !is_right(value));
        assert_eq!(wrong, None, "expected {}", self.expected);
    }
}
