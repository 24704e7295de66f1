//! The eviction of a key's handles under `max_keys`.

use leasehold_loom_tests::{Blas, Gpu, Model};
use leasehold_model::control::note;
use leasehold_model::{Config, Error, Policy};

fn open(max_keys: usize) -> Gpu {
    let gpu = Gpu::open(Policy::pooled());
    gpu.context.configure_with(Config::<Blas>::new().max_keys(max_keys)).unwrap();
    gpu
}

#[test]
fn against_a_warm_lease_of_the_evicted_key() {
    Model::bounded(4, 6).reaches("main", "destroy returns").reaches("main", "spared it").check(
        || {
            let gpu = open(1);
            let captured = gpu.clone();
            let worker =
                gpu.warm_thread("worker", 0).spawn(move || drop(captured.lease(0).unwrap()));
            drop(gpu.lease_key(1, 0).unwrap());
            worker.join();
            let evictions = gpu.context.stats().evictions;
            assert_eq!(evictions, gpu.checker.tally().destroyed);
            if evictions == 0 {
                note("spared it");
            }
            gpu.close();
        },
    );
}

/// A warm lease only marks its key. The eviction must find that mark, and take the other key.
#[test]
fn against_warm_leases_of_the_oldest_key() {
    Model::exhaustive().check(|| {
        let gpu = open(2);
        let (worker, captured) = (gpu.warm_thread("worker", 0), gpu.clone());
        drop(gpu.lease_key(1, 0).unwrap());
        worker.earlier(|| drop(gpu.lease(0).unwrap()));
        let worker = worker.spawn(move || drop(captured.lease(0).unwrap()));
        drop(gpu.lease_key(2, 0).unwrap());
        worker.join();
        drop(gpu.lease(0).unwrap());
        let (created, evictions) = (gpu.checker.tally().created, gpu.context.stats().evictions);
        assert!(evictions > 0, "broke Bounded: more keys than `max_keys` have handles");
        assert!(created == 3, "an eviction took a key that was used later than another");
        gpu.close();
    });
}

#[test]
fn against_close() {
    Model::exhaustive().reaches("worker", "destroy returns").reaches("worker", "is refused").check(
        || {
            let gpu = open(1);
            drop(gpu.lease(0).unwrap());
            gpu.spawn("worker", |gpu| {
                assert!(matches!(gpu.lease_key(1, 0), Ok(_) | Err(Error::Closed)))
            });
            gpu.close();
        },
    );
}
