//! Leases that their users know only by a ticket, as C code does. Any thread may end such a lease.
//!
//! Each lease waits in a *place*, whose serial is that of its ticket. Whoever swaps that serial for zero has
//! the lease, so of two threads with copies of a ticket only one does. The thread that began the lease finds the
//! place in its [`Book`], with no lock. Any other thread finds it in the [`Ledger`]. Until
//! that has returned, the lease counts as its first thread's, for a cap and for the exit gate.

use crate::number::fresh_number;
use crate::slot::Held;
use crate::sync::{AtomicU64, Mutex, UnsafeCell};
use crate::thread::{Busy, ThreadId};
use crate::{Backend, Lease};
use std::collections::BTreeMap;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Names one lease, and no other ever. A copy of it may be used on any thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// Never zero.
    pub place: u64,
    /// Never zero.
    pub serial: u64,
}

const EMPTY: u64 = 0;

struct Place<B: Backend> {
    number: u64,
    serial: AtomicU64,
    /// Only a slot's holder may drop this, so a place that is dropped leaks it.
    held: UnsafeCell<Option<ManuallyDrop<Held<B>>>>,
}

// SAFETY: one thread at a time reaches the cell, and one that takes another's lease makes itself the holder.
unsafe impl<B: Backend> Send for Place<B> {}
// SAFETY: as for `Send`.
unsafe impl<B: Backend> Sync for Place<B> {}

impl<B: Backend> Place<B> {
    /// # Safety
    /// The place is new, or the calling thread has taken its last lease. `serial` is not zero.
    #[inline(always)]
    unsafe fn fill(&self, held: Held<B>, serial: u64) -> Ticket {
        // SAFETY: no other thread reaches the cell of an empty place.
        self.held.with_mut(|cell| unsafe { *cell = Some(ManuallyDrop::new(held)) });
        // Release: publishes the cell and the handle to whichever thread takes the lease.
        self.serial.store(serial, Release);
        Ticket { place: self.number, serial }
    }

    #[inline(always)]
    fn take(&self, serial: u64) -> Option<ManuallyDrop<Held<B>>> {
        // Acquire: pairs with `fill`.
        // Relaxed: a failure touches nothing.
        (serial != EMPTY && self.serial.compare_exchange(serial, EMPTY, Acquire, Relaxed).is_ok())
            // SAFETY: this thread has emptied the place, so no other reaches its cell.
            .then(|| self.held.with_mut(|cell| unsafe { (*cell).take() }))?
    }
}

/// The places of all threads. In a forked child, call nothing that is given this: its lock may be taken.
pub struct Ledger<B: Backend>(Mutex<BTreeMap<u64, Arc<Place<B>>>>);

impl<B: Backend> Ledger<B> {
    /// An empty ledger.
    #[must_use]
    pub fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    #[cold]
    fn add_place(&self) -> Arc<Place<B>> {
        let (serial, held) = (AtomicU64::new(EMPTY), UnsafeCell::new(None));
        let place = Arc::new(Place { number: fresh_number(), serial, held });
        self.0.lock().insert(place.number, Arc::clone(&place));
        place
    }

    /// Keeps a lease from [`Request::owned`](crate::Request::owned), which belongs to no thread from now on.
    /// Its handle no longer counts towards *keep*. A close waits for it, and the exit gate does not.
    pub fn keep_owned(&self, lease: Lease<B>) -> Ticket {
        // Its owner may bind it to another stream.
        lease.mark_dirty();
        let ((held, _busy), place) = (lease.into_parts(), self.add_place());
        // SAFETY: the `Held` goes straight to a place, which is new.
        unsafe {
            held.context().pass(&held, ThreadId::OWNED);
            // Its stream may end first, so the exit gate must not ask about that while a thread ends the lease.
            held.activity().lease_begins(false);
            place.fill(held, 1)
        }
    }

    /// Makes the calling thread the holder of a lease, so that it can end it. `None` if that has ended.
    pub fn take(&self, ticket: Ticket) -> Option<Lease<B>> {
        let mut places = self.0.lock();
        let held = places.get(&ticket.place)?.take(ticket.serial)?;
        places.remove(&ticket.place);
        drop(places);
        // SAFETY: this thread has the slot's one `Held`, and uses it only once it is the holder.
        unsafe { held.context().pass(&held, ThreadId::current()) };
        Some(Lease::from_parts(ManuallyDrop::into_inner(held), Busy::new()))
    }
}

/// One thread's leases, each with a note of what it has changed on that thread. The thread counts as holding
/// a lease until it has taken that note back.
pub struct Book<B: Backend, Note> {
    /// Oldest first.
    pages: Vec<Page<B, Note>>,
    /// The places whose last lease this thread has taken.
    empty: Vec<Arc<Place<B>>>,
    last_serial: u64,
}

struct Page<B: Backend, Note> {
    place: Arc<Place<B>>,
    serial: u64,
    note: Note,
    busy: Busy,
}

impl<B: Backend, Note> Book<B, Note> {
    /// An empty book.
    #[must_use]
    pub const fn new() -> Self {
        Self { pages: Vec::new(), empty: Vec::new(), last_serial: 0 }
    }

    /// Keeps `lease` until its ticket comes back, or the thread ends.
    #[inline(always)]
    pub fn keep(&mut self, ledger: &Ledger<B>, lease: Lease<B>, note: Note) -> Ticket {
        let place = self.empty.pop().unwrap_or_else(|| ledger.add_place());
        let (serial, (held, busy)) = (self.last_serial + 1, lease.into_parts());
        self.last_serial = serial;
        // SAFETY: the place is new or was on the list of empty ones.
        let ticket = unsafe { place.fill(held, serial) };
        self.pages.push(Page { place, serial, note, busy });
        ticket
    }

    /// Takes back a lease of this thread, with its note, and the position in [`notes`](Self::notes) from which
    /// those of newer leases follow. On `None`, ask the ledger.
    #[inline(always)]
    pub fn take(&mut self, ticket: Ticket) -> Option<(Lease<B>, Note, usize)> {
        let is_its =
            |it: &Page<B, Note>| Ticket { place: it.place.number, serial: it.serial } == ticket;
        let at = self.pages.iter().rposition(is_its)?;
        let held = ManuallyDrop::into_inner(self.pages[at].place.take(ticket.serial)?);
        let Page { place, note, busy, .. } =
            if at + 1 == self.pages.len() { self.pages.pop()? } else { self.pages.remove(at) };
        self.empty.push(place);
        Some((Lease::from_parts(held, busy), note, at))
    }

    /// Takes back the note of the newest lease that has been taken from the ledger, with the same position.
    #[inline(always)]
    pub fn take_released(&mut self) -> Option<(Note, usize)> {
        // Relaxed: the place is not used again, and a stale answer only leaves the note for the next call.
        let at = self.pages.iter().rposition(|it| it.place.serial.load(Relaxed) != it.serial)?;
        Some((self.pages.remove(at).note, at))
    }

    /// The notes, oldest first.
    #[inline(always)]
    pub fn notes(&self) -> impl DoubleEndedIterator<Item = &Note> + ExactSizeIterator + Clone {
        self.pages.iter().map(|page| &page.note)
    }

    /// For the end of the thread: empties the book, and returns the leases that nobody has taken.
    #[must_use]
    pub fn end(&mut self, ledger: &Ledger<B>) -> Vec<Lease<B>> {
        let (mut places, mut leases) = (std::mem::take(&mut self.empty), Vec::new());
        for Page { place, serial, busy, .. } in std::mem::take(&mut self.pages) {
            let held = place.take(serial).map(ManuallyDrop::into_inner);
            leases.extend(held.map(|held| Lease::from_parts(held, busy)));
            places.push(place);
        }
        let mut listed = ledger.0.lock();
        places.iter().for_each(|place| drop(listed.remove(&place.number)));
        leases
    }
}

impl<B: Backend> Default for Ledger<B> {
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend, Note> Default for Book<B, Note> {
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend> fmt::Debug for Ledger<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ledger").field(&B::NAME).finish()
    }
}

impl<B: Backend, Note> fmt::Debug for Book<B, Note> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Book").field("leases", &self.pages.len()).finish_non_exhaustive()
    }
}
