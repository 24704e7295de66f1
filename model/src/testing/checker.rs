//! The checking wrapper of a native context.

use super::ledger::{Ledger, Tally, Verdict, require};
use crate::sync::AtomicU64;
use crate::{Native, Ownership};
use std::any::Any;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// A call from the core to the platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// [`Backend::create`](crate::Backend::create).
    Create,
    /// [`Backend::prepare`](crate::Backend::prepare).
    Prepare,
    /// [`Backend::destroy`](crate::Backend::destroy).
    Destroy,
    /// [`Native::release`].
    Release,
}

/// How an injected call goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// It returns [`Failure::Injected`].
    Error,
    /// It panics, without printing.
    Panic,
}

/// The error of a checked platform.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure<E> {
    /// From [`Checker::inject`].
    Injected,
    /// The context was entered after [`Checker::kill`].
    Dead,
    /// From the wrapped platform.
    Inner(E),
}

impl<E: fmt::Display> fmt::Display for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Injected => f.write_str("injected failure"),
            Self::Dead => f.write_str("the context is dead"),
            Self::Inner(error) => error.fmt(f),
        }
    }
}

type Hook = Arc<dyn Fn(Call) + Send + Sync>;

/// Watches one life of the native context `N`. Give a clone to the core, and keep one to ask.
pub struct Checker<N = ()>(Arc<Shared<N>>);

struct Shared<N> {
    native: N,
    // These locks are std's under every checker: the books must order nothing for the core.
    ledger: Mutex<Ledger>,
    hook: Mutex<Option<Hook>>,
    /// Touched during each call and lease, so that a model checker can switch threads there.
    pulse: AtomicU64,
}

impl<N: Native> Checker<N> {
    /// Starts to watch `native`.
    pub fn new(native: N) -> Self {
        let (ledger, hook) = Default::default();
        Self(Arc::new(Shared { native, ledger, hook, pulse: AtomicU64::new(0) }))
    }

    /// The wrapped context.
    pub fn inner(&self) -> &N {
        &self.0.native
    }

    /// Makes the next such call fail. Faults for one call queue up. A failing destroy or release
    /// still reaches the wrapped platform; a failing create or prepare does not.
    pub fn inject(&self, call: Call, fault: Fault) {
        self.ledger().faults.push((call, fault));
    }

    /// Runs `hook` inside every later call, where it may block or re-enter. It replaces the
    /// previous hook.
    pub fn on_call(&self, hook: impl Fn(Call) + Send + Sync + 'static) {
        let _previous = lock(&self.0.hook).replace(Arc::new(hook));
    }

    /// Plays a reset by foreign code: from now on, a create, destroy or release breaks Identity.
    /// No call may be in progress.
    pub fn kill(&self) {
        self.ledger().dead = true;
    }

    /// A callback for `on_close`, which checks that the handles are gone and the context is not.
    pub fn callback(&self) -> impl FnOnce() + Send + 'static + use<N> {
        let checker = self.clone();
        move || {
            checker.pulse();
            checker.judge(|ledger| {
                ledger.tally.callbacks += 1;
                ledger.finish()?;
                require(ledger.tally.released == 0, "Ordered: a callback ran after the release")
            });
        }
    }

    /// Call this once a close has succeeded. An abandoned context counts as borrowed.
    ///
    /// # Panics
    /// If a handle or call is left, if the release does not match `ownership`, or if any guarantee
    /// was broken earlier.
    pub fn closed(&self, ownership: Ownership) {
        self.pulse();
        self.verify();
        self.judge(|ledger| {
            ledger.finish()?;
            let expected = u64::from(ownership == Ownership::Owned);
            require(ledger.tally.released == expected, "Owned: the release does not match")
        });
    }

    /// Checks that no pool ever had more handles than the greater of `keep` and its peak number
    /// of leases; for one stream, pass zero. Holds only where nothing was warmed up, and no trim
    /// ran beside a lease.
    ///
    /// # Panics
    /// If one had.
    pub fn bounded(&self, keep: usize) {
        self.judge(|ledger| {
            let mut pools = ledger.pools.values();
            let within = pools.all(|pool| pool.handles.peak <= keep.max(pool.leases.peak));
            require(within, "Bounded: a pool had more handles than it needed")
        });
    }

    /// Reports a guarantee that was broken on any thread.
    ///
    /// # Panics
    /// With the first one.
    pub fn verify(&self) {
        let broken = self.ledger().broken.clone();
        if let Some(broken) = broken {
            panic!("{broken}");
        }
    }

    /// The counts so far.
    pub fn tally(&self) -> Tally {
        self.ledger().tally
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.0.ledger)
    }

    /// Updates the books; remembers a broken guarantee, and panics with it.
    pub(super) fn judge(&self, update: impl FnOnce(&mut Ledger) -> Verdict) {
        let mut ledger = self.ledger();
        if let Err(broken) = update(&mut ledger) {
            let broken = ledger.broken.get_or_insert_with(|| format!("broke {broken}")).clone();
            drop(ledger);
            assert!(std::thread::panicking(), "{broken}");
        }
    }

    #[track_caller]
    pub(super) fn pulse(&self) {
        // Relaxed: it must order nothing, or it would hide the core's mistakes.
        self.0.pulse.fetch_add(1, Relaxed);
    }

    fn enter_by(&self, enter: fn(&N) -> Result<(), N::Error>) -> Result<(), Failure<N::Error>> {
        self.judge(|ledger| require(!ledger.finishing, "Unused: a closed context was entered"));
        if self.ledger().dead {
            return Err(Failure::Dead);
        }
        enter(self.inner()).map_err(Failure::Inner)
    }

    /// The middle of a call: runs the hook, and then any planned fault.
    pub(super) fn interfere(&self, call: Call) -> Result<(), Failure<N::Error>> {
        let hook = lock(&self.0.hook).clone();
        if let Some(hook) = hook {
            hook(call);
        }
        let fault = self.ledger().take_fault(call);
        match fault {
            None => Ok(()),
            Some(Fault::Error) => Err(Failure::Injected),
            Some(Fault::Panic) => std::panic::resume_unwind(Box::new("injected panic")),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<N: Native> Native for Checker<N> {
    type Error = Failure<N::Error>;

    fn release(&self) -> Result<(), Self::Error> {
        self.pulse();
        self.judge(|ledger| {
            ledger.tally.released += 1;
            ledger.finish()?;
            require(!ledger.dead, "Identity: a dead context was released")?;
            require(ledger.tally.released == 1, "Owned: a context was released twice")
        });
        let released = self.inner().release().map_err(Failure::Inner);
        self.interfere(Call::Release).and(released)
    }

    fn abandon(&self) {
        self.inner().abandon();
    }

    fn enter(&self) -> Result<(), Self::Error> {
        self.enter_by(N::enter)
    }

    fn enter_cold(&self) -> Result<(), Self::Error> {
        self.enter_by(N::enter_cold)
    }

    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.inner().owner()
    }

    fn is_alive(&self) -> bool {
        self.judge(|ledger| require(ledger.tally.released == 0, "Owned: asked after the release"));
        let dead = self.ledger().dead;
        !dead && self.inner().is_alive()
    }
}

impl<N> Clone for Checker<N> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<N: Native> fmt::Debug for Checker<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checker").field(&self.tally()).finish()
    }
}
