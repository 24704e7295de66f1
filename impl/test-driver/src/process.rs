//! The life of the process: initialisation, fork, exit handlers and aborts.
//!
//! Every atomic here is `SeqCst`: a library call and the exit handler each write one word and
//! then read the other's, and at least one of them must see the other.

use std::fmt::Arguments;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::{thread, thread_end};

/// How long the exit handler stays, so that a racing worker runs into it.
const LINGER: Duration = Duration::from_millis(10);
/// Each of this many first launches registers the handler again; later, only powers of two do.
const EAGER_LAUNCHES: u64 = 1024;

static INIT: Once = Once::new();
static FORKED: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);
static IN_FLIGHT: AtomicU64 = AtomicU64::new(0);

/// Aborts, where a real driver would crash, lose memory or be undefined.
pub fn die(reason: Arguments) -> ! {
    let line = format!("test driver: {}: {reason}\n", thread::FUNCTION.get());
    // SAFETY: the buffer is `line`. Unlike `eprintln`, this takes no lock.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    std::process::abort()
}

pub fn initialise() {
    extern "C" fn in_child() {
        FORKED.store(true, SeqCst);
    }
    INIT.call_once(|| {
        // SAFETY: the handler only stores a flag, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        register_exit_handler();
    });
}

pub fn initialised() -> bool {
    INIT.is_completed()
}

pub fn forked() -> bool {
    FORKED.load(SeqCst)
}

pub fn exiting() -> bool {
    EXITING.load(SeqCst)
}

pub fn note_create() {
    static FIRST: Once = Once::new();
    FIRST.call_once(register_exit_handler);
}

/// Exit handlers run newest first, so this puts ours ahead of any that the program has registered.
pub fn note_launch() {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    let launches = LAUNCHES.fetch_add(1, SeqCst);
    if launches < EAGER_LAUNCHES || launches.is_power_of_two() {
        register_exit_handler();
    }
}

fn register_exit_handler() {
    extern "C" fn at_exit() {
        if forked() || EXITING.swap(true, SeqCst) {
            return;
        }
        if IN_FLIGHT.load(SeqCst) > 0 {
            thread::FUNCTION.set("exit");
            die(format_args!("a library call was in flight when the exit handlers started"));
        }
        thread_end::tear_down(|| std::thread::sleep(LINGER));
    }
    // SAFETY: this library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(at_exit) };
}

/// Marks a library call, which must not overlap or follow the exit handlers.
pub struct InFlight(());

impl InFlight {
    pub fn begin() -> Self {
        IN_FLIGHT.fetch_add(1, SeqCst);
        if exiting() {
            die(format_args!("called after the exit handlers started"));
        }
        Self(())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        IN_FLIGHT.fetch_sub(1, SeqCst);
    }
}
