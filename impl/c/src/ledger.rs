//! Keeps leases for C code, which has only tickets that it may copy, lose or pass to another thread.

use crate::kind::{Backend, Described};
use crate::lease::Lease;
use crate::visit::{self, Visit};
use leasehold::raw::contexts::TABLE;
use leasehold::raw::{lease as raw, pin_leasehold};
use leasehold_model::{Book, Ledger};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, null_mut};
use std::sync::{LazyLock, OnceLock};

/// `leasehold_lease`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Ticket {
    handle: *mut c_void,
    seal: u64,
    place: u64,
    serial: u64,
}

impl Ticket {
    pub(crate) const EMPTY: Self = Self { handle: null_mut(), seal: 0, place: 0, serial: 0 };

    /// The seal depends on each other field, and on this copy of the library, of which a process may have
    /// several. No later copy can have the same address, because one that has made a ticket is never unloaded.
    /// It is never zero, which is how the C++ header tells that a lease is not empty.
    #[inline]
    fn new(handle: *mut c_void, core: leasehold_model::Ticket) -> Self {
        let leasehold_model::Ticket { place, serial } = core;
        let addresses = (ptr::from_ref(&LEDGER).addr() ^ handle.addr()) as u64;
        let seal = (addresses ^ place.rotate_left(20) ^ serial.rotate_left(40)) << 1 | 1;
        Self { handle, seal, place, serial }
    }

    /// `None` if the ticket is damaged, or is from another copy of the library.
    #[inline]
    pub(crate) fn unseal(self) -> Option<leasehold_model::Ticket> {
        let core = leasehold_model::Ticket { place: self.place, serial: self.serial };
        (Self::new(self.handle, core) == self).then_some(core)
    }
}

static LEDGER: LazyLock<Ledger<Backend>> = LazyLock::new(Ledger::new);

/// The calling thread's part of the ledger.
pub(crate) struct Caller {
    /// It is never borrowed while a callback can run.
    book: RefCell<Book<Backend, Visit>>,
    /// Whether the thread is inside a function of this library.
    is_inside: Cell<bool>,
    /// Whether `thread_ends` will be called.
    is_watched: Cell<bool>,
}

thread_local! {
    /// It has no destructor, so that those of the thread and of static objects can still use it.
    static CALLER: ManuallyDrop<Caller> = const {
        ManuallyDrop::new(Caller {
            book: RefCell::new(Book::new()),
            is_inside: Cell::new(false),
            is_watched: Cell::new(false),
        })
    };
}

/// Runs one call of the client's. First it undoes what this thread's leases changed here, for those that
/// other threads have ended. A call from a callback does not, since the outer call relies on those changes.
#[inline(always)]
pub(crate) fn enter<R>(call: impl FnOnce(&Caller) -> R) -> R {
    struct Restore<'a>(&'a Cell<bool>, bool);
    impl Drop for Restore<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    // Calling outside `with` lets the compiler inline it.
    // SAFETY: a key without a destructor stays valid for as long as its thread runs.
    let caller = unsafe { &*CALLER.with(|caller| &raw const **caller) };
    let was_inside = Restore(&caller.is_inside, caller.is_inside.replace(true));
    if !was_inside.1 {
        caller.leave_released();
    }
    call(caller)
}

impl Caller {
    /// Keeps `lease` until the ticket that this returns comes back, or the thread ends.
    #[inline(always)]
    pub(crate) fn keep(&self, lease: Lease) -> Ticket {
        if !self.is_watched.get() {
            self.is_watched.set(call_at_end(1));
        }
        let (handle, Lease { core, visit }) = (lease.handle(), lease);
        Ticket::new(handle, self.book.borrow_mut().keep(&LEDGER, core.into_core(), visit))
    }

    /// Ends a lease of any thread, or of none. Returns `false` if it had ended already.
    #[inline(always)]
    pub(crate) fn release(&self, ticket: leasehold_model::Ticket) -> bool {
        let mut book = self.book.borrow_mut();
        let Some((core, visit, newer)) = book.take(ticket) else {
            drop(book);
            return release_from_elsewhere(ticket);
        };
        let lease = raw::Lease(core);
        lease.finish();
        // The handle is given back afterwards, so the exit gate waits for these driver calls.
        if !TABLE.is_forked() {
            visit.leave_among(book.notes(), newer);
        }
        // Giving a handle back may destroy it, which calls the client.
        drop(book);
        drop(lease.into_core());
        true
    }

    #[inline(always)]
    fn leave_released(&self) {
        #[cold]
        fn leave_each(book: &mut Book<Backend, Visit>, first: (Visit, usize)) {
            let mut released = Some(first);
            while let Some((visit, newer)) = released {
                visit::if_legal(|| visit.leave_late(book.notes(), newer));
                released = book.take_released();
            }
        }
        let mut book = self.book.borrow_mut();
        if let Some(first) = book.take_released() {
            leave_each(&mut book, first);
        }
    }
}

/// Restores the calling thread, and keeps `lease` until the ticket that this returns comes back.
#[cold]
pub(crate) fn keep_owned(lease: Lease) -> leasehold::Result<Ticket> {
    // The ticket's seal relies on this copy of the library staying loaded.
    pin_leasehold();
    let (handle, Lease { core, visit }) = (lease.handle(), lease);
    core.leave_stream().inspect_err(|_| visit::if_legal(|| visit.leave_no_trace()))?;
    // The lease is still this thread's, so the exit gate waits for these driver calls.
    visit.leave_no_trace();
    Ok(Ticket::new(handle, LEDGER.keep_owned(core.into_core())))
}

#[cold]
fn release_from_elsewhere(ticket: leasehold_model::Ticket) -> bool {
    // A forked child may find the ledger locked, and has no use for the handle.
    TABLE.is_forked() || LEDGER.take(ticket).map(raw::Lease::<Described>::end_elsewhere).is_some()
}

/// The key whose destructor is `thread_ends`, or `None` if the process has run out of keys.
fn key() -> Option<libc::pthread_key_t> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    pin_leasehold();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is writable, and the destructor's code stays loaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(thread_ends)) } == 0).then_some(key)
    })
}

/// Has `thread_ends` called with `round`, which is not zero. Says whether it will be.
#[cold]
fn call_at_end(round: usize) -> bool {
    // SAFETY: the key is valid, and its value is never dereferenced.
    key().is_some_and(
        |key| unsafe { libc::pthread_setspecific(key, ptr::without_provenance(round)) } == 0,
    )
}

/// Ends the leases that the thread has leaked.
///
/// The client's own destructors may still use theirs, so this must come after them. A key's destructor
/// runs after those of `thread_local` objects, and waiting for a second round puts it after other keys'.
extern "C" fn thread_ends(round: *mut c_void) {
    let leaked = CALLER.with(|caller| {
        let mut book = caller.book.borrow_mut();
        // A forked child may find the ledger locked.
        if TABLE.is_forked() || (round.addr() == 1 && book.notes().len() > 0 && call_at_end(2)) {
            return Vec::new();
        }
        caller.is_watched.set(false);
        book.end(&LEDGER)
    });
    leaked.into_iter().for_each(|core| drop(raw::Lease(core)));
}
