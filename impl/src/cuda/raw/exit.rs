//! The driver calls that the exit gate and the end of a thread make.

use super::cancel::NoCancel;
use super::driver::{RawStream, driver};
use super::graph::Capture;
use super::native::NativeContext;
use super::stream::{LEGACY, PER_THREAD};
use super::thread::{PushedContext, RelaxedCapture};
use crate::Result;
use leasehold_model::{SystemThread, ThreadEnd};
use std::ptr::without_provenance_mut;

/// Whether `stream` has unfinished work. Another thread's per-thread stream cannot be named, so the legacy stream
/// answers for it: that waits for every per-thread stream.
///
/// # Safety
/// `context` is alive. `stream` is built in, or is alive.
pub(super) unsafe fn has_work(context: &NativeContext, stream: RawStream) -> bool {
    const NOT_READY: i32 = 600;
    let stream = if stream.addr() == PER_THREAD { without_provenance_mut(LEGACY) } else { stream };
    // SAFETY: passed on from the caller.
    let status =
        unsafe { unless_capturing(context, stream, || Ok((driver()?.cuStreamQuery)(stream))) };
    status == Ok(Some(NOT_READY))
}

/// What the end of a thread needs, once it has leased on its per-thread stream.
///
/// The driver hangs if the thread has allocated there in stream order, and ends with work still queued. Only a
/// thread that `may_allocate` so waits for the stream: any other would just lose time.
pub(super) fn thread_end(may_allocate: bool) -> ThreadEnd<NativeContext> {
    fn drain(context: &NativeContext) {
        let _whole = NoCancel::new();
        let stream = without_provenance_mut(PER_THREAD);
        // SAFETY: the core keeps the context alive. Nothing could be done about a failure.
        drop(unsafe {
            unless_capturing(context, stream, || Ok((driver()?.cuStreamSynchronize)(stream)))
        });
    }
    ThreadEnd { drain: may_allocate.then_some(drain), thread: this_thread() }
}

/// Makes a call that would spoil a capture on `stream`, unless there is one. Relaxed mode spares the others.
///
/// # Safety
/// As for [`has_work`].
unsafe fn unless_capturing<R>(
    context: &NativeContext,
    stream: RawStream,
    call: impl FnOnce() -> Result<R>,
) -> Result<Option<R>> {
    // SAFETY: passed on from the caller.
    unsafe {
        let _guards = (PushedContext::new(context.raw())?, RelaxedCapture::new()?);
        Capture::of(stream)?.is_none().then(call).transpose()
    }
}

#[cfg(target_os = "linux")]
fn this_thread() -> SystemThread {
    thread_local! {
        static NUMBER: u64 = {
            // SAFETY: it has no precondition.
            unsafe { libc::syscall(libc::SYS_gettid) as u64 }
        };
    }
    // SAFETY: signal 0 is not sent.
    let is_gone =
        |number: u64| unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), number, 0) } != 0;
    SystemThread { number: NUMBER.with(|it| *it), is_gone }
}

/// Only on Linux does the exit gate shut by itself, and so wait for a thread.
#[cfg(not(target_os = "linux"))]
fn this_thread() -> SystemThread {
    SystemThread { number: 0, is_gone: |_| true }
}
