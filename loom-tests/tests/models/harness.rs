//! The checks can fail: each way for a model to go wrong is reported, and none is swallowed.

use leasehold_loom_tests::{BRIEF, Gpu, Model, spawn};
use leasehold_model::control::{AtomicBool, AtomicU64, elapsed, fire_timeouts, note};
use leasehold_model::{Ownership, Policy};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

#[track_caller]
fn fails_with(expected: &str, model: Model, body: impl Fn() + Send + Sync + 'static) {
    let failure = model.explore(body).expect_err("the model must fail");
    assert!(failure.message.contains(expected), "{failure}");
}

/// One thread loads and then writes; the other asserts, wrongly, that it never sees the write.
macro_rules! load_then_write {
    ($atomic:ty, $write:ident, $old:expr, $new:expr) => {
        || {
            let atomic = Rc::new(<$atomic>::new($old));
            let shared = Rc::clone(&atomic);
            // SeqCst: no weak behaviour is involved.
            spawn("writer", move || {
                if shared.load(SeqCst) == $old {
                    shared.$write($new, SeqCst);
                }
            });
            assert!(atomic.load(SeqCst) == $old, "saw the write");
        }
    };
}

/// If this fails, loom has been mended and the guard can go.
#[test]
fn loom_alone_misses_a_write_after_a_load() {
    let body = load_then_write!(loom::sync::atomic::AtomicU64, swap, 0, 1);
    assert_eq!(Model::exhaustive().explore(body).unwrap(), 1);
}

#[test]
fn the_guard_finds_it_in_a_word() {
    fails_with("saw the write", Model::exhaustive(), load_then_write!(AtomicU64, swap, 0, 1));
}

#[test]
fn the_guard_finds_it_in_a_flag() {
    let body = load_then_write!(AtomicBool, store, false, true);
    fails_with("saw the write", Model::exhaustive(), body);
}

#[test]
fn the_guard_orders_nothing() {
    fails_with("stale", Model::exhaustive(), || {
        let flags = Rc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        let shared = Rc::clone(&flags);
        // Relaxed: so that the second store can be seen without the first.
        spawn("writer", move || shared.iter().for_each(|flag| flag.store(true, Relaxed)));
        assert!(!flags[1].load(Relaxed) || flags[0].load(Relaxed), "stale");
    });
}

#[test]
fn a_flag_that_is_only_loaded_costs_no_executions() {
    let executions = Model::exhaustive().explore(|| {
        let flag = Rc::new(AtomicBool::new(false));
        let shared = Rc::clone(&flag);
        // Relaxed: nothing is written.
        spawn("reader", move || assert!(!shared.load(Relaxed)));
        assert!(!flag.load(Relaxed));
    });
    assert_eq!(executions.unwrap(), 1);
}

#[test]
fn a_model_that_hits_its_cap_fails() {
    fails_with("hit its cap", Model::exhaustive().cap(2), || {
        let gpu = Gpu::open(Policy::pooled());
        gpu.spawn_holder("holder", 0);
        gpu.close();
    });
}

#[test]
fn a_model_that_misses_its_case_fails() {
    fails_with("no execution reached", Model::exhaustive().reaches("main", "b"), || note("a"));
}

/// The core contains this panic, and thread exit would drop the error.
#[test]
fn a_panic_in_a_destroy_at_thread_exit_is_not_swallowed() {
    fails_with("from the backend", Model::exhaustive(), || {
        let gpu = Gpu::open(Policy::per_thread());
        let worker = gpu.warm_thread("worker", 0);
        gpu.checker.on_call(|_| panic!("from the backend"));
        worker.spawn(|| ());
    });
}

#[test]
fn a_broken_guarantee_is_named() {
    fails_with("broke Unused", Model::exhaustive(), || {
        let gpu = Gpu::open(Policy::pooled());
        let _lease = gpu.lease(0).unwrap();
        gpu.checker.closed(Ownership::Borrowed);
    });
}

#[test]
fn a_handle_that_never_ends_is_reported() {
    fails_with("broke Once", Model::exhaustive(), || drop(Gpu::open(Policy::pooled()).lease(0)));
}

#[test]
fn a_deadlock_is_reported_with_its_timeline() {
    let failure = Model::exhaustive().explore(|| {
        let gpu = Gpu::open(Policy::pooled());
        gpu.spawn("forgetful", |gpu| std::mem::forget(gpu.lease(0))).join();
        gpu.close();
    });
    let report = failure.unwrap_err().to_string();
    for part in ["forgetful", "unlocks and waits in close", "=> broke Progress"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn a_thread_that_spins_is_reported() {
    fails_with("broke Progress: a thread spins", Model::exhaustive(), || {
        let word = AtomicU64::new(0);
        // Relaxed: there is one thread.
        while word.swap(0, Relaxed) == 0 {}
    });
}

#[test]
fn a_timeout_fires_only_for_the_thread_that_is_named() {
    fails_with("broke Progress: deadlock", Model::exhaustive(), || {
        let gpu = Gpu::open(Policy::shared());
        let _lease = gpu.lease(0).unwrap();
        fire_timeouts("other", 1);
        drop(gpu.lease_within(BRIEF, 0));
    });
}

#[test]
fn a_timeout_fires_on_both_sides_of_a_wake_up() {
    Model::exhaustive().reaches("waiter", "is refused").reaches("waiter", "has a lease").check(
        || {
            let gpu = Gpu::open(Policy::shared());
            let lease = gpu.lease(0).unwrap();
            assert_eq!(elapsed(), Duration::ZERO);
            fire_timeouts("waiter", 1);
            let waiter = gpu.spawn_queued("waiter", |gpu| drop(gpu.lease_within(BRIEF, 0)));
            drop(lease);
            waiter.join();
            assert_eq!(elapsed(), BRIEF);
            gpu.close();
        },
    );
}
