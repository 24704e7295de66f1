//! A library's configuration, and how it reaches a context.

use super::Context;
use crate::backend::Vendor;
use crate::error::Outcome;
use crate::library_id::LibraryId;
use crate::setup::Setup;
use crate::{Backend, Error, Native, Policy};
use std::any::Any;
use std::fmt;
use std::sync::Arc;

const DEFAULT_RESERVE: usize = 512 << 20;

/// Settings for library `B`. Give it to [`Context::configure_with`] or
/// [`Table::set_default`](crate::Table::set_default). It changes only what it sets.
///
/// ```
/// # use leasehold_model::{Backend, Config, Policy};
/// fn frugal<B: Backend>() -> Config<B> {
///     Config::new().policy(Policy::pooled().keep(4)).on_out_of_memory(|gpu| gpu.trim() > 0)
/// }
/// ```
#[must_use]
pub struct Config<B: Backend> {
    library: LibraryId,
    choices: Choices<B::Native>,
}

type Hook<N> = Arc<dyn Fn(&Context<N>) -> bool + Send + Sync>;

/// What a user has set. Its last clone runs the user's destructors.
pub(crate) struct Choices<N: Native> {
    pub(crate) policy: Option<Policy>,
    max_keys: Option<usize>,
    reserve: Option<usize>,
    pub(super) on_out_of_memory: Option<Hook<N>>,
    pub(super) setup: Option<Arc<Setup<N>>>,
}

/// A configuration that makes sense.
pub(crate) struct Checked<N: Native> {
    pub(crate) library: LibraryId,
    pub(crate) choices: Choices<N>,
}

/// A table's default for one library.
pub(crate) struct DefaultConfig<N: Native> {
    pub(crate) library: LibraryId,
    /// Greater for a later default, so that two racing ones leave every context with the same.
    pub(crate) version: u64,
    pub(crate) choices: Choices<N>,
}

impl<B: Backend> Config<B> {
    /// Sets nothing. A library starts with the default policy, a reserve of 512 MiB, no limit on keys,
    /// no setup and no hook.
    pub fn new() -> Self {
        Self { library: LibraryId::of::<B>(), choices: Choices::default() }
    }

    /// Makes this the configuration of the [library that `key` belongs to](Backend::library_of).
    #[doc(hidden)]
    pub fn for_library_of(mut self, key: &B::Key) -> Self {
        self.library = LibraryId::of_key::<B>(key, self.library.pool);
        self
    }

    /// Makes this the configuration of the [`OwnPool`](crate::OwnPool) with this number.
    #[doc(hidden)]
    pub fn for_pool(mut self, number: u64) -> Self {
        self.library.pool = number;
        self
    }

    /// Sets who a handle belongs to, and how many there may be. It replaces the whole of an earlier policy.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.choices.policy = Some(policy);
        self
    }

    /// Has `setup` run on each new handle, and again whenever a handle's default settings have been
    /// restored, so that every lease begins with what it sets. Several run in the order given, and
    /// together replace those of an earlier `Config`.
    ///
    /// If one fails or panics, so does the lease, and the handle's next lease tries again. A setup
    /// must not lease from its own library, whose new handle would need a setup in turn.
    pub fn setup(
        self,
        setup: impl Fn(&B::Handle) -> Result<(), Vendor<B>> + Send + Sync + 'static,
    ) -> Self {
        self.setting("setup", setup)
    }

    /// Like [`setup`](Self::setup), but it replaces only the steps that an earlier `Config` gave this name.
    #[doc(hidden)]
    pub fn setting(
        mut self,
        name: &'static str,
        setup: impl Fn(&B::Handle) -> Result<(), Vendor<B>> + Send + Sync + 'static,
    ) -> Self {
        let step = Arc::new(move |handle: &dyn Any| handle.downcast_ref().map_or(Ok(()), &setup));
        let setup = Setup::after(self.choices.setup.as_deref(), name, step);
        self.choices.setup = Some(Arc::new(setup));
        self
    }

    /// Lets at most `keys` keys have handles, or under `per_thread` that many for each thread.
    /// `usize::MAX` is no limit.
    ///
    /// The first lease of a further key destroys the handles of the least recently used ones. It
    /// passes over a key that has a lease, so the limit is exceeded if all of them have.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.choices.max_keys = Some(keys);
        self
    }

    /// Sets how many bytes of device memory must stay free after a create, unless the lease has no other
    /// handle to wait for. Zero turns off all checks of free memory. See [`Backend::has_room`].
    pub fn reserve(mut self, bytes: usize) -> Self {
        self.choices.reserve = Some(bytes);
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
        self.choices.on_out_of_memory = Some(Arc::new(hook));
        self
    }

    pub(crate) fn check(self) -> Outcome<Checked<B::Native>, B::Native> {
        let Self { library, choices } = self;
        let no_keys = choices.max_keys == Some(0);
        let no_keys = no_keys.then_some("max_keys of zero could never grant a lease");
        match choices.policy.and_then(Policy::flaw).or(no_keys) {
            Some(reason) => Err(Error::InvalidPolicy { reason }),
            None => Ok(Checked { library, choices }),
        }
    }
}

impl<N: Native> Choices<N> {
    /// These choices, and those of `earlier` where these leave something unset. It runs no user's code.
    pub(crate) fn over(&self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier else { return self.clone() };
        let hook = self.on_out_of_memory.as_ref().or(earlier.on_out_of_memory.as_ref());
        Self {
            policy: self.policy.map(|it| it.over(earlier.policy)).or(earlier.policy),
            max_keys: self.max_keys.or(earlier.max_keys),
            reserve: self.reserve.or(earlier.reserve),
            on_out_of_memory: hook.cloned(),
            setup: match (&self.setup, &earlier.setup) {
                (Some(later), Some(earlier)) => Some(Arc::new(later.over(earlier))),
                (later, earlier) => later.as_ref().or(earlier.as_ref()).cloned(),
            },
        }
    }

    pub(super) fn max_keys(&self) -> Option<usize> {
        self.max_keys.filter(|&keys| keys < usize::MAX)
    }

    pub(super) fn reserve(&self) -> usize {
        self.reserve.unwrap_or(DEFAULT_RESERVE)
    }
}

impl<N: Native> Default for Choices<N> {
    fn default() -> Self {
        Self { policy: None, max_keys: None, reserve: None, on_out_of_memory: None, setup: None }
    }
}

impl<N: Native> Clone for Choices<N> {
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
        Self { library: self.library, choices: self.choices.clone() }
    }
}

impl<B: Backend> fmt::Debug for Config<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("policy", &self.choices.policy)
            .field("max_keys", &self.choices.max_keys)
            .field("reserve", &self.choices.reserve)
            .field("has_setup", &self.choices.setup.is_some())
            .finish_non_exhaustive()
    }
}
