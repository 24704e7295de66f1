//! An OS thread that does one job at a time, and keeps its leases in a thread-local.

use crate::{Answer, Platform};
use crossbeam_channel::{Sender, unbounded};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

/// A worker's index, and its answer unless its job panicked.
pub(crate) type Reply = (usize, Option<Answer>);
type Job = Box<dyn FnOnce() -> Answer + Send>;

// Destructors run in the reverse of the order in which their keys were first used.
thread_local! {
    static INDEX: Cell<Option<usize>> = const { Cell::new(None) };
    static LAST_WORD: Cell<Option<LastWord>> = const { Cell::new(None) };
    static LEASES: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Answers for the thread's exit, after every other destructor.
struct LastWord(usize, Sender<Reply>);

impl Drop for LastWord {
    fn drop(&mut self) {
        let _ = self.1.send((self.0, Some(Answer::Done)));
    }
}

pub(crate) struct Worker {
    jobs: Sender<Job>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// With `leases_die_last`, leases left at exit are dropped after the core's own destructor ran.
    pub(crate) fn spawn(index: usize, leases_die_last: bool, replies: Sender<Reply>) -> Self {
        let (jobs, inbox) = unbounded::<Job>();
        let thread = std::thread::spawn(move || {
            INDEX.set(Some(index));
            LAST_WORD.set(Some(LastWord(index, replies.clone())));
            if leases_die_last {
                LEASES.set(Vec::new());
            }
            for job in inbox {
                let _ = replies.send((index, catch_unwind(AssertUnwindSafe(job)).ok()));
            }
        });
        Self { jobs, thread }
    }

    pub(crate) fn send(&self, job: impl FnOnce() -> Answer + Send + 'static) {
        self.jobs.send(Box::new(job)).unwrap();
    }

    /// Has the thread exit, which it answers like a job.
    pub(crate) fn exit(self) -> JoinHandle<()> {
        self.thread
    }
}

/// The calling worker.
pub(crate) fn index() -> usize {
    INDEX.get().expect("not on a worker")
}

/// Dropping an owned lease leaves it to its ticket.
pub(crate) fn keep<P: Platform>(
    lease: Result<P::Lease, Answer>,
    change_settings: bool,
    is_owned: bool,
) -> Answer {
    lease.map_or_else(std::convert::identity, |lease| {
        let (label, marks) = P::inspect(&lease, change_settings);
        if !is_owned {
            LEASES.with_borrow_mut(|leases| leases.push(Box::new(lease)));
        }
        Answer::Granted(label, marks)
    })
}

pub(crate) fn release(which: usize) -> Answer {
    drop(LEASES.with_borrow_mut(|leases| leases.remove(which)));
    Answer::Done
}

pub(crate) fn call<P: Platform>(which: usize) -> Answer {
    LEASES.with_borrow(|leases| P::call(leases[which].downcast_ref().unwrap()))
}
