//! A slot is the home of one handle, from before its create until its end.
//!
//! Only the thread that holds a slot may touch the handle, and holding one is a value:
//!
//! | Value | Comes from | Is consumed by |
//! |---|---|---|
//! | [`Vacant`] | a new slot | filling it, which gives a `Held`; or ending it |
//! | [`Held`] | that, or taking an idle slot | giving the slot back, or ending it |
//! | [`EndedHandle`] | ending a slot that has a handle | destroying or abandoning the handle |
//!
//! Nothing outside this folder can reach a slot's cells, so a mistake there can lose a wake-up or a
//! handle, but cannot give one handle to two threads.

mod ended;
mod held;
mod state;

pub(crate) use ended::{Disposal, Ended, EndedHandle};
pub(crate) use held::{Held, Vacant};
pub(crate) use state::{Access, SlotState};

use crate::context::{PoolId, SharedContext};
use crate::gate::{Activity, ActivityFlags};
use crate::key::SharedKey;
use crate::setup::Setup;
use crate::sync::UnsafeCell;
use crate::thread::{Binding, KeptSlot, Overflow};
use crate::{Backend, Native, Prepare, StreamId};
use crossbeam_utils::CachePadded;
use state::StateWord;
use std::any::Any;
use std::sync::Arc;

pub(crate) struct Slot<B: Backend> {
    /// Padded, so that two threads' leases write to different cache lines.
    cells: CachePadded<Cells<B>>,
    context: Arc<SharedContext<B::Native>>,
    pool: PoolId,
}

/// The state word, and the cells that belong to the thread that it names.
struct Cells<B: Backend> {
    word: StateWord,
    activity: ActivityFlags,
    readiness: UnsafeCell<Readiness>,
    /// Empty until the create has succeeded, and again once the slot has ended.
    contents: UnsafeCell<Option<Contents<B>>>,
}

// SAFETY: only the holder reaches the cells, there is one holder at a time, and what the cells
// contain is `Send`.
unsafe impl<B: Backend> Sync for Cells<B> {}

/// Which stream a handle serves, and what must be done to it before its next lease.
#[derive(Clone, Copy)]
struct Readiness {
    stream: Binding,
    /// Cleared only once a prepare has succeeded (guarantee Clean).
    needs: Prepare,
    /// Whether each lease must mark its key as used, because the library has `max_keys`.
    ranks_key: bool,
    /// How many leases have begun since its pool last asked.
    leases: u32,
}

/// All that leaves a slot when it ends. Threads' caches may keep the empty slot for much longer.
struct Contents<B: Backend> {
    handle: B::Handle,
    key: Arc<SharedKey<B::Key>>,
    /// Runs after each restore of the defaults.
    setup: Option<Arc<Setup<B::Native>>>,
    /// A slot with a handle keeps itself allocated, so that a lease needs no reference count.
    slot: Arc<Slot<B>>,
}

/// A slot of any library, as its context keeps it. Call these methods under the context's lock.
pub(crate) trait AnySlot<N: Native>: Any + Send + Sync {
    /// Stops lock-free changes, so that the answer is true until the lock is dropped.
    fn freeze(&self) -> SlotState;

    /// Reads the state without freezing it.
    fn peek(&self) -> SlotState;

    /// What the holder is doing. Only the exit gate may ask, and only of a slot that is held.
    fn activity(&self) -> Activity;

    /// Asks the slot's [`Backend::has_work`].
    fn has_work(&self, stream: StreamId, watched: Option<&(dyn Any + Send + Sync)>) -> bool;

    /// Ends a slot that `freeze` has just found idle.
    fn end_idle(&self) -> Box<dyn EndedHandle<N>>;
}

impl<B: Backend> AnySlot<B::Native> for Slot<B> {
    fn freeze(&self) -> SlotState {
        self.cells.word.freeze()
    }

    fn peek(&self) -> SlotState {
        self.cells.word.peek()
    }

    fn activity(&self) -> Activity {
        self.cells.activity.read()
    }

    fn has_work(&self, stream: StreamId, watched: Option<&(dyn Any + Send + Sync)>) -> bool {
        B::has_work(&self.context.native, stream, watched)
    }

    fn end_idle(&self) -> Box<dyn EndedHandle<B::Native>> {
        self.cells.word.end_frozen();
        // SAFETY: this thread has just ended an idle word, and so is the last holder.
        unsafe { self.take_contents() }
    }
}

impl<B: Backend> Slot<B> {
    /// # Safety
    /// The calling thread has ended the word, and has no borrow of the handle left.
    unsafe fn take_contents(&self) -> Box<dyn EndedHandle<B::Native>> {
        // SAFETY: no thread can take an ended word, so the cell is the caller's.
        let contents = self.cells.contents.with_mut(|contents| unsafe { (*contents).take() });
        Box::new(contents.expect(HAS_HANDLE))
    }
}

const HAS_HANDLE: &str = "broke Once: a slot that was filled has no handle";

impl<B: Backend> KeptSlot for Slot<B> {
    fn has_ended(&self) -> bool {
        self.peek() == SlotState::Ended
    }

    fn sweep_at_trim(&self, overflow: &Arc<Overflow>) {
        self.context.sweep_at_trim(Arc::downgrade(overflow));
    }
}
