//! Handle settings that only some versions of a library have, and that cudarc may not bind.

use super::dylib::Dylib;
use crate::{Error, Result};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

type Getter<T> = unsafe extern "C" fn(*mut c_void, *mut T) -> c_int;
type Setter<T> = unsafe extern "C" fn(*mut c_void, T) -> c_int;

/// Settings of type `T`, each with functions `<prefix>Get<name>` and `<prefix>Set<name>`.
pub(crate) struct Settings<T> {
    dylib: &'static Dylib,
    prefix: &'static str,
    names: &'static [&'static str],
    /// Read from the first new handle, since environment variables can change the defaults.
    supported: OnceLock<Vec<Setting<T>>>,
}

struct Setting<T> {
    name: &'static str,
    get: Getter<T>,
    set: Setter<T>,
    default: T,
}

impl<T: Copy + Default + PartialEq> Settings<T> {
    pub(crate) const fn new(
        dylib: &'static Dylib,
        prefix: &'static str,
        names: &'static [&'static str],
    ) -> Self {
        Self { dylib, prefix, names, supported: OnceLock::new() }
    }

    /// Finds the settings that the loaded library has, and their defaults.
    ///
    /// # Safety
    /// `handle` is a new handle of this library, and each setting has the ABI of `T`.
    pub(crate) unsafe fn read_defaults(&self, handle: *mut c_void) {
        if self.supported.get().is_some() {
            return;
        }
        // SAFETY: the caller vouches for the types and the handle.
        let supported = self.names.iter().filter_map(|&name| unsafe {
            let get: Getter<T> =
                self.dylib.optional_function(&format!("{}Get{name}", self.prefix))?;
            let set: Setter<T> =
                self.dylib.optional_function(&format!("{}Set{name}", self.prefix))?;
            let mut default = T::default();
            (get(handle, &raw mut default) == 0).then_some(Setting { name, get, set, default })
        });
        // Another thread may have come first, with the same findings.
        let _ = self.supported.set(supported.collect());
    }

    /// Restores each setting that differs from its default, in the order of their names.
    ///
    /// # Safety
    /// `handle` is a live handle of this library, which `library` names, and nobody else uses it.
    pub(crate) unsafe fn restore(&self, library: &'static str, handle: *mut c_void) -> Result<()> {
        for Setting { name, get, set, default } in self.supported.get().into_iter().flatten() {
            let mut value = T::default();
            // SAFETY: `read_defaults` checked the types, and the caller vouches for the handle.
            let status = unsafe {
                let mut is_default = || get(handle, &raw mut value) == 0 && value == *default;
                // Zero is tried first. Where it means "automatic", setting what a new handle
                // reports would pin a value that should follow another setting.
                let done = is_default() || (set(handle, T::default()) == 0 && is_default());
                if done { 0 } else { set(handle, *default) }
            };
            if status != 0 {
                return Err(Error::Vendor {
                    library,
                    status,
                    detail: format!("from {}Set{name}", self.prefix),
                });
            }
        }
        Ok(())
    }
}
