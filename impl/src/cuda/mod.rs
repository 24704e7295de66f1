//! Leases of CUDA libraries' handles: from a [`Pool`] of your own, or from the process's pools, which a
//! [`Context`] stands for.
//!
//! ```no_run
//! # #[cfg(feature = "cublas")]
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use leasehold::Policy;
//! use leasehold::cuda::{Context, Cublas};
//! use leasehold::cudarc::driver::CudaContext;
//!
//! let cuda = CudaContext::new(0)?;
//! let stream = cuda.new_stream()?;
//!
//! let gpu = Context::of(&cuda)?;
//! gpu.configure::<Cublas>(Policy::pooled().cap(4))?;
//! gpu.warm_up::<Cublas>(&stream, 1)?;
//! drop(gpu.lease::<Cublas>(&stream)?);
//! assert_eq!(gpu.stats().idle, 1);
//! gpu.close()?;
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "cublas"))]
//! # fn main() {}
//! ```

mod config;
mod context;
// Only the built-in libraries use all of this, and of `status`.
#[cfg_attr(not(feature = "cublas"), allow(unused))]
mod dylib;
mod forms;
mod keep_alive;
mod kind;
mod lease;
mod library;
mod pool;
mod request;
mod setup;
#[cfg_attr(not(feature = "cublas"), allow(unused))]
mod status;
mod stream;
mod trim;
mod wrapping;

pub use crate::raw::driver::DRIVER_NAME;
pub use config::{Config, set_default};
pub use context::Context;
pub use lease::{Lease, RawLease};
pub use leasehold_model::Prepare;
pub use library::Library;
pub use pool::Pool;
pub use request::{Request, lease, request};

/// Each library whose feature is on.
pub(crate) static DYLIBS: &[&dylib::Dylib] = &[
    #[cfg(feature = "cublas")]
    &cublas::loading::DYLIB,
    #[cfg(feature = "cublaslt")]
    &cublaslt::DYLIB,
    #[cfg(feature = "cudnn")]
    &cudnn::loading::DYLIB,
    #[cfg(feature = "cusolver")]
    &cusolver::DYLIB,
    #[cfg(feature = "cusparse")]
    &cusparse::DYLIB,
];

#[cfg(feature = "cublas")]
pub(crate) mod cublas;
#[cfg(any(feature = "cublas", feature = "cudnn"))]
mod parking;
#[cfg(any(feature = "cublas", feature = "cusolver"))]
mod settings;
#[cfg(feature = "cublas")]
pub use cublas::{Cublas, last_refusal};

#[cfg(feature = "cublaslt")]
pub(crate) mod cublaslt;
#[cfg(feature = "cublaslt")]
pub use cublaslt::{Cublaslt, LeasedBlasLt, Workspace};

#[cfg(feature = "cudnn")]
pub(crate) mod cudnn;
#[cfg(feature = "cudnn")]
pub use cudnn::Cudnn;

#[cfg(feature = "cusolver")]
pub(crate) mod cusolver;
#[cfg(feature = "cusolver")]
pub use cusolver::Cusolver;

#[cfg(feature = "cusparse")]
pub(crate) mod cusparse;
#[cfg(feature = "cusparse")]
pub use cusparse::Cusparse;
