//! Leases that are known by a ticket, and end on another thread than they began on. Each race is run for an
//! ordinary lease in its first thread's book, and for an owned one.

use crate::exit_by_itself::{Process, note_if_refused};
use leasehold_loom_tests::{Blas, Gpu, Key, MINUTE, Model, Queue, afterwards, note_if_waited};
use leasehold_model::control::{JoinHandle, Thread, at_exit, has_waited, note};
use leasehold_model::{Book, Error, Lease, Ledger, Policy, Request, Ticket};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Ordinary,
    Owned,
}

/// A ledger, and the book of the thread that begins the leases.
#[derive(Clone)]
struct Office {
    gpu: Gpu,
    ledger: Rc<Ledger<Blas>>,
    book: Rc<RefCell<Book<Blas, ()>>>,
    /// How many leases have been taken back. loom does not see this, so it orders nothing.
    ended: Rc<Cell<usize>>,
}

impl Office {
    fn new(gpu: &Gpu) -> Self {
        gpu.device().race_for_handles();
        let (ledger, book, ended) = Default::default();
        Self { gpu: gpu.clone(), ledger, book, ended }
    }

    /// Begins a lease whose slot is not frozen, as it is during its first.
    fn begin(&self, kind: Kind) -> Ticket {
        drop(self.lease(kind));
        self.keep(kind, self.lease(kind))
    }

    fn lease(&self, kind: Kind) -> Lease<Blas> {
        let (key, stream) = (Key(0), Queue(0));
        let request = Request::new(&key, &stream);
        if kind == Kind::Owned { request.owned() } else { request }
            .lease(&self.gpu.context)
            .unwrap()
    }

    fn keep(&self, kind: Kind, lease: Lease<Blas>) -> Ticket {
        note("keeps the lease");
        match kind {
            Kind::Ordinary => self.book.borrow_mut().keep(&self.ledger, lease, ()),
            Kind::Owned => self.ledger.keep_owned(lease),
        }
    }

    /// Takes a lease from the ledger, and ends it.
    fn release(&self, ticket: Ticket) {
        self.end(self.ledger.take(ticket));
    }

    /// The same on the first thread, which looks in its book first.
    fn release_at_home(&self, ticket: Ticket) {
        let own = self.book.borrow_mut().take(ticket);
        self.end(own.map(|(lease, ..)| lease).or_else(|| self.ledger.take(ticket)));
    }

    fn end(&self, lease: Option<Lease<Blas>>) {
        let Some(lease) = lease else { return note("finds the ticket stale") };
        note("has the lease");
        self.ended.set(self.ended.get() + 1);
        // loom reports a race here unless all earlier uses of the handle are ordered before this one.
        lease.handle();
        assert!(self.gpu.handles() > 0, "broke Unused: a handle ended during its lease");
    }

    fn spawn_taker(&self, name: &'static str, ticket: Ticket) -> JoinHandle {
        let office = self.clone();
        Thread::new(name).spawn(move || office.release(ticket))
    }

    /// What the first thread does as it ends.
    fn end_book(&self) {
        let leases = self.book.borrow_mut().end(&self.ledger);
        leases.into_iter().for_each(|lease| self.end(Some(lease)));
    }

    fn require_ended(&self, leases: usize) {
        assert!(self.ended.get() <= leases, "broke Exclusive: a lease ended twice");
        assert!(self.ended.get() == leases, "broke Progress: a lease could not be ended");
    }
}

/// Begins a lease on a thread that then does nothing, and has `race` end it.
fn with_ticket(model: Model, policy: Policy, kind: Kind, race: fn(&Office, Ticket)) {
    model.check(move || {
        let (office, first) = (Office::new(&Gpu::open(policy)), Thread::new("first"));
        race(&office, first.earlier(|| office.begin(kind)));
        first.earlier(|| office.end_book());
        office.require_ended(1);
    });
}

fn against_close(kind: Kind) {
    let model = Model::exhaustive().reaches("main", "has waited");
    with_ticket(model, Policy::pooled(), kind, |office, ticket| {
        let taker = office.spawn_taker("taker", ticket);
        office.gpu.close();
        note_if_waited();
        taker.join();
    });
}

/// Whichever of the two is later abandons the handle, and takes the context out of its table.
fn against_a_reset(kind: Kind) {
    let model = Model::exhaustive().reaches("taker", "salvage returns");
    with_ticket(
        model.reaches("main", "salvage returns"),
        Policy::pooled(),
        kind,
        |office, ticket| {
            office.gpu.checker.kill();
            let taker = office.spawn_taker("taker", ticket);
            assert!(!office.gpu.context.check_alive());
            taker.join();
            let is_gone =
                office.gpu.handles() == 0 && office.gpu.table.contexts().unwrap().is_empty();
            assert!(is_gone, "broke Once: a dead context's handle was not abandoned");
        },
    );
}

fn against_a_waiter(kind: Kind) {
    let model = Model::exhaustive().reaches("main", "has waited");
    with_ticket(model, Policy::shared(), kind, |office, ticket| {
        let taker = office.spawn_taker("taker", ticket);
        drop(office.gpu.lease(0).unwrap());
        note_if_waited();
        taker.join();
        office.gpu.has_created(1);
        office.gpu.close();
    });
}

fn against_a_second_copy(kind: Kind) {
    let model = Model::exhaustive().reaches("taker", "has the lease");
    with_ticket(
        model.reaches("main", "has the lease"),
        Policy::pooled(),
        kind,
        |office, ticket| {
            let taker = office.spawn_taker("taker", ticket);
            office.release(ticket);
            taker.join();
            office.gpu.close();
        },
    );
}

/// The first thread has the other copy. It counts as holding a lease until it has its note back.
fn against_its_first_thread(kind: Kind) {
    Model::exhaustive().reaches("taker", "has the lease").reaches("main", "has the lease").check(
        move || {
            let office = Office::new(&Gpu::open(Policy::pooled()));
            let ticket = office.begin(kind);
            let taker = office.spawn_taker("taker", ticket);
            office.release_at_home(ticket);
            taker.join();
            office.require_ended(1);
            office.book.borrow_mut().take_released();
            assert!(
                office.book.borrow().notes().len() == 0,
                "a released lease left its note behind"
            );
            office.gpu.close();
        },
    );
}

/// The thread's end gives back an ordinary lease, and under `per_thread` its handle then goes too. An owned lease
/// outlasts the thread. The book is emptied before the core's own hook runs, or after it.
fn against_the_first_threads_end(kind: Kind, is_book_first: bool) {
    let mut model = Model::exhaustive().reaches("main", "has the lease");
    if kind == Kind::Ordinary {
        model = model.reaches("first", "has the lease").reaches("main", "destroy returns");
    }
    model.check(move || {
        let (office, first) = (Office::new(&Gpu::open(Policy::per_thread())), Thread::new("first"));
        let ticket = first.earlier(|| {
            if is_book_first {
                drop(office.lease(Kind::Ordinary));
            }
            let captured = office.clone();
            at_exit(move || captured.end_book());
            // The thread has a handle of its own in either case.
            drop(office.lease(Kind::Ordinary));
            office.begin(kind)
        });
        let first = first.spawn(|| ());
        office.release(ticket);
        first.join();
        office.require_ended(1);
        let owned = u64::from(kind == Kind::Owned);
        assert!(office.gpu.handles() <= owned, "broke Bounded: a handle outlived its thread");
        assert!(office.gpu.handles() == owned, "broke Unused: an owned handle ended with a thread");
        office.gpu.close();
    });
}

/// The gate waits neither for the exiting thread's leases nor for owned ones. So a thread that takes one
/// over must either be seen by the gate, or be refused.
fn against_the_exit_gate(kind: Kind) {
    let model = Model::bounded(2, 4).reaches("taker", "calls the vendor");
    model.reaches("taker", "is told to stop").check(move || {
        let process = Process::start(Duration::ZERO);
        let office = Office::new(&process.gpu);
        let (ticket, ledger, captured) =
            (office.begin(kind), Rc::clone(&office.ledger), process.clone());
        let taker = Thread::new("taker").spawn(move || {
            note_if_refused(ledger.take(ticket).unwrap().call(|_| captured.routine()));
        });
        process.exit();
        taker.join();
        office.end_book();
    });
}

/// Makes the models `ordinary::race` and `owned::race` of each race.
macro_rules! for_both_kinds {
    ($($name:ident: $race:expr,)*) => {
        for_both_kinds!(ordinary Ordinary $($name: $race,)*);
        for_both_kinds!(owned Owned $($name: $race,)*);
    };
    ($module:ident $kind:ident $($name:ident: $race:expr,)*) => {
        mod $module {
            $(#[test]
            fn $name() {
                $race(super::Kind::$kind);
            })*
        }
    };
}

for_both_kinds! {
    against_close: super::against_close,
    against_a_reset: super::against_a_reset,
    against_a_waiter: super::against_a_waiter,
    against_a_second_copy: super::against_a_second_copy,
    against_its_first_thread: super::against_its_first_thread,
    against_the_end_of_its_book: |kind| super::against_the_first_threads_end(kind, true),
    against_the_end_of_its_thread: |kind| super::against_the_first_threads_end(kind, false),
    against_the_exit_gate: super::against_the_exit_gate,
}

/// The first thread ends a lease, and keeps its next in the same place.
#[test]
fn an_old_ticket_against_the_next_lease() {
    Model::exhaustive().reaches("taker", "finds the ticket stale").check(|| {
        let office = Office::new(&Gpu::open(Policy::pooled()));
        let old = office.begin(Kind::Ordinary);
        office.release_at_home(old);
        let taker = office.spawn_taker("taker", old);
        let new = office.keep(Kind::Ordinary, office.lease(Kind::Ordinary));
        assert!(new.place == old.place);
        taker.join();
        office.require_ended(1);
        office.release_at_home(new);
        office.require_ended(2);
        office.gpu.close();
    });
}

/// A program need not order anything by the way in which it passes a ticket on. Here the taker knows the
/// ticket beforehand, so only the place itself publishes the handle.
#[test]
fn a_release_against_the_start_of_its_lease() {
    Model::exhaustive().reaches("taker", "has the lease").reaches("main", "has the lease").check(
        || {
            let office = Office::new(&Gpu::open(Policy::pooled()));
            let old = office.begin(Kind::Ordinary);
            office.release_at_home(old);
            let taker = office.spawn_taker("taker", Ticket { serial: old.serial + 1, ..old });
            office.keep(Kind::Ordinary, office.lease(Kind::Ordinary));
            taker.join();
            office.end_book();
            office.require_ended(2);
            office.gpu.close();
        },
    );
}

/// An owned handle does not count towards *keep*, so a lease that was waiting for it gets another at once.
#[test]
fn a_lease_becomes_owned_against_a_waiter() {
    Model::exhaustive().reaches("waiter", "has waited").check(|| {
        let office = Office::new(&Gpu::open(Policy::pooled().keep(1)));
        let lease = office.lease(Kind::Owned);
        let waiter = office.gpu.spawn("waiter", |gpu| {
            drop(gpu.lease(0).unwrap());
            note_if_waited();
        });
        let ticket = office.keep(Kind::Owned, lease);
        waiter.join();
        office.release(ticket);
        office.gpu.close();
    });
}

/// Below the cap an owned lease creates a handle, where an ordinary one would wait its turn.
#[test]
fn an_owned_lease_against_a_release() {
    Model::exhaustive().reaches("main", "create returns").check(|| {
        let office = Office::new(&Gpu::open(Policy::pooled().keep(1)));
        let holder = office.gpu.spawn_holder("holder", 0);
        let ticket = office.keep(Kind::Owned, office.lease(Kind::Owned));
        assert!(!has_waited("main"), "broke Progress: an owned lease waited");
        holder.join();
        office.release(ticket);
        office.gpu.close();
    });
}

/// Any thread may end an owned lease, so its first thread waits for it under a cap.
#[test]
fn the_first_thread_waits_for_its_owned_lease() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let office = Office::new(&Gpu::open(Policy::shared()));
        let outer = office.gpu.lease_key(1, 0).unwrap();
        office.spawn_taker("taker", office.begin(Kind::Owned));
        let is_refused = office.gpu.lease(0).err() == Some(Error::WouldDeadlock);
        assert!(!is_refused, "broke Progress: a lease failed that a handle could serve");
        note_if_waited();
        drop(outer);
        office.gpu.close();
    });
}

/// Neither gate waits for an owned lease, and its release afterwards makes no vendor call.
#[test]
fn an_owned_lease_outlasts_the_exit() {
    Model::exhaustive().check(|| {
        let process = Process::start(Duration::ZERO);
        let office = Office::new(&process.gpu);
        let ticket = Thread::new("first").earlier(|| office.begin(Kind::Owned));
        process.exit();
        assert!(office.gpu.table.exit(Duration::from_secs(1)));
        assert!(!has_waited("main"), "broke Progress: the gate waited for an owned lease");
        office.release(ticket);
        let checker = office.gpu.checker.clone();
        afterwards(move || assert_eq!(checker.tally().abandoned, 1));
    });
}

/// The gate waits for the lease until it becomes owned, and must be woken then. No timeout fires here.
#[test]
fn a_lease_becomes_owned_against_an_explicit_exit() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let (office, first) = (Office::new(&Gpu::open(Policy::pooled())), Thread::new("first"));
        let lease = first.earlier(|| office.lease(Kind::Owned));
        let ticket = Rc::new(Cell::new(None));
        let (keeper, kept) = (office.clone(), Rc::clone(&ticket));
        let first = first.spawn(move || kept.set(Some(keeper.keep(Kind::Owned, lease))));
        assert!(office.gpu.table.exit(MINUTE));
        note_if_waited();
        first.join();
        office.release(ticket.take().unwrap());
    });
}
