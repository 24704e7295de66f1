//! A handle that is promised to a waiter, which has been first for too long (Progress).

use leasehold_loom_tests::{BRIEF, Blas, Gpu, Key, Model, Queue};
use leasehold_model::control::{JoinHandle, advance_clock, fire_timeouts, note};
use leasehold_model::{Error, Policy};
use std::cell::Cell;
use std::rc::Rc;

/// Whether the waiter has had its lease.
#[derive(Clone, Default)]
struct Served(Rc<Cell<bool>>);

impl Served {
    fn queue_up(gpu: &Gpu) -> (JoinHandle, Self) {
        let served = Self::default();
        let flag = Rc::clone(&served.0);
        (gpu.spawn_queued("waiter", move |gpu| flag.set(gpu.lease(0).is_ok())), served)
    }

    fn require(&self) {
        assert!(self.0.get(), "broke Progress: a waiter was passed over");
    }
}

/// Main gives back the one handle, which is promised to the waiter, and then does `rival`.
fn promise_against(model: Model, rival: fn(&Gpu, &Served)) {
    model.check(move || {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(0).unwrap();
        let (waiter, served) = Served::queue_up(&gpu);
        advance_clock(BRIEF);
        drop(lease);
        rival(&gpu, &served);
        waiter.join();
        served.require();
        gpu.has_created(1);
        gpu.close();
    });
}

#[test]
fn against_a_warm_lease() {
    promise_against(Model::exhaustive(), |gpu, served| {
        let _lease = gpu.lease(0).unwrap();
        served.require();
    });
}

#[test]
fn against_a_cold_lease() {
    promise_against(Model::exhaustive(), |gpu, served| {
        let _lease = gpu.lease(1).unwrap();
        served.require();
    });
}

#[test]
fn against_a_zero_timeout() {
    let model = Model::exhaustive().reaches("main", "is refused").reaches("main", "comes second");
    promise_against(model, |gpu, served| {
        if let Ok(_lease) = gpu.try_lease(0) {
            served.require();
            note("comes second");
        }
    });
}

#[test]
fn against_a_trim() {
    promise_against(Model::exhaustive().reaches("main", "spares it"), |gpu, _| {
        if gpu.context.trim() == 0 {
            note("spares it");
        }
    });
}

/// A warm-up may take over the handle of a stream that is gone, but not while it is promised.
#[test]
fn against_a_warm_up() {
    Model::exhaustive().reaches("main", "takes it over").check(|| {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(Queue::GONE).unwrap();
        let waiter = gpu.spawn_queued("waiter", |gpu| {
            let _lease = gpu.lease(Queue::GONE).unwrap();
            assert!(gpu.checker.tally().prepared == 1, "broke Progress: a waiter was passed over");
        });
        advance_clock(BRIEF);
        drop(lease);
        gpu.context.warm_up::<Blas>(&Key(0), &Queue(0), 1).unwrap();
        if gpu.checker.tally().prepared > 1 {
            note("takes it over");
        }
        waiter.join();
        gpu.close();
    });
}

/// A waiter whose time runs out just after the promise must take the handle, since nobody else can.
#[test]
fn against_the_waiters_own_timeout() {
    Model::exhaustive().reaches("waiter", "is refused").reaches("waiter", "has a lease").check(
        || {
            let gpu = Gpu::open(Policy::shared());
            let lease = gpu.lease(0).unwrap();
            fire_timeouts("waiter", 1);
            let waiter = gpu.spawn_queued("waiter", |gpu| {
                assert!(matches!(
                    gpu.lease_within(2 * BRIEF, 0),
                    Ok(_) | Err(Error::Exhausted { .. })
                ));
            });
            advance_clock(BRIEF);
            drop(lease);
            waiter.join();
            assert!(gpu.try_lease(0).is_ok(), "broke Progress: a promise outlived its waiter");
            gpu.close();
        },
    );
}

#[test]
fn against_close() {
    Model::exhaustive().reaches("waiter", "is refused").reaches("waiter", "has a lease").check(
        || {
            let gpu = Gpu::open(Policy::shared());
            let lease = gpu.lease(0).unwrap();
            gpu.spawn_queued("waiter", |gpu| gpu.lease_unless_closed(0));
            advance_clock(BRIEF);
            drop(lease);
            gpu.close();
        },
    );
}

/// Both handles come back before the waiter has woken, and it will take only one.
#[test]
fn two_releases_against_one_waiter() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().cap(2));
        let lease_both = || [gpu.try_lease(0), gpu.try_lease(0)];
        let leases = lease_both().map(Result::unwrap);
        let (waiter, _) = Served::queue_up(&gpu);
        advance_clock(BRIEF);
        drop(leases);
        waiter.join();
        let are_free = lease_both().iter().all(Result::is_ok);
        assert!(are_free, "broke Progress: a promise outlived its waiter");
        gpu.close();
    });
}

/// A nested lease has a queue of its own, so both waiters are first. The later one sleeps on while
/// the handle goes to the earlier, and must hear of the end of that lease.
#[test]
fn goes_to_the_earlier_of_two_first_waiters() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(0).unwrap();
        let (waiter, served) = Served::queue_up(&gpu);
        let nested = gpu.spawn_queued("nested", move |gpu| {
            let _leases = (gpu.lease_key(1, 0).unwrap(), gpu.lease(0).unwrap());
            served.require();
        });
        advance_clock(BRIEF);
        drop(lease);
        waiter.join();
        nested.join();
        gpu.close();
    });
}

/// The second handle comes back while the earlier waiter has a promise and has not yet woken.
#[test]
fn two_releases_against_two_first_waiters() {
    Model::bounded(2, 4).reaches("main", "gets it back").check(|| {
        let gpu = Gpu::open(Policy::pooled().cap(2));
        let leases = [1, 0].map(|stream| gpu.lease(stream).unwrap());
        let waiters_handle = leases[1].handle().serial();
        let nested = gpu.spawn_queued("nested", |gpu| {
            let _leases = (gpu.lease_key(1, 0).unwrap(), gpu.lease(1).unwrap());
        });
        let (waiter, served) = Served::queue_up(&gpu);
        advance_clock(BRIEF);
        drop(leases);
        if gpu.try_lease(0).is_ok_and(|lease| lease.handle().serial() == waiters_handle) {
            note("gets it back");
            served.require();
        }
        [nested, waiter].into_iter().for_each(JoinHandle::join);
        gpu.close();
    });
}
