//! Every handle that exists, as the platform and the callers have seen it.

use crate::dice::me;
use crate::world::world;
use std::cell::RefCell;
use std::collections::BTreeMap;

/// The handles that can stand in for each other, unless their library is `per_thread`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Home {
    pub context: usize,
    /// The number of an `OwnPool`, or else zero.
    pub pool: u64,
    pub library: usize,
    pub key: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Idle,
    Leased,
    /// It is leased, perhaps as its thread's own, and then counts towards no cap.
    LeasedPerThread,
    Ending,
}

#[derive(Clone, Copy)]
pub struct Listing {
    pub home: Home,
    /// Whether it was made for an owned lease.
    pub is_for_owned: bool,
    pub stage: Stage,
}

/// What a call for a lease or a warm-up asks for, that a create is not told.
#[derive(Clone, Copy)]
pub struct Asked {
    pub pool: u64,
    pub is_owned: bool,
}

#[derive(Default)]
pub struct Census {
    handles: RefCell<BTreeMap<usize, Listing>>,
    /// By thread, the innermost last.
    calls: RefCell<BTreeMap<usize, Vec<Asked>>>,
}

impl Census {
    /// Runs a call that may create.
    pub fn asking<R>(&self, asked: Asked, call: impl FnOnce() -> R) -> R {
        self.calls.borrow_mut().entry(me()).or_default().push(asked);
        let answer = call();
        self.calls.borrow_mut().entry(me()).or_default().pop();
        answer
    }

    /// What the call that is creating asked for.
    pub fn asked(&self) -> Asked {
        let latest = self.calls.borrow().get(&me()).and_then(|calls| calls.last().copied());
        latest.unwrap_or(Asked { pool: 0, is_owned: false })
    }

    /// Returns the new handle's number.
    pub fn add(&self, home: Home, is_for_owned: bool) -> usize {
        let number = world().tick();
        self.handles
            .borrow_mut()
            .insert(number, Listing { home, is_for_owned, stage: Stage::Idle });
        number
    }

    /// Notes that an idle handle's lease or end begins.
    pub fn take(&self, number: usize, stage: Stage) -> Home {
        let mut handles = self.handles.borrow_mut();
        let handle = handles.get_mut(&number).expect("broke Once: a handle was used after its end");
        assert!(
            handle.stage == Stage::Idle,
            "broke Exclusive: a handle in use was leased or ended"
        );
        handle.stage = stage;
        handle.home
    }

    pub fn give_back(&self, number: usize) {
        self.handles.borrow_mut().entry(number).and_modify(|it| it.stage = Stage::Idle);
    }

    pub fn remove(&self, number: usize) {
        self.handles.borrow_mut().remove(&number);
    }

    /// The numbers of the handles that `suits` accepts.
    pub fn find(&self, suits: impl Fn(&Listing) -> bool) -> Vec<usize> {
        self.handles.borrow().iter().filter(|(_, it)| suits(it)).map(|(&it, _)| it).collect()
    }

    pub fn count(&self, suits: impl Fn(&Listing) -> bool) -> usize {
        self.handles.borrow().values().filter(|it| suits(it)).count()
    }
}
