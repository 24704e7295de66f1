//! Process exit and fork, for every platform that is built in.

use crate::{Error, ExitLimits, Result};
use std::time::{Duration, Instant};

/// Evaluates `$body` for the table of each platform, and gives an array of the results.
macro_rules! each_table {
    (|$table:ident| $body:expr) => {
        [
            #[cfg(feature = "cuda-raw")]
            {
                let $table = &*crate::raw::contexts::TABLE;
                $body
            },
            #[cfg(feature = "opencl")]
            {
                let $table = &*crate::opencl::gate::TABLE;
                $body
            },
        ]
    };
}

/// Makes it safe for the process to exit. It permanently refuses new leases and calls, abandons the
/// handles without destroying them, and waits up to `timeout` for other threads to drop their
/// leases, and for OpenCL launches to end. Returns whether they all did. If this thread holds a lease,
/// give a real limit: two such threads with none would wait for each other.
///
/// With glibc there is no need for it when `main` returns or the main thread calls `process::exit`.
/// Before any other exit, call this or else `guard_exit`. Threads that it refuses get their error at
/// once, so join those that use a per-thread stream: the driver can hang if they end during the exit.
///
/// ```no_run
/// # fn f() -> leasehold::Result<()> {
/// let is_safe = leasehold::prepare_exit(std::time::Duration::from_secs(5));
/// std::process::exit(if is_safe { 0 } else { 1 });
/// # Ok(()) }
/// ```
pub fn prepare_exit(timeout: Duration) -> bool {
    let start = Instant::now();
    !each_table!(|table| table.exit(timeout.saturating_sub(start.elapsed()))).contains(&false)
}

/// Sets how long an exit waits for other threads, when [`prepare_exit`] has not been called.
///
/// ```
/// use std::time::Duration;
///
/// leasehold::set_exit_limits(leasehold::ExitLimits::new().calls(Duration::from_secs(600)))?;
/// # Ok::<(), leasehold::Error>(())
/// ```
///
/// # Errors
/// [`Error::Forked`].
pub fn set_exit_limits(limits: ExitLimits) -> Result<()> {
    let outcomes = each_table!(|table| table.set_exit_limits(limits));
    outcomes.into_iter().try_for_each(|outcome| outcome.map_err(Error::from_core))
}

/// Whether the exit has reached one of its [limits](set_exit_limits), and has gone on while another
/// thread may have been inside a vendor's library. Ask in an `atexit` handler.
#[must_use]
pub fn exit_gave_up() -> bool {
    each_table!(|table| table.exit_gave_up()).contains(&true)
}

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
#[cfg(feature = "cuda-raw")]
pub fn guard_exit() -> Result<()> {
    let is_supported = cfg!(all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static")
    ));
    if !is_supported {
        return Err(Error::cannot_guard_exit(
            "it needs a dynamically linked glibc, on x86-64 or aarch64",
        ));
    }
    #[cfg(target_os = "linux")]
    crate::process::redirect::start()?;
    // A library's exit handlers would race its own loading, so that is best done now.
    drop(crate::raw::driver::driver());
    #[cfg(feature = "cuda")]
    for dylib in crate::cuda::DYLIBS {
        if dylib.load().is_ok() && dylib.is_static() {
            return Err(Error::cannot_guard_exit(format!("{} is linked statically", dylib.name())));
        }
    }
    #[cfg(target_os = "linux")]
    crate::process::redirect::resume()?;
    Ok(())
}

/// Runs when the program or plugin is loaded.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the section holds pointers to functions of this type, and `on_load` needs no more of the
// Rust runtime than the allocator and thread-locals.
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[cfg(target_os = "linux")]
extern "C" fn on_load() {
    let _ = crate::process::SHUT_GATES.set(|| _ = each_table!(|table| table.exit_by_itself()));
    // This also makes the tables, so that a fork cannot happen while another thread is doing so.
    each_table!(|table| crate::process::arm(table));
    // SAFETY: libc unregisters the handler when a plugin is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
}

#[cfg(target_os = "linux")]
extern "C" fn on_fork_in_child() {
    each_table!(|table| table.after_fork());
    // The thread that forked is now a main thread. Arming it allocates, which libc allows here.
    each_table!(|table| crate::process::arm(table));
}
