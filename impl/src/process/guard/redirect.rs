//! Points a file's words at our functions, and back again if Leasehold is unloaded before that file.

use super::hooks::{self, COVERED, Covered, NAMES};
use crate::process::gate::has_shut;
use crate::process::loaded::{self, Loaded};
use crate::{Error, Result};
use libc::{FUTEX_OP_OR, FUTEX_PRIVATE_FLAG, FUTEX_WAKE_OP, PROT_READ, PROT_WRITE, PT_GNU_RELRO};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

fn record_of(file: &Loaded) -> Option<&'static Covered> {
    let span = file.span();
    // Relaxed: see its store.
    COVERED.newest_first().find(|it| it.span == span && !it.is_unloaded.load(Relaxed))
}

pub(super) fn is_covered(file: &Loaded) -> bool {
    record_of(file).is_some()
}

/// The words through which a file calls each of `NAMES`.
fn words_of(file: &Loaded) -> [Vec<&AtomicUsize>; 2] {
    let imports = file.imports();
    NAMES.map(|name| {
        imports.iter().filter(|it| it.name == name.to_bytes()).map(|it| it.word).collect()
    })
}

/// Call it under the loader's lock, for a file that has finished loading and is not covered.
pub(super) fn cover(file: &Loaded) -> Result<()> {
    let (words, span) = (words_of(file), file.span());
    if words[0].is_empty() {
        return Ok(());
    }
    let failure = |why: &str| Error::cannot_guard_exit(format!("{:?} {why}", file.path()));
    // A word that points into its own file leads to the loader's lazy binding, which would overwrite ours.
    let is_bound = |address: &usize| *address != 0 && !span.contains(address);
    // Relaxed: the loader's lock orders it with the last write.
    let bound = |at: usize| words[at].iter().map(|it| it.load(Relaxed)).find(is_bound);
    let below = [0, 1].map(|at| bound(at).unwrap_or(hooks::below(0)[at]));
    let number = hooks::number_above(below).ok_or_else(|| failure("has too many other hooks"))?;

    COVERED.push(Covered { span, number, is_unloaded: AtomicBool::new(false) });
    // `__cxa_finalize` comes first, so that a failure leaves no wrapper that an unload would miss.
    for at in [1, 0] {
        let written = words[at].iter().try_for_each(|it| write(file, it, hooks::ours(number)[at]));
        written.map_err(|error| failure(&format!("cannot be changed: {error}")))?;
    }
    Ok(())
}

/// Changes a word, and leaves its page's protection as it was. Call it under the loader's lock.
fn write(file: &Loaded, word: &AtomicUsize, value: usize) -> io::Result<()> {
    // SAFETY: it has no precondition.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page = word.as_ptr().map_addr(|it| it / size * size);
    // The loader makes the whole pages of this segment read-only.
    let is_relro = file
        .segments(PT_GNU_RELRO)
        .any(|it| (it.start / size..it.end / size).contains(&(page.addr() / size)));
    let protect = |protection| {
        // SAFETY: the page holds only data, and stays readable.
        let status = unsafe { libc::mprotect(page.cast(), size, protection) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    let is_protected = is_relro && !is_writable(word);
    if is_protected {
        protect(PROT_READ | PROT_WRITE)?;
    }
    // Release: a thread that calls our function must find what is below it.
    word.store(value, Release);
    if is_protected { protect(PROT_READ) } else { Ok(()) }
}

/// Has the kernel `or` zero into the word, which fails if that is read-only. Reading the process's memory map
/// instead would take milliseconds.
fn is_writable(word: &AtomicUsize) -> bool {
    let (word, operation) = (word.as_ptr(), libc::FUTEX_OP(FUTEX_OP_OR, 0, 0, 0));
    let command = FUTEX_WAKE_OP | FUTEX_PRIVATE_FLAG;
    // SAFETY: the word keeps its value, and no thread waits on it.
    unsafe { libc::syscall(libc::SYS_futex, word, command, 0, 0_usize, word, operation) >= 0 }
}

/// Runs as a plugin that holds Leasehold is unloaded, and at exit.
#[used]
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

/// Leaves nothing in the process that leads to our code.
extern "C" fn on_unload() {
    // At exit the gate has shut by now, and our code stays.
    if has_shut() || hooks::below(0)[0] == 0 {
        return;
    }
    loaded::for_each(|file| {
        let Some(&Covered { number, .. }) = record_of(file) else { return };
        let (words, ours, below) = (words_of(file), hooks::ours(number), hooks::below(number));
        // Relaxed: the loader's lock orders these with the last write.
        if let Some(top) = words[1].first().map(|it| it.load(Relaxed))
            && top != ours[1]
            && !file.span().contains(&top)
        {
            // SAFETY: it is the file's `__cxa_finalize`.
            unsafe { hooks::step_out(number, top) };
        }
        for at in [0, 1] {
            // Relaxed: as above.
            for word in words[at].iter().filter(|it| it.load(Relaxed) == ours[at]) {
                // Nothing could be done about a failure.
                drop(write(file, word, below[at]));
            }
        }
    });
    hooks::take_back();
}
