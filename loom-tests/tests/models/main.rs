//! The loom models, each named for its race. `docs/loom.md` lists them.

mod exit_gate;
mod harness;
mod lives;
mod object;
mod pairs;
mod pool;
mod teardown;
mod thread_exit;
mod unlocked;
