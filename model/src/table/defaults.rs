//! Configurations for every context of a table.

use super::Table;
use crate::contain::quietly;
use crate::context::{Checked, DefaultConfig};
use crate::error::Outcome;
use crate::library_id::OF_PROCESS;
use crate::number::fresh_number;
use crate::{Backend, Config, Error, Native};
use std::sync::Arc;

impl<N: Native> Table<N> {
    /// Changes what `config` sets for library `B` in every context, now and in future. The next lease has it.
    ///
    /// What [`configure_with`](crate::Context::configure_with) has set for one context comes first there.
    ///
    /// # Errors
    /// [`Error::PolicyFixed`] for a change to or from `per_thread` once `B` has had a handle in a live context.
    /// [`Error::InvalidPolicy`], [`Error::ShutDown`], [`Error::Forked`]. Nothing is changed then.
    pub fn set_default<B: Backend<Native = N>>(&self, config: Config<B>) -> Outcome<(), N> {
        let change = config.check()?;
        if let Some(policy) = change.choices.policy {
            let contexts = self.lock_for_defaults()?.contexts();
            // A first lease may still slip in after this. Its handle is then retired, as beyond a cap.
            if contexts.iter().any(|it| it.refuses_default(change.library, policy)) {
                return Err(Error::PolicyFixed { library: change.library.name });
            }
        }
        self.publish(change, false)
    }

    /// Merges a change into the library's default, and passes that on to each open context.
    pub(super) fn publish(&self, change: Checked<N>, is_new_pool: bool) -> Outcome<(), N> {
        let (library, mut rows) = (change.library, self.lock_for_defaults()?);
        if rows.shut {
            drop(rows);
            self.sleep_if_exiting();
            return Err(Error::ShutDown);
        }
        let lives = rows.defaults.iter().any(|it| it.library.pool == library.pool);
        if !(lives || is_new_pool || library.pool == OF_PROCESS) {
            return Err(Error::Closed);
        }
        let at = rows.defaults.iter().position(|it| it.library == library);
        let old = at.map(|at| rows.defaults.remove(at));
        let choices = change.choices.over(old.as_ref().map(|old| &old.choices));
        let default = Arc::new(DefaultConfig { library, version: fresh_number(), choices });
        rows.defaults.push(Arc::clone(&default));
        let contexts = rows.contexts();
        drop(rows);
        contexts.iter().for_each(|context| context.apply_default(&default, is_new_pool));
        quietly(|| drop((old, default, change)));
        Ok(())
    }
}
