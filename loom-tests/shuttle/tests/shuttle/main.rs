//! Random schedules of 8 to 32 threads over the real core.
//!
//! | Variable | Effect |
//! |---|---|
//! | `LEASEHOLD_DEEP=1` | Ten times as many schedules |
//! | `LEASEHOLD_REPLAY=pct3:17` | Only that batch; a failure prints the value to use |
//!
//! The test binary needs no other file, and uses every core.

#![cfg(not(loom))]

mod census;
mod dice;
mod lease;
mod objects;
mod own_pool;
mod owner;
mod paths;
mod platform;
mod pool;
#[path = "../../../../model/tests/common/queue.rs"]
mod queue;
mod record;
mod rules;
mod runner;
mod scenarios;
mod schedules;
mod settings;
mod tickets;
mod tie;
mod user;
mod world;
