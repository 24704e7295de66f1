//! Detects a missing library or function, on which cudarc would panic.

use crate::{Error, Result};
use libloading::Library;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

/// A shared library that cudarc loads, or has linked.
pub(crate) struct Dylib {
    name: &'static str,
    stems: &'static [&'static str],
    required: &'static [&'static str],
    /// Set only on success, so that a later call can find a library that was missing. It holds
    /// `None` if the library is linked and this system gives no way to look up its functions.
    loaded: OnceLock<Option<ManuallyDrop<Library>>>,
}

impl Dylib {
    /// `stems` are the library's names as cudarc spells them, with no prefix, version or extension.
    /// `required` lists every function that we call.
    pub(crate) const fn new(
        name: &'static str,
        stems: &'static [&'static str],
        required: &'static [&'static str],
    ) -> Self {
        Self { name, stems, required, loaded: OnceLock::new() }
    }

    /// Succeeds if cudarc can call each required function.
    pub(crate) fn load(&self) -> Result<()> {
        if self.loaded.get().is_none() {
            let files: Vec<String> =
                self.stems.iter().flat_map(|stem| candidate_files(stem)).collect();
            let library =
                if files.is_empty() { linked_libraries() } else { Some(self.open(&files)?) };
            // If another thread has set this first, it loaded the same library.
            let _ = self.loaded.set(library.map(ManuallyDrop::new));
        }
        Ok(())
    }

    /// Opens the first file that loads, as cudarc will.
    fn open(&self, files: &[String]) -> Result<Library> {
        // SAFETY: cudarc is about to run the same library's initialisers.
        let library = files.iter().find_map(|file| unsafe { Library::new(file) }.ok());
        let library = library.ok_or_else(|| Error::MissingLibrary {
            library: self.name,
            detail: format!(
                "neither {} nor a versioned name of it loads from the library path",
                files[0]
            ),
        })?;
        // SAFETY: the address is never called.
        let lacks =
            |symbol: &&&str| unsafe { library.get::<unsafe extern "C" fn()>(**symbol) }.is_err();
        match self.required.iter().find(lacks) {
            Some(symbol) => Err(Error::MissingSymbol { library: self.name, symbol }),
            None => Ok(library),
        }
    }

    /// Looks up a function that only some versions of the library have. Returns `None` if it is
    /// missing, or if `load` has not succeeded.
    ///
    /// # Safety
    /// `F` is that function's pointer type.
    #[cfg_attr(not(feature = "cublas"), allow(dead_code))]
    pub(crate) unsafe fn optional_function<F: Copy>(&'static self, symbol: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and a static's library is never unloaded.
        unsafe { self.loaded.get()?.as_ref()?.get::<F>(symbol) }.ok().map(|function| *function)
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

/// A handle for looking up the functions of libraries that are already linked. Only Linux has one.
fn linked_libraries() -> Option<Library> {
    // Unlike a handle to the executable, `RTLD_DEFAULT` also finds what a plugin has linked.
    // SAFETY: `dlsym` accepts this pseudo-handle, and it is never closed.
    #[cfg(target_os = "linux")]
    return Some(unsafe { libloading::os::unix::Library::from_raw(libc::RTLD_DEFAULT) }.into());
    #[cfg(not(target_os = "linux"))]
    None
}
