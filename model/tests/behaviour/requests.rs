//! A request's timeout, under each policy.

use crate::rig::*;

const EXHAUSTED: Refusal = Error::Exhausted { library: "blas" };
const BRIEF: Duration = millis(5);

#[test]
fn at_a_cap_a_request_waits_out_its_timeout_and_zero_never_queues() {
    let rig = Rig::new(Policy::shared());
    let holder = rig.holder();
    assert_eq!(rig.lease_within(Duration::ZERO).unwrap_err(), EXHAUSTED);
    assert_eq!(rig.gpu.stats().waits, 0);
    let (error, took) = timed(|| rig.lease_within(millis(50)).unwrap_err());
    assert!(error == EXHAUSTED && took >= millis(50), "{error} after {took:?}");
    holder.end();
    rig.finish();
}

#[test]
fn with_no_cap_a_request_creates_a_handle_when_its_time_is_up() {
    for timeout in [Duration::ZERO, BRIEF] {
        let rig = Rig::new(Policy::pooled().keep(1));
        let holder = rig.holder();
        let (handle, took) = timed(|| number(&rig.lease_within(timeout).unwrap()));
        assert!(handle == 1 && took >= timeout, "{handle} after {took:?}");
        holder.end();
        rig.finish();
    }
}

#[test]
fn a_timeout_of_a_century_is_no_limit() {
    let century = Duration::from_secs(36_500 * 86_400);
    let rig = Rig::new(Policy::shared());
    let held = rig.lease(&MAIN).unwrap();
    assert_eq!(rig.lease_within(BRIEF).unwrap_err(), EXHAUSTED);
    assert_eq!(rig.lease_within(century).unwrap_err(), Error::WouldDeadlock);
    drop(held);
    rig.finish();
}

#[test]
fn under_per_thread_a_request_never_waits_for_its_own_thread() {
    let rig = Rig::new(Policy::per_thread());
    let lease = rig.lease_within(BRIEF).unwrap();
    assert_eq!(rig.lease_within(Duration::ZERO).unwrap_err(), EXHAUSTED);
    assert_eq!(rig.lease_within(PATIENCE).unwrap_err(), Error::WouldDeadlock);
    drop(lease);
    rig.finish();
}

#[test]
fn a_thread_that_holds_a_lease_waits_at_a_cap_with_or_without_a_timeout() {
    for timeout in [Duration::MAX, PATIENCE] {
        let rig = Rig::new(Policy::shared());
        let holder = rig.holder();
        let waiter = rig.spawn(move |rig| {
            let _held = rig.solver().unwrap();
            rig.lease_within(timeout).map(drop)
        });
        until(|| rig.gpu.stats().waits == 1);
        holder.end();
        assert_eq!(waiter.join(), Ok(()));
        rig.finish();
    }
}

#[test]
fn a_waiter_that_times_out_leaves_the_others_in_order() {
    for quitter in 0..3 {
        let rig = Rig::new(Policy::shared());
        let (holder, (sender, served)) = (rig.holder(), mpsc::channel());
        let mut waiters = Vec::new();
        for place in 0..3 {
            let (sender, timeout) =
                (sender.clone(), if place == quitter { millis(100) } else { PATIENCE });
            let serve = move |_lease| sender.send(place).unwrap();
            let waits = rig.gpu.stats().waits;
            let waiter = rig.spawn(move |rig| rig.lease_within(timeout).map(serve));
            until(|| rig.gpu.stats().waits > waits || waiter.is_finished());
            waiters.push(waiter);
        }
        assert_eq!(waiters.remove(quitter).join(), Err(EXHAUSTED));
        holder.end();
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert!(served.try_iter().eq((0..3).filter(|&place| place != quitter)));
        rig.finish();
    }
}
