//! The functions that configure, fill, count and trim pools.

use crate::arguments::{self, Data, Library, require_size};
use crate::status::{Failure, Outcome, Status, answer};
use leasehold::Policy;
use leasehold::cuda::foreign;
use leasehold::cudarc::driver::sys::{CUcontext, CUstream};
use std::ffi::c_void;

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
    on_out_of_memory: Option<unsafe extern "C" fn(CUcontext, Data) -> i32>,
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
unsafe fn configuration(
    library: *const Library,
    config: *const Config,
) -> Outcome<foreign::Config> {
    // SAFETY: the struct is read only once its size is known to be right.
    let (library, config) = unsafe {
        let library = arguments::description(library)?;
        require_size(config, "the configuration")?;
        (library, config.read())
    };
    let (mut built, data) = (foreign::Config::new(&library, config.policy()?), config.data);
    if config.reserve != 0 {
        built = built.reserve(usize::try_from(config.reserve).unwrap_or(0));
    }
    if let Some(setup) = config.setup {
        foreign::pin(setup as usize);
        // SAFETY: the caller vouches for the callback and its data, and its code stays loaded.
        built = built.setup(move |handle| unsafe { setup(handle, data) });
    }
    if let Some(hook) = config.on_out_of_memory {
        foreign::pin(hook as usize);
        // SAFETY: as above.
        built = built.on_out_of_memory(move |context| unsafe { hook(context, data) } != 0);
    }
    Ok(built)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_configure(
    context: CUcontext,
    library: *const Library,
    config: *const Config,
) -> Status {
    // SAFETY: the caller vouches for all three.
    answer(|| unsafe { Ok(configuration(library, config)?.set_in(context)?) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_set_default(
    library: *const Library,
    config: *const Config,
) -> Status {
    // SAFETY: the caller vouches for both.
    answer(|| Ok(unsafe { configuration(library, config) }?.set_default()?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_warm_up(
    library: *const Library,
    stream: CUstream,
    count: u32,
) -> Status {
    // SAFETY: the caller vouches for the library and the stream.
    answer(|| unsafe {
        Ok(foreign::warm_up(&arguments::description(library)?, stream, count as usize)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_stats(
    context: CUcontext,
    library: *const Library,
    counts: *mut Counts,
) -> Status {
    // SAFETY: the caller vouches for the library, and for the counts once their size is right.
    answer(|| unsafe {
        require_size(counts, "the counts")?;
        let stats = foreign::stats(context, arguments::one_or_all(library)?.as_ref())?;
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
    context: CUcontext,
    library: *const Library,
    destroyed: *mut u64,
) -> Status {
    // SAFETY: the caller vouches for the library, and for a number that is not null.
    answer(|| unsafe {
        let count = foreign::trim(context, arguments::one_or_all(library)?.as_ref())?;
        if !destroyed.is_null() {
            destroyed.write(count as u64);
        }
        Ok(())
    })
}
