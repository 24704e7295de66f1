//! A lease whose context can only be found by a vendor call.
//!
//! The exit gate must see that call (rule 3 of [`internals`](crate::internals)), and `admit` would cost
//! every lease the table's lock twice. So a warm lease first takes the slot that it would get if the
//! context were where the caller guesses, and makes the call while it holds that slot.

use super::Table;
use crate::contain::contain;
use crate::context;
use crate::error::Outcome;
use crate::thread::{Busy, Scope};
use crate::want::Want;
use crate::{Backend, Context, Error, Lease, Native};
use std::sync::Arc;

impl<N: Native> Table<N> {
    #[inline(always)]
    pub(crate) fn lease_located<B: Backend<Native = N>>(
        &self,
        guess: usize,
        want: Want<B>,
        locate: impl FnOnce() -> Result<usize, N::Error>,
        open: impl FnOnce() -> Outcome<Context<N>, N>,
    ) -> Outcome<Lease<B>, N> {
        self.forked.check()?;
        let scope = Scope::Table(Arc::as_ptr(&self.shared).addr());
        let Some(held) = context::take_cached::<B>(scope, guess, want) else {
            let address = self.admit(|| locate().map_err(Error::Vendor));
            return self.lease_found(address, want, open);
        };
        let busy = Busy::new();
        let address = contain(locate);
        drop(busy);
        if !matches!(address, Ok(address) if address == guess) {
            drop(held);
            return self.lease_found(address, want, open);
        }
        match context::ready(held, want.stream, want.patience) {
            Ok(ready) => Ok(Lease::new(ready)),
            Err(Error::Closed) => self.lease_cold(want, open),
            Err(error) => Err(error),
        }
    }

    #[cold]
    #[inline(never)]
    fn lease_found<B: Backend<Native = N>>(
        &self,
        address: Outcome<usize, N>,
        want: Want<B>,
        open: impl FnOnce() -> Outcome<Context<N>, N>,
    ) -> Outcome<Lease<B>, N> {
        let address = address.inspect_err(|_| self.sleep_until(want.patience.deadline()))?;
        self.lease_with(address, want, open)
    }
}
