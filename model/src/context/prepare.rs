//! Readies the calling thread and a handle that it holds (guarantee Clean).

use super::SharedContext;
use crate::contain::contain;
use crate::deadline::Patience;
use crate::error::Outcome;
use crate::slot::Held;
use crate::thread::{self, Busy};
use crate::{Backend, Error, Native, Prepare, Stream};

/// The last step of every lease. The thread counts as busy from here on.
#[inline(always)]
pub(crate) fn ready<B: Backend>(
    mut held: Held<B>,
    stream: &B::Stream,
    patience: Patience,
) -> Outcome<(Held<B>, Busy), B::Native> {
    if held.context().is_creating() {
        held = make_way(held, patience)?;
    }
    let busy = Busy::new();
    held.mark_key_used();
    held.context().enter()?;
    let needs = held.needs();
    if needs.rebind {
        held = prepare(held, stream, needs)?;
    }
    Ok((held, busy))
}

#[cold]
#[inline(never)]
fn make_way<B: Backend>(held: Held<B>, patience: Patience) -> Outcome<Held<B>, B::Native> {
    // A busy thread may be the one that is creating. It will pause at its next outermost lease.
    if patience != Patience::NONE && !thread::is_busy() {
        held.context().make_way(patience)?;
    }
    Ok(held)
}

#[cold]
#[inline(never)]
fn prepare<B: Backend>(
    mut held: Held<B>,
    stream: &B::Stream,
    needs: Prepare,
) -> Outcome<Held<B>, B::Native> {
    let prepared = held.edit(|native, handle, setup| {
        contain(|| {
            B::prepare(native, handle, stream, needs)?;
            setup.filter(|_| needs.reset).map_or(Ok(()), |setup| setup(handle))
        })
    });
    prepared.inspect_err(|error| held.context().record(held.pool(), error))?;
    held.mark_prepared(stream.id());
    Ok(held)
}

/// The caller of these holds a slot, so the native context cannot be released meanwhile.
impl<N: Native> SharedContext<N> {
    #[inline]
    pub(crate) fn enter(&self) -> Outcome<(), N> {
        contain(|| self.native.enter()).map_err(|error| self.abandon_if_dead(error))
    }

    pub(super) fn enter_cold(&self) -> Outcome<(), N> {
        contain(|| self.native.enter_cold()).map_err(|error| self.abandon_if_dead(error))
    }

    /// Returns the error to report after a failure to enter.
    #[cold]
    fn abandon_if_dead(&self, error: Error<N::Error>) -> Error<N::Error> {
        if self.keep_alive().is_some() {
            return error;
        }
        self.abandon();
        Error::Closed
    }
}
