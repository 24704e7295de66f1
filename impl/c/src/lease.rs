//! A lease of a bare handle, on a raw stream whose context the caller does not name.

use crate::description::Description;
use crate::kind::{Backend, Described};
use crate::lookup;
use crate::visit::{Visit, if_legal};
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

/// What the flags and the timeout of `leasehold_acquire_within` ask for.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) timeout: Option<Duration>,
    /// The handle's next lease has no settings to restore.
    pub(crate) keeps_settings: bool,
    pub(crate) is_owned: bool,
}

/// The exclusive use of a handle, with its context current and the thread in relaxed capture mode.
/// Dropping it gives the handle back, but only leaving its visit restores those two.
pub(crate) struct Lease {
    pub(crate) core: lease::Lease<Described>,
    pub(crate) visit: Visit,
}

impl Lease {
    /// Leases a handle that is bound to `stream`.
    ///
    /// # Safety
    /// `stream` is built in, or lives until the lease has ended or left it. Its context stays alive until it
    /// is closed.
    #[inline(always)]
    pub(crate) unsafe fn acquire(
        library: &Description,
        stream: RawStream,
        Options { timeout, keeps_settings, is_owned }: Options,
    ) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let visit = unsafe { Visit::new(stream) };
        let entry = stream.addr() % GUESSES;
        let guess = LAST_CONTEXT.with(|contexts| contexts[entry].get());
        let request = || {
            let request = Request::<Backend>::new(library, &visit).pool(library.pool());
            let request = if is_owned { request.owned() } else { request };
            if let Some(it) = timeout { request.timeout(it) } else { request }.lease_located(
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
        let core = leased.inspect_err(|_| {
            if_legal(|| if is_owned { visit.leave_no_trace() } else { visit.leave() })
        })?;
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
}

/// Gives `stream` handles until it has `count` of them.
///
/// # Safety
/// As for [`Lease::acquire`].
pub(crate) unsafe fn warm_up(library: &Description, stream: RawStream, count: usize) -> Result<()> {
    // SAFETY: the caller vouches for the stream and its context.
    let (visit, open) = unsafe { (Visit::new(stream), |context| lookup::open(context)) };
    let request = Request::<Backend>::new(library, &visit).pool(library.pool());
    let outcome = or_sleep(with_driver(|| visit.locate()).and_then(open))
        .and_then(|context| request.warm_up(&context, count).map_err(from_core));
    if_legal(|| visit.leave());
    outcome
}
