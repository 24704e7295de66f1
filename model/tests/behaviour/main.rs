//! The core's public API on real threads. No test sleeps: each waits for the state it needs.

mod callbacks;
mod checker;
mod close;
mod entering;
mod errors;
mod faults;
mod keys;
mod object;
mod platform;
mod policies;
mod process;
#[path = "../common/queue.rs"]
mod queue;
mod rig;
mod streams;
mod table;
mod thread_exit;
mod waiters;
