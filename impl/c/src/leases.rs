//! The functions that begin and end leases.

use crate::arguments::{self, Library, require};
use crate::lease::Lease;
use crate::ledger::{self, Ticket};
use crate::status::{Failure, Status, answer};
use leasehold::raw::backend::private_stream;
use leasehold::raw::contexts::{TABLE, from_core};
use leasehold::raw::driver::RawStream;
use leasehold::raw::stream::id_of;

const NO_WAIT: u32 = 1;
const KEEP_SETTINGS: u32 = 2;

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_acquire(
    library: *const Library,
    stream: RawStream,
    flags: u32,
    lease: *mut Ticket,
) -> Status {
    // SAFETY: the contracts are the same.
    unsafe { acquire(library, stream, flags, -1, lease) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_acquire_within(
    library: *const Library,
    stream: RawStream,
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
    stream: RawStream,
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
extern "C" fn leasehold_stream_done(stream: RawStream) -> Status {
    answer(|| {
        let contexts = TABLE.contexts().map_err(from_core)?;
        contexts.iter().for_each(|context| context.stream_done(id_of(stream)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_private_stream(stream: *mut RawStream) -> Status {
    answer(|| {
        require(stream, "the place for the stream")?;
        let outside = || Failure::invalid("only a library's create can ask for a private stream");
        let private = private_stream()?.ok_or_else(outside)?;
        // SAFETY: the caller vouches for a pointer that is not null.
        unsafe { stream.write(private) };
        Ok(())
    })
}
