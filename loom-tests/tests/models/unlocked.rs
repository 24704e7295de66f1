//! The `Clone` and `Drop` of a user's keys and errors run under no lock (Progress).

use leasehold_loom_tests::{Model, spawn};
use leasehold_model::control::{holds_lock, note};
use leasehold_model::{Backend, Context, Identity, Native, Ownership, Policy, Table};

/// A key, an error and a platform, all in one. Every create fails.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Wary;

fn assert_unlocked() {
    assert!(!holds_lock(), "broke Progress: a user's code ran under a lock");
}

impl Clone for Wary {
    fn clone(&self) -> Self {
        assert_unlocked();
        Self
    }
}

impl Drop for Wary {
    fn drop(&mut self) {
        assert_unlocked();
    }
}

impl Native for Wary {
    type Error = Self;

    fn release(&self) -> Result<(), Self> {
        Err(Self)
    }
}

impl Backend for Wary {
    const NAME: &'static str = "wary";
    type Native = Self;
    type Key = Self;
    type Handle = ();
    type Stream = ();

    fn create(_: &Self, _: &Self) -> Result<(), Self> {
        note("create fails");
        Err(Self)
    }

    fn destroy(_: &Self, (): ()) -> Result<(), Self> {
        Ok(())
    }
}

fn open() -> (Table<Wary>, Context<Wary>) {
    let table = Table::new();
    let gpu = table.open(Identity { address: 1, life: 1 }, Wary, Ownership::Owned, Wary).unwrap();
    gpu.configure::<Wary>(Policy::shared()).unwrap();
    (table, gpu)
}

#[test]
fn an_error_replaces_the_last() {
    Model::exhaustive().check(|| {
        let (table, gpu) = open();
        for _ in 0..2 {
            gpu.lease::<Wary>(&Wary, &()).unwrap_err();
            assert!(gpu.stats().last_error.is_some());
        }
        table.shutdown().unwrap_err();
    });
}

/// The shutdown sends the waiter away, and is left with the pool's last copy of the key.
#[test]
fn failing_create_and_a_waiter_against_shutdown() {
    Model::bounded(3, 5).reaches("waiter", "is refused with no create").check(|| {
        let (table, gpu) = open();
        let waiter = gpu.clone();
        spawn("waiter", move || {
            if waiter.lease::<Wary>(&Wary, &()).unwrap_err() == leasehold_model::Error::Closed {
                note("is refused with no create");
            }
        });
        gpu.lease::<Wary>(&Wary, &()).unwrap_err();
        table.shutdown().unwrap_err();
    });
}
