//! A lease of a bare handle, on a raw stream whose context the caller does not name.

use super::Description;
use super::backend::Foreign;
use super::contexts;
use super::visit::Visit;
use crate::cuda::process::{TABLE, or_sleep, with_driver};
use crate::{Error, Result};
use cudarc::driver::sys::CUstream;
use leasehold_model::Error::Vendor;
use leasehold_model::Request;
use std::cell::Cell;
use std::ffi::c_void;
use std::fmt;
use std::time::Duration;

/// Enough that a thread's streams in different contexts seldom share an entry. It is prime, because
/// their addresses are aligned.
const GUESSES: usize = 31;

thread_local! {
    /// The address of the context that each stream had last time, by the stream's address.
    static LAST_CONTEXT: [Cell<usize>; GUESSES] = const { [const { Cell::new(0) }; GUESSES] };
}

/// The exclusive use of a handle, with its context current and the thread in relaxed capture mode.
/// Dropping it gives the handle back, but only [`leave`](Self::leave) restores those two.
pub struct Lease {
    core: leasehold_model::Lease<Foreign>,
    visit: Visit,
}

impl Lease {
    /// Leases a handle that is bound to `stream`. With `keeps_settings`, the handle's next lease has no
    /// settings to restore.
    ///
    /// # Errors
    /// Those of [`Request::lease`](crate::cuda::Request), and of finding the context.
    ///
    /// # Safety
    /// `stream` is built in, or outlives the lease. Its context stays alive until it is closed.
    #[inline(always)]
    pub unsafe fn acquire(
        library: &Description,
        stream: CUstream,
        timeout: Duration,
        keeps_settings: bool,
    ) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let visit = unsafe { Visit::new(stream) };
        let entry = stream.addr() % GUESSES;
        let guess = LAST_CONTEXT.with(|contexts| contexts[entry].get());
        let leased = Request::<Foreign>::new(library, &visit).timeout(timeout).lease_located(
            &TABLE,
            guess,
            || visit.locate().map(<*mut _>::addr),
            // SAFETY: the caller vouches for the stream's context.
            || unsafe { contexts::open(visit.context()) }.map(|it| it.0).map_err(Vendor),
        );
        if visit.context().addr() != guess {
            LAST_CONTEXT.with(|contexts| contexts[entry].set(visit.context().addr()));
        }
        let core = leased.map_err(Error::from_core).inspect_err(|_| leave_if_legal(&visit))?;
        if !keeps_settings {
            core.mark_dirty();
        }
        Ok(Self { core, visit })
    }

    /// The vendor's handle.
    #[inline]
    #[must_use]
    pub fn handle(&self) -> *mut c_void {
        self.core.handle().vendor.raw
    }

    /// Restores the thread's context and capture mode, just before the lease is dropped. `later` is the
    /// oldest of this thread's leases that are newer than this one.
    #[inline]
    pub fn leave(&self, later: Option<&Self>) {
        match later {
            Some(later) => self.visit.leave_to(&later.visit),
            None if TABLE.is_forked() => {}
            // The handle is given back afterwards, so the exit gate waits for these driver calls.
            None => self.visit.leave(),
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

/// Ends a visit that has no lease, unless the process is exiting or is a forked child.
#[cold]
fn leave_if_legal(visit: &Visit) {
    if !TABLE.is_forked() && !TABLE.is_exiting() {
        visit.leave();
    }
}

/// Gives `stream` handles until it has `count` of them.
///
/// # Errors
/// Those of [`Context::warm_up`](crate::cuda::Context::warm_up), and of finding the context.
///
/// # Safety
/// As for [`Lease::acquire`].
pub unsafe fn warm_up(library: &Description, stream: CUstream, count: usize) -> Result<()> {
    // SAFETY: the caller vouches for the stream and its context.
    let (visit, open) = unsafe { (Visit::new(stream), |context| contexts::open(context)) };
    let outcome = or_sleep(with_driver(|| visit.locate()).and_then(open)).and_then(|context| {
        context.0.warm_up::<Foreign>(library, &visit, count).map_err(Error::from_core)
    });
    leave_if_legal(&visit);
    outcome
}
