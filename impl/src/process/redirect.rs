//! Has the CUDA libraries' exit handlers shut the exit gate first, for `guard_exit`.
//!
//! Exit handlers run newest first, and cuBLAS registers new ones as it works, so no handler of ours
//! can stay ahead of them. A library registers one by calling `__cxa_atexit` through a word that the
//! loader fills in. We point that word at a function of ours, which wraps each handler in one that
//! shuts the gate. A single handler of our own then covers those that the library had registered before.
//!
//! A second copy of Leasehold finds the first copy's function in the word, and calls it in turn.

use super::gate::shut_gate;
use super::loaded::{self, Loaded};
use crate::{Error, Result};
use region::Protection;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Release};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

type Handler = unsafe extern "C" fn(*mut c_void);
/// Takes a handler, its argument, and an address inside the library that registers it.
type Register = unsafe extern "C" fn(Handler, *mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn __cxa_atexit(handler: Handler, argument: *mut c_void, library: *mut c_void) -> c_int;
}

/// A file's name begins with `lib`, one of these, and a `.` or `-`. cuDNN's parts add a `_`.
const CUDA_LIBRARIES: &[&str] = &[
    "cuda",
    "cudart",
    "cublas",
    "cublasLt",
    "cusolver",
    "cusolverMg",
    "cusparse",
    "cusparseLt",
    "cudnn",
    "cufft",
    "curand",
    "cutensor",
    "nvrtc",
    "nvJitLink",
    "nvidia-gpucomp",
    "nvidia-nvvm",
    "nvidia-nvvm70",
    "nvidia-ptxjitcompiler",
];

struct Covered {
    span: Range<usize>,
    /// What the library called before.
    register: Register,
}

/// Set by `guard_exit`. No other lock is taken under this one.
static COVERED: OnceLock<Mutex<Vec<Covered>>> = OnceLock::new();

fn covered() -> MutexGuard<'static, Vec<Covered>> {
    COVERED.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

fn register_of(address: usize) -> Option<Register> {
    covered().iter().find(|it| it.span.contains(&address)).map(|it| it.register)
}

pub(crate) fn start() -> Result<()> {
    if !loaded::pin_leasehold() {
        return Err(Error::cannot_guard_exit(
            "the loader will not keep Leasehold's code in memory",
        ));
    }
    COVERED.get_or_init(Mutex::default);
    resume()
}

pub(crate) fn resume() -> Result<()> {
    if COVERED.get().is_none() {
        return Ok(());
    }
    let is_new = |file: &Loaded| register_of(file.span().start).is_none();
    let mut paths = Vec::new();
    loaded::for_each(|file| {
        if is_cuda(file.path()) && is_new(file) {
            paths.push(file.path().to_owned());
        }
    });
    // An unload would run the library's handlers, and so shut the gate.
    paths.retain(|path| loaded::pin(path).is_some());
    if paths.is_empty() {
        return Ok(());
    }
    let mut outcome = Ok(());
    // The loader's lock keeps out other threads that do this, those of another copy too.
    loaded::for_each(|file| {
        if outcome.is_ok() && paths.iter().any(|path| **path == *file.path()) && is_new(file) {
            outcome = cover(file);
        }
    });
    outcome
}

fn is_cuda(path: &CStr) -> bool {
    let path = path.to_string_lossy();
    let name = path.rsplit('/').next().and_then(|name| name.strip_prefix("lib")).unwrap_or("");
    let is_named =
        |stem: &&str| name.strip_prefix(stem).is_some_and(|end| end.starts_with(['.', '-']));
    CUDA_LIBRARIES.iter().any(is_named) || name.starts_with("cudnn_")
}

/// Call it under the loader's lock, for a file that is pinned and not yet covered.
fn cover(file: &Loaded) -> Result<()> {
    let (words, span) = (file.imports_of("__cxa_atexit"), file.span());
    // Each guard restores its page's protection. Two words may share a page, so the last goes first.
    let mut guards = Vec::new();
    let writable = words.iter().try_for_each(|&word| {
        let protection = region::query(word)?.protection() | Protection::WRITE;
        // SAFETY: the page keeps every permission that it had.
        unsafe { region::protect_with_handle(word, 1, protection) }.map(|guard| guards.push(guard))
    });
    if writable.is_ok() {
        // SAFETY: the words are aligned and mapped for good. A word that points into its own file leads
        // to the loader's lazy binding, which would overwrite ours. Any other has a function of this type.
        let register = unsafe {
            let bound = words.iter().map(|word| word.read()).find(|it| !span.contains(it));
            bound.and_then(|it| std::mem::transmute::<usize, Option<Register>>(it))
        };
        let register = register.unwrap_or(__cxa_atexit);
        covered().push(Covered { span, register });
        for &word in &words {
            // SAFETY: as above, and it is writable now.
            let word = unsafe { AtomicUsize::from_ptr(word) };
            // Release: a thread that calls the wrapper must find the entry above.
            word.store((register_wrapped as Register) as usize, Release);
        }
    }
    guards.into_iter().rev().for_each(drop);
    writable.map_err(|error| {
        Error::cannot_guard_exit(format!("{:?} cannot be changed: {error}", file.path()))
    })?;
    // SAFETY: this code is pinned, and the handler ignores its argument.
    match unsafe { __cxa_atexit(run_gate, null_mut(), null_mut()) } {
        0 => Ok(()),
        _ => Err(Error::cannot_guard_exit("libc accepts no more exit handlers")),
    }
}

extern "C" fn run_gate(_: *mut c_void) {
    shut_gate();
}

/// What the covered libraries call in place of `__cxa_atexit`, with the same contract.
unsafe extern "C" fn register_wrapped(
    handler: Handler,
    argument: *mut c_void,
    library: *mut c_void,
) -> c_int {
    unsafe extern "C" fn run_wrapped(wrapped: *mut c_void) {
        shut_gate();
        // SAFETY: libc calls this once, with the box from below. The library vouches for its handler.
        unsafe {
            let (handler, argument) = *Box::from_raw(wrapped.cast::<(Handler, *mut c_void)>());
            handler(argument);
        }
    }
    let register = register_of(library.addr()).unwrap_or(__cxa_atexit);
    // SAFETY: this code is pinned, and the handler matches its argument.
    unsafe { register(run_wrapped, Box::into_raw(Box::new((handler, argument))).cast(), library) }
}
