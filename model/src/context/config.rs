//! A library's configuration, and how it reaches a context.

use super::Context;
use crate::backend::Vendor;
use crate::error::Outcome;
use crate::library_id::LibraryId;
use crate::slot::Setup;
use crate::{Backend, Error, Native, Policy};
use std::any::Any;
use std::fmt;
use std::sync::Arc;

const DEFAULT_RESERVE: usize = 512 << 20;

/// All that can be set for library `B`. Give it to [`Context::configure_with`] or
/// [`Table::set_default`](crate::Table::set_default).
///
/// ```
/// # use leasehold_model::{Backend, Config, Policy};
/// fn frugal<B: Backend>() -> Config<B> {
///     Config::new().policy(Policy::pooled().keep(4)).on_out_of_memory(|gpu| gpu.trim() > 0)
/// }
/// ```
#[must_use]
pub struct Config<B: Backend> {
    pub(super) library: LibraryId,
    pub(super) policy: Policy,
    pub(super) rules: Rules<B::Native>,
}

type Hook<N> = Arc<dyn Fn(&Context<N>) -> bool + Send + Sync>;

/// The part of a configuration that is not its policy.
pub(super) struct Rules<N: Native> {
    pub(super) max_keys: Option<usize>,
    pub(super) reserve: usize,
    pub(super) on_out_of_memory: Option<Hook<N>>,
    pub(super) setup: Option<Setup<N>>,
}

impl<B: Backend> Config<B> {
    /// The default policy, a reserve of 512 MiB, no limit on keys, no setup and no hook.
    pub fn new() -> Self {
        Self { library: LibraryId::of::<B>(), policy: Policy::default(), rules: Rules::default() }
    }

    /// Makes this the configuration of the [library that `key` belongs to](Backend::library_of).
    #[doc(hidden)]
    pub fn for_library_of(mut self, key: &B::Key) -> Self {
        self.library = LibraryId::of_key::<B>(key);
        self
    }

    /// Sets who a handle belongs to, and how many there may be.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Has `setup` run on each new handle, and again whenever a handle's default settings have been
    /// restored, so that every lease begins with what it sets. Several run in the order given.
    ///
    /// If one fails or panics, so does the lease, and the handle's next lease tries again. A setup
    /// must not lease from its own library, whose new handle would need a setup in turn.
    pub fn setup(
        self,
        setup: impl Fn(&B::Handle) -> Result<(), Vendor<B>> + Send + Sync + 'static,
    ) -> Self {
        self.setup_of::<B>(setup)
    }

    /// Like [`setup`](Self::setup), for the handles of a backend that
    /// [counts as](Backend::counts_as) `B`.
    #[doc(hidden)]
    pub fn setup_of<Other: Backend<Native = B::Native>>(
        mut self,
        setup: impl Fn(&Other::Handle) -> Result<(), Vendor<B>> + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.rules.setup.take();
        self.rules.setup = Some(Arc::new(move |handle: &dyn Any| {
            earlier.as_ref().map_or(Ok(()), |earlier| earlier(handle))?;
            handle.downcast_ref().map_or(Ok(()), &setup)
        }));
        self
    }

    /// Lets at most `keys` keys have handles, or under `per_thread` that many for each thread.
    ///
    /// The first lease of a further key destroys the handles of the least recently used ones. It
    /// passes over a key that has a lease, so the limit is exceeded if all of them have.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.rules.max_keys = Some(keys);
        self
    }

    /// Sets how many bytes of device memory must stay free after a create, unless the lease has no other
    /// handle to wait for. Zero turns off all checks of free memory. See [`Backend::has_room`].
    pub fn reserve(mut self, bytes: usize) -> Self {
        self.rules.reserve = bytes;
        self
    }

    /// Has a lease or warm-up that is about to fail for lack of memory call `hook`. If that returns
    /// `true`, it tries again, up to three times.
    ///
    /// The hook runs as a callback does: it may lease and trim, but not close. A panic in it becomes
    /// [`Error::Panicked`]. A lease inside a hook calls no hook.
    pub fn on_out_of_memory(
        mut self,
        hook: impl Fn(&Context<B::Native>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules.on_out_of_memory = Some(Arc::new(hook));
        self
    }

    pub(super) fn check(&self) -> Outcome<(), B::Native> {
        let no_keys = self.rules.max_keys == Some(0);
        let flaw =
            self.policy.flaw().or(no_keys.then_some("max_keys of zero could never grant a lease"));
        flaw.map_or(Ok(()), |reason| Err(Error::InvalidPolicy { reason }))
    }
}

/// A table's default for one library.
pub(crate) struct DefaultConfig<N: Native> {
    pub(crate) library: LibraryId,
    /// Greater for a later default, so that two racing ones leave every context with the same.
    pub(crate) version: u64,
    pub(super) policy: Policy,
    pub(super) rules: Rules<N>,
}

impl<N: Native> DefaultConfig<N> {
    pub(crate) fn new<B: Backend<Native = N>>(config: Config<B>) -> Outcome<Self, N> {
        config.check()?;
        let Config { library, policy, rules } = config;
        Ok(Self { library, version: 0, policy, rules })
    }
}

impl<N: Native> Default for Rules<N> {
    fn default() -> Self {
        Self { max_keys: None, reserve: DEFAULT_RESERVE, on_out_of_memory: None, setup: None }
    }
}

impl<N: Native> Clone for Rules<N> {
    fn clone(&self) -> Self {
        Self { on_out_of_memory: self.on_out_of_memory.clone(), setup: self.setup.clone(), ..*self }
    }
}

impl<B: Backend> Default for Config<B> {
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend> Clone for Config<B> {
    fn clone(&self) -> Self {
        Self { library: self.library, policy: self.policy, rules: self.rules.clone() }
    }
}

impl<B: Backend> fmt::Debug for Config<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("policy", &self.policy)
            .field("max_keys", &self.rules.max_keys)
            .field("reserve", &self.rules.reserve)
            .field("has_setup", &self.rules.setup.is_some())
            .finish_non_exhaustive()
    }
}
