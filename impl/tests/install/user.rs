//! The whole of a new user's program. `run.sh` builds it as a crate of its own.

// With that feature the user has a cudarc of their own, whose types Leasehold must accept.
#[cfg(not(feature = "cudarc"))]
use leasehold::cudarc;

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{Gemm, GemmConfig};
use cudarc::driver::CudaContext;

fn main() -> leasehold::Result<()> {
    leasehold::guard_exit()?;
    let stream = CudaContext::new(0)?.default_stream();
    let a = stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0])?;
    let b = stream.clone_htod(&[5.0_f32, 6.0, 7.0, 8.0])?;
    let mut c = stream.alloc_zeros::<f32>(4)?;
    let (transa, transb, n) = (CUBLAS_OP_N, CUBLAS_OP_N, 2);
    let cfg =
        GemmConfig { transa, transb, m: n, n, k: n, alpha: 1.0, lda: n, ldb: n, beta: 0.0, ldc: n };

    // SAFETY: all three matrices are 2 by 2.
    unsafe { leasehold::cublas(&stream)?.gemm(cfg, &a, &b, &mut c)? };
    assert_eq!(stream.clone_dtoh(&c)?, [23.0, 34.0, 31.0, 46.0]);

    #[cfg(feature = "libraries")]
    {
        drop(leasehold::cublaslt(&stream)?.workspace()?);
        drop(leasehold::cusolver(&stream)?);
        drop(leasehold::cusparse(&stream)?);
        drop(leasehold::cudnn(&stream)?);
    }
    println!("right product, bindings {}", cudarc::driver::sys::CUDA_VERSION);
    leasehold::shutdown()
}
