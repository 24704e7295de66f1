//! The functions that configure, fill, count and trim pools.

use crate::arguments::{self, Data, Library, require_size};
use crate::kind::{Backend, check};
use crate::status::{Failure, Outcome, Status, answer};
use crate::{lease, lookup};
use leasehold::raw::contexts::{TABLE, from_core, or_sleep};
use leasehold::raw::driver::{RawContext, RawStream};
use leasehold::raw::pin_owner;
use leasehold::{Policy, Stats};
use std::ffi::c_void;

type Built = leasehold_model::Config<Backend>;

const POOLED: i32 = 0;
const PER_THREAD: i32 = 1;
const SHARED: i32 = 2;

/// `leasehold_config`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Config {
    size: u32,
    policy: i32,
    keep: u32,
    cap: u32,
    reserve: i64,
    setup: Option<unsafe extern "C" fn(*mut c_void, Data) -> i32>,
    on_out_of_memory: Option<unsafe extern "C" fn(RawContext, Data) -> i32>,
    data: Data,
}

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
}

impl Config {
    fn policy(&self) -> Outcome<Policy> {
        match (self.policy, self.keep as usize, self.cap as usize) {
            (POOLED, keep, cap) => {
                let kept = if keep == 0 { Policy::pooled() } else { Policy::pooled().keep(keep) };
                Ok(if cap == 0 { kept } else { kept.cap(cap) })
            }
            (PER_THREAD, 0, 0) => Ok(Policy::per_thread()),
            (SHARED, 0, 0) => Ok(Policy::shared()),
            (PER_THREAD | SHARED, ..) => {
                Err(Failure::invalid("only LEASEHOLD_POOLED takes keep and cap"))
            }
            (unknown, ..) => Err(Failure::invalid(&format!("{unknown} is not a policy"))),
        }
    }
}

/// # Safety
/// Each pointer is null, or as the header asks.
unsafe fn configuration(library: *const Library, config: *const Config) -> Outcome<Built> {
    // SAFETY: the struct is read only once its size is known to be right.
    let (library, config) = unsafe {
        let library = arguments::description(library)?;
        require_size(config, "the configuration")?;
        (library, config.read())
    };
    let (data, kept) = (config.data, library.keep().pin());
    let mut built = Built::new().for_library_of(&library).policy(config.policy()?);
    if config.reserve != 0 {
        built = built.reserve(usize::try_from(config.reserve).unwrap_or(0));
    }
    if let Some(setup) = config.setup {
        pin_owner(setup as usize);
        // SAFETY: the caller vouches for the callback and its data, and its code stays loaded.
        built = built.setup(move |it| check(kept, "setup", unsafe { setup(it.vendor.raw, data) }));
    }
    if let Some(hook) = config.on_out_of_memory {
        pin_owner(hook as usize);
        // SAFETY: as above.
        built = built.on_out_of_memory(move |it| unsafe { hook(it.native().raw(), data) } != 0);
    }
    Ok(built)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_configure(
    context: RawContext,
    library: *const Library,
    config: *const Config,
) -> Status {
    // SAFETY: the caller vouches for all three.
    answer(|| unsafe {
        let built = configuration(library, config)?;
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
        Ok(TABLE.set_default(unsafe { configuration(library, config) }?).map_err(from_core)?)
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
        require_size(counts, "the counts")?;
        let stats = match (arguments::one_or_all(library)?, lookup::find_alive(context)?) {
            (_, None) => Stats::default(),
            (Some(library), Some(it)) => {
                it.stats_of_library::<Backend>(&library, 0).map_error(from_core)
            }
            (None, Some(it)) => it.stats().map_error(from_core),
        };
        counts.write(Counts {
            size: size_of::<Counts>() as u32,
            last_status: stats.last_error.as_ref().map_or(Status::Ok, Status::of),
            created: stats.created,
            destroyed: stats.destroyed,
            abandoned: stats.abandoned,
            idle: stats.idle as u64,
            leased: stats.leased as u64,
            peak: stats.peak as u64,
            waits: stats.waits,
            rebinds: stats.rebinds,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_trim(
    context: RawContext,
    library: *const Library,
    destroyed: *mut u64,
) -> Status {
    // SAFETY: the caller vouches for the library, and for a number that is not null.
    answer(|| unsafe {
        let count = match (arguments::one_or_all(library)?, lookup::find_alive(context)?) {
            (_, None) => 0,
            (Some(library), Some(it)) => it.trim_of_library::<Backend>(&library, 0, 0),
            (None, Some(it)) => it.trim(),
        };
        if !destroyed.is_null() {
            destroyed.write(count as u64);
        }
        Ok(())
    })
}
