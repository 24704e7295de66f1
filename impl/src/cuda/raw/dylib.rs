//! Opens a shared library, and finds its functions.
//!
//! Both take the loader's lock, whose holder may be a plugin's constructor that leases. So call them
//! under no lock, and outside any cell that another thread could wait for.

use crate::{Error, Result};
use libloading::Library;

/// Opens the first of `files` that loads. `name` is the library's name in errors.
pub(crate) fn open(name: &'static str, files: &[impl AsRef<str>]) -> Result<Library> {
    let mut complaint = None;
    let library = files.iter().map(AsRef::as_ref).find_map(|file| {
        // SAFETY: these are the vendor's libraries, which the program has asked to use.
        let opened = unsafe { Library::new(file) };
        opened.map_err(|error| complaint = complaint.take().or(fault_of(file, &error))).ok()
    });
    let first = files.first().map_or(name, AsRef::as_ref);
    let not_found = || format!("neither {first} nor another version of it is on the library path");
    library.ok_or_else(|| Error::MissingLibrary {
        library: name,
        detail: complaint.unwrap_or_else(not_found),
    })
}

/// # Safety
/// `F` is the pointer type of the function `symbol`, and is not called once `library` is unloaded.
pub(crate) unsafe fn function<F: Copy>(library: &Library, symbol: &str) -> Option<F> {
    // SAFETY: passed on from the caller.
    unsafe { library.get::<F>(symbol) }.ok().map(|function| *function)
}

/// The loader's message, if `file` exists but does not load. Only when it finds no such file does the
/// loader begin with the bare name.
fn fault_of(file: &str, error: &libloading::Error) -> Option<String> {
    let message = std::error::Error::source(error)?.to_string();
    (!message.starts_with(&format!("{file}:"))).then(|| format!("{file}: {message}"))
}
