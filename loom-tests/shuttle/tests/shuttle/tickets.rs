//! Leases of the first library that are known by a ticket, which any thread may redeem, or try to.
//!
//! A thread that waits for an owned lease to end may be the one that took it. So one more thread, which
//! waits for nothing else, is given every such ticket.

use crate::dice::{below, me, one_in, pick, switch};
use crate::lease::{Loan, SPOILT, acquire};
use crate::platform::Library;
use crate::record::{self, Fact};
use crate::runner::reach;
use crate::user::{self, Hold, Op, holds};
use crate::world::world;
use leasehold_model::testing::Checked;
use leasehold_model::{Book, Lease, Ledger, Ticket};
use shuttle::sync::mpsc::{Sender, channel};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

type First = Checked<Library<0>>;

struct Issued {
    ticket: Ticket,
    thread: usize,
    /// `None` once a thread has been given the lease.
    loan: RefCell<Option<Loan>>,
    /// The threads that are asking for the lease, or have been given it.
    takers: Cell<usize>,
    /// Its first thread has given up its note, and so no longer counts as holding it.
    is_written_off: Cell<bool>,
}

#[derive(Default)]
pub struct Tickets {
    ledger: Ledger<First>,
    /// Stale ones too.
    issued: RefCell<Vec<Rc<Issued>>>,
    /// Sends the redeeming thread a position in `issued`.
    redeemer: RefCell<Option<Sender<usize>>>,
    ended_threads: RefCell<Vec<usize>>,
}

/// A position in `issued`, which is known only once the lease has been kept.
type Note = (Rc<Cell<usize>>, Hold);

/// A thread's book, which ends with it.
#[derive(Default)]
struct OwnBook(RefCell<Book<First, Note>>);

shuttle::thread_local! {
    static BOOK: OwnBook = OwnBook::default();
}

impl Drop for OwnBook {
    fn drop(&mut self) {
        let (world, book) = (world(), self.0.get_mut());
        let tickets = &world.tickets;
        let left: Vec<_> = book.notes().map(|(at, _)| tickets.get(at.get())).collect();
        left.iter().for_each(|issued| issued.ask_own());
        let mut leases = book.end(&tickets.ledger);
        let holds: Vec<_> = leases.iter().map(|_| Hold::new()).collect();
        let claims = left.iter().filter_map(|issued| {
            let at = leases.iter().position(|lease| issued.is_for(lease));
            issued.answer(at.map(|at| leases.remove(at)))
        });
        let claims: Vec<_> = claims.collect();
        assert!(leases.is_empty(), "broke Exclusive: a thread's end was given another's lease");
        for (claim, _hold) in claims.into_iter().zip(holds) {
            reach("a thread's end gave a lease back");
            claim.release();
        }
    }
}

/// A lease that a ticket has been redeemed for.
struct Claim(Lease<First>, Loan);

impl Claim {
    fn release(self) {
        let (Self(lease, loan), _hold) = (self, Hold::new());
        if world().scenario.nests && one_in(6) && user::may_nest() {
            user::step();
        }
        loan.end(lease);
    }
}

impl Issued {
    fn is_for(&self, lease: &Lease<First>) -> bool {
        self.loan.borrow().as_ref().is_some_and(|loan| loan.handle == lease.handle().inner().number)
    }

    fn ask(&self) {
        self.takers.update(|takers| takers + 1);
    }

    fn ask_own(&self) {
        self.is_written_off.set(true);
        self.ask();
    }

    /// Judges the answer to an `ask`.
    fn answer(&self, lease: Option<Lease<First>>) -> Option<Claim> {
        let Some(lease) = lease else {
            self.takers.update(|takers| takers - 1);
            assert!(self.takers.get() > 0, "a ticket was refused though its lease had not ended");
            reach("stale ticket");
            return None;
        };
        assert!(self.is_for(&lease), "broke Exclusive: a stale ticket was given a lease");
        let loan = self.loan.take()?;
        record::note(loan.context, Fact::Redeemed(loan.slot));
        Some(Claim(lease, loan))
    }
}

impl Tickets {
    fn get(&self, at: usize) -> Rc<Issued> {
        Rc::clone(&self.issued.borrow()[at])
    }

    /// Lets every thread know of the ticket that `keep` returns, and gives its position.
    fn issue(&self, loan: Loan, keep: impl FnOnce() -> Ticket) -> usize {
        record::note(loan.context, Fact::Kept(loan.slot));
        let (ticket, loan) = (keep(), RefCell::new(Some(loan)));
        let mut issued = self.issued.borrow_mut();
        let (takers, is_written_off) = Default::default();
        issued.push(Rc::new(Issued { ticket, thread: me(), loan, takers, is_written_off }));
        issued.len() - 1
    }

    fn redeem(&self, issued: &Issued) {
        issued.ask();
        let Some(claim) = issued.answer(self.ledger.take(issued.ticket)) else { return };
        if self.ended_threads.borrow().contains(&issued.thread) {
            reach("a lease outlived its first thread");
        }
        if issued.thread != me() {
            reach("released on another thread");
        }
        claim.release();
    }

    /// Has the redeeming thread do so, or this one if that has ended.
    fn pass_on(&self, at: usize) {
        let redeemer = self.redeemer.borrow().clone();
        match redeemer {
            Some(redeemer) => redeemer.send(at).unwrap(),
            None => self.redeem(&self.get(at)),
        }
    }

    /// Runs `threads` beside the redeeming thread.
    pub fn with_redeemer(&self, threads: impl FnOnce()) {
        let (sender, tickets) = channel();
        self.redeemer.replace(Some(sender));
        let redeemer = shuttle::thread::spawn(move || {
            for at in tickets {
                (0..pick(&[0, 0, 4, 128])).for_each(|_| shuttle::thread::yield_now());
                world().tickets.redeem(&world().tickets.get(at));
            }
            me()
        });
        threads();
        drop(self.redeemer.take());
        record::note_exit(redeemer.join().unwrap());
    }

    pub fn note_end_of_thread(&self, thread: usize) {
        self.ended_threads.borrow_mut().push(thread);
    }

    /// The leases of this thread that another is in the act of taking. Until that call returns, a pool may
    /// take them for this thread's.
    pub fn leaving(&self) -> usize {
        let is_leaving = |it: &&Rc<Issued>| it.is_written_off.get() && it.loan.borrow().is_some();
        self.issued.borrow().iter().filter(|it| it.thread == me()).filter(is_leaving).count()
    }

    /// Tries one of the latest tickets.
    pub fn redeem_any(&self) {
        let latest = Vec::from_iter(self.issued.borrow().iter().rev().take(4).cloned());
        if !latest.is_empty() {
            self.redeem(&latest[below(latest.len())]);
        }
    }

    pub fn lease_owned(&self) {
        let Some((lease, loan)) = acquire::<0, Lease<First>>(Op::OwnedLease) else { return };
        // Its owner may change anything, and does not say so.
        lease.handle().inner().setting.set(SPOILT);
        reach("owned lease");
        self.pass_on(self.issue(loan, || self.ledger.keep_owned(lease)));
    }

    pub fn lease_by_ticket(&self) {
        let is_outermost = holds() == 0;
        if BOOK.try_with(|book| self.lease_in(book, is_outermost)).is_err() {
            self.lease_in(&OwnBook::default(), false);
        }
    }

    fn lease_in(&self, OwnBook(book): &OwnBook, may_outlast_call: bool) {
        let Some((lease, loan)) = acquire::<0, Lease<First>>(Op::TicketLease) else { return };
        let position = Rc::new(Cell::new(0));
        let note = (Rc::clone(&position), Hold::new());
        let at = self.issue(loan, || book.borrow_mut().keep(&self.ledger, lease, note));
        position.set(at);
        if one_in(2) {
            self.pass_on(at);
        }
        switch();
        if world().scenario.nests && may_outlast_call && one_in(4) {
            return;
        }

        let issued = self.get(at);
        issued.ask_own();
        let taken = book.borrow_mut().take(issued.ticket);
        let (lease, note) = match taken {
            Some((lease, note, _)) => (Some(lease), Some(note)),
            None => (None, book.borrow_mut().take_released().map(|(note, _)| note)),
        };
        assert_eq!(note.map(|(at, _)| at.get()), Some(at), "a thread did not get its note back");
        match issued.answer(lease) {
            Some(claim) => claim.release(),
            None => reach("a thread learnt of a release"),
        }
    }
}
