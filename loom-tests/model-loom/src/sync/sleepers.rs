//! Checks at each unlock that no thread sleeps although it could go on. Shuttle's build shares this file.
//!
//! A missed wake-up is a deadlock only if nothing else wakes the sleeper. Often a timeout or the next
//! release does, and the bug is then a delay that no other check sees.

use super::Condvar;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::{Rc, Weak};

/// A thread that waits on a condition variable. It counts as asleep until that is notified, or this
/// is dropped.
pub(crate) struct Sleeper {
    wake: *const Condvar,
    /// What its mutex guards. It is only compared.
    data: *const dyn Any,
    could_go_on: Box<Condition>,
}

type Condition = dyn Fn(&dyn Any) -> bool;

thread_local! {
    // std's: one OS thread runs all the threads of a model.
    static ASLEEP: RefCell<Vec<Weak<Sleeper>>> = const { RefCell::new(Vec::new()) };
    static CHECKING: Cell<bool> = const { Cell::new(false) };
}

/// Call this just before a wait on `wake`, with the data that the mutex guards.
#[must_use]
pub(crate) fn watch<T: 'static>(
    wake: &Condvar,
    data: &T,
    could_go_on: impl Fn(&T) -> bool + 'static,
) -> Rc<Sleeper> {
    let could_go_on = Box::new(move |data: &dyn Any| {
        could_go_on(data.downcast_ref().expect("one address has one type"))
    });
    let sleeper = Rc::new(Sleeper { wake, data: ptr::from_ref(data), could_go_on });
    ASLEEP.with_borrow_mut(|asleep| asleep.push(Rc::downgrade(&sleeper)));
    sleeper
}

pub(super) fn notified(wake: &Condvar) {
    let sleeps_on = |it: &Weak<Sleeper>| it.upgrade().is_some_and(|it| !ptr::eq(it.wake, wake));
    ASLEEP.with_borrow_mut(|asleep| asleep.retain(sleeps_on));
}

/// Call this as a thread lets go of the mutex that guards `data`.
pub(super) fn check(data: &dyn Any) {
    CHECKING.set(true);
    let missed = ASLEEP.with_borrow(|asleep| {
        let mut asleep = asleep.iter().filter_map(Weak::upgrade);
        asleep.any(|it| ptr::addr_eq(it.data, data) && (it.could_go_on)(data))
    });
    CHECKING.set(false);
    assert!(!missed, "broke Progress: a waiter sleeps although it could go on");
}

/// While this is true, a load must give an atomic's latest value, and must not switch threads.
pub(super) fn is_checking() -> bool {
    CHECKING.get()
}
