//! A slot's state word: who holds the slot, and whether it is frozen.
//!
//! [`internals`](crate::internals) has the table of states. A thread gains the slot only by a
//! compare-and-swap, and only its holder may let go of it, so there is never more than one holder.
//! Every write is a read-modify-write, so a `Release` by one holder reaches the `Acquire` of the next
//! through any number of relaxed steps in between.

use crate::sync::AtomicU64;
use crate::thread::ThreadId;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const IDLE: u64 = 0;
const FROZEN: u64 = 1;
const ENDED: u64 = u64::MAX;

/// What a state word said when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum SlotState {
    Idle,
    Held(ThreadId),
    Ended,
}

impl SlotState {
    pub(crate) fn holder(self) -> Option<ThreadId> {
        if let Self::Held(thread) = self { Some(thread) } else { None }
    }

    fn decode(bits: u64) -> Self {
        match bits {
            ENDED => Self::Ended,
            _ if bits & !FROZEN == IDLE => Self::Idle,
            _ => Self::Held(ThreadId::from_bits(bits & !FROZEN)),
        }
    }
}

/// How the next change to a state word may be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// A thread may take the slot, or give it back, without the context's lock.
    LockFree,
    /// Both of those fail, which sends the thread to the lock.
    Frozen,
}

impl Access {
    fn bits(self) -> u64 {
        if self == Self::Frozen { FROZEN } else { 0 }
    }
}

pub(super) struct StateWord(AtomicU64);

impl StateWord {
    /// The word of a new slot, held by the calling thread, which will create its handle. It is
    /// frozen, so that the pool sees its first lease end.
    pub(super) fn new() -> Self {
        let thread = ThreadId::current();
        Self(AtomicU64::new(thread.bits() | FROZEN))
    }

    /// Makes the calling thread the holder, if the word is idle and not frozen.
    #[inline]
    #[must_use]
    pub(super) fn try_take(&self) -> bool {
        let thread = ThreadId::current();
        // Acquire: sees the handle as its last holder left it.
        // Relaxed: a failure touches nothing.
        self.0.compare_exchange(IDLE, thread.bits(), Acquire, Relaxed).is_ok()
    }

    /// Makes the word idle, unless it is frozen. On `false`, the caller still holds it.
    ///
    /// # Safety
    /// The calling thread is the holder.
    #[inline]
    #[must_use]
    pub(super) unsafe fn try_give_back(&self) -> bool {
        let holder = ThreadId::current_or_nobody();
        // Release: publishes the handle to its next holder.
        // Relaxed: a failure goes on to take the lock.
        let old = self.0.compare_exchange(holder.bits(), IDLE, Release, Relaxed);
        debug_assert!(old.is_ok() || old == Err(holder.bits() | FROZEN), "{NOT_HOLDER}");
        old.is_ok()
    }

    /// Stops lock-free changes. Under the lock, the answer is true until the lock is dropped.
    pub(super) fn freeze(&self) -> SlotState {
        // Relaxed: the answer gives no access to the handle.
        SlotState::decode(self.0.fetch_or(FROZEN, Relaxed))
    }

    /// Makes the calling thread the holder of a word that `freeze` has just found idle.
    pub(super) fn take_frozen(&self, access: Access) {
        self.replace_frozen_idle(ThreadId::current().bits() | access.bits());
    }

    /// Ends a word that `freeze` has just found idle. The caller is its last holder.
    pub(super) fn end_frozen(&self) {
        self.replace_frozen_idle(ENDED);
    }

    fn replace_frozen_idle(&self, new: u64) {
        // Acquire: sees the handle as its last holder left it.
        // Relaxed: a failure touches nothing.
        let old = self.0.compare_exchange(IDLE | FROZEN, new, Acquire, Relaxed);
        // Checked in release builds too, because the caller goes on to use the handle.
        assert!(old.is_ok(), "broke Exclusive: a slot was taken that was not idle and frozen");
    }

    /// Makes the word idle, frozen or not. Call it under the lock.
    ///
    /// # Safety
    /// The calling thread is the holder.
    pub(super) unsafe fn give_back(&self, access: Access) {
        // Release: publishes the handle to a `try_take`, which takes no lock.
        let old = self.0.swap(IDLE | access.bits(), Release);
        debug_assert!(
            SlotState::decode(old) == SlotState::Held(ThreadId::current()),
            "{NOT_HOLDER}"
        );
    }

    /// Names another holder, and freezes the word. Call it under the lock.
    ///
    /// # Safety
    /// The word is held, and the caller has the one value that stands for that.
    pub(super) unsafe fn pass(&self, holder: ThreadId) {
        // Relaxed: whatever brought the caller that value has also published the handle.
        self.0.swap(holder.bits() | FROZEN, Relaxed);
    }

    /// Ends the word for good. Call it under the lock.
    ///
    /// # Safety
    /// The calling thread is the holder.
    pub(super) unsafe fn end_held(&self) {
        // Relaxed: nobody touches the handle after the caller.
        let old = self.0.swap(ENDED, Relaxed);
        debug_assert!(
            SlotState::decode(old) == SlotState::Held(ThreadId::current()),
            "{NOT_HOLDER}"
        );
    }

    /// Reads the word without freezing it, so only `Ended` is sure to last.
    pub(super) fn peek(&self) -> SlotState {
        // Relaxed: the answer gives no access to the handle.
        SlotState::decode(self.0.load(Relaxed))
    }
}

const NOT_HOLDER: &str = "broke Exclusive: a thread let go of a slot that it did not hold";
