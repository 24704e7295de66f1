//! A lease whose context can only be found by a vendor call.
//!
//! The exit gate must see that call (rule 3 of [`internals`](crate::internals)), and `admit` would cost
//! every lease the table's lock twice. So a warm lease first takes the slot that it would get if the
//! context were where the caller guesses, and makes the call while it holds that slot.

use super::Table;
use crate::contain::contain;
use crate::context;
use crate::deadline::Patience;
use crate::error::Outcome;
use crate::thread::{Busy, Scope};
use crate::{Backend, Context, Error, Lease, Native};
use std::sync::Arc;

impl<N: Native> Table<N> {
    #[inline(always)]
    pub(crate) fn lease_located<B: Backend<Native = N>>(
        &self,
        guess: usize,
        (key, stream, patience): (&B::Key, &B::Stream, Patience),
        locate: impl FnOnce() -> Result<usize, N::Error>,
        open: impl FnOnce() -> Outcome<Context<N>, N>,
    ) -> Outcome<Lease<B>, N> {
        self.forked.check()?;
        let scope = Scope::Table(Arc::as_ptr(&self.shared).addr());
        let Some(held) = context::take_cached::<B>(scope, guess, key, stream) else {
            let address = self.admit(|| locate().map_err(Error::Vendor));
            return self.lease_found(address, (key, stream, patience), open);
        };
        let busy = Busy::new();
        let address = contain(locate);
        drop(busy);
        if !matches!(address, Ok(address) if address == guess) {
            drop(held);
            return self.lease_found(address, (key, stream, patience), open);
        }
        match context::ready(held, stream, patience) {
            Ok(ready) => Ok(Lease::new(ready)),
            Err(Error::Closed) => self.lease_cold(key, stream, patience, open),
            Err(error) => Err(error),
        }
    }

    #[cold]
    #[inline(never)]
    fn lease_found<B: Backend<Native = N>>(
        &self,
        address: Outcome<usize, N>,
        (key, stream, patience): (&B::Key, &B::Stream, Patience),
        open: impl FnOnce() -> Outcome<Context<N>, N>,
    ) -> Outcome<Lease<B>, N> {
        let address = address.inspect_err(|_| self.sleep_until(patience.deadline()))?;
        self.lease_with(address, key, stream, patience, open)
    }
}
