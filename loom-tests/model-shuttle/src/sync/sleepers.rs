//! What the core calls around each wait of a lease.

use super::control::{self, Event, emit};
use super::{Condvar, sleep_check};

struct Wait;

impl Drop for Wait {
    fn drop(&mut self) {
        emit(Event::GoesOn);
    }
}

/// Also reports the wait, since one whose time has passed already reaches no primitive.
#[must_use]
pub(crate) fn watch<T: 'static, F: Fn(&T) -> bool + 'static>(
    wake: &Condvar,
    data: &T,
    could_go_on: F,
) -> impl Sized + use<T, F> {
    emit(Event::MayWait { lock: control::held_lock().expect("a lease waits under a lock"), data });
    (sleep_check::watch(wake, data, could_go_on), Wait)
}
