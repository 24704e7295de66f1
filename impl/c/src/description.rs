//! A library as a C caller describes it, which is also the key of its pool.

use leasehold::raw::backend::Declared;
use leasehold::raw::driver::RawStream;
use leasehold::raw::pin_owner;
use std::ffi::{CStr, CString, c_char, c_void};
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

/// The functions of a library. Each returns zero, or the vendor's status.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Functions {
    /// Stores a new handle.
    pub(crate) create: unsafe extern "C" fn(*mut *mut c_void) -> i32,
    /// Binds a handle to a stream, and restores its default settings unless the last argument is zero.
    pub(crate) prepare: unsafe extern "C" fn(*mut c_void, RawStream, i32) -> i32,
    /// Destroys a handle.
    pub(crate) destroy: unsafe extern "C" fn(*mut c_void) -> i32,
    /// Takes the place of `destroy` once the context is dead.
    pub(crate) salvage: Option<unsafe extern "C" fn(*mut c_void)>,
}

/// Two descriptions with the same identity and variant are equal, and share a pool.
///
/// Making one copies no name, since a warm lease does that. A clone does not depend on its caller.
#[derive(Debug)]
pub(crate) struct Description {
    name: *const c_char,
    identity: usize,
    variant: u64,
    functions: Functions,
    pub(crate) declared: Declared,
}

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
    /// Keeps the library's code loaded, for a handle or a configuration that will refer to it. A call that
    /// only counts or trims must not do this: it may come from a file that is already being unloaded.
    pub(crate) fn pin(&self) -> &Self {
        if self.is_pinned.get().is_none() {
            // Not inside the cell, where a thread that has the loader's lock could wait for this one.
            self.code.into_iter().for_each(|address| _ = pin_owner(address));
            let _ = self.is_pinned.set(());
        }
        self
    }
}

impl Description {
    /// # Safety
    /// `name` is a C string that outlives this value, though not its clones. The functions meet the
    /// contract of `leasehold_library`, and do not unwind.
    #[inline]
    pub(crate) unsafe fn new(
        name: *const c_char,
        identity: usize,
        variant: u64,
        functions: Functions,
        declared: Declared,
    ) -> Self {
        Self { name, identity, variant, functions, declared }
    }

    /// Equal for equal descriptions, and for no others.
    #[inline]
    pub(crate) fn number(&self) -> u128 {
        (self.identity as u128) << 64 | u128::from(self.variant)
    }

    /// Finds this description in a list of write-once cells, or appends it. Variants share an entry.
    pub(crate) fn keep(&self) -> &'static Kept {
        static FIRST: OnceLock<Box<Kept>> = OnceLock::new();
        // SAFETY: the caller of `new` vouched for the name, and that of a clone is in the list.
        let c_name = unsafe { CStr::from_ptr(self.name) };
        let functions @ Functions { create, prepare, destroy, salvage } = self.functions;
        let salvage = salvage.map_or(0, |it| it as usize);
        let code = [self.identity, create as usize, prepare as usize, destroy as usize, salvage];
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
        Self { name: self.keep().c_name.as_ptr(), ..*self }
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
