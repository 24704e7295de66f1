//! Process exit against each thing that another thread may be doing.

use leasehold_loom_tests::{Gpu, Model, afterwards};
use leasehold_model::control::{
    Thread, after_next_lock, fire_timeouts, keep_looking, note, thread_name,
};
use leasehold_model::{Error, Ownership, Policy};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A timeout is endless unless the model fires it.
const PATIENT: Duration = Duration::from_secs(1);

/// Shuts the gate. If that succeeds, no call may be in progress, and none may follow.
fn exit(gpu: &Gpu, timeout: Duration) -> bool {
    note("exit()");
    if !gpu.table.exit(timeout) {
        note("gives up");
        return false;
    }
    note("exit() returns");
    let (checker, tally) = (gpu.checker.clone(), gpu.checker.tally());
    checker.closed(if tally.released == 0 { Ownership::Borrowed } else { Ownership::Owned });
    afterwards(move || {
        assert!(checker.tally() == tally, "broke Ordered: a vendor call followed the exit gate");
    });
    true
}

fn exit_against(model: Model, policy: Policy, start: fn(&Gpu)) {
    model.check(move || {
        let gpu = Gpu::open(policy);
        start(&gpu);
        assert!(exit(&gpu, PATIENT));
    });
}

#[test]
fn against_a_held_lease() {
    let model = Model::exhaustive().reaches("holder", "is told to stop");
    exit_against(model, Policy::pooled(), |gpu| drop(gpu.spawn_holder("holder", 0)));
}

#[test]
fn against_a_warm_lease() {
    exit_against(Model::exhaustive().reaches("worker", "is refused"), Policy::pooled(), |gpu| {
        let captured = gpu.clone();
        gpu.warm_thread("worker", 0).spawn(move || captured.lease_unless_closed(0));
    });
}

#[test]
fn against_a_create() {
    exit_against(
        Model::exhaustive().reaches("worker", "create returns"),
        Policy::pooled(),
        |gpu| {
            gpu.spawn("worker", |gpu| gpu.lease_unless_closed(0));
        },
    );
}

#[test]
fn against_a_trim() {
    exit_against(
        Model::exhaustive().reaches("worker", "destroy returns"),
        Policy::pooled(),
        |gpu| {
            drop((gpu.lease(0).unwrap(), gpu.lease(1).unwrap()));
            gpu.spawn("worker", |gpu| assert!(matches!(gpu.context.trim(), 0 | 2)));
        },
    );
}

#[test]
fn against_a_close() {
    let model = Model::exhaustive().reaches("closer", "releases the context");
    exit_against(model.reaches("closer", "is cut short"), Policy::pooled(), |gpu| {
        drop(gpu.lease(0).unwrap());
        gpu.spawn("closer", |gpu| match gpu.context.close() {
            Ok(()) => gpu.closed(),
            Err(Error::ShutDown) => note("is cut short"),
            Err(error) => panic!("the close failed: {error}"),
        });
    });
}

#[test]
fn against_a_thread_exit() {
    let model = Model::exhaustive().reaches("worker", "destroy returns");
    exit_against(model, Policy::per_thread(), |gpu| {
        drop(gpu.warm_thread("worker", 0).spawn(|| ()))
    });
}

#[test]
fn against_a_waiter_and_a_release() {
    exit_against(Model::bounded(4, 5).reaches("waiter", "is refused"), Policy::shared(), |gpu| {
        gpu.spawn_holder("holder", 0);
        gpu.spawn("waiter", |gpu| gpu.lease_unless_closed(0));
    });
}

/// A lease that outlasts the wait is abandoned when it comes back.
#[test]
fn timing_out_against_a_held_lease() {
    Model::exhaustive().reaches("main", "gives up").reaches("main", "exit() returns").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        gpu.spawn_holder("holder", 0);
        exit(&gpu, Duration::ZERO);
        afterwards(move || assert_eq!(gpu.checker.tally().abandoned, 1));
    });
}

/// The exiting thread does not wait for its own lease, but does for another's.
#[test]
fn while_holding_a_lease() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let own = gpu.lease(0).unwrap();
        gpu.spawn_holder("holder", 1);
        assert!(gpu.table.exit(PATIENT));
        assert_eq!(gpu.checker.tally().abandoned, 1);
        assert_eq!(own.enter(), Err(Error::Closed));
    });
}

/// Neither lease ends until both calls have returned. The second call begins once the first is on the gate's list,
/// which is at its second lock.
#[test]
fn twice_while_holding_leases() {
    Model::bounded(3, 5).reaches("main", "exit() returns").check(|| {
        let (gpu, second) = (Gpu::open(Policy::pooled()), Thread::new("second"));
        let _own = gpu.lease(0).unwrap();
        let other = second.earlier(|| gpu.lease(1).unwrap());
        let (table, twin, started) = (gpu.table.clone(), second.clone(), Rc::new(Cell::new(None)));
        let handle = Rc::clone(&started);
        let start =
            move || handle.set(Some(twin.spawn(move || assert!(table.exit(Duration::MAX)))));
        keep_looking("main");
        after_next_lock(|| after_next_lock(start));
        assert!(gpu.table.exit(Duration::MAX));
        note("exit() returns");
        started.take().unwrap().join();
        second.earlier(|| drop(other));
    });
}

/// The vendor calls before an `open` belong to no context yet.
#[test]
fn against_an_admitted_thread() {
    Model::exhaustive().reaches("opener", "is admitted").reaches("opener", "is too late").check(
        || {
            let gpu = Gpu::open(Policy::pooled());
            let passed = Arc::new(AtomicBool::new(false));
            let captured = Arc::clone(&passed);
            gpu.spawn("opener", move |gpu| {
                let admitted = gpu.table.admit(|| {
                    note("is admitted");
                    // Takes the context's lock, at which the gate can run.
                    gpu.context.stats();
                    // Relaxed: loom runs one thread at a time.
                    assert!(
                        !captured.load(Relaxed),
                        "broke Ordered: a vendor call followed the exit gate"
                    );
                    Ok(())
                });
                if admitted == Err(Error::ShutDown) {
                    note("is too late");
                }
            });
            assert!(exit(&gpu, PATIENT));
            passed.store(true, Relaxed);
        },
    );
}

/// The same when the time runs out during the wait.
#[test]
fn expiring_against_a_held_lease() {
    Model::exhaustive().reaches("main", "gives up").reaches("main", "times out").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        fire_timeouts("main", 1);
        gpu.spawn_holder("holder", 0);
        exit(&gpu, PATIENT);
        afterwards(move || assert_eq!(gpu.checker.tally().abandoned, 1));
    });
}

/// A salvage is a vendor call, so the gate waits for one and begins none.
#[test]
fn against_a_salvage() {
    Model::exhaustive().reaches("worker", "salvage returns").check(|| {
        let (gpu, owner) = Gpu::open_watched(Policy::pooled());
        drop((gpu.lease(0).unwrap(), gpu.lease(1).unwrap()));
        drop(owner);
        gpu.spawn("worker", |gpu| _ = gpu.context.trim());
        assert!(exit(&gpu, PATIENT));
        let salvagers = gpu.device().salvagers.borrow().clone();
        assert!(
            !salvagers.contains(&thread_name()),
            "broke Ordered: the exit gate made a vendor call"
        );
        afterwards(move || {
            let none_since = *gpu.device().salvagers.borrow() == salvagers;
            assert!(none_since, "broke Ordered: a vendor call followed the exit gate");
        });
    });
}
