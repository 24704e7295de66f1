//! Errors, panics and re-entry in each call to the platform (Progress).

use crate::rig::*;

#[test]
fn a_failed_create_is_reported_and_not_cached() {
    for (fault, error) in faults() {
        for policy in [Policy::pooled(), Policy::per_thread(), Policy::shared()] {
            let rig = Rig::new(policy);
            rig.checker.inject(Call::Create, fault);
            assert_eq!(rig.lease(&MAIN).unwrap_err(), error);
            assert_eq!((rig.counts(), rig.gpu.stats().last_error), ([0; 5], Some(error.clone())));
            assert_eq!(rig.touch(&MAIN), 0);
            rig.finish();
        }
    }
}

#[test]
fn a_failed_create_falls_back_on_an_idle_handle_but_not_a_leased_one() {
    let rig = Rig::pooled();
    let lease = rig.lease(&MAIN).unwrap();
    rig.device().full.store(true, SeqCst);
    assert_eq!(rig.lease(&Queue::new()).unwrap_err(), OUT_OF_MEMORY);
    drop(lease);
    assert_eq!(rig.touch(&Queue::new()), 0);
    assert_eq!(rig.events(), [Create(0), Rebind(0), Rebind(0)]);
    rig.finish();
}

#[test]
fn a_failed_create_does_not_fall_back_once_close_has_begun() {
    let rig = Rig::pooled();
    let holder = rig.holder();
    rig.checker.inject(Call::Create, Fault::Error);
    rig.during(Call::Create, |rig| {
        assert_eq!(rig.gpu.close_timeout(Duration::ZERO), timed_out(&[("blas", 2)]));
        holder.end();
    });
    assert_eq!(rig.lease(&MAIN).unwrap_err(), INJECTED);
    rig.finish();
}

#[test]
fn a_failed_warm_up_keeps_what_it_made() {
    for (call, made) in [(Call::Create, 1), (Call::Prepare, 2)] {
        let rig = Rig::pooled();
        rig.warm_up(&MAIN, 1).unwrap();
        rig.checker.inject(call, Fault::Error);
        assert_eq!(rig.warm_up(&MAIN, 3), Err(INJECTED));
        assert_eq!(rig.counts(), [made, 0, 0, made, 0]);
        rig.finish();
    }
}

#[test]
fn a_failed_prepare_keeps_the_handle_and_is_asked_for_again() {
    for (fault, error) in faults() {
        for retry_on_the_old_stream in [false, true] {
            let (rig, stream) = (Rig::new(Policy::shared()), Queue::new());
            rig.lease(&MAIN).unwrap().mark_dirty();
            rig.events();
            rig.checker.inject(Call::Prepare, fault);
            assert_eq!(rig.lease(&stream).unwrap_err(), error);
            assert_eq!(rig.gpu.stats_of::<Blas>().last_error, Some(error.clone()));
            let retry = if retry_on_the_old_stream { MAIN } else { stream };
            rig.spawn(move |rig| rig.touch(&retry)).join();
            assert_eq!(rig.events(), [Rebind(0), Reset(0)]);
            rig.finish();
        }
    }
}

#[test]
fn a_failed_destroy_is_tried_once_and_close_goes_on() {
    for (fault, error) in faults() {
        let rig = Rig::pooled();
        rig.warm_up(&MAIN, 3).unwrap();
        rig.checker.inject(Call::Destroy, fault);
        rig.checker.inject(Call::Release, Fault::Error);
        assert_eq!(rig.gpu.close(), Err(error.clone()));
        assert_eq!(rig.gpu.stats_of::<Blas>().last_error, Some(error));
        rig.finish();
    }
}

#[test]
fn a_failed_destroy_in_a_trim_or_at_thread_exit_shows_in_the_stats() {
    for (fault, error) in faults() {
        for trim in [false, true] {
            let rig = Rig::new(Policy::per_thread());
            rig.checker.inject(Call::Destroy, fault);
            rig.spawn(move |rig| (rig.touch(&MAIN), trim && rig.gpu.trim() > 0)).join();
            assert_eq!(rig.gpu.stats().last_error, Some(error.clone()));
            assert_eq!(rig.counts(), [1, 1, 0, 0, 0]);
            rig.finish();
        }
    }
}

#[test]
fn a_failed_release_is_reported_and_not_tried_again() {
    for (fault, error) in faults() {
        let rig = Rig::pooled();
        rig.checker.inject(Call::Release, fault);
        assert_eq!(rig.gpu.close(), Err(error.clone()));
        assert_eq!(rig.gpu.stats().last_error, Some(error));
        rig.finish();
        assert_eq!(rig.events(), [Release, ParentDropped]);
    }
}

#[test]
fn a_failed_enter_fails_the_lease_and_leaves_a_live_context_open() {
    let rig = Rig::pooled();
    let device = rig.device();
    for (switch, error) in [
        (&device.enter_fails, Error::Vendor(Failure::Inner("cannot enter"))),
        (&device.enter_panics, panicked("in enter")),
    ] {
        let lease = rig.lease(&MAIN).unwrap();
        switch.store(true, SeqCst);
        assert_eq!(lease.enter(), Err(error.clone()));
        assert_eq!(rig.lease(&MAIN).unwrap_err(), error);
        drop(lease);
        assert_eq!(rig.lease(&MAIN).unwrap_err(), error);
        switch.store(false, SeqCst);
    }
    assert_eq!(rig.counts(), [1, 0, 0, 1, 0]);
    rig.finish();
}

#[test]
fn a_panic_in_is_alive_counts_as_death_and_one_in_abandon_is_reported() {
    let rig = Rig::pooled();
    rig.device().abandon_panics.store(true, SeqCst);
    rig.warm_up(&MAIN, 2).unwrap();
    rig.device().is_alive_panics.store(true, SeqCst);
    assert_eq!(rig.gpu.close(), Err(panicked("in abandon")));
    assert_eq!(rig.counts(), [2, 0, 2, 0, 0]);
    rig.checker.closed(Ownership::Borrowed);
}

#[test]
fn a_panic_in_the_parents_destructor_is_reported() {
    let (table, parent) = (Table::new(), OnDrop::new(|| unwind("in the parent")));
    let gpu = table.open(FIRST_LIFE, Checker::new(Device::default()), Ownership::Owned, parent);
    assert_eq!(gpu.unwrap().close(), Err(panicked("in the parent")));
    Rig::open(&table, FIRST_LIFE, Ownership::Owned).unwrap().finish();
}

#[test]
fn a_panic_during_a_lease_gives_the_handle_back() {
    let rig = Rig::new(Policy::shared());
    let work = std::panic::AssertUnwindSafe(|| unwind(rig.lease(&MAIN).as_ref().map(number).ok()));
    assert!(std::panic::catch_unwind(work).is_err());
    assert_eq!(rig.touch(&MAIN), 0);
    rig.finish();
}

#[test]
fn every_call_may_lease_but_not_wait_for_a_close() {
    for call in [Call::Create, Call::Prepare, Call::Destroy, Call::Release] {
        let rig = Rig::pooled();
        let capped = rig.neighbour();
        capped.gpu.configure::<Blas>(Policy::shared()).unwrap();
        let (sender, answers) = mpsc::channel();
        rig.during(call, move |rig| {
            rig.gpu.stats();
            rig.gpu.trim();
            let waits = [rig.gpu.close(), rig.table.shutdown()];
            let others = (capped.lease(&MAIN).map(drop), rig.lease(&MAIN).map(drop));
            sender.send((waits, others)).unwrap();
        });
        rig.touch(&MAIN);
        rig.gpu.trim();
        rig.finish();
        let (waits, others) = answers.try_recv().unwrap();
        assert_eq!(waits, [const { Err(Error::WouldDeadlock) }; 2], "{call:?}");
        let own = if call == Call::Release { Err(Error::Closed) } else { Ok(()) };
        assert_eq!(others, (Ok(()), own), "{call:?}");
    }
}
