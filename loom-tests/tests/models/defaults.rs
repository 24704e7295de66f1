//! A table's `set_default` against an open, a lease and itself.

use leasehold_loom_tests::{Blas, Checker, Gpu, Key, Model, Queue, spawn};
use leasehold_model::control::{JoinHandle, note};
use leasehold_model::{Config, Error, Policy, Table};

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
