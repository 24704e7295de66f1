//! A library's configuration, and how it reaches a context.

use super::{Context, SharedContext};
use crate::error::Outcome;
use crate::{Backend, Error, Native, Policy};
use std::any::TypeId;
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
    policy: Policy,
    memory: MemoryRules<B::Native>,
}

type Hook<N> = Arc<dyn Fn(&Context<N>) -> bool + Send + Sync>;

/// The part of a configuration that is not its policy.
pub(super) struct MemoryRules<N: Native> {
    pub(super) max_keys: Option<usize>,
    pub(super) reserve: usize,
    pub(super) on_out_of_memory: Option<Hook<N>>,
}

impl<B: Backend> Config<B> {
    /// The default policy, a reserve of 512 MiB, no limit on keys and no hook.
    pub fn new() -> Self {
        Self { policy: Policy::default(), memory: MemoryRules::default() }
    }

    /// Sets who a handle belongs to, and how many there may be.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Lets at most `keys` keys have handles, or under `per_thread` that many for each thread.
    ///
    /// The first lease of a further key destroys the handles of the least recently used ones. It
    /// passes over a key that has a lease, so the limit is exceeded if all of them have.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.memory.max_keys = Some(keys);
        self
    }

    /// Sets how many bytes of device memory must stay free after a create that a lease could do
    /// without. See [`Backend::has_room`].
    pub fn reserve(mut self, bytes: usize) -> Self {
        self.memory.reserve = bytes;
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
        self.memory.on_out_of_memory = Some(Arc::new(hook));
        self
    }

    fn check(&self) -> Outcome<(), B::Native> {
        let no_keys = self.memory.max_keys == Some(0);
        let flaw =
            self.policy.flaw().or(no_keys.then_some("max_keys of zero could never grant a lease"));
        flaw.map_or(Ok(()), |reason| Err(Error::InvalidPolicy { reason }))
    }
}

/// A table's default for one library.
pub(crate) struct DefaultConfig<N: Native> {
    pub(crate) backend: TypeId,
    /// Greater for a later default, so that two racing ones leave every context with the same.
    pub(crate) version: u64,
    pub(super) name: &'static str,
    pub(super) policy: Policy,
    pub(super) memory: MemoryRules<N>,
}

impl<N: Native> DefaultConfig<N> {
    pub(crate) fn new<B: Backend<Native = N>>(config: Config<B>) -> Outcome<Self, N> {
        config.check()?;
        let Config { policy, memory } = config;
        Ok(Self { backend: TypeId::of::<B>(), version: 0, name: B::NAME, policy, memory })
    }
}

impl<N: Native> SharedContext<N> {
    /// Sets the policy alone.
    pub(super) fn configure<B: Backend<Native = N>>(&self, policy: Policy) -> Outcome<(), N> {
        Config::<B>::new().policy(policy).check()?;
        let mut state = self.lock()?;
        state.check_open()?;
        let library = state.find_library::<B>();
        state.libraries[library].set_policy(policy)
    }

    pub(super) fn configure_with<B: Backend<Native = N>>(
        &self,
        config: Config<B>,
    ) -> Outcome<(), N> {
        config.check()?;
        let mut state = self.lock()?;
        state.check_open()?;
        let library = state.find_library::<B>();
        state.libraries[library].set_policy(config.policy)?;
        let old = state.libraries[library].set_memory_rules(config.memory);
        state.discard(old.on_out_of_memory);
        Ok(())
    }

    pub(crate) fn apply_default(&self, default: &DefaultConfig<N>) {
        if let Ok(mut state) = self.lock()
            && state.is_open()
        {
            let library = state.find_library_by(default.backend, default.name);
            let old = state.libraries[library].apply_default(default);
            state.discard(old.and_then(|old| old.on_out_of_memory));
        }
    }
}

impl<N: Native> Default for MemoryRules<N> {
    fn default() -> Self {
        Self { max_keys: None, reserve: DEFAULT_RESERVE, on_out_of_memory: None }
    }
}

impl<N: Native> Clone for MemoryRules<N> {
    fn clone(&self) -> Self {
        Self { on_out_of_memory: self.on_out_of_memory.clone(), ..*self }
    }
}

impl<B: Backend> Default for Config<B> {
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend> Clone for Config<B> {
    fn clone(&self) -> Self {
        Self { policy: self.policy, memory: self.memory.clone() }
    }
}

impl<B: Backend> fmt::Debug for Config<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("policy", &self.policy)
            .field("max_keys", &self.memory.max_keys)
            .field("reserve", &self.memory.reserve)
            .finish_non_exhaustive()
    }
}
