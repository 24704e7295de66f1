//! The end of a thread that has used its per-thread stream.
//!
//! The real driver cleans up after such a thread in the destructor of a pthread key, which comes after the
//! thread-local destructors. It can hang there in two ways. Atomics are `SeqCst`, as in `process.rs`.

use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::driver::stream::Kind;
use crate::process::{self, die};
use crate::{state, thread};

/// How long the end of a thread takes, so that a racing exit runs into it.
const LENGTH: Duration = Duration::from_millis(50);
const OVERLAP: &str = "ended during the teardown";

pub static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static ENDING: AtomicU64 = AtomicU64::new(0);
static TEARING_DOWN: AtomicBool = AtomicBool::new(false);

pub fn note_per_thread_stream() {
    static KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: `key` is writable, and this library is never unloaded.
        assert_eq!(unsafe { libc::pthread_key_create(&raw mut key, Some(end)) }, 0);
        key
    });
    if IS_WATCHED.load(SeqCst) {
        // SAFETY: the key is valid, and its value is never dereferenced.
        unsafe { libc::pthread_setspecific(*KEY, std::ptr::dangling()) };
    }
}

extern "C" fn end(_: *mut c_void) {
    ENDING.fetch_add(1, SeqCst);
    if TEARING_DOWN.load(SeqCst) {
        hang(OVERLAP);
    }
    if !process::forked() && !process::exiting() && has_work_queued() {
        hang("allocated in stream order and ended with work queued");
    }
    std::thread::sleep(LENGTH);
    ENDING.fetch_sub(1, SeqCst);
}

fn has_work_queued() -> bool {
    let (state, own) = (state::lock(), Kind::PerThread(thread::id()));
    state.allocating.iter().any(|(queue, unfinished)| {
        queue.kind == own && unfinished.is_some() && state.contexts.contains_key(&queue.context)
    })
}

/// Runs the part of the exit handlers that no thread's end may overlap.
pub fn tear_down(work: impl FnOnce()) {
    TEARING_DOWN.store(true, SeqCst);
    if ENDING.load(SeqCst) > 0 {
        hang(OVERLAP);
    }
    work();
    TEARING_DOWN.store(false, SeqCst);
}

fn hang(how: &str) -> ! {
    thread::FUNCTION.set("exit");
    die(format_args!("a thread with a per-thread stream {how}, which hangs"))
}
