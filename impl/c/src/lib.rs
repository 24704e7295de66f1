//! `libleasehold`. Its functions are documented in `include/leasehold/leasehold.h`, and the contract
//! that it states for each is that function's safety contract.
//!
//! This crate checks arguments, turns errors into statuses, finds a stream's context, and keeps each
//! thread's leases for it. The CUDA layer is that of the Rust crate, without cudarc.

#![cfg(target_os = "linux")]

mod arguments;
mod config;
mod contexts;
mod description;
mod kind;
mod lease;
mod leases;
mod ledger;
mod lookup;
mod own_pools;
mod pools;
mod process;
mod status;
mod visit;
