//! The threads that wait for a handle of one pool. All of it runs under the context's lock.

use crate::sync::Condvar;
use std::collections::VecDeque;
use std::sync::Arc;

/// A waiter's place in a queue. It sleeps on the condition variable, which is its alone.
pub(super) type Ticket = Arc<Condvar>;

/// Oldest first. Only the first waiter looks for a handle, so only it is ever woken to.
#[derive(Default)]
pub(crate) struct Queue(pub(crate) VecDeque<Ticket>);

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether nobody is ahead of the holder of `ticket`, or of a newcomer without one.
    pub(super) fn is_turn_of(&self, ticket: Option<&Ticket>) -> bool {
        self.0.front().map(Arc::as_ptr) == ticket.map(Arc::as_ptr)
    }

    pub(super) fn join(&mut self) -> Ticket {
        let ticket = Arc::new(Condvar::new());
        self.0.push_back(Arc::clone(&ticket));
        ticket
    }

    /// For a lease that had its turn, and spent it on a create that came to nothing.
    pub(super) fn rejoin_first(&mut self) -> Ticket {
        let ticket = Arc::new(Condvar::new());
        self.0.push_front(Arc::clone(&ticket));
        ticket
    }

    /// Removes a waiter from any place. If it was first, the next one is woken to look for itself.
    pub(super) fn leave(&mut self, ticket: &Ticket) {
        let place = self.0.iter().position(|other| Arc::ptr_eq(other, ticket));
        place.and_then(|place| self.0.remove(place));
        if place == Some(0) {
            self.wake_first();
        }
    }

    pub(super) fn wake_first(&self) {
        if let Some(first) = self.0.front() {
            first.notify_all();
        }
    }

    /// Empties the queue. Each waiter wakes, and finds the context closed.
    pub(super) fn wake_all(&mut self) {
        self.0.drain(..).for_each(|waiter| waiter.notify_all());
    }
}
