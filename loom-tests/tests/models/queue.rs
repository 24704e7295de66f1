//! Running threads that overtake a waiter, and waiters that leave a queue early (Progress).

use leasehold_loom_tests::{BRIEF, Gpu, Model, note_if_waited};
use leasehold_model::control::{JoinHandle, fire_timeouts, has_waited, note, waits};
use leasehold_model::{Error, Policy};

fn queue_up(gpu: &Gpu, name: &'static str) -> JoinHandle {
    gpu.spawn_queued(name, |gpu| gpu.lease_unless_closed(0))
}

/// Main gives the handle back, which wakes the waiter, and asks again on `stream`. Either may win,
/// and a waiter that loses naps before it sleeps again.
fn overtake_a_woken_waiter(stream: usize) {
    let model = Model::exhaustive().reaches("main", "has waited");
    model.reaches("waiter", "has napped").reaches("waiter", "slept after its nap").check(
        move || {
            let gpu = Gpu::open(Policy::shared());
            let lease = gpu.lease(0).unwrap();
            let waiter = gpu.spawn_queued("waiter", |gpu| {
                drop(gpu.lease(0).unwrap());
                if waits("waiter") > 2 {
                    note("slept after its nap");
                }
            });
            drop(lease);
            drop(gpu.lease(stream).unwrap());
            note_if_waited();
            waiter.join();
            gpu.close();
        },
    );
}

#[test]
fn warm_lease_against_a_woken_waiter() {
    overtake_a_woken_waiter(0);
}

#[test]
fn cold_lease_against_a_woken_waiter() {
    overtake_a_woken_waiter(1);
}

/// Nobody notifies a waiter that naps, and its pool may be gone when it wakes.
#[test]
fn nap_against_close() {
    Model::exhaustive().reaches("waiter", "has napped").reaches("waiter", "is refused").check(
        || {
            let gpu = Gpu::open(Policy::shared());
            let lease = gpu.lease(0).unwrap();
            queue_up(&gpu, "waiter");
            drop(lease);
            drop(gpu.lease(0).unwrap());
            gpu.close();
        },
    );
}

#[test]
fn with_no_cap_a_zero_timeout_passes() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::pooled().keep(1));
        let holder = gpu.holder("holder", 0);
        let waiter = queue_up(&gpu, "waiter");
        let passed = gpu.try_lease(0).is_ok() && !has_waited("main");
        assert!(passed, "broke Progress: a lease that cannot wait was held up by the queue");
        waiter.join();
        holder.release();
        gpu.close();
    });
}

/// Queues these threads in order. The time of the one named "timed" runs out at any point.
fn time_out(model: Model, names: &'static [&'static str], closes: bool) {
    let other_case = if closes { "is sent away" } else { "has a lease" };
    model.reaches("timed", "gives up").reaches("timed", other_case).check(move || {
        let gpu = Gpu::open(Policy::shared());
        let lease = gpu.lease(0).unwrap();
        fire_timeouts("timed", 1);
        let timed = move |gpu: &Gpu| match gpu.lease_within(BRIEF, 0) {
            Ok(_) => {}
            Err(Error::Exhausted { .. }) => note("gives up"),
            Err(Error::Closed) if closes => note("is sent away"),
            Err(error) => panic!("the lease failed: {error}"),
        };
        let start = |&name| match name {
            "timed" => gpu.spawn_queued(name, timed),
            _ => queue_up(&gpu, name),
        };
        let waiters: Vec<_> = names.iter().map(start).collect();
        drop(lease);
        // Only those that no close can send away are joined, so each of them must be served.
        waiters.into_iter().filter(|_| !closes).for_each(JoinHandle::join);
        gpu.close();
    });
}

#[test]
fn timeout_at_the_front_against_a_release() {
    time_out(Model::exhaustive(), &["timed", "last"], false);
}

#[test]
fn timeout_at_the_front_against_close() {
    time_out(Model::exhaustive(), &["timed", "last"], true);
}

#[test]
fn timeout_in_the_middle_against_a_release() {
    time_out(Model::bounded(3, 5), &["first", "timed", "last"], false);
}

#[test]
fn timeout_in_the_middle_against_close() {
    time_out(Model::bounded(3, 4), &["first", "timed", "last"], true);
}
