//! Leases that wait for a handle (Progress).

use crate::rig::*;

fn granted(lease: Outcome<Lease>) -> Outcome<u32> {
    lease.map(|lease| number(&lease))
}

#[test]
fn waiters_are_served_in_order() {
    let rig = Rig::new(Policy::shared());
    let (holder, (sender, served)) = (rig.holder(), mpsc::channel());
    let waiters = [0, 1, 2, 3, 4].map(|place| {
        let sender = sender.clone();
        rig.waiter(move |lease| sender.send((place, number(lease.as_ref().unwrap()))).unwrap())
    });
    holder.end();
    waiters.into_iter().for_each(Task::join);
    assert_eq!(served.try_iter().collect::<Vec<_>>(), [(0, 0), (1, 0), (2, 0), (3, 0), (4, 0)]);
    rig.finish();
}

#[test]
fn the_releasing_thread_cannot_overtake_a_waiter_that_has_been_first_for_long() {
    let rig = Rig::new(Policy::shared());
    let (lease, (stop, pause)) = (rig.lease(&MAIN).unwrap(), Stop::new());
    let waiter = rig.waiter(|_lease| pause());
    std::thread::sleep(millis(10));
    drop(lease);
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Exhausted { library: "blas" });
    stop.reached();
    drop(stop);
    waiter.join();
    assert_eq!(number(&rig.try_lease(&MAIN).unwrap()), 0);
    rig.finish();
}

#[test]
fn a_waiter_whose_handle_never_comes_back_gets_one_from_a_thread_that_never_stops_leasing() {
    let (rig, other) = (Rig::new(Policy::pooled().cap(2)), Queue::new());
    let (holder, mut lease) = (rig.holder(), rig.lease(&other).unwrap());
    let waiter = rig.waiter(granted);
    while !waiter.is_finished() {
        drop(lease);
        lease = rig.lease(&other).unwrap();
    }
    assert_eq!((waiter.join(), number(&lease)), (Ok(1), 1));
    drop(lease);
    holder.end();
    rig.finish();
}

#[test]
fn two_releases_serve_two_waiters_at_once() {
    let rig = Rig::new(Policy::pooled().cap(2));
    let leases = [(); 2].map(|()| rig.try_lease(&MAIN).unwrap());
    let waiters = [Stop::new(), Stop::new()].map(|(stop, pause)| (stop, rig.waiter(|_l| pause())));
    drop(leases);
    waiters.iter().for_each(|(stop, _)| stop.reached());
    assert_eq!(rig.counts(), [2, 0, 0, 0, 2]);
    for (stop, waiter) in waiters {
        drop(stop);
        waiter.join();
    }
    rig.finish();
}

#[test]
fn a_failed_create_passes_its_place_down_the_queue() {
    for (fault, error) in faults() {
        let rig = Rig::new(Policy::shared());
        rig.checker.inject(Call::Create, fault);
        let stop = rig.stall(Call::Create);
        let creator = rig.spawn(|rig| granted(rig.lease(&MAIN)));
        stop.reached();
        let waiters = [rig.waiter(granted), rig.waiter(granted)];
        drop(stop);
        assert_eq!(creator.join(), Err(error));
        assert_eq!(waiters.map(Task::join), [Ok(0), Ok(0)]);
        rig.finish();
    }
}

#[test]
fn a_trim_between_the_release_and_the_wake_up_strands_nobody() {
    for _ in 0..20 {
        let rig = Rig::new(Policy::shared());
        let lease = rig.lease(&MAIN).unwrap();
        let waiters = [rig.waiter(granted), rig.waiter(granted)];
        drop(lease);
        rig.gpu.trim();
        assert!(waiters.map(Task::join).iter().all(Result::is_ok));
        rig.finish();
    }
}

#[test]
fn close_and_abandon_send_the_waiters_away_at_once() {
    let enders: [fn(&Rig); 2] =
        [|rig| drop(rig.gpu.close_timeout(Duration::ZERO)), |rig| rig.gpu.abandon()];
    for end in enders {
        let rig = Rig::new(Policy::shared());
        let holder = rig.holder();
        let waiters = [rig.waiter(granted), rig.waiter(granted)];
        end(&rig);
        assert_eq!(waiters.map(Task::join), [Err(Error::Closed), Err(Error::Closed)]);
        holder.end();
        assert_eq!(rig.gpu.close(), Ok(()));
        rig.checker.verify();
    }
}

#[test]
fn a_thread_stuck_in_create_or_destroy_holds_up_no_exit_and_no_other_streams_lease() {
    for call in [Call::Create, Call::Destroy] {
        let rig = Rig::pooled();
        let stop = rig.stall(call);
        let stuck = rig.spawn(|rig| (rig.touch(&MAIN), rig.gpu.trim()));
        stop.reached();
        let other = Queue::new();
        rig.spawn(move |rig| assert_eq!(rig.touch(&other), rig.touch(&other))).join();
        drop(stop);
        stuck.join();
        rig.finish();
    }
}

#[test]
fn a_warm_lease_and_its_release_take_no_lock() {
    for policy in [Policy::pooled(), Policy::shared()] {
        let rig = Rig::new(policy);
        let worker = rig.spawn(|rig| {
            // The trim sends this release to the lock, but no later one.
            drop((rig.lease(&MAIN), rig.gpu.trim()));
            let locker = rig.locker();
            assert_eq!([rig.touch(&MAIN), rig.touch(&MAIN)], [0, 0]);
            locker.end();
        });
        worker.join();
        rig.finish();
    }
}
