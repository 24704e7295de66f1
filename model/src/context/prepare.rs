//! Readies the calling thread and a handle that it holds (guarantee Clean).

use crate::contain::contain;
use crate::deadline::Patience;
use crate::error::Outcome;
use crate::slot::Held;
use crate::thread::{self, Busy};
use crate::{Backend, Prepare, Stream};

/// The last step of every lease. The thread counts as busy from here on.
#[inline(always)]
pub(crate) fn ready<B: Backend>(
    mut held: Held<B>,
    stream: &B::Stream,
    patience: Patience,
) -> Outcome<(Held<B>, Busy), B::Native> {
    if held.context().may_pause() {
        held = pause(held, patience)?;
    }
    let busy = Busy::new();
    held.count_lease();
    held.context().enter()?;
    let needs = held.needs();
    if needs.rebind {
        held = prepare(held, stream, needs)?;
    }
    Ok((held, busy))
}

#[cold]
#[inline(never)]
fn pause<B: Backend>(held: Held<B>, patience: Patience) -> Outcome<Held<B>, B::Native> {
    // A busy thread may be the one that is creating. It will pause at its next outermost lease.
    if patience != Patience::NONE && !thread::is_busy() {
        held.context().pause(patience)?;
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
            let Some(setup) = setup.filter(|_| needs.reset) else { return Ok(()) };
            setup.run(handle)?;
            // Whatever a binding undoes, such as a cuBLAS workspace, must not reach the first lease either.
            B::prepare(native, handle, stream, Prepare { rebind: true, reset: false })
        })
    });
    prepared.inspect_err(|error| held.context().record(held.pool(), error))?;
    held.mark_prepared(stream.id());
    Ok(held)
}
