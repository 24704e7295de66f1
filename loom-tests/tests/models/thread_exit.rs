//! Threads that exit while their context is closed or trimmed, and the user's own thread-local destructors.

use leasehold_loom_tests::{Gpu, Model, use_and_release};
use leasehold_model::Policy;
use leasehold_model::control::{Thread, at_exit};
use std::cell::Cell;
use std::rc::Rc;

/// The race that the library exists for: either side may destroy the handle.
#[test]
fn exit_against_close_per_thread() {
    let model = Model::exhaustive().reaches("worker", "destroy returns");
    model.reaches("main", "destroy returns").check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        gpu.warm_thread("worker", 0).spawn(|| ());
        gpu.close();
    });
}

/// A pooled exit touches nothing that is shared, so this thread has a last release to make.
fn release_and_exit_against_close(policy: Policy) {
    Model::exhaustive().reaches("main", "destroy returns").check(move || {
        let gpu = Gpu::open(policy);
        gpu.spawn_holder("worker", 0);
        gpu.close();
    });
}

#[test]
fn release_and_exit_against_close_pooled() {
    release_and_exit_against_close(Policy::pooled());
}

#[test]
fn release_and_exit_against_close_shared() {
    release_and_exit_against_close(Policy::shared());
}

#[test]
fn release_and_exit_against_close_per_thread() {
    release_and_exit_against_close(Policy::per_thread());
}

#[test]
fn two_exits_against_close_per_thread() {
    let model = Model::exhaustive().reaches("first", "destroy returns");
    model.reaches("second", "destroy returns").reaches("main", "destroy returns").check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        for thread in [gpu.warm_thread("first", 0), gpu.warm_thread("second", 0)] {
            thread.spawn(|| ());
        }
        gpu.close();
    });
}

#[test]
fn two_releases_and_exits_against_close_pooled() {
    Model::bounded(4, 6).check(|| {
        let gpu = Gpu::open(Policy::pooled());
        gpu.spawn_holder("first", 0);
        gpu.spawn_holder("second", 1);
        gpu.close();
    });
}

/// Each thread leases for the first time, releases and exits.
fn lives_against_close(model: Model, policy: Policy, threads: &'static [&'static str]) {
    model.reaches("first", "has a lease").reaches("first", "is refused").check(move || {
        let gpu = Gpu::open(policy);
        for name in threads {
            gpu.spawn(name, |gpu| gpu.lease_unless_closed(0));
        }
        gpu.close();
    });
}

#[test]
fn two_lives_against_close_pooled() {
    lives_against_close(Model::bounded(4, 6), Policy::pooled(), &["first", "second"]);
}

#[test]
fn two_lives_against_close_shared() {
    lives_against_close(Model::exhaustive(), Policy::shared(), &["first", "second"]);
}

#[test]
fn two_lives_against_close_per_thread() {
    lives_against_close(Model::bounded(4, 5), Policy::per_thread(), &["first", "second"]);
}

#[test]
fn three_lives_against_close_per_thread() {
    lives_against_close(Model::bounded(3, 4), Policy::per_thread(), &["first", "second", "third"]);
}

#[test]
fn exit_destroys_before_join_returns() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        gpu.spawn("worker", |gpu| drop(gpu.lease(0).unwrap())).join();
        assert!(gpu.checker.tally().destroyed == 1, "broke Bounded: a handle outlived its thread");
        gpu.close();
    });
}

/// A thread that has a per-thread handle for each of `keys` exits, while main does `rival`.
fn exit_against(keys: usize, rival: fn(&Gpu)) {
    let model = Model::exhaustive().reaches("worker", "destroy returns");
    model.reaches("main", "destroy returns").check(move || {
        let (gpu, worker) = (Gpu::open(Policy::per_thread()), Thread::new("worker"));
        worker.earlier(|| (0..keys).for_each(|key| drop(gpu.lease_key(key, 0).unwrap())));
        let worker = worker.spawn(|| ());
        rival(&gpu);
        worker.join();
        let destroyed = gpu.checker.tally().destroyed;
        assert!(destroyed == keys as u64, "broke Bounded: a handle outlived its thread");
        gpu.close();
    });
}

#[test]
fn exit_with_two_handles_against_close() {
    exit_against(2, Gpu::close);
}

#[test]
fn exit_against_a_trim() {
    exit_against(1, |gpu| _ = gpu.context.trim());
}

#[test]
fn exit_with_two_handles_against_a_trim() {
    exit_against(2, |gpu| _ = gpu.context.trim());
}

#[test]
fn exit_against_a_trim_and_close() {
    let model = Model::exhaustive().reaches("worker", "destroy returns");
    model.reaches("trimmer", "destroy returns").reaches("main", "destroy returns").check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        gpu.warm_thread("worker", 0).spawn(|| ());
        gpu.spawn("trimmer", |gpu| _ = gpu.context.trim());
        gpu.close();
    });
}

/// The exiting thread tells the whole context, which must end only that thread's handle.
#[test]
fn exit_against_another_threads_lease() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        drop(gpu.lease(0).unwrap());
        let worker = gpu.warm_thread("worker", 0).spawn(|| ());
        drop(gpu.lease(0).unwrap());
        worker.join();
        assert!(gpu.checker.tally().destroyed == 1, "an exit ended another thread's handle");
        gpu.close();
    });
}

/// When a destructor of the user's runs.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    BeforeTheCore,
    AfterTheCore,
}

/// A thread that has used the core, and has a destructor of its own.
fn with_destructor(gpu: &Gpu, turn: Turn, destructor: impl FnOnce(&Gpu) + 'static) -> Thread {
    let (thread, captured) = (Thread::new("worker"), gpu.clone());
    thread.earlier(|| {
        if turn == Turn::BeforeTheCore {
            drop(gpu.lease(0).unwrap());
        }
        at_exit(move || destructor(&captured));
        drop(gpu.lease(0).unwrap());
    });
    thread
}

fn destructor_leases_against_close(policy: Policy, turn: Turn) {
    Model::exhaustive().reaches("worker", "is refused").check(move || {
        let gpu = Gpu::open(policy);
        with_destructor(&gpu, turn, |gpu| gpu.lease_unless_closed(0)).spawn(|| ());
        gpu.close();
    });
}

fn destructor_closes_against_lease(policy: Policy, turn: Turn) {
    Model::exhaustive().reaches("main", "has a lease").reaches("main", "is refused").check(
        move || {
            let gpu = Gpu::open(policy);
            with_destructor(&gpu, turn, Gpu::close).spawn(|| ());
            gpu.lease_unless_closed(0);
        },
    );
}

/// A thread whose lease lives in the user's thread-local.
fn with_kept_lease(gpu: &Gpu, turn: Turn) -> Thread {
    let cache = Rc::new(Cell::new(None));
    let kept = Rc::clone(&cache);
    let thread = with_destructor(gpu, turn, move |_| use_and_release(kept.take().unwrap()));
    thread.earlier(|| cache.set(gpu.lease(0).ok()));
    thread
}

fn destructor_releases_against_close(policy: Policy, turn: Turn) {
    Model::exhaustive().check(move || {
        let gpu = Gpu::open(policy);
        with_kept_lease(&gpu, turn).spawn(|| ());
        gpu.close();
    });
}

/// The exit finds the handle in use, so the end of the lease must destroy it.
#[test]
fn lease_that_outlasts_the_exit_against_a_trim() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        let worker = with_kept_lease(&gpu, Turn::AfterTheCore).spawn(|| ());
        gpu.context.trim();
        worker.join();
        assert!(gpu.checker.tally().destroyed == 1, "broke Bounded: a handle outlived its thread");
        gpu.close();
    });
}

/// Nobody closes until the thread is gone, so the thread itself must end every handle it had.
fn destructor_leaves_no_handle(turn: Turn) {
    Model::exhaustive().check(move || {
        let gpu = Gpu::open(Policy::per_thread());
        let worker = with_destructor(&gpu, turn, |gpu| drop(gpu.lease(0).unwrap())).spawn(|| ());
        worker.join();
        let tally = gpu.checker.tally();
        assert!(tally.destroyed == tally.created, "broke Bounded: a handle outlived its thread");
        assert_eq!(tally.created, if turn == Turn::AfterTheCore { 2 } else { 1 });
        gpu.close();
    });
}

macro_rules! destructor_models {
    ($($module:ident: $turn:ident),*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn leases_against_close_pooled() {
                destructor_leases_against_close(Policy::pooled(), Turn::$turn);
            }

            #[test]
            fn leases_against_close_per_thread() {
                destructor_leases_against_close(Policy::per_thread(), Turn::$turn);
            }

            #[test]
            fn closes_against_lease_pooled() {
                destructor_closes_against_lease(Policy::pooled(), Turn::$turn);
            }

            #[test]
            fn closes_against_lease_per_thread() {
                destructor_closes_against_lease(Policy::per_thread(), Turn::$turn);
            }

            #[test]
            fn releases_against_close_pooled() {
                destructor_releases_against_close(Policy::pooled(), Turn::$turn);
            }

            #[test]
            fn releases_against_close_per_thread() {
                destructor_releases_against_close(Policy::per_thread(), Turn::$turn);
            }

            #[test]
            fn leaves_no_handle() {
                destructor_leaves_no_handle(Turn::$turn);
            }
        }
    )*};
}

destructor_models!(early_destructor: BeforeTheCore, late_destructor: AfterTheCore);
