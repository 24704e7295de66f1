//! A library as a C caller describes it, which is also the key of its pool.

use leasehold::raw::backend::Declared;
use leasehold::raw::driver::RawStream;
use leasehold::raw::pin_owner;
use std::ffi::{CStr, CString, c_char, c_void};
use std::hash::{Hash, Hasher};
use std::mem::{MaybeUninit, offset_of};
use std::sync::OnceLock;

type Create = unsafe extern "C" fn(*mut *mut c_void) -> i32;
type Prepare = unsafe extern "C" fn(*mut c_void, RawStream, i32) -> i32;
type Destroy = unsafe extern "C" fn(*mut c_void) -> i32;
type Salvage = unsafe extern "C" fn(*mut c_void);

/// `leasehold_library`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Library {
    size: u32,
    name: *const c_char,
    identity: Option<unsafe extern "C" fn()>,
    variant: u64,
    create: Option<Create>,
    prepare: Option<Prepare>,
    destroy: Option<Destroy>,
    device_memory: i64,
    streams_per_handle: u32,
    flags: u32,
    salvage: Option<Salvage>,
    pool: u64,
}

const CREATE_STARVES: u32 = 1;
const OWNS_SCRATCH: u32 = 2;
const CARRIES_CAPTURE: u32 = 4;

impl Library {
    /// Its size in the headers of release 0.1.1, where it ends after its functions.
    pub(crate) const SHORT: usize = offset_of!(Self, device_memory);

    /// # Safety
    /// `library` points to [`SHORT`](Self::SHORT) bytes.
    #[inline]
    pub(crate) unsafe fn read_short(library: *const Self) -> Self {
        let mut whole = MaybeUninit::<Self>::zeroed();
        // SAFETY: passed on from the caller, and zero is a value of each later field.
        let whole = unsafe {
            library.cast::<u8>().copy_to_nonoverlapping(whole.as_mut_ptr().cast(), Self::SHORT);
            whole.assume_init()
        };
        // It may be cuBLAS's, so it counts as starving.
        Self { flags: CREATE_STARVES, ..whole }
    }
}

/// The functions of a library, which its header describes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Functions {
    pub(crate) create: Create,
    pub(crate) prepare: Prepare,
    pub(crate) destroy: Destroy,
    pub(crate) salvage: Option<Salvage>,
}

/// A library that has been checked. Two with the same identity and variant are equal.
///
/// Making one copies no name, since a warm lease does that. A clone does not depend on its caller.
#[derive(Debug)]
pub(crate) struct Description(Library);

// SAFETY: the name is only read, and the contract of `Library` lets any thread call the functions.
unsafe impl Send for Description {}
// SAFETY: as for `Send`.
unsafe impl Sync for Description {}

/// What Leasehold keeps of a description, until the process ends.
#[derive(Debug)]
pub(crate) struct Kept {
    pub(crate) name: String,
    pub(crate) functions: Functions,
    c_name: CString,
    code: [usize; 5],
    is_pinned: OnceLock<()>,
    next: OnceLock<Box<Kept>>,
}

impl Kept {
    /// Keeps the library's code loaded for good.
    pub(crate) fn pin(&self) {
        if self.is_pinned.get().is_none() {
            // Not inside the cell, where a thread that has the loader's lock could wait for this one.
            self.code.into_iter().for_each(|address| _ = pin_owner(address));
            let _ = self.is_pinned.set(());
        }
    }
}

impl Description {
    /// Fails with what is wrong with `library`.
    ///
    /// # Safety
    /// The name is null, or a C string that outlives this value, though not its clones. The functions meet
    /// the contract of `leasehold_library`, and do not unwind.
    #[inline(always)]
    pub(crate) unsafe fn new(library: Library) -> Result<Self, &'static str> {
        match library {
            Library { name, .. } if name.is_null() => Err("the library's name is NULL"),
            Library { create: None, .. } => Err("the library's create is NULL"),
            Library { prepare: None, .. } => Err("the library's prepare is NULL"),
            Library { destroy: None, .. } => Err("the library's destroy is NULL"),
            Library { flags, .. }
                if flags & !(CREATE_STARVES | OWNS_SCRATCH | CARRIES_CAPTURE) != 0 =>
            {
                Err("the library has an unknown flag")
            }
            _ => Ok(Self(library)),
        }
    }

    /// An address in the file that has the library's code.
    #[inline]
    pub(crate) fn identity(&self) -> usize {
        self.0.identity.map_or(self.0.create.map_or(0, |it| it as usize), |it| it as usize)
    }

    /// Equal for equal descriptions, and for no others.
    #[inline]
    pub(crate) fn number(&self) -> u128 {
        (self.identity() as u128) << 64 | u128::from(self.0.variant)
    }

    /// The number of its `leasehold_pool`, or zero for the process's handles.
    #[inline]
    pub(crate) fn pool(&self) -> u64 {
        self.0.pool
    }

    /// A clone that names the `leasehold_pool` with this number.
    pub(crate) fn in_pool(&self, pool: u64) -> Self {
        Self(Library { size: size_of::<Library>() as u32, pool, ..self.clone().0 })
    }

    pub(crate) fn as_library(&self) -> &Library {
        &self.0
    }

    pub(crate) fn declared(&self) -> Declared {
        let Library { device_memory, streams_per_handle, flags, .. } = self.0;
        Declared {
            device_memory: match device_memory {
                0 => Declared::DEFAULT.device_memory,
                bytes => usize::try_from(bytes).unwrap_or(0),
            },
            streams_per_handle: match streams_per_handle {
                0 => Declared::DEFAULT.streams_per_handle,
                streams => streams as usize,
            },
            create_starves: flags & CREATE_STARVES != 0,
            owns_scratch: flags & OWNS_SCRATCH != 0,
            carries_capture: flags & CARRIES_CAPTURE != 0,
        }
    }

    /// Keeps the code of the library and of `callbacks` loaded, for a handle or a configuration that will
    /// refer to it. A `leasehold_pool` needs none of that, because its user destroys it first. A call that only
    /// counts or trims must not do this: it may come from a file that is already being unloaded.
    pub(crate) fn pin_unless_in_a_pool(&self, callbacks: &[Option<usize>]) {
        if self.pool() == 0 {
            self.keep().pin();
            callbacks.iter().flatten().for_each(|&address| _ = pin_owner(address));
        }
    }

    /// Finds this description in a list of write-once cells, or appends it. Variants and pools share an entry.
    pub(crate) fn keep(&self) -> &'static Kept {
        static FIRST: OnceLock<Box<Kept>> = OnceLock::new();
        // SAFETY: the caller of `new` vouched for the name, and that of a clone is in the list.
        let c_name = unsafe { CStr::from_ptr(self.0.name) };
        let Library {
            create: Some(create),
            prepare: Some(prepare),
            destroy: Some(destroy),
            salvage,
            ..
        } = self.0
        else {
            unreachable!("`new` has checked the functions")
        };
        let functions = Functions { create, prepare, destroy, salvage };
        let salvage = salvage.map_or(0, |it| it as usize);
        let code = [self.identity(), create as usize, prepare as usize, destroy as usize, salvage];
        let mut cell = &FIRST;
        loop {
            match cell.get() {
                Some(kept) if kept.code == code && *kept.c_name == *c_name => return kept,
                Some(kept) => cell = &kept.next,
                None => {
                    let (name, c_name) = (c_name.to_string_lossy().into_owned(), c_name.to_owned());
                    let (is_pinned, next) = (OnceLock::new(), OnceLock::new());
                    let kept = Kept { name, functions, c_name, code, is_pinned, next };
                    // If another thread has filled the cell first, the next round looks at its entry.
                    let _ = cell.set(Box::new(kept));
                }
            }
        }
    }
}

impl Clone for Description {
    fn clone(&self) -> Self {
        Self(Library { name: self.keep().c_name.as_ptr(), ..self.0 })
    }
}

impl PartialEq for Description {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

impl Eq for Description {}

impl Hash for Description {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number().hash(state);
    }
}
