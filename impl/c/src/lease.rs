//! A lease of a bare handle, on a raw stream whose context the caller does not name.

use crate::description::Description;
use crate::kind::{Backend, Described};
use crate::lookup;
use crate::visit::Visit;
use leasehold::Result;
use leasehold::raw::contexts::{TABLE, from_core, or_sleep, with_driver};
use leasehold::raw::driver::RawStream;
use leasehold::raw::lease;
use leasehold_model::Error::Vendor;
use leasehold_model::Request;
use std::cell::Cell;
use std::ffi::c_void;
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
pub(crate) struct Lease {
    core: lease::Lease<Described>,
    visit: Visit,
}

impl Lease {
    /// Leases a handle that is bound to `stream`. With `keeps_settings`, the handle's next lease has no
    /// settings to restore.
    ///
    /// # Safety
    /// `stream` is built in, or outlives the lease. Its context stays alive until it is closed.
    #[inline(always)]
    pub(crate) unsafe fn acquire(
        library: &Description,
        stream: RawStream,
        timeout: Duration,
        keeps_settings: bool,
    ) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let visit = unsafe { Visit::new(stream) };
        let entry = stream.addr() % GUESSES;
        let guess = LAST_CONTEXT.with(|contexts| contexts[entry].get());
        let request = || {
            Request::<Backend>::new(library, &visit).timeout(timeout).lease_located(
                &TABLE,
                guess,
                || visit.locate().map(<*mut _>::addr),
                // SAFETY: the caller vouches for the stream's context.
                || unsafe { lookup::open(visit.context()) }.map_err(Vendor),
            )
        };
        // SAFETY: the request is for this visit, whose stream outlives the lease.
        let leased = unsafe { lease::Lease::new(&visit, request) };
        if visit.context().addr() != guess {
            LAST_CONTEXT.with(|contexts| contexts[entry].set(visit.context().addr()));
        }
        let core = leased.inspect_err(|_| leave_if_legal(&visit))?;
        if !keeps_settings {
            core.0.mark_dirty();
        }
        Ok(Self { core, visit })
    }

    /// The vendor's handle.
    #[inline]
    pub(crate) fn handle(&self) -> *mut c_void {
        self.core.0.handle().vendor.raw
    }

    /// Restores the thread's context and capture mode, just before the lease is dropped. `later` are this
    /// thread's leases that are newer than this one, oldest first.
    #[inline]
    pub(crate) fn leave<'a>(
        &self,
        later: impl DoubleEndedIterator<Item = &'a Self> + ExactSizeIterator + Clone,
    ) {
        self.core.finish();
        // The handle is given back afterwards, so the exit gate waits for these driver calls.
        match later.len() {
            _ if TABLE.is_forked() => {}
            0 => self.visit.leave(),
            _ => self.visit.leave_to(later.map(|lease| &lease.visit)),
        }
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
/// # Safety
/// As for [`Lease::acquire`].
pub(crate) unsafe fn warm_up(library: &Description, stream: RawStream, count: usize) -> Result<()> {
    // SAFETY: the caller vouches for the stream and its context.
    let (visit, open) = unsafe { (Visit::new(stream), |context| lookup::open(context)) };
    let outcome = or_sleep(with_driver(|| visit.locate()).and_then(open))
        .and_then(|context| context.warm_up::<Backend>(library, &visit, count).map_err(from_core));
    leave_if_legal(&visit);
    outcome
}
