//! The configuration of a library, for a `Pool`, one context or the process.

use super::context::Context;
use super::kind::LibraryBackend;
use super::library::Library;
use crate::raw::contexts::TABLE;
use crate::{Error, Policy, Result};
use std::fmt;

/// Settings for library `L`. Give it to a [`Pool`](super::Pool), [`set_default`] or
/// [`Context::configure_with`].
///
/// It changes only what it sets, and leaves the rest as earlier ones have set it. The next lease has the change.
///
/// ```no_run
/// # #[cfg(feature = "cublas")]
/// # fn main() -> leasehold::Result<()> {
/// use leasehold::Policy;
/// use leasehold::cuda::{self, Config, Cublas};
///
/// let config = Config::<Cublas>::new()
///     .policy(Policy::pooled().cap(4))
///     .on_out_of_memory(|gpu| gpu.trim() > 0);
/// cuda::set_default(config)?;
/// # Ok(())
/// # }
/// # #[cfg(not(feature = "cublas"))]
/// # fn main() {}
/// ```
#[must_use]
pub struct Config<L: Library>(pub(super) leasehold_model::Config<LibraryBackend<L>>);

impl<L: Library> Config<L> {
    /// Sets nothing. A pool starts with the default policy, a reserve of 512 MiB, no limit on keys, no setup
    /// and no hook.
    pub fn new() -> Self {
        Self(leasehold_model::Config::new())
    }

    /// Sets who a handle belongs to, and how many there may be. It replaces the whole of an earlier
    /// policy. Handles beyond a lower cap are leased no more, and go at the next trim.
    pub fn policy(self, policy: Policy) -> Self {
        Self(self.0.policy(policy))
    }

    /// Lets at most `keys` keys have handles in a context, or under `per_thread` that many for each
    /// thread. `usize::MAX` is no limit.
    ///
    /// The first lease of a further key destroys the handles of the least recently used ones. Like
    /// any destroy, that can wait for the device and invalidate a graph capture. A key that has a
    /// lease is passed over, so the limit is exceeded if all of them have.
    pub fn max_keys(self, keys: usize) -> Self {
        Self(self.0.max_keys(keys))
    }

    /// Sets how many bytes of device memory must stay free after a create. With less, a lease waits for
    /// a handle that is in use. It takes from the reserve only if no other thread holds one, or after a
    /// minute in which no lease has ended.
    ///
    /// Handles that are made for speed alone also take at most an eighth of the memory that would
    /// otherwise be free. Zero turns both checks off.
    pub fn reserve(self, bytes: usize) -> Self {
        Self(self.0.reserve(bytes))
    }

    /// Has a lease or warm-up that is about to fail for lack of memory call `hook`, which may free
    /// some. If the hook returns `true`, the call tries again, up to three times. A lease that can wait
    /// for another thread's handle does that first.
    ///
    /// The hook may lease and trim, but not close. A panic in it becomes [`Error::Panicked`]. A lease
    /// inside a hook calls no hook.
    pub fn on_out_of_memory(self, hook: impl Fn(&Context) -> bool + Send + Sync + 'static) -> Self {
        Self(self.0.on_out_of_memory(move |context| hook(&Context(context.clone()))))
    }
}

impl Context {
    /// Changes what `config` sets for the process's pool of library `L` in this context, whatever
    /// [`set_default`] says. A close or a reset discards that.
    ///
    /// # Errors
    /// Those of [`configure`](Self::configure). Nothing is changed then.
    pub fn configure_with<L: Library>(&self, config: Config<L>) -> Result<()> {
        self.0.configure_with(config.0).map_err(Error::from_core)
    }
}

/// Changes what `config` sets for the process's pools of library `L`, in every context and from their next
/// lease on. It outlasts every close and reset, and makes no call to the driver.
///
/// What [`Context::configure_with`] has set for one context comes first there. It does not reach a
/// [`Pool`](super::Pool).
///
/// ```no_run
/// # #[cfg(feature = "cublas")]
/// # fn f() -> leasehold::Result<()> {
/// use leasehold::cuda::{self, Config, Cublas};
/// use leasehold::cudarc::cublas::sys::cublasMath_t;
///
/// cuda::set_default(Config::<Cublas>::new().math_mode(cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH))?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`Error::PolicyFixed`] for a change to or from `per_thread` after the first handle.
/// [`Error::InvalidPolicy`], [`Error::ShutDown`], [`Error::Forked`]. Nothing is changed then.
pub fn set_default<L: Library>(config: Config<L>) -> Result<()> {
    TABLE.set_default(config.0).map_err(Error::from_core)
}

impl<L: Library> Default for Config<L> {
    fn default() -> Self {
        Self::new()
    }
}

impl<L: Library> Clone for Config<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<L: Library> fmt::Debug for Config<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
