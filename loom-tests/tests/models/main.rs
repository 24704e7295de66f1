//! The loom models, each named for its race. `docs/loom.md` lists them.

mod defaults;
mod eviction;
mod exit_by_itself;
mod exit_gate;
mod growth;
mod harness;
mod lives;
mod located;
mod memory;
mod object;
mod pairs;
mod pause;
mod pool;
mod queue;
mod setup;
mod teardown;
mod thread_exit;
mod unlocked;
mod watch;
