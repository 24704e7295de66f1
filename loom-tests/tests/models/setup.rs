//! A change of setup against a lease. Warm leases never read the configuration, so each slot must
//! learn of the change under the lock.

use leasehold_loom_tests::{Blas, Checker, Gpu, Key, Model, spawn};
use leasehold_model::{Config, Table};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A setup that stores `number` in `latest`. loom does not see that atomic, which so orders nothing.
fn config(latest: &Arc<AtomicUsize>, number: usize) -> Config<Blas> {
    // A `Key` fails the model if it is cloned or dropped under a lock.
    let (latest, key) = (Arc::clone(latest), Key(number));
    Config::new().setup(move |_| {
        let key = key.clone();
        latest.store(key.0, Relaxed);
        Ok(())
    })
}

fn change_against_a_lease(is_warm: bool) {
    Model::exhaustive().check(move || {
        let gpu = Gpu::open_in(&Table::<Checker>::new(), 1, Gpu::checker()).unwrap();
        let latest = Arc::default();
        gpu.context.configure_with(config(&latest, 1)).unwrap();
        if is_warm {
            drop(gpu.lease(0).unwrap());
        }
        let (context, second) = (gpu.context.clone(), config(&latest, 2));
        let changer = spawn("changer", move || context.configure_with(second).unwrap());
        drop(gpu.lease(0).unwrap());
        changer.join();
        drop(gpu.lease(0).unwrap());
        assert!(latest.load(Relaxed) == 2, "broke Clean: a lease began with an old setup");
        gpu.context.close().unwrap();
    });
}

#[test]
fn change_against_a_warm_lease() {
    change_against_a_lease(true);
}

#[test]
fn change_against_a_create() {
    change_against_a_lease(false);
}
