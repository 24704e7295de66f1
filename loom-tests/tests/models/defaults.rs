//! A table's `set_default` against an open, a lease, itself and a context's own configuration.

use crate::setup::config;
use leasehold_loom_tests::{Blas, Checker, Gpu, Key, Model, Queue, spawn};
use leasehold_model::control::{JoinHandle, note};
use leasehold_model::{Config, Error, Policy, Table};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

fn spawn_setter(table: &Table<Checker>, name: &'static str, cap: usize) -> JoinHandle {
    let (table, config) = (table.clone(), Config::<Blas>::new().policy(Policy::pooled().cap(cap)));
    spawn(name, move || table.set_default(config).unwrap())
}

fn open(table: &Table<Checker>, life: u64) -> Gpu {
    Gpu::open_in(table, life, Gpu::checker()).unwrap()
}

/// Closes a context, and returns the cap that it had, if that was under three.
fn close_and_get_cap(gpu: &Gpu) -> Option<usize> {
    let outcome = gpu.context.warm_up::<Blas>(&Key(0), &Queue(0), 3);
    gpu.context.close().unwrap();
    match outcome {
        Ok(()) => None,
        Err(Error::BeyondCap { cap, .. }) => Some(cap),
        Err(error) => panic!("the warm-up failed: {error}"),
    }
}

#[test]
fn against_an_open() {
    Model::exhaustive().check(|| {
        let table = Table::new();
        let setter = spawn_setter(&table, "setter", 1);
        let gpu = open(&table, 1);
        setter.join();
        assert!(close_and_get_cap(&gpu) == Some(1), "a context missed the default");
    });
}

/// The default holds from its return on, even if the library has been used by then.
#[test]
fn against_a_lease() {
    Model::exhaustive().reaches("main", "is refused").reaches("main", "has two leases").check(
        || {
            let gpu = open(&Table::new(), 1);
            let setter = spawn_setter(&gpu.table, "setter", 1);
            if [gpu.lease(0), gpu.try_lease(0)].iter().all(Result::is_ok) {
                note("has two leases");
            }
            setter.join();
            assert!(close_and_get_cap(&gpu) == Some(1), "a context missed the default");
        },
    );
}

#[test]
fn against_another_default() {
    Model::exhaustive().reaches("main", "the first won").reaches("main", "the second won").check(
        || {
            let gpu = open(&Table::new(), 1);
            let setters =
                [spawn_setter(&gpu.table, "first", 1), spawn_setter(&gpu.table, "second", 2)];
            setters.into_iter().for_each(JoinHandle::join);
            let cap = close_and_get_cap(&gpu);
            note(if cap == Some(1) { "the first won" } else { "the second won" });
            assert!(
                close_and_get_cap(&open(&gpu.table, 2)) == cap,
                "two contexts have different defaults"
            );
        },
    );
}

/// Closes a context, which must have both a cap of one and the setup that stores 1 in `latest`.
fn close_and_require_both(gpu: &Gpu, latest: &AtomicUsize) {
    drop(gpu.lease(0).unwrap());
    let chosen = (latest.swap(0, Relaxed), close_and_get_cap(gpu));
    assert!(chosen == (1, Some(1)), "a setting was lost");
}

#[test]
fn two_that_set_different_things_both_hold() {
    Model::exhaustive().check(|| {
        let (gpu, latest) = (open(&Table::new(), 1), Arc::default());
        let setter = spawn_setter(&gpu.table, "setter", 1);
        gpu.table.set_default(config(&latest, 1)).unwrap();
        setter.join();
        close_and_require_both(&gpu, &latest);
        close_and_require_both(&open(&gpu.table, 2), &latest);
    });
}

#[test]
fn holds_beside_what_a_context_sets() {
    Model::exhaustive().check(|| {
        let (gpu, latest) = (open(&Table::new(), 1), Arc::default());
        let setter = spawn_setter(&gpu.table, "setter", 1);
        gpu.context.configure_with(config(&latest, 1)).unwrap();
        setter.join();
        close_and_require_both(&gpu, &latest);
    });
}

/// The first lease can come between the check that allows the change and the change itself. Its
/// pooled handle must then serve no later lease.
#[test]
fn per_thread_against_the_first_lease() {
    Model::exhaustive().reaches("main", "was too early").reaches("main", "has a spare").check(
        || {
            let gpu = open(&Table::new(), 1);
            let accepted = Rc::new(Cell::new(false));
            let captured = Rc::clone(&accepted);
            let setter = gpu.spawn("setter", move |gpu| {
                let outcome =
                    gpu.table.set_default(Config::<Blas>::new().policy(Policy::per_thread()));
                assert!(matches!(outcome, Ok(()) | Err(Error::PolicyFixed { .. })));
                captured.set(outcome.is_ok());
            });
            drop(gpu.lease(0).unwrap());
            setter.join();
            let is_per_thread = accepted.get();
            let has_two = [gpu.lease(0), gpu.try_lease(0)].iter().all(Result::is_ok);
            assert!(has_two != is_per_thread, "broke Bounded: a lease followed the wrong policy");
            match (is_per_thread, gpu.handles()) {
                (false, _) => note("was too early"),
                (true, 2) => note("has a spare"),
                _ => {}
            }
            gpu.context.close().unwrap();
        },
    );
}
