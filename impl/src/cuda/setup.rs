//! The settings that a user has every lease begin with.

use super::config::Config;
use super::library::Library;
use crate::Result;
use crate::raw::thread::RelaxedCapture;

impl<L: Library> Config<L> {
    /// Adds settings that every lease begins with. `setup` runs on each new handle, and again whenever
    /// a handle's defaults have been restored, with its context current. Several run in the order given, and
    /// together replace those of an earlier `Config`. So `setup(|_| Ok(()))` undoes them.
    ///
    /// If one fails, or panics and so gives [`Error::Panicked`](crate::Error::Panicked), the lease fails
    /// and the handle's next lease tries again. A setup must not lease from its own library. It cannot
    /// set a cuBLAS workspace, which cuBLAS forgets whenever the handle is bound to a stream.
    ///
    /// ```no_run
    /// # #[cfg(feature = "cublas")]
    /// # fn main() -> leasehold::Result<()> {
    /// use leasehold::cuda::{self, Config, Cublas};
    /// use leasehold::cudarc::cublas::sys::cublasSetSmCountTarget;
    ///
    /// cuda::set_default(Config::<Cublas>::new().setup(|&handle| {
    ///     Ok(unsafe { cublasSetSmCountTarget(handle, 64) }.result()?)
    /// }))
    /// # }
    /// # #[cfg(not(feature = "cublas"))]
    /// # fn main() {}
    /// ```
    pub fn setup(self, setup: impl Fn(&L::Handle) -> Result<()> + Send + Sync + 'static) -> Self {
        self.setting("setup", setup)
    }

    /// A setup that replaces only what an earlier `Config` has set under this name.
    pub(super) fn setting(
        self,
        name: &'static str,
        setup: impl Fn(&L::Handle) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.setting(name, move |handle| {
            let _relaxed = RelaxedCapture::new()?;
            handle.vendor.raw.as_ref().map_or(Ok(()), &setup)
        }))
    }
}
