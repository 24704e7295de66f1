//! The exit guard, which has the exit gate shut before a library's exit handlers run, whichever thread exits.
//!
//! Exit handlers run newest first, and cuBLAS registers new ones as it works, so no handler of ours can stay
//! ahead of them. A file registers one by calling `__cxa_atexit` through a word that the loader fills in. To
//! *cover* a file, we point that word at a function of ours, which wraps each handler in one that shuts the gate.
//! A single handler of our own then precedes those that the file had registered before.
//!
//! This file chooses the files and the time, `redirect.rs` changes the words, and `hooks.rs` has our functions.

mod hooks;
mod list;
mod redirect;

use super::Code;
use super::gate::has_shut;
use super::loaded::{self, Loaded};
use crate::{Error, Result};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

const IS_SUPPORTED: bool = cfg!(all(
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(target_feature = "crt-static")
));

/// A file's name begins with `lib`, one of these, and a `.` or `-`. cuDNN's parts add a `_`.
const CUDA_LIBRARIES: &str = "cuda cudart cublas cublasLt cusolver cusolverMg cusparse cusparseLt cudnn cufft \
    curand cutensor nvrtc nvJitLink nvidia-gpucomp nvidia-nvvm nvidia-nvvm70 nvidia-ptxjitcompiler";

/// Files that a library may link, but that hold none of its code.
const RUNTIMES: [&str; 2] = ["libstdc++.", "libc++"];

const NO_CODE: Code = Code::At(0);

static IS_ON: LazyLock<AtomicBool> = LazyLock::new(|| {
    let is_allowed = std::env::var_os("LEASEHOLD_GUARD_EXIT").is_none_or(|value| value != "0");
    AtomicBool::new(IS_SUPPORTED && is_allowed)
});

/// The first failure. No lease depends on the guard, so only `guard_exit` reports it.
static FAILURE: OnceLock<Error> = OnceLock::new();

fn is_on() -> bool {
    // Relaxed: it publishes nothing.
    IS_ON.load(Relaxed) && !has_shut()
}

/// Turns the guard on, whatever the environment says.
pub(crate) fn turn_on() -> Result<()> {
    let reason = "it needs a dynamically linked glibc, on x86-64 or aarch64";
    // Relaxed: see `is_on`.
    IS_SUPPORTED.then(|| IS_ON.store(true, Relaxed)).ok_or_else(|| Error::cannot_guard_exit(reason))
}

/// Whether every file that the guard has tried to cover is covered.
pub(crate) fn outcome() -> Result<()> {
    FAILURE.get().cloned().map_or(Ok(()), Err)
}

/// Covers CUDA's own libraries, as far as they are loaded.
pub(crate) fn cover_cuda() {
    cover(NO_CODE);
}

/// Covers CUDA's new libraries soon after they are loaded, for callers that come too often to look each time. A
/// look takes a lock of the loader's, so a thread that has made many of these calls looks only now and then.
#[inline]
pub fn cover_new_libraries() {
    const EAGER_CALLS: u64 = 1024;
    const LATER_PERIOD: u64 = 64;
    thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });
    let calls = CALLS.replace(CALLS.get() + 1);
    if calls < EAGER_CALLS || calls.is_multiple_of(LATER_PERIOD) {
        look(calls == 0);
    }
}

#[cold]
fn look(is_new_thread: bool) {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    cover_cuda();
    // A handler that is registered before `main` starts runs after the libraries' destructors. So the guard
    // adds one as threads appear, ever more rarely.
    // Relaxed: it only counts.
    if is_new_thread && THREADS.fetch_add(1, Relaxed).is_power_of_two() && is_on() {
        keep_failure(hooks::register_gate());
    }
}

/// Runs a library's create, with its code covered before and whatever it has loaded covered afterwards.
pub(crate) fn cover_around<R>(code: Code, create: impl FnOnce() -> R) -> R {
    let earlier = cover(code);
    let created = create();
    if let Some(earlier) = earlier.filter(|it| is_on() && it.changes != loaded::changes()) {
        cover_now(code, matches!(code, Code::Near(_)).then_some(&earlier.files));
    }
    created
}

/// What was loaded at one time.
struct Seen {
    changes: u64,
    /// The address of each file.
    files: Vec<usize>,
}

/// Covers CUDA's libraries and the files that `code` names, unless it has since the last load or unload.
fn cover(code: Code) -> Option<Arc<Seen>> {
    static SEEN: Mutex<BTreeMap<Code, Arc<Seen>>> = Mutex::new(BTreeMap::new());
    let all_seen = || SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let changes = is_on().then(loaded::changes)?;
    let known = all_seen().get(&code).filter(|it| it.changes == changes).cloned();
    known.or_else(|| {
        let seen = Arc::new(Seen { changes, files: cover_now(code, None) });
        all_seen().insert(code, Arc::clone(&seen));
        Some(seen)
    })
}

/// Covers those files, and any that is not among `earlier`. Returns the address of every file.
fn cover_now(code: Code, earlier: Option<&[usize]>) -> Vec<usize> {
    hooks::find_libc();
    let (Code::At(address) | Code::Near(address)) = code;
    let (mut all, mut found, mut links) = (Vec::new(), Vec::new(), Vec::new());
    loaded::for_each(|file| {
        let span = file.span();
        all.push(span.start);
        let is_new = earlier.is_some_and(|earlier| !earlier.contains(&span.start));
        if (is_new || is_cuda(file)) && !is_runtime(file) && !redirect::is_covered(file) {
            found.push((file.path().to_owned(), is_cuda(file)));
        }
        if span.contains(&address) && (code == Code::Near(address) || file.has_stub_at(address)) {
            links = file.links();
        }
    });
    let held: Vec<_> = found.into_iter().filter_map(hold).collect();

    // The loader's lock keeps out other threads that do this, those of another copy too.
    loaded::for_each(|file| {
        let is_wanted = file.span().contains(&address)
            || held.iter().any(|(path, _)| **path == *file.path())
            || (!is_runtime(file) && links.iter().any(|link| file.answers_to(link)));
        if is_wanted && !redirect::is_covered(file) {
            keep_failure(redirect::cover(file));
        }
    });
    keep_failure(hooks::register_gate());
    all
}

/// Waits until another thread has finished loading a file, and keeps that loaded. CUDA's own stay for good.
fn hold((path, is_cuda): (CString, bool)) -> Option<(CString, Library)> {
    let flags = RTLD_LAZY | libc::RTLD_NOLOAD | if is_cuda { libc::RTLD_NODELETE } else { 0 };
    // SAFETY: with `RTLD_NOLOAD` no initialiser runs.
    let library = unsafe { Library::open(Some(OsStr::from_bytes(path.to_bytes())), flags) };
    Some((path, library.ok()?))
}

fn keep_failure(outcome: Result<()>) {
    if let Err(error) = outcome {
        drop(FAILURE.set(error));
    }
}

fn is_cuda(file: &Loaded) -> bool {
    let name = file.name().strip_prefix("lib").unwrap_or("");
    let is_named = |stem| name.strip_prefix(stem).is_some_and(|end| end.starts_with(['.', '-']));
    CUDA_LIBRARIES.split_ascii_whitespace().any(is_named) || name.starts_with("cudnn_")
}

fn is_runtime(file: &Loaded) -> bool {
    RUNTIMES.iter().any(|it| file.name().starts_with(it))
}
