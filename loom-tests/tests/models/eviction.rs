//! The eviction of a key's handles under `max_keys`.

use leasehold_loom_tests::{Blas, Gpu, Model};
use leasehold_model::control::note;
use leasehold_model::{Config, Error, Policy};

fn open() -> Gpu {
    let gpu = Gpu::open(Policy::pooled());
    gpu.context.configure_with(Config::<Blas>::new().max_keys(1)).unwrap();
    gpu
}

#[test]
fn against_a_warm_lease_of_the_evicted_key() {
    Model::bounded(4, 6).reaches("main", "destroy returns").reaches("main", "spared it").check(
        || {
            let gpu = open();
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

#[test]
fn against_close() {
    Model::exhaustive().reaches("worker", "destroy returns").reaches("worker", "is refused").check(
        || {
            let gpu = open();
            drop(gpu.lease(0).unwrap());
            gpu.spawn("worker", |gpu| {
                assert!(matches!(gpu.lease_key(1, 0), Ok(_) | Err(Error::Closed)))
            });
            gpu.close();
        },
    );
}
