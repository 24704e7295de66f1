//! Leases that end on another thread, and leases that belong to none.

use crate::rig::*;
use leasehold_model::{Book, Ledger, Request, Ticket};

/// A rig, with the ledger of its leases.
#[derive(Clone)]
struct Desk(Rig, Arc<Ledger<Blas>>);

impl Desk {
    fn new(policy: Policy) -> Self {
        Self(Rig::new(policy), Arc::default())
    }

    fn keep(&self, book: &mut Book<Blas, char>, note: char) -> Ticket {
        book.keep(&self.1, self.0.gpu.lease(&Key::of(0), &MAIN).unwrap(), note)
    }

    fn owned_within(&self, timeout: Duration) -> Outcome<Ticket> {
        let key = Key::of(0);
        let lease = Request::new(&key, &MAIN).owned().timeout(timeout).lease(&self.0.gpu)?;
        Ok(self.1.keep_owned(lease))
    }

    fn owned(&self) -> Ticket {
        self.owned_within(Duration::MAX).unwrap()
    }

    /// Ends a lease on a new thread, and says whether it had not ended yet.
    fn release_elsewhere(&self, ticket: Ticket) -> bool {
        let ledger = Arc::clone(&self.1);
        self.0.spawn(move |_| ledger.take(ticket).is_some()).join()
    }
}

#[test]
fn a_ticket_is_good_once_and_a_made_up_one_never() {
    let (desk, mut book) = (Desk::new(Policy::pooled()), Book::new());
    let first = desk.keep(&mut book, 'a');
    assert!(book.take(first).is_some());
    assert!(desk.1.take(Ticket { serial: 0, ..first }).is_none());
    let second = desk.keep(&mut book, 'b');
    for bad in [first, Ticket { place: 0, ..second }] {
        assert!(book.take(bad).is_none() && !desk.release_elsewhere(bad));
    }
    assert_eq!([(); 2].map(|()| desk.release_elsewhere(second)), [true, false]);
    assert!(book.take(second).is_none());
    assert_eq!(desk.0.counts(), [1, 0, 0, 1, 0]);
}

#[test]
fn the_first_thread_gets_back_the_note_of_a_lease_that_has_ended_elsewhere() {
    let (desk, mut book) = (Desk::new(Policy::pooled()), Book::new());
    let [a, b, c] = ['a', 'b', 'c'].map(|note| desk.keep(&mut book, note));
    assert_eq!(book.take_released(), None);
    assert!(desk.release_elsewhere(b));
    assert_eq!((desk.0.gpu.stats().leased, book.take_released()), (2, Some(('b', 1))));
    assert_eq!(book.take(a).map(|(_, note, at)| (note, at)), Some(('a', 0)));
    assert_eq!(book.notes().collect::<String>(), "c");

    assert!(desk.release_elsewhere(c));
    assert_eq!(desk.0.gpu.close(), Err(Error::WouldDeadlock));
    assert_eq!(book.take_released(), Some(('c', 0)));
    assert_eq!(desk.0.gpu.close(), Ok(()));
}

#[test]
fn a_timeout_ends_the_wait_for_a_per_thread_handle_that_another_thread_is_releasing() {
    let (desk, mut book) = (Desk::new(Policy::per_thread()), Book::new());
    let (ticket, ledger) = (desk.keep(&mut book, 'a'), Arc::clone(&desk.1));
    let ours = Arc::new(std::sync::Barrier::new(2));
    let theirs = Arc::clone(&ours);
    let releaser = desk.0.spawn(move |_| {
        let _lease = ledger.take(ticket);
        theirs.wait();
        theirs.wait();
    });
    ours.wait();
    assert_eq!(book.take_released(), Some(('a', 0)));
    let key = Key::of(0);
    let request = Request::<Blas>::new(&key, &MAIN).timeout(Duration::from_millis(1));
    assert!(matches!(request.lease(&desk.0.gpu), Err(Error::Exhausted { .. })));
    ours.wait();
    releaser.join();
}

#[test]
fn the_end_of_the_first_thread_ends_what_is_left_in_its_book() {
    let (desk, mut book) = (Desk::new(Policy::pooled()), Book::new());
    let [gone, left] = ['a', 'b'].map(|note| desk.keep(&mut book, note));
    assert!(desk.release_elsewhere(gone));
    assert_eq!(book.end(&desk.1).len(), 1);
    assert!(!desk.release_elsewhere(left));
    desk.0.finish();
}

#[test]
fn owned_leases_never_wait_and_leave_keep_to_the_others() {
    let desk = Desk::new(Policy::pooled().keep(2));
    let tickets = [(); 6].map(|()| desk.owned());
    let streams = [MAIN, Queue::PerThread];
    assert_eq!(streams.each_ref().map(|stream| desk.0.touch(stream)), [6, 7]);
    assert_eq!((desk.0.gpu.stats().waits, desk.0.gpu.trim_to::<Blas>(1)), (0, 1));
    assert!(tickets.into_iter().all(|ticket| desk.release_elsewhere(ticket)));
    let tickets = [(); 6].map(|()| desk.owned());
    assert_eq!(desk.0.gpu.stats().created, 8);
    assert!(tickets.into_iter().all(|ticket| desk.release_elsewhere(ticket)));
    desk.0.finish();
}

#[test]
fn with_only_owned_handles_a_lease_may_use_the_reserve_and_reports_a_full_device_at_once() {
    let desk = Desk::new(Policy::pooled());
    desk.0.device().no_room.store(true, SeqCst);
    let _tickets = [(); 2].map(|()| desk.owned());
    desk.0.device().full.store(true, SeqCst);
    assert_eq!(desk.0.lease(&MAIN).err(), Some(OUT_OF_MEMORY));
}

#[test]
fn owned_leases_count_towards_a_cap_and_the_next_lease_begins_clean() {
    let desk = Desk::new(Policy::shared());
    let ticket = desk.owned();
    assert_eq!(desk.owned_within(Duration::ZERO), Err(Error::Exhausted { library: "blas" }));
    let waiter = desk.0.waiter(|lease| number(&lease.unwrap()));
    desk.0.events();
    assert!(desk.release_elsewhere(ticket));
    assert_eq!((waiter.join(), desk.0.events()), (0, vec![Rebind(0), Reset(0)]));
    desk.0.finish();
}

#[test]
fn under_per_thread_an_owned_lease_takes_no_threads_handle_and_outlives_its_thread() {
    let desk = Desk::new(Policy::per_thread());
    let there = desk.clone();
    let made = desk.0.spawn(move |rig| (rig.touch(&MAIN), [(); 2].map(|()| there.owned())));
    let (_, tickets) = made.join();
    assert_eq!(desk.0.counts(), [3, 1, 0, 0, 2]);
    assert!(tickets.into_iter().all(|ticket| desk.release_elsewhere(ticket)));
    assert_eq!(desk.0.touch(&MAIN), 3);
    desk.0.finish();
}

#[test]
fn a_close_waits_for_an_owned_lease_whose_thread_holds_nothing() {
    let desk = Desk::new(Policy::pooled());
    let ticket = desk.owned();
    assert_eq!(desk.0.neighbour().gpu.close(), Ok(()));
    assert_eq!(desk.0.gpu.close_timeout(Duration::ZERO), timed_out(&[("blas", 1)]));
    let closer = desk.0.closer();
    assert!(desk.release_elsewhere(ticket));
    assert_eq!(closer.join(), Ok(()));
    desk.0.finish();
}

#[test]
fn releasing_an_owned_lease_after_a_reset_is_harmless() {
    let desk = Desk::new(Policy::pooled());
    let ticket = desk.owned();
    desk.0.checker.kill();
    assert!(!desk.0.gpu.check_alive());
    assert!(desk.release_elsewhere(ticket));
    assert_eq!(desk.0.counts(), [1, 0, 1, 0, 0]);
}
