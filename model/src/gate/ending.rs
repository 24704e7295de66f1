//! Threads that are ending, after they have leased on their per-thread streams.
//!
//! A vendor's library cleans up after such a thread once the thread's own destructors have run. CUDA's driver hangs
//! there if the exit handlers run meanwhile, and can hang if the stream still has work. So a thread that ends
//! during an exit sleeps, and an exit waits for the threads that had begun to end before it.

use crate::deadline::Deadline;
use crate::sync::now;
use crate::thread::ThreadId;

/// What the end of the calling thread needs, from [`Backend::thread_end`](crate::Backend::thread_end).
#[derive(Debug)]
pub struct ThreadEnd<N> {
    /// Waits for the work on the thread's stream. It runs on that thread, while the context is alive.
    pub drain: Option<fn(&N)>,
    /// The system's name for the thread.
    pub thread: SystemThread,
}

/// A thread whose very end can be seen.
#[derive(Clone, Copy, Debug)]
pub struct SystemThread {
    /// The system's number for it.
    pub number: u64,
    /// Whether the thread with this number is gone. It runs under a lock, and must not wait or panic.
    pub is_gone: fn(u64) -> bool,
}

pub(crate) struct Ending {
    pub(crate) thread: ThreadId,
    system: SystemThread,
    /// When it stops counting, even if it is not gone. `None` while it drains its stream.
    pub(crate) expiry: Option<Deadline>,
}

impl Ending {
    fn is_over(&self) -> bool {
        let is_gone = || (self.system.is_gone)(self.system.number);
        self.expiry.is_some_and(|expiry| expiry.has_passed(now()) || is_gone())
    }
}

/// The threads that began to end while the gate was open.
#[derive(Default)]
pub(crate) struct Endings(pub(crate) Vec<Ending>);

impl Endings {
    /// Adds a thread, or changes its expiry.
    pub(super) fn note(
        &mut self,
        thread: ThreadId,
        system: SystemThread,
        expiry: Option<Deadline>,
    ) {
        self.0.retain(|it| it.thread != thread && !it.is_over());
        self.0.push(Ending { thread, system, expiry });
    }

    /// Until when the gate waits for them, if it does. `calls` is its limit for a drain.
    pub(super) fn deadline(&self, calls: Deadline, excused: &[ThreadId]) -> Option<Deadline> {
        let awaited = self.0.iter().filter(|it| !excused.contains(&it.thread) && !it.is_over());
        awaited.map(|it| it.expiry.unwrap_or(calls)).max()
    }
}
