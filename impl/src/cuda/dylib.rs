//! Finds a shared library that cudarc calls, and detects a missing library or function, on which
//! cudarc would panic.

use crate::process::guard;
use crate::raw::{self, contexts::TABLE};
use crate::{Error, Result};
use libloading::Library;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::OnceLock;

/// A shared library that cudarc loads, or has linked.
pub(crate) struct Dylib {
    name: &'static str,
    stems: &'static [&'static str],
    required: &'static [&'static str],
    caller: fn() -> *const (),
    /// Set only on success, so that a later call can find a library that was missing. It holds
    /// `None` if the library is linked, and either statically or on a system other than Linux.
    loaded: OnceLock<Option<ManuallyDrop<Library>>>,
    /// The address of the first required function.
    first: OnceLock<usize>,
}

/// Builds a [`Dylib`] from its name in errors, its file names as cudarc spells them, and every function
/// that we call. The first of those must be in `sys`, the module of cudarc's bindings.
macro_rules! dylib {
    ($name:expr, $stems:expr, [$first:ident $(, $other:ident)* $(,)?]) => {
        $crate::cuda::dylib::Dylib::new(
            $name,
            &$stems,
            &[stringify!($first), $(stringify!($other)),*],
            || sys::$first as *const (),
        )
    };
}

/// Calls a function of `sys` at the address that `DYLIB` has for it, and checks its status. cudarc would
/// look it up inside a cell, and so deadlock with a plugin's constructor that makes the same call.
macro_rules! call_library {
    ($name:ident($($argument:ident),*)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let status = match DYLIB.address_of(stringify!($name), &ADDRESS) {
            // The other arm shows that these are the types of the arguments and of the result.
            Some(address) => std::mem::transmute::<usize, unsafe extern "system" fn($(call_library!(@type $argument)),*) -> _>(address)($($argument),*),
            None => sys::$name($($argument),*),
        };
        $crate::cuda::status::Status::check(status, stringify!($name))
    }};
    (@type $argument:ident) => { _ };
}

pub(crate) use {call_library, dylib};

impl Dylib {
    /// `caller` gives the address of cudarc's wrapper of the first required function.
    pub(crate) const fn new(
        name: &'static str,
        stems: &'static [&'static str],
        required: &'static [&'static str],
        caller: fn() -> *const (),
    ) -> Self {
        Self { name, stems, required, caller, loaded: OnceLock::new(), first: OnceLock::new() }
    }

    /// Loads the library, and gives an address in the file that holds its code. Null if it is missing.
    pub(crate) fn code(&'static self) -> *const () {
        let first = || self.address_of(self.required[0], &self.first).map(ptr::without_provenance);
        self.load().map_or(ptr::null(), |()| first().unwrap_or_else(self.caller))
    }

    /// Succeeds if cudarc can call each required function.
    pub(crate) fn load(&self) -> Result<()> {
        if self.loaded.get().is_none() {
            let files: Vec<String> =
                self.stems.iter().flat_map(|stem| candidate_files(stem)).collect();
            let library = if files.is_empty() { self.linked() } else { Some(self.open(&files)?) };
            guard::cover_cuda();
            // No file can be covered while it loads, so an exit may have run some of its handlers by now.
            if TABLE.is_exiting() {
                std::mem::forget(library);
                TABLE.sleep_if_exiting();
                return Err(Error::ShutDown);
            }
            // If another thread has set this first, it loaded the same library.
            let _ = self.loaded.set(library.map(ManuallyDrop::new));
        }
        Ok(())
    }

    /// Opens the first file that loads, as cudarc will.
    fn open(&self, files: &[String]) -> Result<Library> {
        let library = raw::dylib::open(self.name, files)?;
        // SAFETY: the address is never called.
        let lacks = |it: &&&str| unsafe { raw::dylib::function::<fn()>(&library, it) }.is_none();
        match self.required.iter().find(lacks) {
            Some(symbol) => Err(Error::MissingSymbol { library: self.name, symbol }),
            None => Ok(library),
        }
    }

    /// The file to which the loader has bound cudarc's calls. A search by name could find another
    /// version of the library, if the process has two.
    #[cfg(target_os = "linux")]
    fn linked(&self) -> Option<Library> {
        use crate::process::loaded::{Loaded, ask_owner, pin_owner};
        let (caller, function) = ((self.caller)().addr(), self.required[0]);
        let bound = |file: &Loaded| {
            let import = file.imports().into_iter().find(|it| it.name == function.as_bytes());
            // Relaxed: the loader wrote it before this code could run.
            import.map(|it| it.word.load(std::sync::atomic::Ordering::Relaxed))
        };
        let handle = pin_owner(ask_owner(caller, bound)??)?;
        // SAFETY: the handle came from `dlopen`, and is never closed.
        Some(unsafe { libloading::os::unix::Library::from_raw(handle.as_ptr()) }.into())
    }

    #[cfg(not(target_os = "linux"))]
    fn linked(&self) -> Option<Library> {
        None
    }

    /// The address of a function, which `cache` remembers. `None` if the library is part of the program.
    #[inline]
    pub(crate) fn address_of(
        &'static self,
        symbol: &str,
        cache: &OnceLock<usize>,
    ) -> Option<usize> {
        cache.get().copied().or_else(|| {
            // SAFETY: it is not called as this type.
            let function = unsafe { self.optional_function::<fn()>(symbol) }?;
            Some(*cache.get_or_init(|| function as usize))
        })
    }

    /// Looks up a function that only some versions of the library have. Returns `None` if it is
    /// missing, or if `load` has not succeeded.
    ///
    /// # Safety
    /// `F` is that function's pointer type.
    pub(crate) unsafe fn optional_function<F: Copy>(&'static self, symbol: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and a static's library is never unloaded.
        unsafe { raw::dylib::function(self.loaded.get()?.as_ref()?, symbol) }
    }
}

/// The files that cudarc tries for `stem`, or none if it links its libraries.
fn candidate_files(stem: &str) -> Vec<String> {
    // cudarc defines this function only when it loads libraries at run time. The glob import below
    // then shadows this fallback.
    #[allow(dead_code)]
    fn get_lib_name_candidates(_: &str) -> Vec<String> {
        Vec::new()
    }
    {
        #[allow(unused_imports)]
        use cudarc::*;
        get_lib_name_candidates(stem)
    }
}
