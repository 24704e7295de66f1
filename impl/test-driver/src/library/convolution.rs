//! cuDNN's forward convolution: `f32`, NCHW, no padding, and a stride and dilation of one.

use super::DNN;
use super::launch::Launch;
use crate::driver::block::Span;
use crate::ffi::{In, Out, Pointer};
use crate::state;
use crate::status::*;

const CROSS_CORRELATION: i32 = 1;
const FFT: i32 = 4;
const FFT_TILING: i32 = 5;

/// Outermost first: images or filters, channels, rows, columns.
pub type Shape = [usize; 4];

fn cells([a, b, c, d]: Shape) -> impl Iterator<Item = Shape> {
    (0..a * b * c * d).map(move |i| [i / (b * c * d), i / (c * d) % b, i / d % c, i % d])
}

struct Tensor(Shape, Span);

impl Tensor {
    fn get(&self, at: Shape) -> f32 {
        self.1.read(self.0.iter().zip(at).fold(0, |offset, (len, at)| offset * len + at))
    }
}

fn convolve(alpha: f32, [x, w, y]: &[Tensor; 3], beta: f32) {
    let [_, channels, rows, columns] = w.0;
    for (index, at @ [image, filter, row, column]) in cells(y.0).enumerate() {
        let terms = cells([1, channels, rows, columns]).map(|[_, channel, down, right]| {
            x.get([image, channel, row + down, column + right])
                * w.get([filter, channel, down, right])
        });
        let kept = if beta == 0.0 { 0.0 } else { beta * y.get(at) };
        y.1.write(index, alpha * terms.sum::<f32>() + kept);
    }
}

fn create(out: &Out<usize>) -> Result {
    let mut state = state::lock();
    let address = state.serial();
    state.descriptors.insert(address, Shape::default());
    out.set(address)
}

/// Zero stands for both `CUDNN_TENSOR_NCHW` and `CUDNN_DATA_FLOAT`.
fn describe(descriptor: usize, layout_and_type: [i32; 2], shape: [i32; 4]) -> Result {
    require(layout_and_type == [0; 2], NOT_SUPPORTED)?;
    require(shape.iter().all(|&len| len > 0), INVALID_VALUE)?;
    let mut state = state::lock();
    *state.descriptors.get_mut(&descriptor).ok_or(INVALID_VALUE)? = shape.map(|len| len as usize);
    Ok(())
}

fn shape(descriptor: usize) -> Result<Shape> {
    state::lock().descriptors.get(&descriptor).copied().ok_or(INVALID_VALUE)
}

fn destroy(descriptor: usize) -> Result {
    state::lock().descriptors.remove(&descriptor).map(drop).ok_or(INVALID_VALUE)
}

exports! {
    fn cudnnCreateTensorDescriptor(out: Out<usize>) as Entry::Library(&DNN) { create(&out) }
    fn cudnnCreateFilterDescriptor(out: Out<usize>) as Entry::Library(&DNN) { create(&out) }
    fn cudnnCreateConvolutionDescriptor(out: Out<usize>) as Entry::Library(&DNN) { create(&out) }
    fn cudnnDestroyTensorDescriptor(it: usize) as Entry::Library(&DNN) { destroy(it) }
    fn cudnnDestroyFilterDescriptor(it: usize) as Entry::Library(&DNN) { destroy(it) }
    fn cudnnDestroyConvolutionDescriptor(it: usize) as Entry::Library(&DNN) { destroy(it) }
    fn cudnnSetTensor4dDescriptor(
        it: usize, layout: i32, kind: i32, n: i32, c: i32, h: i32, w: i32,
    ) as Entry::Library(&DNN) {
        describe(it, [layout, kind], [n, c, h, w])
    }
    fn cudnnSetFilter4dDescriptor(
        it: usize, kind: i32, layout: i32, k: i32, c: i32, h: i32, w: i32,
    ) as Entry::Library(&DNN) {
        describe(it, [layout, kind], [k, c, h, w])
    }
    fn cudnnSetConvolution2dDescriptor(
        it: usize, pad_h: i32, pad_w: i32, stride_h: i32, stride_w: i32,
        dilation_h: i32, dilation_w: i32, mode: i32, kind: i32,
    ) as Entry::Library(&DNN) {
        shape(it)?;
        let is_plain = [pad_h, pad_w] == [0; 2] && [stride_h, stride_w, dilation_h, dilation_w] == [1; 4];
        require(is_plain && mode == CROSS_CORRELATION && kind == 0, NOT_SUPPORTED)
    }

    fn cudnnGetConvolutionForwardWorkspaceSize(
        h: usize, _x: usize, _w: usize, _convolution: usize, _y: usize, _algorithm: i32,
        bytes: Out<usize>,
    ) as Entry::Handle(&DNN, h) {
        bytes.set(0)
    }
    fn cudnnConvolutionForward(
        h: usize, alpha: In<f32>, x_shape: usize, x: Pointer, w_shape: usize, w: Pointer,
        convolution: usize, algorithm: i32, _workspace: usize, _bytes: usize,
        beta: In<f32>, y_shape: usize, y: Pointer,
    ) as Entry::Handle(&DNN, h) {
        shape(convolution)?;
        let (alpha, beta) = (alpha.get()?, beta.get()?);
        let (input, filter, output) = (shape(x_shape)?, shape(w_shape)?, shape(y_shape)?);
        let side = |axis: usize| (input[axis] + 1).saturating_sub(filter[axis]);
        let fits = input[1] == filter[1] && output == [input[0], filter[0], side(2), side(3)];
        require(fits, INVALID_VALUE)?;
        let mut launch = Launch::begin(h)?;
        launch.carry_capture(matches!(algorithm, FFT | FFT_TILING))?;
        let tensors = [(input, x), (filter, w), (output, y)].map(|(shape, data)| {
            Tensor(shape, launch.device(data, shape.iter().product::<usize>() * size_of::<f32>()))
        });
        launch.submit(move || convolve(alpha, &tensors, beta))
    }
}
