//! Keys and libraries never share a handle (Identity).

use crate::rig::*;

fn keyed(rig: &Rig, size: u32) -> u32 {
    let lease = rig.lease_keyed(&Key::of(size), &MAIN).unwrap();
    assert_eq!(lease.handle().inner().size, size);
    number(&lease)
}

#[test]
fn each_key_has_its_own_pool_even_when_hashes_collide() {
    const SIZES: [u32; 5] = [1, 2, 11, 21, 31];
    for policy in [Policy::pooled(), Policy::shared(), Policy::per_thread()] {
        let rig = Rig::new(policy);
        for stream in [MAIN, Queue::Raw(8)] {
            assert_eq!(SIZES.map(|size| keyed(&rig, size)), [0, 1, 2, 3, 4]);
            assert_eq!(rig.lease_keyed(&Key::of(21), &stream).unwrap().handle().inner().size, 21);
        }
        rig.finish();
    }
}

#[test]
fn colliding_keys_are_still_found_after_one_between_them_is_trimmed() {
    let rig = Rig::pooled();
    assert_eq!([1, 11, 21].map(|size| keyed(&rig, size)), [0, 1, 2]);
    let kept = [1, 21].map(|size| rig.lease_keyed(&Key::of(size), &MAIN).unwrap());
    assert_eq!(rig.gpu.trim(), 1);
    drop(kept);
    let found = rig.spawn(|rig| [21, 31, 11, 1, 21].map(|size| keyed(rig, size)));
    assert_eq!(found.join(), [2, 3, 4, 0, 2]);
    rig.finish();
}

#[test]
fn the_cap_is_for_each_key() {
    let rig = Rig::new(Policy::shared());
    let holder = rig.holder();
    assert_eq!(keyed(&rig, 10), 1);
    holder.end();
    rig.finish();
}

#[test]
fn two_libraries_with_one_handle_type_never_mix() {
    let rig = Rig::pooled();
    for _ in 0..2 {
        assert_eq!(rig.touch(&MAIN), 0);
        assert_eq!(rig.solver().unwrap().handle().inner().number, 1);
    }
    rig.finish();
}

#[test]
fn a_keys_destructor_may_reenter_and_panic() {
    for policy in [Policy::pooled(), Policy::per_thread()] {
        let rig = Rig::new(policy);
        let (sender, dropped) = mpsc::channel();
        let worker = rig.spawn(move |rig| {
            for size in 0..40 {
                let (inner, sender) = (rig.clone(), sender.clone());
                let payload = OnDrop::new(move || {
                    sender.send(inner.solver().is_ok()).unwrap();
                    if size == 0 {
                        unwind("in a key's destructor");
                    }
                });
                let key = Key { _payload: Some(Arc::new(payload)), ..Key::of(size) };
                drop((rig.lease_keyed(&key, &MAIN).unwrap(), key));
                rig.gpu.trim();
            }
        });
        worker.join();
        assert_eq!(dropped.try_iter().collect::<Vec<_>>(), [true; 40]);
        rig.finish();
    }
}

#[test]
fn a_panic_in_a_keys_eq_reaches_the_caller_and_loses_nothing() {
    let rig = Rig::new(Policy::shared());
    rig.touch(&MAIN);
    let attempt = |rig: &Rig| {
        let key = Key { on_eq: Some(Arc::new(|| unwind("in eq"))), ..Key::of(0) };
        let lease = std::panic::AssertUnwindSafe(|| rig.lease_keyed(&key, &MAIN));
        assert!(std::panic::catch_unwind(lease).is_err());
        assert_eq!(rig.touch(&MAIN), 0);
    };
    attempt(&rig);
    rig.spawn(attempt).join();
    rig.finish();
}

#[test]
fn a_key_is_dropped_when_its_last_handle_ends() {
    let ways: [fn(&Rig); 3] = [|rig| _ = rig.gpu.trim(), Rig::finish, |rig| rig.gpu.abandon()];
    for policy in [Policy::pooled(), Policy::per_thread()] {
        for end in ways {
            let (rig, payload) = (Rig::new(policy), Arc::new(OnDrop::new(|| ())));
            let key = || Key { _payload: Some(Arc::clone(&payload)), ..Key::of(0) };
            let for_sleeper = key();
            let sleeper = rig.park(move |rig| drop(rig.lease_keyed(&for_sleeper, &MAIN).unwrap()));
            drop(rig.lease_keyed(&key(), &MAIN).unwrap());
            assert!(Arc::strong_count(&payload) > 1);
            end(&rig);
            assert_eq!(Arc::strong_count(&payload), 1);
            sleeper.end();
        }
    }
}

#[test]
fn a_panic_in_the_destructor_of_any_copy_of_a_key_loses_nothing() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Brittle;
    impl Drop for Brittle {
        fn drop(&mut self) {
            unwind("in a key's destructor");
        }
    }
    type Library = leasehold_model::testing::Noop<(), Brittle>;
    let gpu = Table::new().open(FIRST_LIFE, (), Ownership::Owned, ()).unwrap();
    let key = std::mem::ManuallyDrop::new(Brittle);
    drop([(); 2].map(|()| gpu.lease::<Library>(&key, &()).unwrap()));
    assert_eq!((gpu.close_timeout(Duration::ZERO), gpu.stats().destroyed), (Ok(()), 2));
}
