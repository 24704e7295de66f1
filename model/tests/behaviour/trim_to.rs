//! A trim that keeps a floor.

use crate::rig::*;

#[test]
fn the_handle_that_is_kept_serves_any_stream_on_a_full_device() {
    let rig = Rig::pooled();
    rig.warm_up(&MAIN, 1).unwrap();
    drop([(); 5].map(|()| rig.lease(&MAIN).unwrap()));
    drop(rig.solver());
    assert_eq!([1, 1].map(|floor| rig.gpu.trim_to::<Blas>(floor)), [4, 0]);
    rig.device().full.store(true, SeqCst);
    assert_eq!([&MAIN, &Queue::PerThread].map(|stream| rig.touch(stream)), [0, 0]);
    assert_eq!(rig.gpu.stats_of::<Solver>().idle, 1);
    rig.finish();
}

#[test]
fn the_floor_counts_leased_handles_and_those_of_every_key() {
    let rig = Rig::pooled();
    let held = rig.lease(&MAIN).unwrap();
    assert_eq!([1, 2, 3].map(|size| rig.touch_key(size)), [1, 2, 3]);
    assert_eq!([4, 2, 0].map(|floor| rig.gpu.trim_to::<Blas>(floor)), [0, 2, 1]);
    drop(held);
    rig.finish();
}

#[test]
fn without_a_library_each_keeps_the_floor() {
    let rig = Rig::pooled();
    drop([(); 2].map(|()| (rig.lease(&MAIN).unwrap(), rig.solver().unwrap())));
    assert_eq!(rig.gpu.trim_each_to(1), 2);
    assert_eq!([rig.gpu.stats_of::<Blas>().idle, rig.gpu.stats_of::<Solver>().idle], [1, 1]);
    rig.finish();
}

#[test]
fn a_create_in_progress_does_not_count() {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    rig.during(Call::Create, |rig| assert_eq!(rig.gpu.trim_to::<Blas>(1), 0));
    assert_eq!(rig.touch(&Queue::PerThread), 1);
    assert_eq!(rig.gpu.stats().last_error, None);
    rig.finish();
}
