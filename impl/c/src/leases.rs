//! The functions that begin and end leases.

use crate::arguments::{self, Library, require};
use crate::ledger::{self, Ticket};
use crate::status::{Failure, Status, answer};
use leasehold::cuda::foreign::{self, Lease};
use leasehold::cudarc::driver::sys::CUstream;

const NO_WAIT: u32 = 1;
const KEEP_SETTINGS: u32 = 2;

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_acquire(
    library: *const Library,
    stream: CUstream,
    flags: u32,
    lease: *mut Ticket,
) -> Status {
    // SAFETY: the contracts are the same.
    unsafe { acquire(library, stream, flags, -1, lease) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_acquire_within(
    library: *const Library,
    stream: CUstream,
    flags: u32,
    timeout_ms: i64,
    lease: *mut Ticket,
) -> Status {
    // SAFETY: the contracts are the same.
    unsafe { acquire(library, stream, flags, timeout_ms, lease) }
}

/// # Safety
/// As for `leasehold_acquire_within`.
#[inline(never)]
unsafe fn acquire(
    library: *const Library,
    stream: CUstream,
    flags: u32,
    timeout_ms: i64,
    ticket: *mut Ticket,
) -> Status {
    // SAFETY: the caller vouches for the library, the stream and a ticket that is not null.
    answer(|| unsafe {
        let library = arguments::description(library)?;
        require(ticket, "the lease")?;
        if flags & !(NO_WAIT | KEEP_SETTINGS) != 0 {
            return Err(Failure::invalid(&format!("{flags:#x} has an unknown flag")));
        }
        if ticket.read() != Ticket::EMPTY {
            return Err(Failure::invalid("the lease is not empty: release it, or start from {0}"));
        }
        let timeout = arguments::timeout(if flags & NO_WAIT != 0 { 0 } else { timeout_ms });
        let lease = Lease::acquire(&library, stream, timeout, flags & KEEP_SETTINGS != 0)?;
        ticket.write(ledger::keep(lease));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_release(ticket: *mut Ticket) -> Status {
    // SAFETY: the caller vouches for a ticket that is not null.
    answer(|| unsafe {
        require(ticket, "the lease")?;
        if ticket.read() != Ticket::EMPTY {
            ledger::release(ticket.read())?;
            ticket.write(Ticket::EMPTY);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_stream_done(stream: CUstream) -> Status {
    answer(|| Ok(foreign::stream_done(stream)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_private_stream(stream: *mut CUstream) -> Status {
    answer(|| {
        require(stream, "the place for the stream")?;
        // SAFETY: the caller vouches for a pointer that is not null.
        unsafe { stream.write(foreign::private_stream()?) };
        Ok(())
    })
}
