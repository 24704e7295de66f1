//! cuBLASLt.

use super::lifecycle::{Subject, library_cases};
use super::workspace::capture;
use super::{address, numbers, untracked};
use leasehold::Policy;
use leasehold::cuda::{Context, Cublaslt, Lease, request};
use leasehold::cudarc::cublaslt::{
    Activation, CudaBlasLT, Matmul, MatmulConfig, MatmulShared, result, sys,
};
use leasehold::cudarc::driver::CudaSlice;
use leasehold::cudarc::driver::CudaStream;
use leasehold::cudarc::driver::sys::CUstream;
use std::sync::Arc;

library_cases! {
    Cublaslt;
    AnyDriver: matmul_is_lent_on_the_stream_and_keeps_nothing, nobody_queues;
    Gpu:
        cudarcs_matmul_gives_the_bits_of_its_own_wrapper,
        matmuls_on_four_streams_match_the_cpu,
        a_handle_outlives_the_destroy_of_its_twin,
        a_captured_matmul_replays_after_trim;
}

impl Subject for Cublaslt {
    const STEM: &str = "cublasLt";
    const MIB: i64 = 0;
    // The real library gives every create in a context the same pointer.
    const DISTINCT: bool = false;
    const LEASE: fn(&Arc<CudaStream>) -> leasehold::Result<Lease<Self>> = leasehold::cublaslt;

    fn bound(_: sys::cublasLtHandle_t) -> Option<CUstream> {
        None
    }
}

/// Few outputs and a long sum, which cuBLASLt splits up in its workspace.
const M: usize = 16;
const N: usize = 8;
const K: usize = 32_768;

/// `c = a b` on one stream, in column-major order.
struct Product {
    a: CudaSlice<f32>,
    b: CudaSlice<f32>,
    c: CudaSlice<f32>,
    expected: Vec<f32>,
}

impl Product {
    fn new(stream: &Arc<CudaStream>, seed: usize) -> Self {
        let [a, b, c] = [M * K, K * N, M * N].map(|len| stream.alloc_zeros(len).unwrap());
        let mut product = Self { a, b, c, expected: Vec::new() };
        product.fill(seed);
        product
    }

    /// Puts new operands at the same addresses.
    fn fill(&mut self, seed: usize) {
        let (a, b) = (numbers::<f32>(M * K, seed), numbers::<f32>(K * N, seed + 100));
        let cell = |at: usize| (0..K).map(|i| a[i * M + at % M] * b[at / M * K + i]).sum();
        self.expected = (0..M * N).map(cell).collect();
        let stream = self.c.stream().clone();
        stream.memcpy_htod(&a, &mut self.a).unwrap();
        stream.memcpy_htod(&b, &mut self.b).unwrap();
    }

    /// Queues the matmul, and returns how many bytes of workspace its algorithm uses.
    fn launch(&self) -> usize {
        let lease = leasehold::cublaslt(self.c.stream()).unwrap();
        let workspace = lease.workspace().unwrap();
        let (float, size) = (sys::cudaDataType::CUDA_R_32F, workspace.size());
        let matmul =
            result::create_matmul_desc(sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, float)
                .unwrap();
        let [a, b, c] = [(M, K), (K, N), (M, N)].map(|(rows, columns)| {
            result::create_matrix_layout(float, rows as u64, columns as u64, rows as i64).unwrap()
        });
        let preference = result::create_matmul_pref().unwrap();
        let limit =
            sys::cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        let (alpha, beta) = (1.0_f32, 0.0_f32);
        // SAFETY: each layout has its array's shape, and the workspace outlives the launch.
        let launch = |&handle: &sys::cublasLtHandle_t| unsafe {
            result::set_matmul_pref_attribute(
                preference,
                limit,
                (&raw const size).cast(),
                size_of::<usize>(),
            )
            .unwrap();
            let best =
                result::get_matmul_algo_heuristic(handle, matmul, a, b, c, c, preference).unwrap();
            result::matmul(
                handle,
                matmul,
                (&raw const alpha).cast(),
                (&raw const beta).cast(),
                address(&self.a),
                a,
                address(&self.b),
                b,
                address(&self.c),
                c,
                address(&self.c),
                c,
                &raw const best.algo,
                workspace.as_ptr(),
                size,
                lease.stream().cu_stream().cast(),
            )
            .unwrap();
            result::destroy_matmul_pref(preference).unwrap();
            [a, b, c]
                .into_iter()
                .try_for_each(|layout| result::destroy_matrix_layout(layout))
                .unwrap();
            result::destroy_matmul_desc(matmul).unwrap();
            best.workspaceSize
        };
        lease.call(launch).unwrap()
    }

    fn check(&self, when: &str) {
        assert_eq!(self.c.stream().clone_dtoh(&self.c).unwrap(), self.expected, "{when}");
    }
}

/// One handle serves all the streams, as it could not if it kept a workspace.
fn matmuls_on_four_streams_match_the_cpu() {
    let (cuda, _) = untracked();
    let gpu = Context::of(&cuda).unwrap();
    gpu.configure::<Cublaslt>(Policy::shared()).unwrap();
    let products = [1, 2, 3, 4].map(|seed| Product::new(&cuda.new_stream().unwrap(), seed));
    let mut bytes = 0;
    for round in 0..50 {
        products.iter().cycle().take(16).for_each(|product| bytes = product.launch());
        products.iter().for_each(|product| product.check(&format!("round {round}")));
    }
    gpu.close().unwrap();
    println!(
        "cuBLASLt: {M} x {N} x {K} equals the CPU's; its algorithm used {bytes} bytes of workspace"
    );
}

fn a_captured_matmul_replays_after_trim() {
    let (cuda, stream) = untracked();
    let gpu = Context::of(&cuda).unwrap();
    let mut product = Product::new(&stream, 1);
    stream.synchronize().unwrap();
    // The handle and the memory pool are both created inside the capture.
    let mut bytes = 0;
    let graph = capture(&stream, || bytes = product.launch());
    graph.launch().unwrap();
    product.check("first replay");

    assert_eq!(gpu.trim(), 2);
    // Takes whatever the trim gave back, where a stale workspace would then write.
    let bystander = stream.clone_htod(&vec![7_u8; 64 << 20]).unwrap();
    for seed in 2..5 {
        product.fill(seed);
        graph.launch().unwrap();
        product.check("replay after trim");
    }
    assert!(
        stream.clone_dtoh(&bystander).unwrap() == vec![7; 64 << 20],
        "a replay wrote elsewhere"
    );
    println!("cuBLASLt: 4 replays equal the CPU's, with {bytes} bytes of workspace in use");
}

/// Fault: two creates give one pointer, and the first destroy frees it for both.
fn a_handle_outlives_the_destroy_of_its_twin() {
    let (cuda, stream) = untracked();
    let (gpu, product) = (Context::of(&cuda).unwrap(), Product::new(&stream, 1));
    let [kept, twin] = [(); 2].map(|()| leasehold::cublaslt(&stream).unwrap());
    println!("two cuBLASLt handles: {:?} and {:?}", kept.handle(), twin.handle());
    drop(twin);
    assert_eq!(gpu.trim(), 1);
    drop(kept);
    product.launch();
    product.check("after the trim");
    assert_eq!(gpu.stats_of::<Cublaslt>().created, 2);
    gpu.close().unwrap();
}

/// Fault: the stand-in for `CudaBlasLT` has another stream, or keeps its stream or workspace.
fn matmul_is_lent_on_the_stream_and_keeps_nothing() {
    let (cuda, _) = untracked();
    for _ in 0..20 {
        let stream = cuda.new_stream().unwrap();
        let lent = request::<Cublaslt>(&stream).with_cudarc(|lt| lt.stream().cu_stream());
        // A workspace holds its stream too.
        assert_eq!((lent, Arc::strong_count(&stream)), (Ok(stream.cu_stream()), 1));
    }
    assert_eq!(Context::of(&cuda).unwrap().stats().created, 1);
}

/// Fault: the stand-in chooses another compute type, or two streams share its workspace.
fn cudarcs_matmul_gives_the_bits_of_its_own_wrapper() {
    fn queue(lt: &impl Matmul<f32>, Product { a, b, c, .. }: &mut Product) {
        let config = MatmulConfig {
            transa: false,
            transb: false,
            transc: false,
            m: M as u64,
            n: N as u64,
            k: K as u64,
            alpha: 0.3,
            lda: M as i64,
            ldb: K as i64,
            beta: 0.0,
            ldc: M as i64,
            stride_a: None,
            stride_b: None,
            stride_c: None,
            stride_bias: None,
            batch_size: None,
        };
        // SAFETY: the arrays have this shape.
        unsafe { lt.matmul(config, a, b, c, None, Some(&Activation::Relu)) }.unwrap();
    }

    let (cuda, _) = untracked();
    let mut products = [1, 2, 3, 4].map(|seed| {
        let stream = cuda.new_stream().unwrap();
        let mut product = Product::new(&stream, seed);
        queue(&CudaBlasLT::new(stream.clone()).unwrap(), &mut product);
        product.expected = stream.clone_dtoh(&product.c).unwrap();
        stream.memcpy_htod(&[f32::NAN; M * N], &mut product.c).unwrap();
        product
    });
    for round in 0..50 {
        for product in &mut products {
            let stream = product.c.stream().clone();
            request::<Cublaslt>(&stream).with_cudarc(|lt| queue(lt, product)).unwrap();
        }
        products.iter().for_each(|product| product.check(&format!("round {round}")));
    }
}

fn nobody_queues() {
    all::nobody_queues::<Cublaslt>();
}
