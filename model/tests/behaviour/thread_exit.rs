//! Thread exit, with the user's own thread-locals destroyed before or after the core's.

use crate::rig::*;
use std::any::Any;
use std::cell::RefCell;

thread_local!(static KEPT: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) });

/// Runs a thread that uses the core, and exits with the result of `make` in a thread-local.
/// Destructors run in the reverse of the order in which their keys were first used.
fn exit_with(
    rig: &Rig,
    after_the_core: bool,
    make: impl FnOnce(&Rig) -> Box<dyn Any> + Send + 'static,
) {
    let thread = rig.spawn(move |rig| {
        if after_the_core {
            KEPT.set(None);
        }
        rig.touch(&MAIN);
        KEPT.set(Some(make(rig)));
    });
    thread.join();
}

/// The result of `action`, run by a destructor at the exit of a thread that has used the core.
fn at_exit<T: Send + 'static>(rig: &Rig, after_the_core: bool, action: fn(&Rig) -> T) -> T {
    let (sender, result) = mpsc::channel();
    exit_with(rig, after_the_core, move |rig| {
        let rig = rig.clone();
        Box::new(OnDrop::new(move || sender.send(action(&rig)).unwrap()))
    });
    result.try_recv().unwrap()
}

fn touch_twice(rig: &Rig) -> [Option<u32>; 2] {
    [MAIN, Queue::PerThread].map(|stream| rig.lease(&stream).ok().map(|lease| number(&lease)))
}

#[test]
fn a_destructor_may_lease_a_pooled_handle_in_either_order() {
    for after_the_core in [false, true] {
        let rig = Rig::new(Policy::shared());
        assert_eq!(at_exit(&rig, after_the_core, touch_twice), [Some(0); 2]);
        assert_eq!(rig.counts(), [1, 0, 0, 1, 0]);
        rig.finish();
    }
}

#[test]
fn a_destructor_before_the_cores_gets_the_threads_own_handle() {
    let rig = Rig::new(Policy::per_thread());
    assert_eq!(at_exit(&rig, false, touch_twice), [Some(0); 2]);
    assert_eq!(rig.counts(), [1, 1, 0, 0, 0]);
    rig.finish();
}

#[test]
fn a_destructor_after_the_cores_gets_a_handle_that_ends_with_its_lease() {
    let rig = Rig::new(Policy::per_thread());
    assert_eq!(at_exit(&rig, true, touch_twice), [Some(1), Some(2)]);
    assert_eq!(rig.counts(), [3, 3, 0, 0, 0]);
    rig.finish();
}

#[test]
fn a_per_thread_stream_first_used_by_a_destructor_still_ends_with_its_thread() {
    for after_the_core in [false, true] {
        let rig = Rig::pooled();
        assert_eq!(at_exit(&rig, after_the_core, touch_twice), [Some(0), Some(1)]);
        assert_eq!(rig.touch(&Queue::new()), 1);
        rig.finish();
    }
}

#[test]
fn a_destructor_may_close_in_either_order() {
    for after_the_core in [false, true] {
        let rig = Rig::new(Policy::per_thread());
        assert_eq!(at_exit(&rig, after_the_core, |rig| rig.gpu.close()), Ok(()));
        rig.finish();
    }
}

#[test]
fn a_destructor_may_be_the_threads_first_use_of_the_core() {
    let rig = Rig::new(Policy::per_thread());
    let thread = rig.spawn(|rig| {
        let rig = rig.clone();
        KEPT.set(Some(Box::new(OnDrop::new(move || drop(rig.lease(&MAIN))))));
    });
    thread.join();
    assert_eq!(rig.counts(), [1, 1, 0, 0, 0]);
    rig.finish();
}

#[test]
fn a_lease_kept_in_a_thread_local_outlives_the_cores_destructor() {
    for after_the_core in [false, true] {
        for (policy, counts) in
            [(Policy::pooled(), [1, 0, 0, 1, 0]), (Policy::per_thread(), [1, 1, 0, 0, 0])]
        {
            let rig = Rig::new(policy);
            exit_with(&rig, after_the_core, |rig| Box::new(rig.lease(&MAIN).unwrap()));
            assert_eq!(rig.counts(), counts);
            rig.finish();
        }
    }
}

#[test]
fn a_forgotten_lease_is_never_reused_or_destroyed_and_close_timeout_reports_it() {
    for policy in [Policy::pooled(), Policy::per_thread()] {
        let rig = Rig::new(policy);
        rig.spawn(|rig| std::mem::forget(rig.lease(&MAIN))).join();
        assert_eq!(rig.spawn(|rig| rig.touch(&MAIN)).join(), 1);
        assert_eq!(rig.gpu.close_timeout(Duration::ZERO), timed_out(&[("blas", 1)]));
        assert_eq!(rig.counts(), [2, 1, 0, 0, 1]);
        rig.checker.verify();
    }
}

#[test]
fn a_thread_that_exits_after_the_close_makes_no_call() {
    let rig = Rig::new(Policy::per_thread());
    let sleeper = rig.park(|rig| rig.touch(&MAIN));
    rig.finish();
    rig.events();
    sleeper.end();
    assert_eq!(rig.events(), []);
    rig.checker.verify();
}

#[test]
fn thread_exit_does_not_wait_for_a_close_that_is_destroying_its_handle() {
    let rig = Rig::new(Policy::per_thread());
    let (sleeper, stop) = (rig.park(|rig| rig.touch(&MAIN)), rig.stall(Call::Destroy));
    let closer = rig.closer();
    stop.reached();
    sleeper.end();
    drop(stop);
    assert_eq!(closer.join(), Ok(()));
    rig.finish();
}

#[test]
fn thread_exit_abandons_the_handle_of_a_dead_context() {
    let rig = Rig::new(Policy::per_thread());
    rig.spawn(|rig| (rig.touch(&MAIN), rig.checker.kill())).join();
    assert_eq!(rig.events(), [Create(0), Rebind(0), Abandon(0), ParentDropped]);
}

#[test]
fn thread_exit_destroys_the_handles_of_many_contexts() {
    let rigs: Vec<_> = (0..50).map(|_| Rig::new(Policy::per_thread())).collect();
    let used = rigs.clone();
    rigs[0].spawn(move |_| used.iter().all(|rig| rig.touch(&MAIN) == 0)).join();
    assert!(rigs.iter().all(|rig| rig.counts() == [1, 1, 0, 0, 0]));
}

#[test]
fn a_destroy_at_thread_exit_may_lease() {
    let rig = Rig::new(Policy::per_thread());
    rig.during(Call::Destroy, |rig| assert_eq!(rig.touch(&MAIN), 1));
    rig.spawn(|rig| rig.touch(&MAIN)).join();
    assert_eq!((rig.counts(), rig.gpu.stats().last_error), ([2, 2, 0, 0, 0], None));
    rig.finish();
}

/// glibc runs no thread-local destructor that is registered so late, unless it is asked to.
#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn the_destructor_of_a_pthread_key_may_be_the_threads_first_use_of_the_core() {
    use std::ffi::{c_int, c_uint};
    #[expect(improper_ctypes, reason = "C only keeps the box's pointer")]
    unsafe extern "C" {
        fn pthread_key_create(key: &mut c_uint, destructor: extern "C" fn(Box<Rig>)) -> c_int;
        fn pthread_setspecific(key: c_uint, value: Box<Rig>) -> c_int;
    }
    extern "C" fn lease(rig: Box<Rig>) {
        rig.touch(&MAIN);
    }
    let (rig, mut key) = (Rig::new(Policy::per_thread()), 0);
    // SAFETY: a box is passed as a pointer, and the destructor is given the thread's value once.
    unsafe {
        assert_eq!(pthread_key_create(&mut key, lease), 0);
        for _ in 0..200 {
            rig.spawn(move |rig| assert_eq!(pthread_setspecific(key, Box::new(rig.clone())), 0))
                .join();
        }
    }
    assert_eq!(rig.counts(), [200, 200, 0, 0, 0]);
    rig.finish();
}
