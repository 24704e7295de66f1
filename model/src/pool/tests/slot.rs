//! A slot with no handle and no atomics.

use crate::pool::{Holder, Slot};
use std::cell::Cell;
use std::rc::Rc;

pub(super) struct FakeSlot {
    pub(super) number: usize,
    pub(super) library: usize,
    /// The number of the thread that holds it.
    pub(super) holder: Cell<Option<usize>>,
    /// Whether it can only be taken and given back through its pool.
    pub(super) is_frozen: Cell<bool>,
    pub(super) stream: Cell<usize>,
    /// The leases that have begun since its pool was last told.
    pub(super) leases: Cell<u32>,
    /// The thread that the simulation is playing.
    pub(super) running: Rc<Cell<usize>>,
}

impl Slot for Rc<FakeSlot> {
    fn look(&self) -> Holder {
        self.is_frozen.set(true);
        match self.holder.get() {
            None => Holder::Nobody,
            Some(thread) if thread == self.running.get() => Holder::ThisThread,
            Some(_) => Holder::AnotherThread,
        }
    }
}
