//! Close, close with a timeout, and abandon (Once, Unused, Ordered, Owned).

use crate::rig::*;

#[test]
fn close_destroys_then_calls_back_then_releases_then_drops_the_parent() {
    let rig = Rig::pooled();
    rig.callback(1);
    rig.touch(&MAIN);
    rig.events();
    for _ in 0..2 {
        assert_eq!(rig.gpu.close(), Ok(()));
    }
    assert_eq!(rig.events(), [Destroy(0), Callback(1), Release, ParentDropped]);
    rig.finish();
}

#[test]
fn a_borrowed_context_is_never_released() {
    let rig = Rig::open(&Table::new(), FIRST_LIFE, Ownership::Borrowed).unwrap();
    rig.callback(1);
    assert_eq!(rig.gpu.close(), Ok(()));
    assert_eq!(rig.events(), [Callback(1), ParentDropped]);
    rig.checker.closed(Ownership::Borrowed);
}

#[test]
fn a_closed_context_refuses_everything_and_keeps_its_stats() {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    rig.finish();
    rig.events();
    assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::Closed);
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Closed);
    assert_eq!([0, 1].map(|n| rig.warm_up(&MAIN, n)), [Err(Error::Closed), Err(Error::Closed)]);
    assert_eq!(rig.gpu.configure::<Blas>(Policy::pooled()), Err(Error::Closed));
    assert_eq!(rig.gpu.on_close(|| ()).unwrap_err(), Error::Closed);
    assert_eq!(rig.gpu.trim(), 0);
    rig.gpu.abandon();
    assert_eq!((rig.events(), rig.counts()), (vec![], [1, 1, 0, 0, 0]));
}

#[test]
fn close_waits_for_a_lease_which_stays_usable() {
    for policy in [Policy::pooled(), Policy::per_thread(), Policy::shared()] {
        let rig = Rig::new(policy);
        let lease = rig.lease(&MAIN).unwrap();
        let closer = rig.closer();
        assert_eq!(lease.enter(), Ok(()));
        assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Closed);
        assert_eq!(rig.events(), [Create(0), Rebind(0)]);
        drop(lease);
        assert_eq!(closer.join(), Ok(()));
        rig.finish();
    }
}

#[test]
fn close_while_holding_any_lease_is_refused_and_does_nothing() {
    let (rig, other) = (Rig::pooled(), Rig::pooled());
    let lease = other.lease(&MAIN).unwrap();
    assert_eq!(rig.gpu.close(), Err(Error::WouldDeadlock));
    assert_eq!(rig.gpu.close_timeout(Duration::MAX), Err(Error::WouldDeadlock));
    assert_eq!(rig.touch(&MAIN), 0);
    assert_eq!(rig.gpu.close_timeout(Duration::ZERO), Ok(()));
    drop(lease);
    rig.finish();
}

#[test]
fn every_closer_returns_only_after_the_release() {
    let rig = Rig::pooled();
    let (holder, stop) = (rig.holder(), rig.stall(Call::Release));
    let close = |rig: &Rig| (rig.gpu.close(), rig.checker.closed(Ownership::Owned)).0;
    let closers = [(); 4].map(|()| rig.spawn(close));
    rig.until_closing();
    holder.end();
    stop.reached();
    assert_eq!(rig.gpu.close_timeout(Duration::ZERO), timed_out(&[]));
    drop(stop);
    assert!(closers.map(Task::join).iter().all(Result::is_ok));
    rig.finish();
}

#[test]
fn a_create_that_ends_after_close_began_grants_nothing() {
    let requests: [fn(&Rig) -> Outcome; 2] =
        [|rig| rig.lease(&MAIN).map(drop), |rig| rig.warm_up(&MAIN, 2)];
    for request in requests {
        let rig = Rig::pooled();
        let stop = rig.stall(Call::Create);
        let creator = rig.spawn(request);
        stop.reached();
        assert_eq!(rig.counts(), [0, 0, 0, 0, 1]);
        let closer = rig.closer();
        drop(stop);
        assert_eq!((creator.join(), closer.join()), (Err(Error::Closed), Ok(())));
        assert_eq!(rig.events(), [Create(0), Destroy(0), Release, ParentDropped]);
    }
}

#[test]
fn close_waits_for_a_destroy_in_a_trim_or_an_exiting_thread() {
    for per_thread in [false, true] {
        let rig = Rig::new(if per_thread { Policy::per_thread() } else { Policy::pooled() });
        let stop = rig.stall(Call::Destroy);
        let destroyer = rig.spawn(move |rig| (rig.touch(&MAIN), per_thread || rig.gpu.trim() > 0));
        stop.reached();
        let closer = rig.closer();
        assert_eq!(rig.gpu.close_timeout(Duration::ZERO), timed_out(&[]));
        drop(stop);
        destroyer.join();
        assert_eq!(closer.join(), Ok(()));
        rig.finish();
    }
}

#[test]
fn close_timeout_names_each_library_with_its_leases_and_a_later_close_finishes() {
    let rig = Rig::pooled();
    let (mine, other, solver) = (rig.lease(&MAIN).unwrap(), rig.holder(), rig.solver().unwrap());
    rig.touch(&MAIN);
    for timeout in [Duration::ZERO, Duration::from_millis(2)] {
        assert_eq!(rig.gpu.close_timeout(timeout), timed_out(&[("blas", 2), ("solver", 1)]));
    }
    assert_eq!(rig.counts(), [4, 1, 0, 0, 3]);
    drop(mine);
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Closed);
    other.end();
    assert_eq!(rig.gpu.close_timeout(Duration::ZERO), timed_out(&[("solver", 1)]));
    drop(solver);
    assert_eq!(rig.checker.tally().released, 0);
    rig.finish();
}

#[test]
fn close_timeout_outlasts_one_release_to_wait_for_the_next() {
    let rig = Rig::pooled();
    let [first, second] = [rig.holder(), rig.holder()];
    let closer = rig.spawn(|rig| rig.gpu.close_timeout(PATIENCE));
    rig.until_closing();
    first.end();
    until(|| rig.counts() == [2, 1, 0, 0, 1]);
    second.end();
    assert_eq!(closer.join(), Ok(()));
    rig.finish();
}

#[test]
fn abandon_makes_no_vendor_call_and_drops_callbacks_unrun() {
    let rig = Rig::pooled();
    let token = rig.callback(1);
    rig.touch(&MAIN);
    rig.events();
    rig.gpu.abandon();
    assert_eq!(rig.events(), [Abandon(0), ParentDropped]);
    assert!(!token.remove());
    assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::Closed);
    assert_eq!((rig.gpu.close(), rig.counts()), (Ok(()), [1, 0, 1, 0, 0]));
    rig.checker.closed(Ownership::Borrowed);
}

#[test]
fn abandon_takes_a_leased_handle_when_it_comes_back_and_frees_a_closer() {
    let rig = Rig::pooled();
    let lease = rig.lease(&MAIN).unwrap();
    let closer = rig.closer();
    rig.gpu.abandon();
    assert_eq!(lease.enter(), Err(Error::Closed));
    assert_eq!(rig.events(), [Create(0), Rebind(0)]);
    drop(lease);
    assert_eq!(closer.join(), Ok(()));
    assert_eq!(rig.events(), [Abandon(0), ParentDropped]);
}

#[test]
fn abandon_during_a_destroy_spares_the_handles_after_it() {
    let rig = Rig::pooled();
    rig.warm_up(&MAIN, 3).unwrap();
    rig.during(Call::Destroy, |rig| rig.gpu.abandon());
    assert_eq!((rig.gpu.close(), rig.counts()), (Ok(()), [3, 1, 2, 0, 0]));
    rig.checker.closed(Ownership::Borrowed);
}

#[test]
fn whichever_call_first_meets_a_dead_context_abandons_it() {
    let calls: [fn(&Rig); 6] = [
        |rig| assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::Closed),
        |rig| assert_eq!(rig.lease(&Queue::new()).unwrap_err(), Error::Closed),
        |rig| assert_eq!(rig.warm_up(&MAIN, 2), Err(Error::Closed)),
        |rig| assert_eq!(rig.gpu.trim(), 1),
        |rig| assert_eq!(rig.gpu.close(), Ok(())),
        |rig| assert_eq!(rig.table.shutdown(), Ok(())),
    ];
    for call in calls {
        let rig = Rig::pooled();
        rig.callback(1);
        rig.touch(&MAIN);
        rig.checker.kill();
        call(&rig);
        assert_eq!(rig.events(), [Create(0), Rebind(0), Abandon(0), ParentDropped]);
        assert_eq!(rig.gpu.stats().last_error, None);
        rig.checker.closed(Ownership::Borrowed);
    }
}

#[test]
fn a_dead_context_without_handles_gets_no_callback_or_release() {
    let rig = Rig::pooled();
    rig.callback(1);
    rig.checker.kill();
    assert_eq!((rig.gpu.close(), rig.events()), (Ok(()), vec![ParentDropped]));
}

#[test]
fn a_lease_notices_that_its_context_died() {
    let rig = Rig::pooled();
    let lease = rig.lease(&MAIN).unwrap();
    rig.checker.kill();
    assert_eq!(lease.enter(), Err(Error::Closed));
    drop(lease);
    assert_eq!(rig.counts(), [1, 0, 1, 0, 0]);
}

#[test]
fn a_timeout_too_long_for_the_clock_is_no_limit() {
    let rig = Rig::pooled();
    let lease = rig.lease(&MAIN).unwrap();
    assert_eq!(rig.gpu.close_timeout(Duration::MAX), Err(Error::WouldDeadlock));
    drop(lease);
    rig.touch(&MAIN);
    assert_eq!(rig.gpu.close_timeout(Duration::MAX), Ok(()));
}
