//! Configurations for every context of a table.

use super::Table;
use crate::contain::quietly;
use crate::context::DefaultConfig;
use crate::error::Outcome;
use crate::number::fresh_number;
use crate::{Backend, Config, Error, Native};
use std::sync::Arc;

impl<N: Native> Table<N> {
    /// Sets the configuration of library `B` in every context that is opened from now on, and in
    /// each open one where `B` has had no handle yet.
    ///
    /// What is set for one context comes first: its policy after [`configure`](crate::Context::configure),
    /// and everything after [`configure_with`](crate::Context::configure_with).
    ///
    /// # Errors
    /// [`Error::InvalidPolicy`], [`Error::ShutDown`], [`Error::Forked`].
    pub fn set_default<B: Backend<Native = N>>(&self, config: Config<B>) -> Outcome<(), N> {
        let mut default = DefaultConfig::new(config)?;
        let mut rows = self.lock_for_defaults()?;
        if rows.shut {
            drop(rows);
            self.sleep_if_exiting();
            return Err(Error::ShutDown);
        }
        default.version = fresh_number();
        let default = Arc::new(default);
        let old: Vec<_> =
            rows.defaults.extract_if(.., |old| old.library == default.library).collect();
        rows.defaults.push(Arc::clone(&default));
        let contexts = rows.contexts();
        drop(rows);
        contexts.iter().for_each(|context| context.apply_default(&default));
        quietly(|| drop((old, default)));
        Ok(())
    }
}
