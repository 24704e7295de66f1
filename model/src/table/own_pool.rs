//! Handles and settings that belong to one user, rather than to the process.

use super::Table;
use crate::contain::quietly;
use crate::context::SharedContext;
use crate::error::Outcome;
use crate::library_id::Which;
use crate::number::fresh_number;
use crate::{Backend, Config, Error, Native, Stats};
use std::mem::take;
use std::sync::Arc;

/// A configuration and handles of one user's own, in every context of a table.
///
/// It is one more library in each context, whose default is the pool's configuration. Its
/// [number](Self::number) names it to [`Request::pool`](crate::Request::pool) and [`Config::for_pool`].
/// Dropping it is a [`close`](Self::close).
#[derive(Debug)]
pub struct OwnPool<N: Native> {
    table: Table<N>,
    /// Zero once it is closed.
    number: u64,
}

impl<N: Native> Table<N> {
    /// Makes a pool that starts from the built-in defaults and `config`. It makes no vendor call.
    ///
    /// # Errors
    /// [`Error::InvalidPolicy`], [`Error::ShutDown`], [`Error::Forked`].
    #[doc(hidden)]
    pub fn own_pool<B: Backend<Native = N>>(&self, config: Config<B>) -> Outcome<OwnPool<N>, N> {
        let number = fresh_number();
        self.publish(config.for_pool(number).check()?, true)?;
        Ok(OwnPool { table: self.clone(), number })
    }
}

impl<N: Native> OwnPool<N> {
    /// It is never zero, and never that of another pool.
    #[inline(always)]
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The sums of its counts in the contexts that have not closed.
    #[must_use]
    pub fn stats(&self) -> Stats<Error<N::Error>> {
        let mut sum = Stats { last_error: self.table.forked.check().err(), ..Stats::default() };
        self.contexts().iter().for_each(|it| sum.add(it.stats(Which::OfPool(self.number))));
        sum
    }

    /// Does what [`Context::trim_to`](crate::Context::trim_to) does, in each context.
    pub fn trim_to(&self, floor: usize) -> usize {
        self.contexts().iter().map(|it| it.trim(Which::OfPool(self.number), floor)).sum()
    }

    /// Destroys the idle handles, and has the others destroyed as they come back. It waits for the destroys
    /// that other threads have begun, unless this thread holds a lease or is inside a backend call or
    /// callback. If it returns `true`, no handle is left, and none will be created, prepared or destroyed again.
    pub fn close(mut self) -> bool {
        self.end()
    }

    fn contexts(&self) -> Vec<Arc<SharedContext<N>>> {
        self.table.lock_for_defaults().map(|rows| rows.contexts()).unwrap_or_default()
    }

    fn end(&mut self) -> bool {
        let number = take(&mut self.number);
        let Ok(mut rows) = self.table.lock_for_defaults() else { return true };
        // A context that opens from now on never hears of this pool, and each other is in the list.
        let defaults: Vec<_> =
            rows.defaults.extract_if(.., |it| it.library.pool == number).collect();
        let contexts = rows.contexts();
        drop(rows);
        let left = contexts.iter().filter(|context| !context.drop_pool(number)).count();
        quietly(|| drop((defaults, contexts)));
        left == 0
    }
}

impl<N: Native> Drop for OwnPool<N> {
    fn drop(&mut self) {
        if self.number != 0 {
            self.end();
        }
    }
}
