//! What a slot's holder is doing, which the exit gate needs to know.
//!
//! A holder that is about to use the vendor's library says so here, and then reads the context's
//! `abandoned` flag. The gate sets that flag, and then reads this. Each puts a fence between its write
//! and its read, so at least one sees the other: the holder is refused, or the gate waits for it.

use crate::sync::{AtomicBool, fence};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// What a slot's holder may be doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    /// It has a lease, and will ask before it uses the handle.
    Resting,
    /// It has been given the bare handle, and may be using it at any time.
    Exposed,
    /// It is in a call that the core can see the end of.
    Calling,
}

/// Written only by the slot's holder.
pub(crate) struct ActivityFlags {
    /// Also set whenever the slot has no lease. So the vendor calls with which a lease begins are
    /// covered from the moment that the slot is taken, and a warm lease needs no fence.
    calling: AtomicBool,
    exposed: AtomicBool,
}

impl ActivityFlags {
    pub(crate) fn new() -> Self {
        let calling = AtomicBool::new(true);
        let exposed = AtomicBool::new(false);
        Self { calling, exposed }
    }

    /// A handle that is `exposed` from the start needs no fence: the gate never sees it resting.
    #[inline]
    pub(crate) fn lease_begins(&self, exposed: bool) {
        // Relaxed: the next store publishes it.
        self.exposed.store(exposed, Relaxed);
        self.stop_calling();
    }

    #[inline]
    pub(crate) fn lease_ends(&self) {
        // Relaxed: giving the slot back publishes it.
        self.calling.store(true, Relaxed);
    }

    #[inline]
    fn stop_calling(&self) {
        // Release: once the gate reads this, the call comes before the vendor's exit handlers.
        self.calling.store(false, Release);
    }

    /// Marks the handle as exposed until its lease ends. The caller must then check `abandoned`.
    #[inline]
    pub(crate) fn expose(&self) {
        // Relaxed: the fence orders it.
        self.exposed.store(true, Relaxed);
        // SeqCst: pairs with the fence in `read`.
        fence(SeqCst);
    }

    /// Marks a call until the result is dropped. The caller must then check `abandoned`.
    #[inline]
    pub(crate) fn begin_call(&self) -> Option<Call<'_>> {
        // Relaxed: this thread wrote it last.
        if self.calling.load(Relaxed) {
            // An outer call of the same lease covers this one.
            return None;
        }
        // Relaxed: the fence orders it.
        self.calling.store(true, Relaxed);
        // SeqCst: pairs with the fence in `read`.
        fence(SeqCst);
        Some(Call(self))
    }

    /// For the gate, once it has set `abandoned`, frozen the slot and found it held.
    pub(crate) fn read(&self) -> Activity {
        // SeqCst: pairs with the holder's fence. It also follows the gate's read of the state word,
        // and so hides the values that earlier leases left here.
        fence(SeqCst);
        // Acquire: pairs with `stop_calling`.
        if self.calling.load(Acquire) {
            Activity::Calling
        // Relaxed: a stale `false` means that the holder will see `abandoned`.
        } else if self.exposed.load(Relaxed) {
            Activity::Exposed
        } else {
            Activity::Resting
        }
    }
}

/// A call in progress.
pub(crate) struct Call<'a>(&'a ActivityFlags);

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.stop_calling();
    }
}
