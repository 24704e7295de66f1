//! The loom models, each named for its race. `docs/models.md` explains how they work.

mod admission;
mod contexts;
mod defaults;
mod eviction;
mod exit_by_itself;
mod exit_gate;
mod growth;
mod hand_off;
mod harness;
mod lanes;
mod lives;
mod located;
mod memory;
mod nested;
mod notify;
mod object;
mod order;
mod pairs;
mod pause;
mod pool;
mod queue;
mod setup;
mod teardown;
mod thread_exit;
mod unlocked;
mod watch;
