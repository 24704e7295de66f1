//! Handle settings that only some versions of a library have. cudarc may have no bindings for them,
//! so their functions are looked up at run time.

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
    /// The settings that the loaded library has. Their defaults are read from the first new handle,
    /// since environment variables can change them.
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
        // If another thread has set this first, it read the same values.
        let _ = self.supported.set(supported.collect());
    }

    /// Calls the setting's function named `setter`. `library` is the name to use in errors.
    ///
    /// # Safety
    /// `handle` is a live handle of this library, and nobody else uses it.
    #[cfg(feature = "cusolver")]
    pub(crate) unsafe fn set(
        &self,
        library: &'static str,
        setter: &'static str,
        handle: *mut c_void,
        value: T,
    ) -> Result<()> {
        let name = setter.strip_prefix(self.prefix).and_then(|rest| rest.strip_prefix("Set"));
        let setting = self.supported.get().into_iter().flatten().find(|it| Some(it.name) == name);
        let set = setting.ok_or(Error::MissingSymbol { library, symbol: setter })?.set;
        // SAFETY: as in `restore`.
        match unsafe { set(handle, value) } {
            0 => Ok(()),
            status => Err(Error::vendor(library, status, format!("from {setter}"))),
        }
    }

    /// Restores each setting that differs from its default, in the order of `names`. `library` is
    /// the name to use in errors.
    ///
    /// # Safety
    /// `handle` is a live handle of this library, and nobody else uses it.
    pub(crate) unsafe fn restore(&self, library: &'static str, handle: *mut c_void) -> Result<()> {
        for Setting { name, get, set, default } in self.supported.get().into_iter().flatten() {
            let mut value = T::default();
            // SAFETY: the caller of `read_defaults` vouched for the function types, and our caller
            // vouches for the handle.
            let status = unsafe {
                let mut is_default = || get(handle, &raw mut value) == 0 && value == *default;
                // Try zero before the recorded default. For some settings zero means "automatic",
                // and the getter reports a value derived from another setting. Writing that value
                // back would stop it from following the other setting.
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
