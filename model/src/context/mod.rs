//! One native context: the public value here, and below it all that runs under its lock.
//!
//! No backend call, callback, destructor or trace event runs under the lock, and no thread holds two
//! locks. The only user's code that does is a key's `Eq`.

mod acquire;
mod callbacks;
mod close;
mod config;
mod create;
mod gate;
mod libraries;
mod library;
mod lock;
mod prepare;
mod shared;
#[cfg(checker)]
mod sleeper;
pub(crate) mod state;
mod warm;

pub use callbacks::CloseToken;
pub use config::Config;
pub(crate) use config::{Checked, DefaultConfig};
pub(crate) use library::PoolId;
pub(crate) use prepare::ready;
pub(crate) use shared::{ForkFlag, Registration, Registry, SharedContext};
pub(crate) use warm::take_cached;

use crate::deadline::{Deadline, Patience};
use crate::error::Outcome;
use crate::library_id::{LibraryId, Which};
use crate::thread::{self, Binding};
use crate::want::Want;
use crate::{Backend, Error, Native, Policy, Stats, StreamId};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// One life of one native context, from [`Table::open`](crate::Table::open).
///
/// Clones are equal, and share all state. Dropping them closes nothing. In a forked child,
/// every method that can fail gives [`Error::Forked`], and the others do nothing.
pub struct Context<N: Native>(pub(crate) Arc<SharedContext<N>>);

impl<N: Native> Context<N> {
    /// The platform's name for this context. After a close it may name nothing.
    #[inline]
    pub fn native(&self) -> &N {
        &self.0.native
    }

    /// Sets the policy of library `B`, and leaves the rest of its configuration as it is. Handles beyond
    /// a lower cap are leased no more, and go at the next trim.
    ///
    /// # Errors
    /// [`Error::PolicyFixed`] for a change to or from `per_thread` after the first handle.
    /// [`Error::InvalidPolicy`], [`Error::Closed`].
    pub fn configure<B: Backend<Native = N>>(&self, policy: Policy) -> Outcome<(), N> {
        self.configure_with(Config::<B>::new().policy(policy))
    }

    /// Changes what `config` sets for library `B`, whatever the table's default is. The next lease has it.
    ///
    /// # Errors
    /// Those of [`configure`](Self::configure). Nothing is changed then.
    pub fn configure_with<B: Backend<Native = N>>(&self, config: Config<B>) -> Outcome<(), N> {
        self.answer(config.check().and_then(|change| self.0.configure(&change)))
    }

    /// Keeps `parent` until this context has closed, and drops the one that it had. With a reference
    /// to a [watched](Native::owner) object, this keeps that object alive.
    ///
    /// # Errors
    /// [`Error::Closed`].
    #[doc(hidden)]
    pub fn set_parent(&self, parent: impl Send + 'static) -> Outcome<(), N> {
        self.answer(self.0.set_parent(Box::new(parent)))
    }

    /// Gives `stream` handles until it has `count`, or the pool is at its cap. They are created, or
    /// taken over from streams that are gone. Until its first lease, any stream may take such a
    /// handle.
    ///
    /// # Errors
    /// [`Error::BeyondCap`], [`Error::Closed`], or the backend's failure.
    pub fn warm_up<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        stream: &B::Stream,
        count: usize,
    ) -> Outcome<(), N> {
        self.answer(self.0.warm_up(Want::<B>::new(key, stream, Patience::NONE), count))
    }

    /// Has the closing thread run `callback`, after the last destroy and before the release.
    /// The newest runs first. If the context is abandoned, callbacks are dropped unrun.
    ///
    /// # Errors
    /// [`Error::Closed`].
    pub fn on_close(&self, callback: impl FnOnce() + Send + 'static) -> Outcome<CloseToken, N> {
        self.answer(self.0.on_close(callback))
    }

    /// Like [`on_close`](Self::on_close), for a callback that can fail. The close goes on after a
    /// failure, and reports it.
    ///
    /// # Errors
    /// [`Error::Closed`].
    pub fn try_on_close(
        &self,
        callback: impl FnOnce() -> Result<(), N::Error> + Send + 'static,
    ) -> Outcome<CloseToken, N> {
        self.answer(self.0.try_on_close(Box::new(callback)))
    }

    /// The counts of all libraries together. They stay readable after a close.
    pub fn stats(&self) -> Stats<Error<N::Error>> {
        self.0.stats(Which::All)
    }

    /// The counts of library `B`.
    pub fn stats_of<B: Backend<Native = N>>(&self) -> Stats<Error<N::Error>> {
        self.0.stats(Which::One(LibraryId::of::<B>()))
    }

    /// The counts of the [library that `key` belongs to](Backend::library_of), in the pool with this number.
    #[doc(hidden)]
    pub fn stats_of_library<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        pool: u64,
    ) -> Stats<Error<N::Error>> {
        self.0.stats(Which::One(LibraryId::of_key::<B>(key, pool)))
    }

    /// Destroys every idle handle that no lease is waiting for, whichever thread used it last, and
    /// returns their number. A failed destroy shows in [`stats`](Self::stats).
    pub fn trim(&self) -> usize {
        self.trim_each_to(0)
    }

    /// Like [`trim`](Self::trim), for the handles of library `B` alone.
    pub fn trim_of<B: Backend<Native = N>>(&self) -> usize {
        self.trim_to::<B>(0)
    }

    /// Like [`trim_of`](Self::trim_of), but it leaves `floor` handles, the leased ones included, so that
    /// a lease is served even if the device then fills up.
    pub fn trim_to<B: Backend<Native = N>>(&self, floor: usize) -> usize {
        self.0.trim(Which::One(LibraryId::of::<B>()), floor)
    }

    /// Like [`trim_to`](Self::trim_to), for each library.
    #[doc(hidden)]
    pub fn trim_each_to(&self, floor: usize) -> usize {
        self.0.trim(Which::All, floor)
    }

    /// Like [`trim_to`](Self::trim_to), for the [library that `key` belongs to](Backend::library_of), in
    /// the pool with this number.
    #[doc(hidden)]
    pub fn trim_of_library<B: Backend<Native = N>>(
        &self,
        key: &B::Key,
        pool: u64,
        floor: usize,
    ) -> usize {
        self.0.trim(Which::One(LibraryId::of_key::<B>(key, pool)), floor)
    }

    /// Tells the pools that `stream` gets no more leases, so that other streams may have its handles.
    /// A stream that has a [watch](crate::Stream::watch) needs no such call.
    pub fn stream_done(&self, stream: StreamId) {
        let stream = Binding::new(stream);
        if let Ok(mut state) = self.0.lock() {
            state.forget_stream(stream);
        }
    }

    /// Asks the platform whether this life of the context goes on, and abandons it if not. It answers
    /// `false`, and asks nothing, once the context is closed or abandoned, and `true` while it is closing.
    #[must_use]
    pub fn check_alive(&self) -> bool {
        self.0.check_alive()
    }

    /// Refuses new leases, waits for the current ones, destroys every handle, runs the callbacks
    /// and releases an owned context. Closing again, or from several threads, is fine.
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`], with nothing done, if this thread holds any lease or is inside a
    /// backend call or callback. [`Error::ShutDown`] if the process is exiting. Otherwise the
    /// context is closed, and the error is the first failure among the steps this call ran.
    pub fn close(&self) -> Outcome<(), N> {
        self.close_by(Deadline::Never)
    }

    /// Like [`close`](Self::close), but waits for other threads no longer than `timeout`. Since
    /// that cannot deadlock, a thread that holds a lease may call it. A timeout too long for the
    /// clock, such as `Duration::MAX`, is no limit: the call is then `close`, `WouldDeadlock` included.
    ///
    /// # Errors
    /// [`Error::TimedOut`] leaves the context closing: it grants nothing, and a later close
    /// finishes the job.
    pub fn close_timeout(&self, timeout: Duration) -> Outcome<(), N> {
        self.close_by(Deadline::after(timeout))
    }

    fn close_by(&self, deadline: Deadline) -> Outcome<(), N> {
        self.0.check_fork()?;
        if deadline == Deadline::Never && thread::is_busy() {
            return Err(Error::WouldDeadlock);
        }
        self.0.close(deadline).map_err(|error| self.0.refuse_by(error, deadline))
    }

    /// Passes on the outcome of a call that has no time limit.
    pub(crate) fn answer<T>(&self, outcome: Outcome<T, N>) -> Outcome<T, N> {
        outcome.map_err(|error| self.0.refuse_by(error, Deadline::Never))
    }

    /// Gives up a dead context without waiting: its handles are abandoned, the leased ones as they
    /// come back, and then its parent is dropped. No callback or release follows, though a step
    /// that another thread has already decided on goes ahead if [`Native::is_alive`] allows it.
    pub fn abandon(&self) {
        self.0.abandon();
    }
}

impl<N: Native> Clone for Context<N> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<N: Native> PartialEq for Context<N> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<N: Native> Eq for Context<N> {}

impl<N: Native> fmt::Debug for Context<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("address", &format_args!("{:#x}", self.0.address()))
            .field("ownership", &self.0.ownership)
            .finish_non_exhaustive()
    }
}
