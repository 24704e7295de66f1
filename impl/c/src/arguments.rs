//! Checks the arguments that several functions take.

use crate::description::{Description, Functions};
use crate::status::{Failure, Outcome};
use leasehold::raw::backend::Declared;
use leasehold::raw::driver::RawStream;
use std::ffi::{c_char, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::time::Duration;

/// `leasehold_library`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Library {
    size: u32,
    name: *const c_char,
    identity: Option<unsafe extern "C" fn()>,
    variant: u64,
    create: Option<unsafe extern "C" fn(*mut *mut c_void) -> i32>,
    prepare: Option<unsafe extern "C" fn(*mut c_void, RawStream, i32) -> i32>,
    destroy: Option<unsafe extern "C" fn(*mut c_void) -> i32>,
    device_memory: i64,
    streams_per_handle: u32,
    flags: u32,
    salvage: Option<unsafe extern "C" fn(*mut c_void)>,
}

const CREATE_STARVES: u32 = 1;
const OWNS_SCRATCH: u32 = 2;
const CARRIES_CAPTURE: u32 = 4;

impl Library {
    /// # Safety
    /// `library` is null, or points to as many bytes as its `size` says.
    #[inline]
    unsafe fn read(library: *const Self) -> Outcome<Self> {
        const SHORT: usize = offset_of!(Library, device_memory);
        // SAFETY: passed on from the caller, and the rest is read only once the size is known.
        unsafe {
            if library.is_null() || library.cast::<u32>().read() as usize != SHORT {
                return require_size(library, "the library").map(|()| library.read());
            }
            // A description that ends after its functions may be cuBLAS's, so it counts as starving.
            let mut whole = MaybeUninit::<Self>::zeroed();
            library.cast::<u8>().copy_to_nonoverlapping(whole.as_mut_ptr().cast(), SHORT);
            Ok(Self { flags: CREATE_STARVES, ..whole.assume_init() })
        }
    }

    #[inline]
    fn declared(&self) -> Outcome<Declared> {
        if self.flags & !(CREATE_STARVES | OWNS_SCRATCH | CARRIES_CAPTURE) != 0 {
            return Err(Failure::invalid("the library has an unknown flag"));
        }
        Ok(Declared {
            device_memory: match self.device_memory {
                0 => Declared::DEFAULT.device_memory,
                bytes => usize::try_from(bytes).unwrap_or(0),
            },
            streams_per_handle: match self.streams_per_handle {
                0 => Declared::DEFAULT.streams_per_handle,
                streams => streams as usize,
            },
            create_starves: self.flags & CREATE_STARVES != 0,
            owns_scratch: self.flags & OWNS_SCRATCH != 0,
            carries_capture: self.flags & CARRIES_CAPTURE != 0,
        })
    }
}

#[cold]
pub(crate) fn is_null(what: &str) -> Failure {
    Failure::invalid(&format!("{what} is NULL"))
}

#[inline]
pub(crate) fn require<T>(pointer: *const T, what: &str) -> Outcome {
    if pointer.is_null() { Err(is_null(what)) } else { Ok(()) }
}

/// Checks a struct that begins with its own size. Nothing else is read, since it may be shorter than `T`.
///
/// # Safety
/// `pointer` is null, or points to a `u32`.
#[inline]
pub(crate) unsafe fn require_size<T>(pointer: *const T, what: &str) -> Outcome {
    #[cold]
    fn wrong_size(what: &str, size: u32, expected: usize) -> Failure {
        Failure::invalid(&format!("the size of {what} is given as {size}, but must be {expected}"))
    }
    require(pointer, what)?;
    // SAFETY: passed on from the caller.
    let size = unsafe { pointer.cast::<u32>().read() };
    if size as usize == size_of::<T>() {
        Ok(())
    } else {
        Err(wrong_size(what, size, size_of::<T>()))
    }
}

/// # Safety
/// `library` is null, or is as the header asks for as long as the result is kept.
#[inline]
pub(crate) unsafe fn description(library: *const Library) -> Outcome<Description> {
    // SAFETY: passed on from the caller.
    let library = unsafe { Library::read(library) }?;
    require(library.name, "the library's name")?;
    let functions = Functions {
        create: library.create.ok_or_else(|| is_null("the library's create"))?,
        prepare: library.prepare.ok_or_else(|| is_null("the library's prepare"))?,
        destroy: library.destroy.ok_or_else(|| is_null("the library's destroy"))?,
        salvage: library.salvage,
    };
    let identity = library.identity.map_or(functions.create as usize, |it| it as usize);
    // SAFETY: the header asks of a library all that this does.
    Ok(unsafe {
        Description::new(library.name, identity, library.variant, functions, library.declared()?)
    })
}

/// Like [`description`], where null stands for every library.
///
/// # Safety
/// As for `description`.
pub(crate) unsafe fn one_or_all(library: *const Library) -> Outcome<Option<Description>> {
    // SAFETY: passed on from the caller.
    (!library.is_null()).then(|| unsafe { description(library) }).transpose()
}

/// `None` for a negative time.
#[inline]
pub(crate) fn milliseconds(time: i64) -> Option<Duration> {
    u64::try_from(time).ok().map(Duration::from_millis)
}

/// A negative time is no limit.
#[inline]
pub(crate) fn timeout(time: i64) -> Duration {
    milliseconds(time).unwrap_or(Duration::MAX)
}

/// A pointer that only goes back to its owner's callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Data(*mut c_void);

// SAFETY: it is never dereferenced here, and the header says that callbacks run on any thread.
unsafe impl Send for Data {}
// SAFETY: as for `Send`.
unsafe impl Sync for Data {}
