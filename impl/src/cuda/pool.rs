//! Handles and settings that belong to one user, rather than to the process.

use super::config::Config;
use super::context::Context;
use super::library::Library;
use super::request::{Request, request};
use crate::raw::contexts::{TABLE, abandon_dropped};
use crate::raw::native::NativeContext;
use crate::{Error, Result, Stats};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstream;
use leasehold_model::OwnPool;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// Handles of library `L` with settings of their own. A model or a library keeps one where it kept its
/// handle, and gets the memory back by dropping it.
///
/// It serves streams of any context, and clones share the same handles. [`set_default`](super::set_default)
/// and [`Context::configure`] do not reach it. A close, a reset and the exit do, and it may be dropped after
/// any of them.
///
/// Dropping the last clone destroys the idle handles, and the leased ones as they come back. As in a
/// [`trim`](Context::trim), that waits for the device and invalidates any graph capture in their context. A
/// handle that a graph still needs stays until a later `Context::trim` or close.
///
/// ```no_run
/// # #[cfg(feature = "cublas")]
/// # fn main() -> leasehold::Result<()> {
/// use leasehold::cuda::{Config, Cublas, Pool};
/// use leasehold::cudarc::cublas::{CudaBlas, sys::cublasMath_t};
/// use leasehold::cudarc::driver::CudaContext;
///
/// fn forward(blas: &CudaBlas) {}
///
/// let blas = Pool::<Cublas>::new(Config::new().math_mode(cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH))?;
/// blas.request(&CudaContext::new(0)?.default_stream()).with_cudarc(forward)?;
/// assert_eq!(blas.stats().idle, 1);
/// drop(blas); // destroys that handle
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "cublas"))]
/// # fn main() {}
/// ```
pub struct Pool<L: Library> {
    core: Arc<OwnPool<NativeContext>>,
    _library: PhantomData<fn() -> L>,
}

impl<L: Library> Pool<L> {
    /// Makes a pool with no handles, which has the built-in defaults where `config` sets nothing. It makes
    /// no call to the driver.
    ///
    /// # Errors
    /// [`Error::InvalidPolicy`], [`Error::ShutDown`], [`Error::Forked`].
    pub fn new(config: Config<L>) -> Result<Self> {
        let core = TABLE.own_pool(config.0).map_err(Error::from_core)?;
        Ok(Self { core: Arc::new(core), _library: PhantomData })
    }

    /// Begins a lease or warm-up, as [`request`] does for the process's handles. The lease may outlive the pool.
    #[inline(always)]
    pub fn request<'a, 's: 'a>(
        &'a self,
        stream: &'s Arc<CudaStream>,
    ) -> Request<'a, L, &'s Arc<CudaStream>> {
        request(stream).in_pool(self.core.number())
    }

    /// Like [`request`](Self::request), for a stream of `context` that cudarc does not manage.
    ///
    /// # Safety
    /// As for [`Context::request_raw`].
    #[inline]
    pub unsafe fn request_raw<'a>(
        &'a self,
        context: &'a Context,
        stream: CUstream,
    ) -> Request<'a, L, CUstream> {
        // SAFETY: passed on from the caller.
        unsafe { context.request_raw(stream) }.in_pool(self.core.number())
    }

    /// Changes what `config` sets, in every context. The next lease has it.
    ///
    /// # Errors
    /// Those of [`set_default`](super::set_default). Nothing is changed then.
    pub fn configure(&self, config: Config<L>) -> Result<()> {
        TABLE.set_default(config.0.for_pool(self.core.number())).map_err(Error::from_core)
    }

    /// The sums of the pool's counts in the contexts that are open. Those of cuBLASLt include the memory
    /// pools behind its workspaces.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.core.stats().map_error(Error::from_core)
    }

    /// Destroys the pool's idle handles as [`Context::trim`] does, in every context, and returns their number.
    #[expect(clippy::must_use_candidate, reason = "it is called for its effect")]
    pub fn trim(&self) -> usize {
        self.trim_to(0)
    }

    /// Like [`trim`](Self::trim), but leaves `floor` handles in each context, as [`Context::trim_to`] does.
    #[expect(clippy::must_use_candidate, reason = "it is called for its effect")]
    pub fn trim_to(&self, floor: usize) -> usize {
        abandon_dropped();
        self.core.trim_to(floor)
    }
}

impl<L: Library> Clone for Pool<L> {
    fn clone(&self) -> Self {
        Self { core: Arc::clone(&self.core), _library: PhantomData }
    }
}

impl<L: Library> fmt::Debug for Pool<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&L::NAME).field(&self.core.number()).finish()
    }
}
