//! Leases of a thread that already holds one (Bounded and Progress).

use leasehold_loom_tests::{Gpu, MINUTE, Model, note_if_waited};
use leasehold_model::control::{
    Thread, elapsed, fire_timeouts, has_waited, note, oversleep, waits,
};
use leasehold_model::{Error, Policy};

#[test]
fn with_no_cap_against_a_release() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let outer = gpu.lease_key(1, 0).unwrap();
        let holder = gpu.spawn_holder("holder", 0);
        drop(gpu.lease(0).unwrap());
        assert!(!has_waited("main"), "broke Progress: a nested lease waited below twice keep");
        drop(outer);
        holder.join();
        gpu.close();
    });
}

/// Main has the handle that it made past `keep` in its cache, and that is idle.
#[test]
fn their_handle_is_kept_from_other_leases() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.holder("holder", 0);
        let leases = (gpu.lease_key(1, 0).unwrap(), gpu.lease(0).unwrap());
        let theirs = leases.1.handle().serial();
        drop(leases);
        let holder = holder.spawn(|| ());
        let serial = gpu.lease(0).unwrap().handle().serial();
        assert!(serial != theirs, "broke Bounded: a lease took a handle of the nested leases");
        note_if_waited();
        holder.join();
        gpu.close();
    });
}

#[test]
fn a_thread_that_holds_every_handle_passes_twice_keep() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let leases = [(); 3].map(|()| gpu.lease(0));
        assert!(leases.iter().all(Result::is_ok), "broke Progress: a pool with no cap refused");
        drop(leases);
        gpu.close();
    });
}

#[test]
fn a_thread_that_holds_every_handle_is_refused_at_a_cap() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::shared());
        let outer = gpu.lease(0).unwrap();
        assert!(matches!(gpu.lease(0), Err(Error::WouldDeadlock)));
        drop(outer);
        gpu.close();
    });
}

/// Main holds one of the two handles, and waits for the other, which is of another lane.
#[test]
fn under_a_cap_against_a_release() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::pooled().cap(2));
        let outer = gpu.lease(0).unwrap();
        let holder = gpu.spawn_holder("holder", 1);
        assert!(gpu.lease(0).is_ok(), "broke Progress: a lease failed that a handle could serve");
        note_if_waited();
        drop(outer);
        holder.join();
        gpu.close();
    });
}

/// Each thread holds the one handle of a key, and asks for that of the other.
#[test]
fn under_a_cap_in_opposite_orders() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let (gpu, worker) = (Gpu::open(Policy::shared()), Thread::new("worker"));
        let (held, captured) = (worker.earlier(|| gpu.lease(0).unwrap()), gpu.clone());
        let outer = gpu.lease_key(1, 0).unwrap();
        fire_timeouts("worker", 2);
        oversleep("worker", MINUTE);
        let worker = worker.spawn(move || {
            assert!(matches!(captured.lease_key(1, 0), Err(Error::WouldDeadlock)));
            assert!(elapsed() >= MINUTE, "broke Progress: a lease gave up early");
            drop(held);
        });
        drop(gpu.lease(0).unwrap());
        note_if_waited();
        drop(outer);
        worker.join();
        gpu.close();
    });
}

/// It is part of no deadlock, so it has no reason to give up.
#[test]
fn under_a_cap_any_other_lease_outwaits_the_minute() {
    Model::exhaustive().reaches("waiter", "slept again").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(0).unwrap();
        oversleep("waiter", MINUTE);
        let waiter = gpu.spawn_queued("waiter", |gpu| {
            assert!(
                gpu.lease(0).is_ok(),
                "broke Progress: a lease failed that a handle could serve"
            );
            if waits("waiter") > 1 {
                note("slept again");
            }
        });
        drop(lease);
        waiter.join();
        gpu.close();
    });
}
