//! Who gets which handle, and how many there are: policies, warm-up, trim and stats.

use crate::rig::*;

#[test]
fn pooled_threads_in_turn_share_one_handle_and_exit_without_a_call() {
    let rig = Rig::pooled();
    for _ in 0..20 {
        assert_eq!(rig.spawn(|rig| rig.touch(&MAIN)).join(), 0);
    }
    assert_eq!(rig.events(), [Create(0), Rebind(0)]);
    rig.finish();
}

#[test]
fn pooled_grows_to_the_peak_of_leases_and_no_further() {
    let rig = Rig::new(Policy::pooled().keep(1));
    for _ in 0..3 {
        let holders = [rig.holder(), rig.holder(), rig.holder()];
        assert_eq!(rig.counts(), [3, 0, 0, 0, 3]);
        holders.into_iter().for_each(Parked::end);
        assert_eq!(rig.counts(), [3, 0, 0, 3, 0]);
    }
    rig.checker.bounded(0);
    rig.finish();
}

#[test]
fn pooled_gives_a_thread_the_handle_it_used_last() {
    let rig = Rig::pooled();
    let other = rig.holder();
    assert_eq!(rig.touch(&MAIN), 1);
    other.end();
    assert_eq!([rig.touch(&MAIN), rig.touch(&MAIN)], [1, 1]);
    rig.finish();
}

#[test]
fn nested_leases_get_a_handle_each() {
    let rig = Rig::pooled();
    for _ in 0..2 {
        let leases = [(); 3].map(|()| rig.lease(&MAIN).unwrap());
        let mut numbers = leases.each_ref().map(number);
        numbers.sort_unstable();
        assert_eq!(numbers, [0, 1, 2]);
    }
    rig.finish();
}

#[test]
fn per_thread_creates_for_each_thread_and_destroys_at_its_exit() {
    let rig = Rig::new(Policy::per_thread());
    let sleeper = rig.park(|rig| assert_eq!([rig.touch(&MAIN), rig.touch(&MAIN)], [0, 0]));
    assert_eq!(rig.spawn(|rig| rig.touch(&MAIN)).join(), 1);
    sleeper.end();
    assert_eq!(rig.events(), [Create(0), Rebind(0), Create(1), Rebind(1), Destroy(1), Destroy(0)]);
    rig.finish();
}

#[test]
fn per_thread_moves_its_one_handle_between_streams() {
    let rig = Rig::new(Policy::per_thread());
    let stream = Queue::new();
    assert_eq!([&MAIN, &stream, &MAIN].map(|stream| rig.touch(stream)), [0; 3]);
    assert_eq!(rig.events(), [Create(0), Rebind(0), Rebind(0), Rebind(0)]);
    rig.finish();
}

#[test]
fn per_thread_refuses_only_a_second_lease_of_the_same_handle() {
    let rig = Rig::new(Policy::per_thread());
    let leases = (rig.solver().unwrap(), rig.lease(&MAIN).unwrap());
    assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::WouldDeadlock);
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Exhausted { library: "blas" });
    drop(leases);
    rig.finish();
}

#[test]
fn shared_binds_its_one_handle_to_each_callers_stream() {
    let rig = Rig::new(Policy::shared());
    let mine = Queue::new();
    assert_eq!(rig.touch(&mine), 0);
    assert_eq!(rig.spawn(|rig| rig.touch(&Queue::new())).join(), 0);
    assert_eq!(rig.touch(&mine), 0);
    assert_eq!(rig.events(), [Create(0), Rebind(0), Rebind(0), Rebind(0)]);
    rig.finish();
}

#[test]
fn try_lease_refuses_at_the_cap_and_only_there() {
    let rig = Rig::new(Policy::pooled().cap(2));
    let [first, second] = [(); 2].map(|()| rig.try_lease(&MAIN).unwrap());
    assert_eq!(rig.try_lease(&MAIN).unwrap_err(), Error::Exhausted { library: "blas" });
    drop(first);
    assert_eq!(number(&rig.try_lease(&MAIN).unwrap()), 0);
    assert_eq!(rig.gpu.stats().last_error, None);
    drop(second);
    rig.finish();
}

#[test]
fn under_a_cap_a_thread_that_holds_a_lease_is_refused_only_if_it_holds_every_handle() {
    let rig = Rig::new(Policy::pooled().cap(2));
    for _cold_then_warm in 0..2 {
        let held = (rig.solver().unwrap(), rig.lease(&MAIN).unwrap(), rig.lease(&MAIN).unwrap());
        assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::WouldDeadlock);
        drop(held);
    }
    assert_eq!((rig.counts(), rig.gpu.stats().waits), ([3, 0, 0, 3, 0], 0));
    rig.finish();
}

#[test]
fn policies_are_equal_when_they_behave_alike() {
    assert_eq!(Policy::pooled().cap(4), Policy::pooled().keep(4).cap(4));
    assert_eq!(Policy::shared(), Policy::pooled().keep(9).cap(1));
    assert_ne!(Policy::pooled(), Policy::pooled().keep(16));
    assert_ne!(Policy::pooled(), Policy::pooled().cap(16));
    assert_ne!(Policy::per_thread(), Policy::pooled().keep(1));
}

#[test]
fn configure_refuses_a_senseless_policy_and_keeps_the_old_one() {
    let rig = Rig::new(Policy::shared());
    for (policy, reason) in [
        (Policy::pooled().cap(0), "a cap of zero could never grant a lease"),
        (Policy::per_thread().keep(1), "per_thread takes neither keep nor cap"),
        (Policy::per_thread().cap(1), "per_thread takes neither keep nor cap"),
    ] {
        assert_eq!(rig.gpu.configure::<Blas>(policy), Err(Error::InvalidPolicy { reason }));
    }
    assert_eq!(rig.warm_up(&MAIN, 2), Err(Error::BeyondCap { requested: 2, cap: 1 }));
}

#[test]
fn per_thread_is_fixed_from_the_start_of_the_first_create() {
    const FIXED: Outcome = Err(Error::PolicyFixed { library: "blas" });
    let rig = Rig::new(Policy::per_thread());
    rig.gpu.configure::<Blas>(Policy::shared()).unwrap();
    rig.during(Call::Create, |rig| {
        assert_eq!(rig.gpu.configure::<Blas>(Policy::per_thread()), FIXED)
    });
    rig.touch(&MAIN);
    rig.gpu.trim();
    assert_eq!(rig.gpu.configure::<Blas>(Policy::per_thread()), FIXED);
    assert_eq!(rig.gpu.configure::<Blas>(Policy::pooled()), Ok(()));
    assert_eq!(rig.gpu.configure::<Solver>(Policy::per_thread()), Ok(()));
    rig.finish();
}

#[test]
fn a_failed_first_create_fixes_no_policy() {
    let rig = Rig::pooled();
    rig.checker.inject(Call::Create, Fault::Error);
    rig.lease(&MAIN).unwrap_err();
    assert_eq!(rig.gpu.configure::<Blas>(Policy::per_thread()), Ok(()));
}

#[test]
fn warm_up_leaves_the_first_leases_nothing_to_do() {
    let rig = Rig::pooled();
    for count in [0, 1, 2, 2, 1] {
        rig.warm_up(&MAIN, count).unwrap();
    }
    assert_eq!(rig.events(), [Create(0), Rebind(0), Create(1), Rebind(1)]);
    drop([rig.lease(&MAIN).unwrap(), rig.lease(&MAIN).unwrap()]);
    assert_eq!(rig.events(), []);
    rig.finish();
}

#[test]
fn warm_up_counts_the_handles_of_its_stream_and_of_dead_ones() {
    let rig = Rig::pooled();
    let (live, dead) = (Queue::new(), Queue::new());
    assert_eq!([&live, &dead, &MAIN].map(|stream| rig.touch(stream)), [0, 1, 2]);
    drop(dead);
    rig.warm_up(&MAIN, 3).unwrap();
    assert_eq!(rig.counts(), [4, 0, 0, 4, 0]);
    rig.finish();
}

#[test]
fn any_stream_may_take_a_warmed_handle_until_its_first_lease() {
    let rig = Rig::pooled();
    let stream = Queue::new();
    rig.warm_up(&MAIN, 1).unwrap();
    assert_eq!([rig.touch(&stream), rig.touch(&MAIN)], [0, 1]);
    rig.finish();
}

#[test]
fn warm_up_may_pass_keep_but_not_the_cap() {
    let rig = Rig::new(Policy::pooled().keep(1).cap(3));
    assert_eq!(rig.warm_up(&MAIN, 4), Err(Error::BeyondCap { requested: 4, cap: 3 }));
    assert_eq!(rig.events(), []);
    rig.warm_up(&MAIN, 3).unwrap();
    rig.warm_up(&Queue::new(), 3).unwrap();
    assert_eq!(rig.counts(), [3, 0, 0, 3, 0]);
    rig.finish();
}

#[test]
fn per_thread_warm_up_serves_the_calling_thread() {
    let rig = Rig::new(Policy::per_thread());
    assert_eq!(rig.warm_up(&MAIN, 2), Err(Error::BeyondCap { requested: 2, cap: 1 }));
    rig.spawn(|rig| rig.warm_up(&MAIN, 1)).join().unwrap();
    assert_eq!(rig.events(), [Create(0), Rebind(0), Destroy(0)]);
    rig.finish();
}

#[test]
fn trim_takes_a_sleeping_threads_handle_and_spares_a_leased_one() {
    for policy in [Policy::pooled(), Policy::per_thread()] {
        let rig = Rig::new(policy);
        let (busy, sleeper) = (rig.holder(), rig.park(|rig| rig.touch(&MAIN)));
        drop(rig.solver().unwrap());
        assert_eq!([rig.gpu.trim(), rig.gpu.trim()], [2, 0]);
        assert_eq!(rig.counts(), [3, 2, 0, 0, 1]);
        sleeper.end();
        busy.end();
        rig.finish();
    }
}

#[test]
fn a_lease_after_trim_creates_again() {
    for policy in [Policy::pooled(), Policy::per_thread(), Policy::shared()] {
        let rig = Rig::new(policy);
        for round in 0..40 {
            assert_eq!((rig.touch(&MAIN), rig.gpu.trim()), (round, 1));
        }
        rig.finish();
    }
}

#[test]
fn stats_count_each_library_apart_and_all_together() {
    let rig = Rig::pooled();
    assert_eq!(rig.gpu.stats_of::<Solver>(), leasehold_model::Stats::default());
    rig.checker.inject(Call::Create, Fault::Error);
    rig.solver().unwrap_err();
    let _solver = rig.solver().unwrap();
    rig.warm_up(&MAIN, 2).unwrap();

    let summary = |stats: leasehold_model::Stats<Refusal>| {
        let stats = stats.map_error(|error| error.to_string());
        (stats.created, stats.idle, stats.leased, stats.last_error)
    };
    let failure = Some("injected failure".to_owned());
    assert_eq!(summary(rig.gpu.stats_of::<Blas>()), (2, 2, 0, None));
    assert_eq!(summary(rig.gpu.stats_of::<Solver>()), (1, 0, 1, failure.clone()));
    assert_eq!(summary(rig.gpu.stats()), (3, 2, 1, failure));
}
