//! The core's public API on real threads. A test waits for the state that it needs. Where time is its
//! subject, it only asserts what stays true however late a thread runs. The rules of a pool are tested
//! one by one, with a given clock, in `src/pool/tests`.

mod addresses;
mod aside;
mod callbacks;
mod checker;
mod close;
mod config;
mod entering;
mod errors;
mod eviction;
mod faults;
mod foreign;
mod growth;
mod hook;
mod keys;
mod ledger;
mod object;
mod own_pool;
mod pause;
mod platform;
mod policies;
mod process;
#[path = "../common/queue.rs"]
mod queue;
mod requests;
mod rig;
mod setup;
mod sharing;
mod shortage;
mod stats;
mod streams;
mod table;
mod thread_exit;
mod trim_to;
mod waiters;
mod watched;
