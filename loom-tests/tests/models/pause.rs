//! The pause that makes way for a slow create, and each way in which it ends (Progress).

use leasehold_loom_tests::{Gpu, Model, Outcome, declare, note_if_waited};
use leasehold_model::control::{
    JoinHandle, advance_clock, await_wait, elapsed, fire_timeouts, has_waited,
};
use leasehold_model::{Error, Policy, Sharing};
use std::time::Duration;

/// A create that has run for this long is slow.
const SLOW: Duration = Duration::from_millis(5);

fn open() -> Gpu {
    declare(Sharing::new().create_starves(true));
    Gpu::open(Policy::pooled())
}

/// Main makes a slow create. Meanwhile it starts `work` on a thread that has a cached slot of stream
/// 0, and runs `during`.
fn beside_a_slow_create<R: 'static>(
    gpu: &Gpu,
    work: fn(&Gpu),
    during: fn(&Gpu, JoinHandle) -> R,
) -> (Outcome, R) {
    let worker = gpu.warm_thread("worker", 0);
    let (lease, result) = gpu.lease_slowly(1, move |gpu| {
        advance_clock(SLOW);
        let captured = gpu.clone();
        during(gpu, worker.spawn(move || work(&captured)))
    });
    (lease.map(drop), result)
}

fn lease(gpu: &Gpu) {
    drop(gpu.lease(0).unwrap());
    note_if_waited();
}

fn be_refused(gpu: &Gpu) {
    let refused = matches!(gpu.lease(0), Err(Error::Closed));
    assert!(refused, "broke Unused: a closing context granted a paused lease");
}

fn end_with_the_create(failing_creates: usize) {
    Model::exhaustive().reaches("worker", "has waited").check(move || {
        let gpu = open();
        drop(gpu.lease(0).unwrap());
        gpu.device().failing_creates.set(failing_creates);
        let (outcome, worker) = beside_a_slow_create(&gpu, lease, |_, worker| worker);
        outcome.unwrap();
        worker.join();
        gpu.close();
    });
}

#[test]
fn ends_with_the_create() {
    end_with_the_create(0);
}

#[test]
fn ends_with_a_failed_create() {
    end_with_the_create(1);
}

#[test]
fn times_out_beside_a_stuck_create() {
    Model::exhaustive().reaches("worker", "times out").check(|| {
        let gpu = open();
        fire_timeouts("worker", 1);
        beside_a_slow_create(&gpu, lease, |_, worker| worker.join()).0.unwrap();
        assert!(elapsed() < 10 * SLOW, "broke Progress: a pause was long");
        gpu.close();
    });
}

/// Another create begins and ends during the slow one.
#[test]
fn outlasts_a_second_create() {
    Model::exhaustive().check(|| {
        let gpu = open();
        let worker = gpu.warm_thread("worker", 0);
        fire_timeouts("worker", 1);
        let (slow, ()) = gpu.lease_slowly(1, move |gpu| {
            drop(gpu.warm_thread("second", 2));
            advance_clock(SLOW);
            worker.earlier(|| lease(gpu));
        });
        drop(slow.unwrap());
        gpu.has_created(3);
        assert!(has_waited("worker"), "broke Progress: no lease made way for a slow create");
        gpu.close();
    });
}

#[test]
fn ends_at_the_leases_own_timeout() {
    const TIMEOUT: Duration = Duration::from_millis(1);
    Model::exhaustive().reaches("worker", "times out").check(|| {
        let gpu = open();
        fire_timeouts("worker", 1);
        let work = |gpu: &Gpu| drop(gpu.lease_within(TIMEOUT, 0).unwrap());
        beside_a_slow_create(&gpu, work, |_, worker| worker.join()).0.unwrap();
        assert!(elapsed() == SLOW + TIMEOUT, "broke Progress: a lease paused past its timeout");
        gpu.close();
    });
}

/// The create is stuck until the worker has been sent away.
#[test]
fn ends_at_a_close() {
    Model::exhaustive().reaches("worker", "is refused").check(|| {
        let gpu = open();
        let (outcome, ()) = beside_a_slow_create(&gpu, be_refused, |gpu, worker| {
            await_wait("worker");
            gpu.spawn("closer", Gpu::close);
            worker.join();
        });
        assert_eq!(outcome, Err(Error::Closed));
    });
}

#[test]
fn ends_at_the_exit_gate() {
    Model::exhaustive().reaches("worker", "is refused").check(|| {
        let gpu = open();
        let (outcome, ()) = beside_a_slow_create(&gpu, be_refused, |gpu, worker| {
            await_wait("worker");
            gpu.spawn("exiter", |gpu| assert!(gpu.table.exit(Duration::from_secs(1))));
            worker.join();
        });
        assert_eq!(outcome, Err(Error::Closed));
    });
}

/// The first lease has a timeout of zero, and makes the thread busy for the second.
#[test]
fn spares_a_zero_timeout_and_a_busy_thread() {
    Model::exhaustive().check(|| {
        let gpu = open();
        // A create of the worker's own would end the pause.
        drop(gpu.lease_key(1, 0).unwrap());
        let work = |gpu: &Gpu| drop((gpu.try_lease(0).unwrap(), gpu.lease_key(1, 0).unwrap()));
        beside_a_slow_create(&gpu, work, |_, worker| worker.join()).0.unwrap();
        gpu.close();
    });
}

#[test]
fn is_only_for_a_library_that_declares_it() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled());
        let (outcome, worker) = beside_a_slow_create(&gpu, lease, |_, worker| worker);
        outcome.unwrap();
        worker.join();
        assert!(!has_waited("worker"), "broke Progress: a lease paused for no reason");
        gpu.close();
    });
}
