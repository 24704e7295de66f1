//! A pool of one's own: its drop against each other way in which a handle ends or is leased, and its
//! handles against those of other pools.

use crate::setup::config;
use leasehold_loom_tests::{Blas, Checker, Gpu, Model, afterwards, note_if_waited, spawn};
use leasehold_model::control::{JoinHandle, note};
use leasehold_model::{Config, Error, OwnPool, Policy, Table};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

type Pool = OwnPool<Checker>;

/// A pool, and a context whose leases all come from it.
fn open(policy: Policy) -> (Gpu, Pool) {
    open_with(Config::new().policy(policy))
}

fn open_with(config: Config<Blas>) -> (Gpu, Pool) {
    let gpu = Gpu::open(Policy::pooled());
    gpu.device().race_for_handles();
    let pool = gpu.table.own_pool(config).unwrap();
    (gpu.through(pool.number()), pool)
}

/// The same, with a handle that is idle and in the calling thread's cache.
fn open_warm(policy: Policy) -> (Gpu, Pool) {
    let (gpu, pool) = open(policy);
    drop(gpu.lease(0).unwrap());
    (gpu, pool)
}

/// Closes the pool. After `true` its user may unload the library, so no call may be running or come later.
fn close(gpu: &Gpu, pool: Pool) -> bool {
    note("closes the pool");
    if !pool.close() {
        note("leaves a handle");
        return false;
    }
    note("leaves nothing");
    assert!(gpu.handles() == 0, "broke Ordered: a pool's close returned before a handle ended");
    let (checker, created) = (gpu.checker.clone(), gpu.checker.tally().created);
    afterwards(move || {
        assert!(checker.tally().created == created, "broke Ordered: a create outlasted its pool");
    });
    true
}

/// With no lease out, a close waits for whoever is ending a handle.
fn close_fully(gpu: &Gpu, pool: Pool) {
    assert!(close(gpu, pool), "broke Ordered: a pool's close did not wait for a destroy");
}

fn spawn_closer(gpu: &Gpu, pool: Pool) -> JoinHandle {
    gpu.spawn("closer", |gpu| _ = close(gpu, pool))
}

/// Once its leases have ended, a closed pool has no handle and grants no lease.
fn require_gone(gpu: &Gpu) {
    assert!(gpu.handles() == 0, "broke Bounded: a handle outlived its pool");
    assert!(
        gpu.lease(0).err() == Some(Error::Closed),
        "broke Unused: a closed pool granted a lease"
    );
}

/// A model in which main and each of `rivals` is at some time the one that destroys.
fn destroyed_by_any_of(rivals: &[&'static str]) -> Model {
    let model = Model::exhaustive().reaches("main", "destroy returns");
    rivals.iter().fold(model, |model, rival| model.reaches(rival, "destroy returns"))
}

#[test]
fn drop_against_a_thread_exit() {
    destroyed_by_any_of(&["worker"]).check(|| {
        let (gpu, pool) = open(Policy::per_thread());
        gpu.warm_thread("worker", 0).spawn(|| ());
        close_fully(&gpu, pool);
        gpu.close();
    });
}

#[test]
fn drop_against_close() {
    destroyed_by_any_of(&["closer"]).check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        gpu.spawn("closer", Gpu::close);
        close_fully(&gpu, pool);
    });
}

#[test]
fn drop_against_a_thread_exit_and_close() {
    destroyed_by_any_of(&["worker", "closer"]).check(|| {
        let (gpu, pool) = open(Policy::per_thread());
        gpu.warm_thread("worker", 0).spawn(|| ());
        gpu.spawn("closer", Gpu::close);
        close_fully(&gpu, pool);
    });
}

#[test]
fn drop_against_a_trim() {
    destroyed_by_any_of(&["trimmer"]).check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        drop(gpu.lease(1).unwrap());
        gpu.spawn("trimmer", |gpu| _ = gpu.context.trim_each_to(1));
        close_fully(&gpu, pool);
        gpu.close();
    });
}

/// The end of the first destroy wakes the drop, which must go on waiting for the second.
#[test]
fn drop_against_a_trim_of_two_handles() {
    destroyed_by_any_of(&["trimmer"]).check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        drop(gpu.lease(1).unwrap());
        gpu.spawn("trimmer", |gpu| _ = gpu.context.trim());
        close_fully(&gpu, pool);
        gpu.close();
    });
}

/// A slot that has no handle yet must not hide the one that is being destroyed.
#[test]
fn drop_against_a_trim_during_a_create() {
    Model::exhaustive().reaches("trimmer", "destroy returns").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        let (lease, ()) = gpu.lease_slowly(1, |gpu| {
            let trimmer = gpu.spawn("trimmer", |gpu| _ = gpu.context.trim());
            let closer = gpu.spawn("closer", |gpu| {
                assert!(!close(gpu, pool), "broke Ordered: a create outlasted its pool");
                assert!(
                    gpu.handles() == 0,
                    "broke Ordered: a pool's close did not wait for a destroy"
                );
            });
            [trimmer, closer].into_iter().for_each(JoinHandle::join);
        });
        drop(lease);
        require_gone(&gpu);
        gpu.close();
    });
}

#[test]
fn drop_against_a_release() {
    destroyed_by_any_of(&["holder"]).reaches("main", "leaves a handle").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        let holder = gpu.spawn_holder("holder", 0);
        close(&gpu, pool);
        holder.join();
        require_gone(&gpu);
        gpu.close();
    });
}

#[test]
fn drop_against_a_release_and_close() {
    let model = Model::bounded(3, 8).reaches("main", "destroy returns");
    model.reaches("holder", "destroy returns").reaches("closer", "destroy returns").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        gpu.spawn_holder("holder", 0);
        gpu.spawn("closer", Gpu::close);
        close(&gpu, pool);
    });
}

#[test]
fn drop_against_a_warm_lease() {
    destroyed_by_any_of(&["closer"]).reaches("main", "is refused").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        let closer = spawn_closer(&gpu, pool);
        gpu.lease_unless_closed(0);
        closer.join();
        require_gone(&gpu);
        gpu.close();
    });
}

/// The drop lets go of the pool's setup, so a lease whose create it overtakes cannot be granted.
#[test]
fn drop_against_a_create() {
    destroyed_by_any_of(&["closer"]).reaches("main", "has a lease").check(|| {
        let latest = Arc::default();
        let (gpu, pool) = open_with(config(&latest, 1));
        let closer = spawn_closer(&gpu, pool);
        if gpu.lease(0).is_ok() {
            assert!(latest.load(Relaxed) == 1, "broke Clean: a lease began without its setup");
        }
        closer.join();
        require_gone(&gpu);
        gpu.close();
    });
}

#[test]
fn drop_against_a_failing_create() {
    Model::exhaustive().reaches("main", "create fails").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        gpu.device().failing_creates.set(1);
        let closer = spawn_closer(&gpu, pool);
        drop(gpu.lease(1));
        closer.join();
        require_gone(&gpu);
        gpu.close();
    });
}

/// The drop may find the handle idle, and kept for the waiter.
#[test]
fn drop_against_a_waiter_and_a_release() {
    Model::exhaustive().reaches("waiter", "has a lease").reaches("waiter", "is refused").check(
        || {
            let (gpu, pool) = open(Policy::shared());
            let lease = gpu.lease(0).unwrap();
            let waiter = gpu.spawn_queued("waiter", |gpu| gpu.lease_unless_closed(0));
            let closer = spawn_closer(&gpu, pool);
            drop(lease);
            [waiter, closer].into_iter().for_each(JoinHandle::join);
            require_gone(&gpu);
            gpu.has_created(1);
            gpu.close();
        },
    );
}

/// Leases through `pool` in a context that opens only now.
fn open_and_lease(table: &Table<Checker>, pool: u64, opened: &Cell<Option<Gpu>>) {
    let gpu = Gpu::open_in(table, 1, Gpu::checker()).unwrap().through(pool);
    gpu.lease_unless_closed(0);
    opened.set(Some(gpu));
}

/// Either the drop finds the new context, or that never hears of the pool.
#[test]
fn drop_against_an_open() {
    Model::exhaustive().reaches("opener", "has a lease").reaches("opener", "is refused").check(
        || {
            let table = Table::new();
            let pool = table.own_pool(Config::<Blas>::new()).unwrap();
            let (number, opened) = (pool.number(), Rc::new(Cell::new(None)));
            let captured = Rc::clone(&opened);
            let opener = spawn("opener", move || open_and_lease(&table, number, &captured));
            drop(pool);
            opener.join();
            let gpu = opened.take().unwrap();
            require_gone(&gpu);
            gpu.context.close().unwrap();
        },
    );
}

#[test]
fn new_pool_against_an_open() {
    Model::exhaustive().check(|| {
        let (table, made) = (Table::new(), Rc::new(Cell::new(None)));
        let (shared, captured) = (table.clone(), Rc::clone(&made));
        let maker =
            spawn("maker", move || captured.set(shared.own_pool(Config::<Blas>::new()).ok()));
        let gpu = Gpu::open_in(&table, 1, Gpu::checker()).unwrap();
        maker.join();
        let pool = made.take().unwrap();
        assert!(gpu.through(pool.number()).lease(0).is_ok(), "a context missed a new pool");
        close_fully(&gpu, pool);
        gpu.context.close().unwrap();
    });
}

/// A change that comes too late must bring the pool back neither in this context nor in a later one.
#[test]
fn drop_against_a_change_of_its_configuration() {
    Model::exhaustive().reaches("setter", "is too late").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        let number = pool.number();
        let setter = gpu.spawn("setter", move |gpu| {
            let change = Config::<Blas>::new().policy(Policy::shared()).for_pool(number);
            if gpu.table.set_default(change) == Err(Error::Closed) {
                note("is too late");
            }
        });
        close_fully(&gpu, pool);
        setter.join();
        for gpu in [gpu.open_neighbour(Policy::pooled()).through(number), gpu] {
            require_gone(&gpu);
            gpu.close();
        }
    });
}

#[test]
fn drop_against_an_abandon() {
    destroyed_by_any_of(&[]).reaches("abandoner", "salvage returns").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        gpu.spawn("abandoner", |gpu| gpu.context.abandon());
        close_fully(&gpu, pool);
    });
}

/// Foreign code has reset the context, and the drop and the exiting thread both find out.
#[test]
fn drop_against_a_thread_exit_after_a_reset() {
    Model::exhaustive()
        .reaches("main", "salvage returns")
        .reaches("worker", "salvage returns")
        .check(|| {
            let (gpu, pool) = open(Policy::per_thread());
            let worker = gpu.warm_thread("worker", 0);
            gpu.checker.kill();
            worker.spawn(|| ());
            close_fully(&gpu, pool);
        });
}

/// The gate waits for the drop's destroy, and once it has shut the drop begins none.
#[test]
fn drop_against_the_exit_gate() {
    Model::exhaustive().reaches("closer", "destroy returns").reaches("main", "abandons").check(
        || {
            let (gpu, pool) = open_warm(Policy::pooled());
            drop(gpu.lease(1).unwrap());
            spawn_closer(&gpu, pool);
            assert!(gpu.table.exit(Duration::from_secs(1)));
            assert!(gpu.handles() == 0, "broke Ordered: a destroy outlasted the exit gate");
            if gpu.checker.tally().abandoned > 0 {
                note("abandons");
            }
        },
    );
}

/// A destroy may never return once the process is exiting, and a destructor that drops a pool must not wait for it.
#[test]
fn drop_stops_waiting_at_the_exit_gate() {
    Model::exhaustive().reaches("closer", "has waited").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        let captured = gpu.clone();
        gpu.device().during_next_destroy(move || {
            let closer = captured.spawn("closer", |gpu| {
                close(gpu, pool);
                note_if_waited();
            });
            captured.table.exit(Duration::ZERO);
            closer.join();
        });
        gpu.context.trim();
    });
}

/// The destroy that the drop would wait for is its own thread's.
#[test]
fn drop_inside_a_destroy() {
    Model::exhaustive().reaches("main", "leaves a handle").check(|| {
        let (gpu, pool) = open_warm(Policy::pooled());
        let captured = gpu.clone();
        gpu.device().during_next_destroy(move || _ = close(&captured, pool));
        gpu.context.trim();
        require_gone(&gpu);
        gpu.close();
    });
}

/// Two pools and the process have the same library, key and stream in one thread's cache, and one pool is dropped.
#[test]
fn a_warm_lease_gets_no_other_pools_handle() {
    Model::exhaustive().reaches("main", "is refused").check(|| {
        let process = Gpu::open(Policy::pooled());
        let [kept, dropped] =
            [(); 2].map(|()| process.table.own_pool(Config::<Blas>::new()).unwrap());
        let users =
            [process.through(dropped.number()), process.through(kept.number()), process.clone()];
        let serial = |gpu: &Gpu| gpu.lease(0).ok().map(|lease| lease.handle().serial());
        let serials = users.each_ref().map(serial);
        assert!(process.handles() == 3, "broke Identity: a handle served another pool");

        let closer = spawn("closer", || drop(dropped));
        let [of_dropped, others @ ..] = users.each_ref().map(serial);
        let are_their_own = [None, serials[0]].contains(&of_dropped) && others == serials[1..];
        assert!(are_their_own, "broke Identity: a handle served another pool");
        closer.join();
        assert!(process.handles() == 2, "a pool's drop did not end just its own handles");
        process.close();
    });
}
