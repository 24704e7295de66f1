//! The one kind of handle that stands for every described library.

use crate::description::{Description, Kept};
use crate::visit::Visit;
use leasehold::raw::backend::{Declared, Kind, Pooling};
use leasehold::raw::cover_new_libraries;
use leasehold::raw::stream::LeaseStream;
use leasehold::{Error, Result};
use leasehold_model::Prepare;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Turns the status of one of a library's callbacks into a result.
#[inline]
pub(crate) fn check(library: &'static Kept, function: &str, status: i32) -> Result<()> {
    let failure = || Error::vendor(&library.name, status, format!("from its {function}"));
    if status == 0 { Ok(()) } else { Err(failure()) }
}

pub(crate) struct Handle {
    pub(crate) raw: *mut c_void,
    library: &'static Kept,
}

/// Whichever library the key describes.
pub(crate) enum Described {}

pub(crate) type Backend = Pooling<Described>;

// SAFETY: the caller of `Description::new` has promised all that this trait asks.
unsafe impl Kind for Described {
    const NAME: &'static str = "a C library";
    const LENDS_BARE_HANDLES: bool = true;
    const DECLARED: Option<Declared> = None;
    type Key = Description;
    type Handle = Handle;
    type Stream = Visit;

    fn library_of(description: &Description) -> (u128, &'static str) {
        (description.number(), &description.keep().name)
    }

    /// Pinning takes the loader's lock. Inside a create, other leases would wait for that too.
    fn declared(description: &Description) -> Declared {
        description.pin_unless_in_a_pool(&[]);
        description.declared()
    }

    fn code(description: &Description) -> Option<usize> {
        Some(description.identity())
    }

    unsafe fn create(description: &Description, _: Option<&Visit>) -> Result<Handle> {
        let (library, mut raw) = (description.keep(), null_mut());
        // SAFETY: a context is current, and `raw` is writable.
        check(library, "create", unsafe { (library.functions.create)(&raw mut raw) })?;
        Ok(Handle { raw, library })
    }

    #[inline]
    unsafe fn prepare(handle: &mut Handle, visit: &Visit, needs: Prepare) -> Result<()> {
        let Handle { raw, library } = *handle;
        visit.relax_capture()?;
        if library.name == "cuDNN" {
            // cuDNN loads its parts during the first routines that need them.
            cover_new_libraries();
        }
        // SAFETY: the handle and the stream are alive, and the handle is ours alone.
        let status = unsafe { (library.functions.prepare)(raw, visit.raw(), needs.reset.into()) };
        check(library, "prepare", status)
    }

    unsafe fn destroy(Handle { raw, library }: Handle) -> Result<()> {
        // SAFETY: the handle's context is alive and current.
        check(library, "destroy", unsafe { (library.functions.destroy)(raw) })
    }

    unsafe fn salvage(Handle { raw, library }: Handle) {
        if let Some(salvage) = library.functions.salvage {
            // SAFETY: the handle came from this library's create.
            unsafe { salvage(raw) };
        }
    }
}
