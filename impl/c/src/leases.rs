//! The functions that begin and end leases.

use crate::arguments::{self, require};
use crate::description::Library;
use crate::lease::{Lease, Options};
use crate::ledger::{self, Ticket};
use crate::status::{Failure, Status, answer, answer_caller};
use leasehold::raw::backend::private_stream;
use leasehold::raw::cancel::NoCancel;
use leasehold::raw::contexts::{TABLE, from_core};
use leasehold::raw::driver::RawStream;
use leasehold::raw::stream::id_of;

const NO_WAIT: u32 = 1;
const KEEP_SETTINGS: u32 = 2;
const OWNED: u32 = 4;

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
    let _whole = NoCancel::new();
    // SAFETY: the caller vouches for the library, the stream and a ticket that is not null.
    answer_caller(|caller| unsafe {
        let library = arguments::description(library)?;
        require(ticket, "the lease")?;
        if flags & !(NO_WAIT | KEEP_SETTINGS | OWNED) != 0 {
            return Err(Failure::invalid(&format!("{flags:#x} has an unknown flag")));
        }
        if ticket.read() != Ticket::EMPTY {
            return Err(Failure::invalid("the lease is not empty: release it, or start from {0}"));
        }
        let options = Options {
            timeout: arguments::milliseconds(if flags & NO_WAIT != 0 { 0 } else { timeout_ms }),
            keeps_settings: flags & KEEP_SETTINGS != 0,
            is_owned: flags & OWNED != 0,
        };
        let lease = Lease::acquire(&library, stream, options)?;
        ticket.write(if options.is_owned {
            ledger::keep_owned(lease)?
        } else {
            caller.keep(lease)
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_release(ticket: *mut Ticket) -> Status {
    // A plain release has no cancellation point, and what else it may do has a `NoCancel` of its own.
    // SAFETY: the caller vouches for a ticket that is not null.
    answer_caller(|caller| unsafe {
        require(ticket, "the lease")?;
        if ticket.read() != Ticket::EMPTY {
            let foreign = "the lease is damaged, or is from another copy of Leasehold";
            if !caller.release(ticket.read().unseal().ok_or_else(|| Failure::invalid(foreign))?) {
                return Err(Failure::new(
                    Status::Stale,
                    "this is a copy of a lease that has ended",
                ));
            }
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
