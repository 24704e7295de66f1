//! Bounded, Clean and Progress within one pool.

use leasehold_loom_tests::{Blas, Gpu, Key, Model, Queue, declare, use_and_release};
use leasehold_model::control::{JoinHandle, Thread};
use leasehold_model::testing::{Call, Fault};
use leasehold_model::{Error, Policy, Sharing};

/// A search passes one busy handle, and its holder moves to the next before the search gets there.
#[test]
fn search_against_a_moving_thread() {
    Model::exhaustive().check(|| {
        // A lease of such a library creates a handle as soon as it has found all in use.
        declare(Sharing::new().device_memory(0));
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let (mover, captured) = (Thread::new("mover"), gpu.clone());
        let first = mover.earlier(|| {
            // A slot is frozen during its first lease, so this one is a second.
            drop((gpu.lease(0).unwrap(), gpu.lease(1).unwrap()));
            gpu.lease(0).unwrap()
        });
        let mover = mover.spawn(move || {
            drop(first);
            drop(captured.lease(1).unwrap());
        });
        drop(gpu.lease(0).unwrap());
        mover.join();
        gpu.checker.bounded(2);
        gpu.close();
    });
}

/// Two streams share one handle, and each thread's cache goes stale when the other takes it.
#[test]
fn rebind_against_a_warm_lease() {
    Model::exhaustive().reaches("main", "binds the stream").check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let captured = gpu.clone();
        let worker = gpu.warm_thread("worker", 0).spawn(move || drop(captured.lease(0).unwrap()));
        // Not marked dirty, which would have the worker's lease rebind in any case.
        drop(gpu.lease(1).unwrap());
        worker.join();
        gpu.checker.bounded(1);
        gpu.close();
    });
}

#[test]
fn changed_settings_against_a_warm_lease() {
    Model::exhaustive().reaches("worker", "binds the stream").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let captured = gpu.clone();
        let worker = gpu.warm_thread("worker", 0).spawn(move || drop(captured.lease(0).unwrap()));
        gpu.lease(0).unwrap().mark_dirty();
        worker.join();
        gpu.close();
    });
}

/// A handle that comes back under the lock is taken by a warm lease, which takes no lock.
#[test]
fn frozen_release_against_a_warm_lease() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        drop(gpu.lease(0).unwrap());
        let holder = Thread::new("holder");
        let lease = holder.earlier(|| gpu.lease(0).unwrap());
        assert_eq!(gpu.context.trim(), 0, "a trim freezes a busy handle, and leaves it");
        let holder = holder.spawn(move || use_and_release(lease));
        drop(gpu.lease(0).unwrap());
        holder.join();
        gpu.close();
    });
}

#[test]
fn try_lease_against_a_release() {
    Model::exhaustive().reaches("main", "has a lease").reaches("main", "is refused").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let holder = gpu.spawn_holder("holder", 0);
        assert!(matches!(gpu.try_lease(0), Ok(_) | Err(Error::Exhausted { .. })));
        holder.join();
        gpu.close();
    });
}

#[test]
fn warm_up_against_a_lease() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::shared());
        let worker = gpu.spawn("worker", |gpu| drop(gpu.lease(0).unwrap()));
        gpu.context.warm_up::<Blas>(&Key(0), &Queue(0), 1).unwrap();
        worker.join();
        assert!(gpu.checker.tally().created == 1, "broke Bounded: the cap was passed");
        gpu.close();
    });
}

fn spawn_waiters<const N: usize>(gpu: &Gpu, names: [&'static str; N]) -> [JoinHandle; N] {
    names.map(|name| gpu.spawn(name, |gpu| drop(gpu.lease(0).unwrap())))
}

/// The first waiter's release must wake the second: two threads cannot show that.
#[test]
fn three_threads_share_one_handle() {
    Model::bounded(4, 6).check(|| {
        let gpu = Gpu::open(Policy::shared());
        let waiters = spawn_waiters(&gpu, ["first", "second"]);
        drop(gpu.lease(0).unwrap());
        waiters.into_iter().for_each(JoinHandle::join);
        gpu.checker.bounded(0);
        gpu.close();
    });
}

/// Two releases can wake the first waiter twice. It must pass the turn on, because it keeps its
/// lease until the second has been served.
#[test]
fn two_releases_against_two_waiters() {
    Model::bounded(4, 5).check(|| {
        let gpu = Gpu::open(Policy::pooled().cap(2));
        let leases = [gpu.try_lease(0).unwrap(), gpu.try_lease(0).unwrap()];
        let [second] = spawn_waiters(&gpu, ["second"]);
        let first = gpu.spawn("first", move |gpu| {
            let _lease = gpu.lease(0).unwrap();
            second.join();
        });
        leases.into_iter().for_each(use_and_release);
        first.join();
        gpu.close();
    });
}

/// The waiter gets its turn whichever call of the other thread's lease panics.
fn panic_against_a_waiter(call: Call) {
    Model::exhaustive().reaches("main", "is refused").reaches("worker", "is refused").check(
        move || {
            let gpu = Gpu::open(Policy::shared());
            gpu.checker.inject(call, Fault::Panic);
            let lease =
                |gpu: &Gpu| assert!(matches!(gpu.lease(0), Ok(_) | Err(Error::Panicked { .. })));
            let worker = gpu.spawn("worker", lease);
            lease(&gpu);
            worker.join();
            assert_eq!(gpu.checker.tally().prepared, 1, "the other lease succeeds");
            gpu.close();
        },
    );
}

#[test]
fn panicking_create_against_a_waiter() {
    panic_against_a_waiter(Call::Create);
}

#[test]
fn panicking_prepare_against_a_waiter() {
    panic_against_a_waiter(Call::Prepare);
}
