//! Reads a `leasehold_config`, in which a field that is zero sets nothing.

use crate::arguments::{Data, require_size};
use crate::description::Description;
use crate::kind::{Backend, check};
use crate::status::{Failure, Outcome};
use leasehold::Policy;
use leasehold::raw::driver::RawContext;
use std::ffi::c_void;

/// The core's form of a configuration.
pub(crate) type Built = leasehold_model::Config<Backend>;

const UNSET: i32 = 0;
const PER_THREAD: i32 = 1;
const SHARED: i32 = 2;
const POOLED: i32 = 3;

const NO_CAP: u32 = u32::MAX;

/// `leasehold_config`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Config {
    size: u32,
    policy: i32,
    keep: u32,
    cap: u32,
    reserve: i64,
    setup: Option<unsafe extern "C" fn(*mut c_void, Data) -> i32>,
    on_out_of_memory: Option<unsafe extern "C" fn(RawContext, Data) -> i32>,
    data: Data,
}

impl Config {
    fn policy(&self) -> Outcome<Option<Policy>> {
        match (self.policy, self.keep, self.cap) {
            (UNSET, 0, 0) => Ok(None),
            (policy @ (UNSET | POOLED), keep, cap) => {
                let start = if policy == UNSET { Policy::amendment() } else { Policy::pooled() };
                let kept = if keep == 0 { start } else { start.keep(keep as usize) };
                Ok(Some(match cap {
                    0 => kept,
                    NO_CAP => kept.cap(usize::MAX),
                    cap => kept.cap(cap as usize),
                }))
            }
            (PER_THREAD, 0, 0) => Ok(Some(Policy::per_thread())),
            (SHARED, 0, 0) => Ok(Some(Policy::shared())),
            (PER_THREAD | SHARED, ..) => {
                Err(Failure::invalid("only LEASEHOLD_POOLED takes keep and cap"))
            }
            (unknown, ..) => Err(Failure::invalid(&format!("{unknown} is not a policy"))),
        }
    }
}

/// A configuration of `library` that sets nothing.
pub(crate) fn empty(library: &Description) -> Built {
    Built::new().for_library_of(library).for_pool(library.pool())
}

/// # Safety
/// `config` is null, or as the header asks.
pub(crate) unsafe fn build(library: &Description, config: *const Config) -> Outcome<Built> {
    // SAFETY: the struct is read only once its size is known to be right.
    let config = unsafe { require_size(config, "the configuration").map(|()| config.read()) }?;
    let Config { reserve, setup, on_out_of_memory, data, .. } = config;
    let (mut built, kept) = (empty(library), library.keep());
    if let Some(policy) = config.policy()? {
        built = built.policy(policy);
    }
    if reserve != 0 {
        built = built.reserve(usize::try_from(reserve).unwrap_or(0));
    }
    let callbacks = [setup.map(|it| it as usize), on_out_of_memory.map(|it| it as usize)];
    library.pin_unless_in_a_pool(&callbacks);
    if let Some(setup) = setup {
        // SAFETY: the caller vouches for the callback and its data. Its code is pinned, or outlasts its pool.
        built = built.setup(move |it| check(kept, "setup", unsafe { setup(it.vendor.raw, data) }));
    }
    if let Some(hook) = on_out_of_memory {
        // SAFETY: as above.
        built = built.on_out_of_memory(move |it| unsafe { hook(it.native().raw(), data) } != 0);
    }
    Ok(built)
}
