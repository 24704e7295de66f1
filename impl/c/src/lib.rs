//! `libleasehold`. Its functions are documented in `include/leasehold/leasehold.h`, and the contract
//! that it states for each is that function's safety contract.
//!
//! This crate checks arguments, turns errors into statuses, and keeps each thread's leases for it.
//! Everything between threads is left to the core.

#![cfg(target_os = "linux")]

mod arguments;
mod contexts;
mod leases;
mod ledger;
mod pools;
mod process;
mod status;
