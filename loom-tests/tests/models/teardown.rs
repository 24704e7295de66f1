//! The other ways to close: with a timeout, by shutdown, and with calls that fail or re-enter.

use leasehold_loom_tests::{Gpu, Model, afterwards, spawn};
use leasehold_model::control::note;
use leasehold_model::testing::{Call, Fault};
use leasehold_model::{Error, Ownership, Policy, Table};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A close that times out still refuses leases, and a later one finishes the job.
fn close_timeout_against_a_release(policy: Policy) {
    Model::exhaustive().reaches("main", "times out").reaches("main", "is in time").check(
        move || {
            let gpu = Gpu::open(policy);
            gpu.spawn_holder("holder", 0);
            match gpu.context.close_timeout(Duration::ZERO) {
                Ok(()) => {
                    note("is in time");
                    gpu.closed();
                }
                Err(Error::TimedOut { .. }) => {
                    note("times out");
                    assert_eq!(gpu.lease(0).unwrap_err(), Error::Closed);
                    gpu.close();
                }
                Err(error) => panic!("the close failed: {error}"),
            }
        },
    );
}

#[test]
fn close_timeout_against_a_release_pooled() {
    close_timeout_against_a_release(Policy::pooled());
}

#[test]
fn close_timeout_against_a_release_per_thread() {
    close_timeout_against_a_release(Policy::per_thread());
}

/// A closer that gives up must not strand one that waits.
#[test]
fn close_timeout_against_close_and_a_release() {
    Model::exhaustive().reaches("hasty", "times out").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        gpu.spawn_holder("holder", 0);
        gpu.spawn("hasty", |gpu| match gpu.context.close_timeout(Duration::ZERO) {
            Ok(()) => gpu.closed(),
            Err(Error::TimedOut { .. }) => note("times out"),
            Err(error) => panic!("the close failed: {error}"),
        });
        gpu.close();
    });
}

#[test]
fn shutdown_against_a_life() {
    Model::exhaustive().reaches("worker", "has a lease").reaches("worker", "is refused").check(
        || {
            let gpu = Gpu::open(Policy::per_thread());
            gpu.spawn("worker", |gpu| gpu.lease_unless_closed(0));
            gpu.table.shutdown().unwrap();
            gpu.closed();
        },
    );
}

#[test]
fn shutdown_against_close() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        drop(gpu.lease(0).unwrap());
        gpu.spawn("closer", Gpu::close);
        gpu.table.shutdown().unwrap();
        gpu.closed();
    });
}

/// A context is either refused, and not owned, or else closed by the shutdown.
#[test]
fn shutdown_against_open() {
    Model::exhaustive().reaches("opener", "has a lease").reaches("opener", "is too late").check(
        || {
            let (table, checker) = (Table::new(), Gpu::checker());
            let captured = table.clone();
            spawn("opener", move || {
                let released = match Gpu::open_in(&captured, 1, checker.clone()) {
                    Ok(gpu) => {
                        gpu.lease_unless_closed(0);
                        1
                    }
                    Err(error) => {
                        note("is too late");
                        assert_eq!(error, Error::ShutDown);
                        0
                    }
                };
                afterwards(move || {
                    assert!(
                        checker.tally().released == released,
                        "broke Owned: shutdown missed one"
                    );
                });
            });
            table.shutdown().unwrap();
        },
    );
}

#[test]
fn panicking_destroy_at_exit_against_close() {
    Model::exhaustive().reaches("worker", "destroy returns").check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        gpu.checker.inject(Call::Destroy, Fault::Panic);
        gpu.warm_thread("worker", 0).spawn(|| ());
        assert!(matches!(gpu.context.close(), Ok(()) | Err(Error::Panicked { .. })));
        gpu.closed();
        assert!(matches!(gpu.context.stats().last_error, Some(Error::Panicked { .. })));
    });
}

/// The exiting thread's destroy calls back into the core, and must not wait for itself.
#[test]
fn reentrant_destroy_at_exit_against_close() {
    Model::exhaustive().reaches("worker", "re-enters").check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        let (worker, context) = (gpu.warm_thread("worker", 0), gpu.context.clone());
        gpu.checker.on_call(move |_| {
            note("re-enters");
            assert_eq!(context.close(), Err(Error::WouldDeadlock));
            assert_eq!(context.trim(), 0);
        });
        worker.spawn(|| ());
        gpu.close();
        // The hook and the context keep each other alive.
        gpu.checker.on_call(|_| ());
    });
}

/// A callback runs if, and only if, it was accepted and not removed.
#[test]
fn callback_added_and_removed_against_close() {
    let model = Model::exhaustive().reaches("worker", "is refused").reaches("worker", "removes it");
    model.reaches("worker", "is too late").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        gpu.spawn("worker", |gpu| {
            let ran = Arc::new(AtomicBool::new(false));
            let flag = Arc::clone(&ran);
            // Relaxed: one OS thread runs the whole model.
            let added = gpu.context.on_close(move || flag.store(true, Relaxed));
            let (words, due) = match added.map(|token| token.remove()) {
                Ok(true) => ("removes it", false),
                Ok(false) => ("is too late", true),
                Err(_) => ("is refused", false),
            };
            note(words);
            afterwards(move || assert_eq!(ran.load(Relaxed), due));
        });
        gpu.close();
    });
}

#[test]
fn borrowed_context_is_not_released() {
    Model::exhaustive().check(|| {
        let (table, checker) = (Table::new(), Gpu::checker());
        let identity = leasehold_model::Identity { address: Gpu::ADDRESS, life: 1 };
        let context = table.open(identity, checker.clone(), Ownership::Borrowed, ()).unwrap();
        let gpu = Gpu { table, context, checker, pool: 0 };
        gpu.spawn_holder("holder", 0);
        gpu.context.close().unwrap();
        gpu.checker.closed(Ownership::Borrowed);
    });
}
