//! Pools of cuBLAS and other GPU library handles, for any thread. Start with the [`guide`].
//!
//! ```no_run
//! # #[cfg(feature = "cublas")]
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use leasehold::cudarc::cublas::{Asum, AsumConfig};
//! use leasehold::cudarc::driver::CudaContext;
//!
//! let stream = CudaContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[1.0_f32, -2.0, 3.0])?;
//! let mut sum = 0.0;
//!
//! let blas = leasehold::cublas(&stream)?;
//! // SAFETY: `x` has three elements.
//! unsafe { blas.asum(AsumConfig { n: 3, incx: 1 }, &x, &mut sum)? };
//! assert_eq!(sum, 6.0);
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "cublas"))]
//! # fn main() {}
//! ```
//!
//! A *lease* is the exclusive use of one pooled handle, until the lease is dropped. In the `cuda`
//! module, a `Pool` gives a model handles and settings of its own, and a `Context` configures, trims and
//! closes those of the process.
//!
//! The logic between threads is in [`leasehold_model`], the *core*, which is what the checkers explore.
//! Comments such as "(guarantee Ordered)" name a guarantee from its front page.
//!
//! # Features
//!
//! | Feature | Gives |
//! |---|---|
//! | `cublas` (default) | `cublas()`, with cudarc's `Gemm`, `Gemv` and `Asum` |
//! | `detect-cuda-version` (default) | cudarc's bindings for the installed toolkit, or else its newest |
//! | `f16` | `Gemm` for `f16` and `bf16` |
//! | `cublaslt`, `cusolver`, `cusparse`, `cudnn` | a function and a `Library` for each |
//! | `cuda` | contexts and the `Library` trait alone |
//! | `opencl` | the `opencl` module, which needs none of the above |
//! | `tracing` | the `debug` events `create`, `rebind`, `destroy`, `abandon`, `wait` and `close_wait`, with the target `leasehold` and the fields `event`, `library` and `context` |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

mod error;
#[cfg(any(feature = "cuda-raw", feature = "opencl"))]
mod exit;
#[cfg(any(feature = "cuda-raw", feature = "opencl"))]
mod process;
#[cfg(feature = "cuda-raw")]
#[doc(hidden)]
#[path = "cuda/raw/mod.rs"]
pub mod raw;

pub use error::{Error, Result};
#[cfg(any(feature = "cuda-raw", feature = "opencl"))]
pub use exit::{exit_gave_up, prepare_exit, set_exit_limits};
pub use leasehold_model::{CloseToken, ExitLimits, Ownership, Policy};

/// A snapshot of a context's handle counts, with its last error.
pub type Stats = leasehold_model::Stats<Error>;

#[cfg(feature = "opencl")]
pub mod opencl;
#[cfg(feature = "opencl")]
pub use cl3;

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "cublas")]
pub use cuda::cublas::cublas;
#[cfg(feature = "cublaslt")]
pub use cuda::cublaslt::cublaslt;
#[cfg(feature = "cudnn")]
pub use cuda::cudnn::cudnn;
#[cfg(feature = "cusolver")]
pub use cuda::cusolver::cusolver;
#[cfg(feature = "cusparse")]
pub use cuda::cusparse::cusparse;
#[cfg(feature = "cuda")]
pub use cudarc;
#[cfg(feature = "cuda-raw")]
pub use {exit::guard_exit, raw::contexts::shutdown};

// The first definition of a link wins, so these replace those at the end of the page.
/// [c]: #the-other-pages
/// [exit]: #the-other-pages
/// [libraries]: #the-other-pages
/// [limits]: #the-other-pages
/// [migration]: #the-other-pages
/// [performance]: #the-other-pages
/// [scratch]: #the-other-pages
///
#[cfg_attr(any(not(doctest), feature = "cublas"), doc = include_str!("../docs/guide.md"))]
///
/// ## The other pages
///
/// The rest of the manual is in the folder `docs` of this crate's source. CUDA's own limits are in its README.
#[cfg(any(doc, doctest))]
#[cfg_attr(docsrs, doc(auto_cfg = false))]
pub mod guide {}

#[cfg(all(doctest, feature = "cublas"))]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "cublas"))]
#[doc = include_str!("../docs/migration.md")]
struct Migration;
