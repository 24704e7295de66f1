//! A cap that is lowered or raised, against a warm lease, a create and a waiter. Also a trim that leaves a floor.

use leasehold_loom_tests::{Blas, Gpu, Model, note_if_waited};
use leasehold_model::Policy;
use leasehold_model::control::JoinHandle;

fn spawn_changer(gpu: &Gpu, cap: usize) -> JoinHandle {
    gpu.spawn("changer", move |gpu| {
        gpu.context.configure::<Blas>(Policy::pooled().cap(cap)).unwrap()
    })
}

/// Streams 0 and 1 have a handle each, which are both in the calling thread's cache.
fn open_with_two_handles() -> Gpu {
    let gpu = Gpu::open(Policy::pooled().cap(2));
    drop((gpu.lease(0).unwrap(), gpu.lease(1).unwrap()));
    gpu
}

/// Only one handle may serve from now on, and the other must go at a trim.
fn close_with_a_cap_of_one(gpu: &Gpu) {
    let leases = [gpu.try_lease(0), gpu.try_lease(1)];
    assert!(leases[0].is_ok(), "broke Progress: a lease failed that a handle could serve");
    assert!(leases[1].is_err(), "broke Bounded: a pool has more leases than its cap");
    gpu.context.trim();
    assert!(gpu.handles() == 1, "broke Bounded: a handle beyond the cap outlasted a trim");
    drop(leases);
    gpu.close();
}

#[test]
fn lowered_against_warm_leases() {
    Model::exhaustive().check(|| {
        let gpu = open_with_two_handles();
        let changer = spawn_changer(&gpu, 1);
        drop((gpu.lease(0).unwrap(), gpu.try_lease(1)));
        changer.join();
        close_with_a_cap_of_one(&gpu);
    });
}

#[test]
fn lowered_against_a_create() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        drop(gpu.lease(0).unwrap());
        let changer = spawn_changer(&gpu, 1);
        drop(gpu.lease(1).unwrap());
        changer.join();
        close_with_a_cap_of_one(&gpu);
    });
}

/// The handle that the waiter is queued for may leave the pool, and it must then get the other.
#[test]
fn lowered_against_a_waiter_and_two_releases() {
    Model::bounded(3, 8).check(|| {
        let gpu = open_with_two_handles();
        let (first, second) = (gpu.lease(0).unwrap(), gpu.lease(1).unwrap());
        let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease(1).unwrap()));
        let changer = spawn_changer(&gpu, 1);
        drop((second, first));
        [waiter, changer].into_iter().for_each(JoinHandle::join);
        close_with_a_cap_of_one(&gpu);
    });
}

/// The one handle does not come back. The waiter holds a lease of another key, so it may create at once.
#[test]
fn raised_against_a_waiter() {
    Model::exhaustive().reaches("main", "has waited").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let (holder, outer) = (gpu.holder("holder", 0), gpu.lease_key(1, 0).unwrap());
        let changer = spawn_changer(&gpu, 2);
        drop((gpu.lease(0).unwrap(), outer));
        note_if_waited();
        changer.join();
        holder.release();
        gpu.close();
    });
}

/// A handle that a lower cap has put out of use serves again, in place of a new one.
#[test]
fn raised_again_against_a_lease() {
    Model::exhaustive().reaches("main", "is refused").check(|| {
        let gpu = open_with_two_handles();
        gpu.context.configure::<Blas>(Policy::shared()).unwrap();
        let changer = spawn_changer(&gpu, 2);
        drop((gpu.lease(0).unwrap(), gpu.try_lease(1)));
        changer.join();
        drop((gpu.lease(0).unwrap(), gpu.lease(1).unwrap()));
        gpu.has_created(2);
        gpu.close();
    });
}

/// Each trim counts under the lock, so two that race do not both take the last handle but one.
#[test]
fn two_trims_leave_the_floor() {
    Model::exhaustive()
        .reaches("trimmer", "destroy returns")
        .reaches("main", "destroy returns")
        .check(|| {
            let gpu = open_with_two_handles();
            let trimmer = gpu.spawn("trimmer", |gpu| _ = gpu.context.trim_to::<Blas>(1));
            gpu.context.trim_to::<Blas>(1);
            trimmer.join();
            assert!(gpu.handles() == 1, "a trim did not leave its floor");
            gpu.close();
        });
}

/// A handle that is leased counts towards the floor.
#[test]
fn trim_to_a_floor_against_a_warm_lease() {
    Model::exhaustive().check(|| {
        let gpu = open_with_two_handles();
        let trimmer = gpu.spawn("trimmer", |gpu| {
            assert!(gpu.context.trim_to::<Blas>(1) == 1, "a trim did not leave its floor");
        });
        drop(gpu.lease(1).unwrap());
        trimmer.join();
        gpu.close();
    });
}
