//! The leases of the calling thread. C code has only tickets, which it may copy, lose or pass around.

use crate::lease::Lease;
use crate::status::{Failure, Outcome, Status};
use leasehold::raw::pin_owner;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// `leasehold_lease`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Ticket {
    handle: *mut c_void,
    /// Names this copy of the library, of which a process may have several.
    copy: u64,
    thread: u64,
    serial: u64,
}

impl Ticket {
    pub(crate) const EMPTY: Self = Self { handle: null_mut(), copy: 0, thread: 0, serial: 0 };
}

struct Ledger {
    /// Zero until the thread first leases, and never that of another thread.
    thread: Cell<u64>,
    last_serial: Cell<u64>,
    /// Oldest first, each with its serial. It is never borrowed while a callback can run.
    leases: RefCell<Vec<(u64, Lease)>>,
    /// Whether `thread_ends` will be called.
    is_watched: Cell<bool>,
}

thread_local! {
    /// It has no destructor, so that those of the thread and of static objects can still use it.
    static LEDGER: ManuallyDrop<Ledger> = const {
        ManuallyDrop::new(Ledger {
            thread: Cell::new(0),
            last_serial: Cell::new(0),
            leases: RefCell::new(Vec::new()),
            is_watched: Cell::new(false),
        })
    };
}

static LAST_THREAD: AtomicU64 = AtomicU64::new(0);

/// No later copy can have this address, because one that has made a ticket is never unloaded.
#[inline]
fn this_copy() -> u64 {
    ptr::from_ref(&LAST_THREAD).addr() as u64
}

/// Keeps `lease` until the ticket that this returns comes back, or the thread ends.
#[inline(always)]
pub(crate) fn keep(lease: Lease) -> Ticket {
    LEDGER.with(|ledger| {
        if !ledger.is_watched.get() {
            ledger.watch_thread();
        }
        let (handle, serial) = (lease.handle(), ledger.last_serial.get() + 1);
        ledger.last_serial.set(serial);
        ledger.leases.borrow_mut().push((serial, lease));
        Ticket { handle, copy: this_copy(), thread: ledger.thread.get(), serial }
    })
}

/// Ends the lease of a ticket that is not empty.
#[inline(always)]
pub(crate) fn release(ticket: Ticket) -> Outcome {
    let foreign = || Failure::invalid("the lease is damaged, or is from another copy of Leasehold");
    if ticket.copy != this_copy() || ticket.thread == 0 {
        return Err(foreign());
    }
    let ended = LEDGER.with(|ledger| {
        if ticket.thread != ledger.thread.get() {
            return Err(Failure::new(Status::WrongThread, "the lease belongs to another thread"));
        }
        let mut leases = ledger.leases.borrow_mut();
        let stale = || Failure::new(Status::Stale, "this is a copy of a lease that has ended");
        let at = leases.iter().rposition(|it| it.0 == ticket.serial).ok_or_else(stale)?;
        if leases[at].1.handle() != ticket.handle {
            return Err(foreign());
        }
        leases[at].1.leave(leases[at + 1..].iter().map(|later| &later.1));
        Ok(if at + 1 == leases.len() { leases.pop() } else { Some(leases.remove(at)) })
    })?;
    // Giving a handle back may destroy it, which calls the client.
    drop(ended);
    Ok(())
}

/// The key whose destructor is `thread_ends`, or `None` if the process has run out of keys.
fn key() -> Option<libc::pthread_key_t> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    if KEY.get().is_none() {
        pin_owner(thread_ends as extern "C" fn(_) as usize);
    }
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is writable, and the destructor's code stays loaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(thread_ends)) } == 0).then_some(key)
    })
}

/// Has `thread_ends` called with `round`, which is not zero. Says whether it will be.
fn call_at_end(round: usize) -> bool {
    // SAFETY: the key is valid, and its value is never dereferenced.
    key().is_some_and(
        |key| unsafe { libc::pthread_setspecific(key, ptr::without_provenance(round)) } == 0,
    )
}

impl Ledger {
    #[cold]
    fn watch_thread(&self) {
        if self.thread.get() == 0 {
            // Relaxed: it only makes numbers that differ.
            self.thread.set(LAST_THREAD.fetch_add(1, Relaxed) + 1);
        }
        self.is_watched.set(call_at_end(1));
    }
}

/// Ends the leases that the thread has leaked.
///
/// The client's own destructors may still use theirs, so this must come after them. A key's destructor
/// runs after those of `thread_local` objects, and waiting for a second round puts it after other keys'.
extern "C" fn thread_ends(round: *mut c_void) {
    let leaked = LEDGER.with(|ledger| {
        if round.addr() == 1 && !ledger.leases.borrow().is_empty() && call_at_end(2) {
            return Vec::new();
        }
        ledger.is_watched.set(false);
        ledger.leases.take()
    });
    drop(leaked);
}
