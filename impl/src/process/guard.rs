//! `guard_exit`, which has the CUDA libraries' exit handlers shut the exit gate first.
//!
//! Exit handlers run newest first, and cuBLAS registers new ones as it works, so no handler of ours
//! can stay ahead of them. A library registers one by calling `__cxa_atexit` through a word that the
//! loader fills in. We point that word at a function of ours, which wraps each handler in one that
//! shuts the gate. A single handler of our own then covers those that the library had registered before.
//!
//! A second copy of Leasehold finds the first copy's function in the word, and calls it in turn.

use crate::{Error, Result};

/// Makes it safe for any thread to exit the process while others use CUDA through Leasehold. Call it
/// once, early, if a signal handler's thread or an async task may call `process::exit`, or from a
/// plugin that may be loaded off the main thread. Further calls, from any thread, do no harm.
///
/// It loads the driver and each CUDA library whose feature is on, and redirects their imports of
/// `__cxa_atexit`, so that the exit gate shuts before any exit handler of theirs. It does the same for
/// the CUDA libraries that a later create loads. It touches no other library. From then on neither
/// they nor the calling plugin are ever unloaded.
///
/// ```no_run
/// leasehold::guard_exit()?;
/// std::thread::spawn(|| std::process::exit(130));
/// # Ok::<(), leasehold::Error>(())
/// ```
///
/// # Errors
/// [`Error::CannotGuardExit`] on any system but glibc on x86-64 or aarch64, if a CUDA library is linked
/// statically, or if the system forbids the change. Call [`prepare_exit`](crate::prepare_exit) before
/// exiting then.
pub fn guard_exit() -> Result<()> {
    let is_supported = cfg!(all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static")
    ));
    if !is_supported {
        return Err(cannot("it needs a dynamically linked glibc, on x86-64 or aarch64"));
    }
    #[cfg(target_os = "linux")]
    redirect::start()?;
    // A library's exit handlers would race its own loading, so that is best done now.
    for dylib in crate::cuda::dylib::ALL {
        if dylib.load().is_ok() && dylib.is_static() {
            return Err(cannot(format!("{} is linked statically", dylib.name())));
        }
    }
    #[cfg(target_os = "linux")]
    redirect::resume()?;
    Ok(())
}

/// After `guard_exit`, covers the CUDA libraries that have been loaded since. Otherwise it does nothing.
pub(crate) fn cover_new_libraries() {
    // The caller's request does not depend on this, and a later `guard_exit` reports the failure.
    #[cfg(target_os = "linux")]
    drop(redirect::resume());
}

fn cannot(reason: impl Into<String>) -> Error {
    Error::CannotGuardExit { reason: reason.into() }
}

#[cfg(target_os = "linux")]
mod redirect;
