//! A stream with the matrices of a GEMM so small that launching it is all of its cost.

use crate::products::shape;
use leasehold::cudarc::cublas::Gemm;
use leasehold::cudarc::driver::sys::CUdeviceptr;
use leasehold::cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, result,
};
use std::sync::Arc;

pub const SIDE: i32 = 32;
const LEN: usize = (SIDE * SIDE) as usize;

/// Any number of threads may use a lane, because its stream puts their writes in order.
pub struct Lane {
    input: CudaSlice<f32>,
    output: CudaSlice<f32>,
}

impl Lane {
    pub fn new(cuda: &Arc<CudaContext>) -> Self {
        let stream = cuda.new_stream().unwrap();
        let matrix = || stream.alloc_zeros(LEN).unwrap();
        Self { input: matrix(), output: matrix() }
    }

    pub fn stream(&self) -> &Arc<CudaStream> {
        self.output.stream()
    }

    /// The addresses of the input and of the output.
    pub fn addresses(&self) -> [CUdeviceptr; 2] {
        [&self.input, &self.output].map(|matrix| matrix.device_ptr(self.stream()).0)
    }

    /// Queues the square of the input, and says whether cuBLAS accepted it.
    pub fn multiply(&self, blas: &impl Gemm<f32>) -> bool {
        // SAFETY: both matrices are `SIDE` square.
        unsafe { blas.gemm(shape(SIDE, SIDE), &self.input, &self.input, &mut Output(self)) }.is_ok()
    }

    /// Queues a memset of the output, which stands for the work that needs no handle.
    pub fn clear(&self) {
        let ([_, output], stream) = (self.addresses(), self.stream().cu_stream());
        // SAFETY: the output has that many bytes.
        unsafe { result::memset_d8_async(output, 0, LEN * size_of::<f32>(), stream) }.unwrap();
    }
}

/// Lets cudarc write to the output of a lane that is shared.
struct Output<'a>(&'a Lane);

impl DeviceSlice<f32> for Output<'_> {
    fn len(&self) -> usize {
        LEN
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.0.stream()
    }
}

impl DevicePtrMut<f32> for Output<'_> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.0.output.device_ptr(stream)
    }
}
