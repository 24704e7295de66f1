//! Small computations whose results are known.

use leasehold::cuda::{Lease, Library};
use leasehold::cudarc::cublas::result::{self, CublasError};
use leasehold::cudarc::cublas::sys::{self, cublasHandle_t, cublasOperation_t::CUBLAS_OP_N};
use leasehold::cudarc::cublas::{Gemm, GemmConfig};
use leasehold::cudarc::driver::sys::{CUdeviceptr, CUstream};
use leasehold::cudarc::driver::{self, CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use std::sync::{Arc, Mutex};

/// The side of a small GEMM's matrices.
pub const SMALL: usize = 32;

/// `c = ab`, for an `n` × `k` and a `k` × `n` matrix.
pub fn shape(n: usize, k: usize) -> GemmConfig<f32> {
    let (n, k) = (n as i32, k as i32);
    let (transa, transb) = (CUBLAS_OP_N, CUBLAS_OP_N);
    GemmConfig { transa, transb, m: n, n, k, alpha: 1.0, lda: n, ldb: k, beta: 0.0, ldc: n }
}

/// The square of a matrix of small whole numbers, which is exact in any order of summation.
pub struct Product {
    pub stream: Arc<CudaStream>,
    shape: GemmConfig<f32>,
    input: CudaSlice<f32>,
    output: CudaSlice<f32>,
    expected: Vec<f32>,
}

impl Product {
    pub fn new(stream: &Arc<CudaStream>, seed: usize) -> Self {
        Self::of_side(stream, 8, seed)
    }

    pub fn of_side(stream: &Arc<CudaStream>, n: usize, seed: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let a: Vec<f32> = (0..n * n).map(|_| random.u8(1..10).into()).collect();
        let cell = |at: usize| (0..n).map(|i| a[i * n + at % n] * a[at / n * n + i]).sum();
        let (input, output) = (stream.clone_htod(&a).unwrap(), stream.alloc_zeros(n * n).unwrap());
        stream.synchronize().unwrap();
        Self {
            stream: stream.clone(),
            shape: shape(n, n),
            input,
            output,
            expected: (0..n * n).map(cell).collect(),
        }
    }

    pub fn launch(&mut self, blas: &impl Gemm<f32>) -> Result<(), CublasError> {
        // SAFETY: the arrays cover the shape.
        unsafe { blas.gemm(self.shape, &self.input, &self.input, &mut self.output) }
    }

    /// The same through a raw handle that a lease on this stream has lent.
    pub fn launch_raw(&mut self, handle: cublasHandle_t) -> Result<(), CublasError> {
        sgemm(handle, self.shape, &self.input, &self.input, &mut self.output)
    }

    /// Leases a handle just for one launch.
    #[track_caller]
    pub fn queue(&mut self) {
        self.launch(&leasehold::cublas(&self.stream).unwrap()).unwrap();
    }

    /// Compares the output with the CPU's, and clears it so that it cannot pass twice.
    #[track_caller]
    pub fn check(&mut self) {
        assert_eq!(self.stream.clone_dtoh(&self.output).unwrap(), self.expected, "a wrong product");
        self.stream.memset_zeros(&mut self.output).unwrap();
        self.stream.synchronize().unwrap();
    }

    #[track_caller]
    pub fn compute(&mut self) {
        self.queue();
        self.check();
    }
}

/// A product for each of `count` threads, on the streams in turn.
pub fn products(streams: &[Arc<CudaStream>], count: usize, side: usize) -> Vec<Mutex<Product>> {
    let product = |seed| Product::of_side(&streams[seed % streams.len()], side, seed);
    (0..count).map(product).map(Mutex::new).collect()
}

/// A vector in a context that cudarc does not know. Its memory goes with the context.
#[derive(Clone, Copy)]
pub struct RawSum(CUdeviceptr);

impl RawSum {
    /// Allocates in the current context.
    pub fn new() -> Self {
        let values = [1.0_f32, -2.0, 3.0, -4.0];
        // SAFETY: the allocation has the size of what is copied.
        unsafe {
            let address = driver::result::malloc_sync(size_of_val(&values)).unwrap();
            driver::result::memcpy_htod_sync(address, &values).unwrap();
            driver::result::ctx::synchronize().unwrap();
            Self(address)
        }
    }

    #[track_caller]
    pub fn compute<L: Library<Handle = cublasHandle_t>, S>(self, blas: &Lease<L, S>) {
        let mut sum = 0.0;
        // SAFETY: the vector has four elements, and the lease keeps its context.
        let asum = |&handle: &_| unsafe { result::sasum(handle, 4, self.0 as _, 1, &raw mut sum) };
        blas.call(asum).unwrap().unwrap();
        assert_eq!(sum, 10.0);
    }
}

/// The stream that cuBLAS itself has for a lease's handle.
pub fn bound_stream<L: Library<Handle = cublasHandle_t>, S>(blas: &Lease<L, S>) -> CUstream {
    let mut stream = std::ptr::null_mut();
    // SAFETY: the lease keeps the handle, and `stream` is writable.
    unsafe { sys::cublasGetStream_v2(*blas.handle(), &raw mut stream) }.result().unwrap();
    stream.cast()
}

/// Two matrices whose product has so long a sum that cuBLAS splits it, using its workspace.
pub struct LongSum {
    shape: GemmConfig<f32>,
    a: CudaSlice<f32>,
    b: CudaSlice<f32>,
}

impl LongSum {
    pub fn new(stream: &Arc<CudaStream>) -> Self {
        let (n, k) = if crate::harness::on_gpu() { (64, 65_536) } else { (4, 1_024) };
        let mut random = fastrand::Rng::with_seed(1);
        let mut matrix = || (0..n * k).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
        let [a, b] = [matrix(), matrix()].map(|matrix| stream.clone_htod(&matrix).unwrap());
        stream.synchronize().unwrap();
        Self { shape: shape(n, k), a, b }
    }

    pub fn new_output(&self, stream: &Arc<CudaStream>) -> CudaSlice<f32> {
        stream.alloc_zeros((self.shape.m * self.shape.n) as usize).unwrap()
    }

    pub fn launch(&self, blas: &impl Gemm<f32>, output: &mut CudaSlice<f32>) {
        assert_eq!(output.len(), (self.shape.m * self.shape.n) as usize);
        // SAFETY: the arrays cover the shape.
        unsafe { blas.gemm(self.shape, &self.a, &self.b, output) }.unwrap();
    }

    /// The same through a raw handle that a lease on the output's stream has lent.
    pub fn launch_raw(&self, handle: cublasHandle_t, output: &mut CudaSlice<f32>) {
        sgemm(handle, self.shape, &self.a, &self.b, output).unwrap();
    }
}

fn sgemm(
    handle: cublasHandle_t,
    shape: GemmConfig<f32>,
    a: &CudaSlice<f32>,
    b: &CudaSlice<f32>,
    c: &mut CudaSlice<f32>,
) -> Result<(), CublasError> {
    let GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = shape;
    let stream = c.stream().clone();
    let ((a, _read_a), (b, _read_b)) = (a.device_ptr(&stream), b.device_ptr(&stream));
    let (c, _write_c) = c.device_ptr_mut(&stream);
    let (a, b, c) = (a as *const f32, b as *const f32, c as *mut f32);
    // SAFETY: each caller's arrays cover its shape, and a lease keeps the handle.
    unsafe { result::sgemm(handle, transa, transb, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc) }
}
