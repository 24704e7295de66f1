//! Holds the test driver to its manual, through cudarc. Each test runs in a process of its own.

#![cfg(not(loom))]

mod aborts;
mod capture;
mod carried;
mod compute;
mod contexts;
mod controls;
mod exit;
mod green;
mod libraries;
mod memory;
mod support;
mod user_objects;
