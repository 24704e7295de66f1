//! A slot's state word: who holds the handle, and whether the context's lock governs it.
//!
//! Three rules make up the protocol. Safety comments cite them.
//!
//! - **Holder.** Only the thread that the word names may touch the slot's handle and notes. The
//!   thread that ends a word is its last holder.
//! - **Frozen.** A frozen word changes only under the context's lock. An unfrozen one changes
//!   without it in two ways: [`StateWord::try_take`] and [`StateWord::try_give_back`].
//! - **Listed.** Until its word ends, a slot is in its pool's list, which keeps it allocated.
//!
//! Every write is a read-modify-write, so a release by the last holder reaches the next one
//! through any number of relaxed steps in between.

use crate::sync::AtomicU64;
use crate::thread::ThreadId;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const IDLE: u64 = 0;
const FROZEN: u64 = 1;
const ENDED: u64 = u64::MAX;

/// What a word said when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum SlotState {
    Idle,
    Held(ThreadId),
    Ended,
}

impl SlotState {
    fn decode(bits: u64) -> Self {
        match bits {
            ENDED => Self::Ended,
            _ if bits & !FROZEN == IDLE => Self::Idle,
            _ => Self::Held(ThreadId::from_bits(bits & !FROZEN)),
        }
    }
}

pub(crate) struct StateWord(AtomicU64);

impl StateWord {
    /// The word of a new slot, held by the thread that will create its handle.
    pub(crate) fn held_by(thread: ThreadId, frozen: bool) -> Self {
        Self(AtomicU64::new(thread.bits() | u64::from(frozen)))
    }

    /// A warm lease. On `true` the caller is the holder.
    #[inline]
    #[must_use]
    pub(crate) fn try_take(&self, thread: ThreadId) -> bool {
        // Acquire: sees the handle as `try_give_back` or `give_back` left it.
        // Relaxed: a failure touches nothing.
        self.0.compare_exchange(IDLE, thread.bits(), Acquire, Relaxed).is_ok()
    }

    /// A warm release. On `false` the word is frozen, and the caller is still the holder.
    #[inline]
    #[must_use]
    pub(crate) fn try_give_back(&self, thread: ThreadId) -> bool {
        // Release: publishes the handle to `try_take` and `freeze`.
        // Relaxed: a failure goes on to take the lock.
        self.0.compare_exchange(thread.bits(), IDLE, Release, Relaxed).is_ok()
    }

    /// Under the lock: stops lock-free changes, so the answer holds until the lock is dropped.
    pub(crate) fn freeze(&self) -> SlotState {
        // Acquire: an idle handle may be taken or ended next; pairs with `try_give_back`.
        SlotState::decode(self.0.fetch_or(FROZEN, Acquire))
    }

    /// Under the lock: makes `thread` the holder of a word that `freeze` just found idle.
    pub(crate) fn take(&self, thread: ThreadId, frozen: bool) {
        // Relaxed: `freeze` has acquired the handle, and there is nothing to publish.
        self.0.swap(thread.bits() | u64::from(frozen), Relaxed);
    }

    /// Under the lock, by the holder: makes the word idle.
    pub(crate) fn give_back(&self, frozen: bool) {
        // Release: publishes the handle to `try_take`, which takes no lock.
        self.0.swap(IDLE | u64::from(frozen), Release);
    }

    /// Under the lock, by the holder or after `freeze` found it idle: ends the word for good.
    pub(crate) fn end(&self) {
        // Relaxed: nobody touches the handle after the caller.
        self.0.swap(ENDED, Relaxed);
    }

    /// Reads the word without freezing it, so only `Ended` is sure to last.
    pub(crate) fn peek(&self) -> SlotState {
        // Relaxed: the answer gives no access to the handle.
        SlotState::decode(self.0.load(Relaxed))
    }
}
