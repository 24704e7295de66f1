//! Per-thread state. It has no destructor, so it still works inside a program's own.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::driver::capture::Mode;
use crate::process::die;

const MAX_DEPTH: usize = 64;

/// The addresses of the thread's contexts; the last is current.
pub struct Stack {
    contexts: [usize; MAX_DEPTH],
    depth: usize,
}

impl Stack {
    pub fn push(&mut self, context: usize) {
        if self.depth == MAX_DEPTH {
            die(format_args!("{MAX_DEPTH} contexts were pushed and never popped"));
        }
        self.contexts[self.depth] = context;
        self.depth += 1;
    }

    pub fn pop(&mut self) -> Option<usize> {
        self.depth = self.depth.checked_sub(1)?;
        Some(self.contexts[self.depth])
    }
}

thread_local! {
    pub static STACK: RefCell<Stack> =
        const { RefCell::new(Stack { contexts: [0; MAX_DEPTH], depth: 0 }) };
    pub static CAPTURE_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
    /// The last exported function that this thread entered, for messages.
    pub static FUNCTION: Cell<&'static str> = const { Cell::new("") };
    /// Whether this thread runs the destructor of a user object.
    pub static IN_DESTRUCTOR: Cell<bool> = const { Cell::new(false) };
    static ID: Cell<u64> = const { Cell::new(0) };
}

/// The address of the thread's current context, alive or not.
pub fn current() -> Option<usize> {
    STACK.with_borrow(|stack| stack.contexts[..stack.depth].last().copied())
}

/// A number that no other thread has had.
pub fn id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if ID.get() == 0 {
        // Relaxed: only uniqueness matters.
        ID.set(NEXT.fetch_add(1, Relaxed));
    }
    ID.get()
}
