//! The functions that make and destroy a pool of the caller's own.

use crate::arguments::{self, require};
use crate::config::{self, Config};
use crate::description::{Description, Library};
use crate::status::{Status, answer, note_call};
use leasehold::raw::contexts::{TABLE, from_core};
use leasehold::raw::native::NativeContext;
use leasehold_model::OwnPool;
use std::ptr::{null, null_mut};

/// `leasehold_pool`.
struct Pool {
    library: Description,
    core: OwnPool<NativeContext>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_pool_create(
    library: *const Library,
    config: *const Config,
    pool: *mut *mut Pool,
) -> Status {
    /// Stands in for the number that the core has yet to give, so that nothing is pinned.
    const NEW: u64 = u64::MAX;
    // SAFETY: the caller vouches for each pointer that is not null.
    answer(|| unsafe {
        let library = arguments::description(library)?.in_pool(NEW);
        require(pool, "the place for the pool")?;
        let built = match config.is_null() {
            true => config::empty(&library),
            false => config::build(&library, config)?,
        };
        let core = TABLE.own_pool(built).map_err(from_core)?;
        pool.write(Box::into_raw(Box::new(Pool { library: library.in_pool(core.number()), core })));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_pool_library(pool: *const Pool) -> *const Library {
    note_call();
    // SAFETY: the caller vouches for a pool that is not null.
    unsafe { pool.as_ref() }.map_or(null(), |pool| pool.library.as_library())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_pool_destroy(pool: *mut *mut Pool) -> Status {
    answer(|| {
        require(pool, "the place of the pool")?;
        // SAFETY: the caller vouches for a place that is not null.
        let pool = unsafe { pool.replace(null_mut()) };
        if !pool.is_null() {
            // SAFETY: the caller vouches that it came from `leasehold_pool_create`.
            let Pool { library, core } = *unsafe { Box::from_raw(pool) };
            if !core.close() {
                // A lease or a graph still has a handle, whose destroy will call the library's code.
                library.keep().pin();
            }
        }
        Ok(())
    })
}
