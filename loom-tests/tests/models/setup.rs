//! A change of setup against a lease. Warm leases never read the configuration, so each slot must
//! learn of the change under the lock.

use leasehold_loom_tests::{Blas, Checker, Gpu, Key, Model, note_if_waited};
use leasehold_model::{Config, Policy, Table};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A setup that stores `number` in `latest`. loom does not see that atomic, which so orders nothing.
pub fn config(latest: &Arc<AtomicUsize>, number: usize) -> Config<Blas> {
    // A `Key` fails the model if it is cloned or dropped under a lock.
    let (latest, key) = (Arc::clone(latest), Key(number));
    Config::new().setup(move |_| {
        let key = key.clone();
        latest.store(key.0, Relaxed);
        Ok(())
    })
}

/// A way to change a library's configuration.
type Change = fn(&Gpu, Config<Blas>);

const FOR_THE_CONTEXT: Change = |gpu, config| gpu.context.configure_with(config).unwrap();
const AS_THE_DEFAULT: Change = |gpu, config| gpu.table.set_default(config).unwrap();

fn open() -> (Gpu, Arc<AtomicUsize>) {
    (Gpu::open_in(&Table::<Checker>::new(), 1, Gpu::checker()).unwrap(), Arc::default())
}

fn lease_with_the_second_setup(gpu: &Gpu, latest: &AtomicUsize) {
    drop(gpu.lease(0).unwrap());
    assert!(latest.load(Relaxed) == 2, "broke Clean: a lease began with an old setup");
}

fn against_a_lease(change: Change, is_warm: bool) {
    Model::exhaustive().check(move || {
        let (gpu, latest) = open();
        change(&gpu, config(&latest, 1));
        if is_warm {
            drop(gpu.lease(0).unwrap());
        }
        let second = config(&latest, 2);
        let changer = gpu.spawn("changer", move |gpu| change(gpu, second));
        drop(gpu.lease(0).unwrap());
        assert!(latest.load(Relaxed) > 0, "broke Clean: a lease began without its setup");
        changer.join();
        lease_with_the_second_setup(&gpu, &latest);
        gpu.context.close().unwrap();
    });
}

#[test]
fn change_against_a_warm_lease() {
    against_a_lease(FOR_THE_CONTEXT, true);
}

#[test]
fn change_against_a_create() {
    against_a_lease(FOR_THE_CONTEXT, false);
}

#[test]
fn default_against_a_warm_lease() {
    against_a_lease(AS_THE_DEFAULT, true);
}

#[test]
fn default_against_a_create() {
    against_a_lease(AS_THE_DEFAULT, false);
}

/// The handle comes back only after the change, so even a lease that was already waiting has the new setup.
#[test]
fn default_against_a_waiter() {
    Model::exhaustive().reaches("waiter", "has waited").check(|| {
        let (gpu, latest) = open();
        AS_THE_DEFAULT(&gpu, config(&latest, 1).policy(Policy::shared()));
        let (lease, second) = (gpu.lease(0).unwrap(), config(&latest, 2));
        let waiter = gpu.spawn("waiter", move |gpu| {
            lease_with_the_second_setup(gpu, &latest);
            note_if_waited();
        });
        AS_THE_DEFAULT(&gpu, second);
        drop(lease);
        waiter.join();
        gpu.has_created(1);
        gpu.context.close().unwrap();
    });
}
