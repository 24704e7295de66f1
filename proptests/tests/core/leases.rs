//! The three ways in which a program keeps a lease of the core.

use crate::queue::Queue;
use crate::{Handle, Lib, Order, Outcome, Plain};
use leasehold_model::testing::CheckedLease;
use leasehold_model::{Book, Lease, Ledger, Stream, Ticket};
use leasehold_proptests::{Keeping, Marks};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// A lease of either library.
pub trait AnyLease {
    fn inspect(&self, change_settings: bool) -> (u64, Marks);
    fn call(&self) -> Outcome<()>;
}

pub fn keep<const ID: usize>(
    lease: Lease<Lib<ID>>,
    order: &Order,
    stream: &Queue,
) -> Box<dyn AnyLease> {
    assert_eq!(lease.handle().inner().stream.get(), Some(stream.id()), "Clean: the stream");
    assert_eq!(lease.pool(), order.pool.as_ref().map_or(0, |it| it.number()), "Identity: the pool");
    match order.keeping {
        Keeping::ByValue => {
            let lease = lease.native().clone().lease(&order.key, stream, || Ok(lease)).unwrap();
            Box::new((lease, stream.clone()))
        }
        Keeping::ByTicket => {
            let (mut book, ledger) = (Book::new(), Arc::new(Ledger::new()));
            let (label, ticket) = (lease.handle().serial(), book.keep(&ledger, lease, ()));
            publish(label, &ledger, ticket);
            let (book, ticket, _stream) = (book.into(), ticket.into(), stream.clone());
            Box::new(InBook { book, ledger, ticket, _stream })
        }
        Keeping::Owned => Box::new(Owned(Some(lease))),
    }
}

/// Returns the marks, and leaves others if asked to.
fn read(handle: &Handle, change_settings: bool) -> Marks {
    if change_settings { handle.marks.replace([9; 2]) } else { handle.marks.get() }
}

impl<const ID: usize> AnyLease for (CheckedLease<Plain<ID>>, Queue) {
    fn inspect(&self, change_settings: bool) -> (u64, Marks) {
        if change_settings {
            self.0.mark_dirty();
        }
        (self.0.handle().serial(), read(self.0.handle().inner(), change_settings))
    }

    fn call(&self) -> Outcome<()> {
        self.0.enter()
    }
}

/// By label: what redeems the handle's latest ticket.
static TICKETS: Mutex<BTreeMap<u64, Box<dyn FnOnce() -> bool + Send>>> =
    Mutex::new(BTreeMap::new());

fn publish<const ID: usize>(label: u64, ledger: &Arc<Ledger<Lib<ID>>>, ticket: Ticket) {
    let ledger = Arc::clone(ledger);
    let redeem = move || {
        let lease = ledger.take(ticket);
        assert!(ledger.take(ticket).is_none(), "Exclusive: a ticket was redeemed twice");
        lease.is_some()
    };
    TICKETS.lock().unwrap().insert(label, Box::new(redeem));
}

pub fn redeem(label: u64) -> bool {
    let redeem = TICKETS.lock().unwrap().remove(&label);
    redeem.is_some_and(|redeem| redeem())
}

struct InBook<const ID: usize> {
    book: RefCell<Book<Lib<ID>, ()>>,
    ledger: Arc<Ledger<Lib<ID>>>,
    ticket: Cell<Ticket>,
    _stream: Queue,
}

impl<const ID: usize> InBook<ID> {
    /// Takes the lease out for a while. Its place is then used again, under a new ticket.
    fn with<R>(&self, routine: impl FnOnce(&Lease<Lib<ID>>) -> R) -> R {
        let (mut book, old) = (self.book.borrow_mut(), self.ticket.get());
        let (lease, (), _) = book.take(old).expect("a ticket was refused");
        let (result, label) = (routine(&lease), lease.handle().serial());
        self.ticket.set(book.keep(&self.ledger, lease, ()));
        publish(label, &self.ledger, self.ticket.get());
        assert!(self.ledger.take(old).is_none(), "Exclusive: a stale ticket was given a lease");
        result
    }
}

impl<const ID: usize> AnyLease for InBook<ID> {
    fn inspect(&self, change_settings: bool) -> (u64, Marks) {
        self.with(|lease| {
            if change_settings {
                lease.mark_dirty();
            }
            (lease.handle().serial(), read(lease.handle().inner(), change_settings))
        })
    }

    fn call(&self) -> Outcome<()> {
        self.with(Lease::enter)
    }
}

/// After a release on another thread, this only frees the first thread of its note.
impl<const ID: usize> Drop for InBook<ID> {
    fn drop(&mut self) {
        let book = self.book.get_mut();
        let released = usize::from(book.take_released().is_some());
        assert_eq!(released + book.end(&self.ledger).len(), 1, "a book lost track of its lease");
    }
}

/// Its drop gives the lease to a ledger.
struct Owned<const ID: usize>(Option<Lease<Lib<ID>>>);

impl<const ID: usize> AnyLease for Owned<ID> {
    /// Its owner may change anything, the stream too, and does not say so.
    fn inspect(&self, _: bool) -> (u64, Marks) {
        let handle = self.0.as_ref().unwrap().handle();
        handle.inner().stream.take();
        (handle.serial(), read(handle.inner(), true))
    }

    fn call(&self) -> Outcome<()> {
        self.0.as_ref().unwrap().enter()
    }
}

impl<const ID: usize> Drop for Owned<ID> {
    fn drop(&mut self) {
        let (lease, ledger) = (self.0.take().unwrap(), Arc::new(Ledger::new()));
        publish(lease.handle().serial(), &ledger, ledger.keep_owned(lease));
    }
}
