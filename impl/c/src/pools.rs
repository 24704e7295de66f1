//! The functions that configure, fill, count and trim pools.

use crate::arguments::{self, has_size, require_size};
use crate::config::{self, Config};
use crate::description::Library;
use crate::kind::Backend;
use crate::status::{Status, answer};
use crate::{lease, lookup};
use leasehold::Stats;
use leasehold::raw::contexts::{TABLE, from_core, or_sleep};
use leasehold::raw::driver::{RawContext, RawStream};
use std::mem::offset_of;

/// `leasehold_counts`.
#[repr(C)]
struct Counts {
    size: u32,
    last_status: Status,
    created: u64,
    destroyed: u64,
    abandoned: u64,
    idle: u64,
    leased: u64,
    peak: u64,
    waits: u64,
    rebinds: u64,
    device_bytes: u64,
    wait_ns: u64,
}

impl Counts {
    /// Its size in the headers of release 0.1.1.
    const SHORT: usize = offset_of!(Self, device_bytes);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_configure(
    context: RawContext,
    library: *const Library,
    config: *const Config,
) -> Status {
    // SAFETY: the caller vouches for all three.
    answer(|| unsafe {
        let built = config::build(&arguments::description(library)?, config)?;
        Ok(or_sleep(lookup::open(context))?.configure_with(built).map_err(from_core)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_set_default(
    library: *const Library,
    config: *const Config,
) -> Status {
    answer(|| {
        // SAFETY: the caller vouches for both.
        let built = unsafe { config::build(&arguments::description(library)?, config) }?;
        Ok(TABLE.set_default(built).map_err(from_core)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_warm_up(
    library: *const Library,
    stream: RawStream,
    count: u32,
) -> Status {
    // SAFETY: the caller vouches for the library and the stream.
    answer(|| unsafe {
        Ok(lease::warm_up(&arguments::description(library)?, stream, count as usize)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_stats(
    context: RawContext,
    library: *const Library,
    counts: *mut Counts,
) -> Status {
    // SAFETY: the caller vouches for the library, and for the counts once their size is right.
    answer(|| unsafe {
        let size = match has_size(counts, Counts::SHORT) {
            true => Counts::SHORT,
            false => require_size(counts, "the counts").map(|()| size_of::<Counts>())?,
        };
        let stats = match (arguments::one_or_all(library)?, lookup::find_alive(context)?) {
            (_, None) => Stats::default(),
            (Some(library), Some(it)) => {
                it.stats_of_library::<Backend>(&library, library.pool()).map_error(from_core)
            }
            (None, Some(it)) => it.stats().map_error(from_core),
        };
        let whole = Counts {
            size: size as u32,
            last_status: stats.last_error.as_ref().map_or(Status::Ok, Status::of),
            created: stats.created,
            destroyed: stats.destroyed,
            abandoned: stats.abandoned,
            idle: stats.idle as u64,
            leased: stats.leased as u64,
            peak: stats.peak as u64,
            waits: stats.waits,
            rebinds: stats.rebinds,
            device_bytes: stats.device_bytes as u64,
            wait_ns: stats.wait_time.as_nanos().try_into().unwrap_or(u64::MAX),
        };
        counts.cast::<u8>().copy_from_nonoverlapping((&raw const whole).cast(), size);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_trim(
    context: RawContext,
    library: *const Library,
    destroyed: *mut u64,
) -> Status {
    // SAFETY: the contracts are the same.
    unsafe { trim_to(context, library, 0, destroyed) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_trim_to(
    context: RawContext,
    library: *const Library,
    handles: u64,
    destroyed: *mut u64,
) -> Status {
    // SAFETY: the contracts are the same.
    unsafe { trim_to(context, library, handles, destroyed) }
}

/// An exported function never calls another, which the loader might take from another copy of the library.
///
/// # Safety
/// As for `leasehold_trim_to`.
unsafe fn trim_to(
    context: RawContext,
    library: *const Library,
    handles: u64,
    destroyed: *mut u64,
) -> Status {
    let floor = usize::try_from(handles).unwrap_or(usize::MAX);
    // SAFETY: the caller vouches for the library, and for a number that is not null.
    answer(|| unsafe {
        let count = match (arguments::one_or_all(library)?, lookup::find_alive(context)?) {
            (_, None) => 0,
            (Some(library), Some(it)) => {
                it.trim_of_library::<Backend>(&library, library.pool(), floor)
            }
            (None, Some(it)) => it.trim_each_to(floor),
        };
        if !destroyed.is_null() {
            destroyed.write(count as u64);
        }
        Ok(())
    })
}
