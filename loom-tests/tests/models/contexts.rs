//! Two live contexts in one table, and threads that use both.

use leasehold_loom_tests::{Blas, Gpu, Key, Lease, Model, Outcome, Queue};
use leasehold_model::control::{Thread, note};
use leasehold_model::{Error, Ownership, Policy};
use std::time::Duration;

/// Two contexts, and a thread that has leased in each, in that order.
fn open_both(policy: Policy) -> ([Gpu; 2], Thread) {
    let first = Gpu::open(policy);
    let (second, worker) = (first.open_neighbour(policy), first.warm_thread("worker", 0));
    worker.earlier(|| drop(second.lease(0).unwrap()));
    ([first, second], worker)
}

fn lease_by_address(gpu: &Gpu, address: usize) -> Outcome<Lease> {
    let (key, stream) = (Key(0), Queue(0));
    let open = || Ok(gpu.context.clone());
    gpu.checker.lease(&key, &stream, || gpu.table.lease::<Blas>(address, &key, &stream, open))
}

/// The worker's cache has a slot of each context, with the same key and stream.
#[test]
fn leases_in_both_against_the_close_of_one() {
    Model::exhaustive().reaches("worker", "is served").reaches("worker", "is too late").check(
        || {
            let ([first, second], worker) = open_both(Policy::pooled());
            let [closing, open] = [first.clone(), second.clone()];
            let worker = worker.spawn(move || {
                let outer = lease_by_address(&closing, Gpu::ADDRESS);
                note(if outer.is_ok() { "is served" } else { "is too late" });
                let inner = lease_by_address(&open, Gpu::NEIGHBOUR);
                assert!(inner.is_ok(), "broke Progress: a close refused another context's lease");
            });
            first.close();
            worker.join();
            second.has_created(1);
            second.close();
        },
    );
}

/// The worker goes from the context that is waited for last to the one that is waited for first.
fn against_a_moving_thread(end: fn(&[Gpu; 2])) {
    Model::exhaustive().reaches("worker", "has moved").reaches("worker", "is refused").check(
        move || {
            let (both, worker) = open_both(Policy::pooled());
            let [first, second] = both.clone();
            let held = worker.earlier(|| second.lease(0).unwrap());
            worker.spawn(move || {
                let next = first.lease(0);
                drop(held);
                match next {
                    Ok(_) => note("has moved"),
                    Err(error) => assert_eq!(error, Error::Closed),
                }
            });
            end(&both);
        },
    );
}

#[test]
fn shutdown_against_a_moving_thread() {
    against_a_moving_thread(|both| {
        both[0].table.shutdown().unwrap();
        both.iter().for_each(Gpu::closed);
    });
}

#[test]
fn exit_gate_against_a_moving_thread() {
    against_a_moving_thread(|both| {
        assert!(both[0].table.exit(Duration::from_secs(1)));
        both.iter().for_each(|gpu| gpu.checker.closed(Ownership::Borrowed));
    });
}

/// Whoever ends the first handle, the exiting thread must go on to the second.
#[test]
fn thread_exit_against_the_close_of_one() {
    Model::exhaustive().reaches("main", "destroy returns").check(|| {
        let ([first, second], worker) = open_both(Policy::per_thread());
        let worker = worker.spawn(|| ());
        first.close();
        worker.join();
        let destroyed = second.checker.tally().destroyed;
        assert!(destroyed == 1, "broke Bounded: a handle outlived its thread");
        second.close();
    });
}

#[test]
fn thread_exit_against_shutdown() {
    let model = Model::exhaustive().reaches("worker", "destroy returns");
    model.reaches("main", "destroy returns").check(|| {
        let (both, worker) = open_both(Policy::per_thread());
        worker.spawn(|| ());
        both[0].table.shutdown().unwrap();
        both.iter().for_each(Gpu::closed);
    });
}
