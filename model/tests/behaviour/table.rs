//! One entry for each life of each context (Identity).

use crate::rig::*;

const SECOND_LIFE: Identity = Identity { life: 2, ..FIRST_LIFE };

/// Leases by address. Gives the handle's serial number, and the context if the table was asked.
fn by_address(rig: &Rig, identity: Identity) -> Outcome<(u64, Option<Rig>)> {
    let mut opened = None;
    let lease = rig.table.lease::<Blas>(identity.address, &Key::of(0), &MAIN, || {
        Ok(opened.insert(Rig::open(&rig.table, identity, Ownership::Borrowed)?).gpu.clone())
    })?;
    Ok((lease.handle().serial(), opened))
}

#[test]
fn one_identity_has_one_entry_which_outlives_its_values() {
    let rig = Rig::pooled();
    rig.touch(&MAIN);
    let Rig { table, checker, gpu } = rig;
    drop(gpu);
    let [first, second] = [(); 2].map(|()| Rig::open(&table, FIRST_LIFE, Ownership::Borrowed));
    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!(first.gpu, second.gpu);
    assert_ne!(first.gpu, first.neighbour().gpu);
    assert_eq!(first.counts(), [1, 0, 0, 1, 0]);
    second.finish();
    assert_eq!(checker.tally().released, 1);
}

#[test]
fn an_owned_import_of_an_open_context_takes_no_ownership() {
    let rig = Rig::open(&Table::default(), FIRST_LIFE, Ownership::Borrowed).unwrap();
    let import = Checker::new(Device::default());
    let refused = rig.table.open(FIRST_LIFE, import.clone(), Ownership::Owned, ());
    assert_eq!(refused.unwrap_err(), Error::AlreadyOpen);
    assert_eq!(rig.table.shutdown(), Ok(()));
    assert_eq!((import.tally().released, rig.events()), (0, vec![ParentDropped]));
}

#[test]
fn a_closing_entry_is_still_found_and_a_closed_one_is_replaced() {
    let rig = Rig::pooled();
    let lease = rig.lease(&MAIN).unwrap();
    rig.gpu.close_timeout(Duration::ZERO).unwrap_err();
    drop(lease);
    assert_eq!(Rig::open(&rig.table, FIRST_LIFE, Ownership::Borrowed).unwrap().gpu, rig.gpu);
    assert_eq!(by_address(&rig, FIRST_LIFE).err(), Some(Error::Closed));
    rig.finish();

    let fresh = by_address(&rig, FIRST_LIFE).unwrap().1.unwrap();
    assert_ne!(fresh.gpu, rig.gpu);
    assert_eq!(fresh.counts(), [1, 0, 0, 1, 0]);
    assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::Closed);
}

#[test]
fn a_new_life_at_an_address_abandons_the_old_one() {
    let old = Rig::pooled();
    let lease = old.lease(&MAIN).unwrap();
    old.touch(&MAIN);
    let new = Rig::open(&old.table, SECOND_LIFE, Ownership::Owned).unwrap();
    assert_eq!((old.counts(), lease.enter()), ([2, 0, 1, 0, 1], Err(Error::Closed)));
    new.touch(&MAIN);
    drop(lease);
    old.checker.closed(Ownership::Borrowed);
    assert_eq!(Rig::open(&old.table, SECOND_LIFE, Ownership::Borrowed).unwrap().gpu, new.gpu);
    new.finish();
}

#[test]
fn an_abandoned_entry_is_replaced_even_while_its_leases_are_out() {
    let old = Rig::pooled();
    let holder = old.holder();
    old.gpu.abandon();
    let new = Rig::open(&old.table, FIRST_LIFE, Ownership::Borrowed).unwrap();
    assert_eq!(new.touch(&MAIN), 0);
    assert_eq!(new.gpu.close(), Ok(()));
    assert!(!old.table.exit(Duration::ZERO), "the gate must still know of the old lease");
    holder.end();
}

#[test]
fn a_warm_lease_by_address_skips_the_table() {
    let rig = Rig::pooled();
    let (serial, opened) = by_address(&rig, FIRST_LIFE).unwrap();
    assert_eq!(opened.unwrap().gpu, rig.gpu);
    assert!(matches!(by_address(&rig, FIRST_LIFE), Ok((same, None)) if same == serial));
    rig.device().enter_fails.store(true, SeqCst);
    let error = Error::Vendor(Failure::Inner("cannot enter"));
    assert_eq!(by_address(&rig, FIRST_LIFE).err(), Some(error));
    rig.finish();
}

#[test]
fn a_lease_is_warm_under_a_cap_and_while_holding_another() {
    let is_warm = |rig: &Rig| by_address(rig, FIRST_LIFE).unwrap().1.is_none();
    let (capped, uncapped) = (Rig::new(Policy::shared()), Rig::pooled());
    assert_eq!([is_warm(&capped), is_warm(&capped)], [false, true]);
    let _held = capped.lease(&MAIN).unwrap();
    assert_eq!([is_warm(&uncapped), is_warm(&uncapped)], [false, true]);
}

#[test]
fn losing_a_handle_to_another_stream_costs_one_cold_lease() {
    let rig = Rig::new(Policy::pooled().keep(2));
    rig.touch(&MAIN);
    rig.spawn(|rig| assert_eq!([8, 16].map(|raw| rig.touch(&Queue::Raw(raw))), [1, 0])).join();
    assert_eq!(rig.touch(&MAIN), 0);
    drop(rig.solver().unwrap());
    assert!(by_address(&rig, FIRST_LIFE).unwrap().1.is_none());
}

#[test]
fn a_warm_lease_by_address_notices_a_reset() {
    let old = Rig::pooled();
    let (serial, _) = by_address(&old, FIRST_LIFE).unwrap();
    old.checker.kill();
    let (new_serial, new) = by_address(&old, SECOND_LIFE).unwrap();
    assert_ne!(new_serial, serial);
    assert_eq!((old.counts(), new.unwrap().counts()), ([1, 0, 1, 0, 0], [1, 0, 0, 1, 0]));
}

#[test]
fn contexts_and_tables_that_alternate_on_one_thread_never_mix() {
    let (first, twin) = (Rig::pooled(), Rig::pooled());
    let second = first.neighbour();
    let places = [(&first, 0x1000), (&second, 0x2000), (&twin, 0x1000)];
    for round in 0..3 {
        for (rig, address) in places {
            let (serial, opened) = by_address(rig, Identity { address, life: 1 }).unwrap();
            assert_eq!(opened.is_some(), round == 0);
            assert_eq!(rig.lease(&MAIN).unwrap().handle().serial(), serial);
        }
    }
    for (rig, _) in places {
        assert_eq!(rig.events(), [Create(0), Rebind(0)]);
        rig.finish();
    }
}

#[test]
fn a_thread_stays_warm_on_every_handle_that_it_has_used() {
    let rig = Rig::pooled();
    let is_warm = |address| by_address(&rig, Identity { address, life: 1 }).unwrap().1.is_none();
    for newest in 1..=150_usize {
        assert!(!is_warm(newest));
        assert!((1..=newest).all(is_warm), "after {newest}");
    }
}

#[test]
fn a_lease_names_the_native_context_it_came_from() {
    let rig = Rig::pooled();
    let lease = rig.gpu.lease::<Blas>(&Key::of(0), &MAIN).unwrap();
    assert!(std::ptr::eq(lease.native(), rig.gpu.native()));
}

#[test]
fn a_late_open_of_an_earlier_life_leaves_the_healthy_one_alone() {
    for known_dead in [false, true] {
        let rig = Rig::open(&Table::new(), SECOND_LIFE, Ownership::Owned).unwrap();
        let lease = rig.lease(&MAIN).unwrap();
        let late = Checker::new(Device::default());
        if known_dead {
            late.kill();
        }
        assert_eq!(rig.table.open(FIRST_LIFE, late, Ownership::Borrowed, ()), Err(Error::Closed));
        assert_eq!(lease.enter(), Ok(()));
        drop(lease);
        rig.finish();
    }
}

#[test]
fn what_the_platform_says_is_alive_counts_for_more_than_the_numbers_of_lives() {
    let old = Rig::open(&Table::new(), SECOND_LIFE, Ownership::Owned).unwrap();
    old.touch(&MAIN);
    let dead = Checker::new(Device::default());
    dead.kill();
    let third = Identity { life: 3, ..FIRST_LIFE };
    assert_eq!(old.table.open(third, dead, Ownership::Borrowed, ()), Err(Error::Closed));
    assert_eq!(old.counts(), [1, 0, 0, 1, 0]);

    old.checker.kill();
    Rig::open(&old.table, FIRST_LIFE, Ownership::Owned).unwrap().finish();
    assert_eq!(old.counts(), [1, 0, 1, 0, 0]);
}

#[test]
fn an_owned_import_is_refused_while_an_abandoned_context_has_a_lease_out() {
    let old = Rig::pooled();
    let holder = old.holder();
    old.gpu.abandon();
    let import = || Rig::open(&old.table, FIRST_LIFE, Ownership::Owned);
    assert_eq!(import().err(), Some(Error::AlreadyOpen));
    holder.end();
    import().unwrap().finish();
}

#[test]
fn a_late_open_of_an_earlier_life_does_not_cut_a_close_short() {
    let rig = Rig::open(&Table::new(), SECOND_LIFE, Ownership::Owned).unwrap();
    rig.callback(0);
    let table = rig.table.clone();
    let late = move || {
        assert_eq!(Rig::open(&table, FIRST_LIFE, Ownership::Borrowed).err(), Some(Error::Closed))
    };
    rig.gpu.on_close(late).unwrap();
    rig.finish();
    assert_eq!(rig.events(), [Callback(0), Release, ParentDropped]);
}

#[test]
fn contexts_and_tables_can_be_shared_and_can_cross_a_caught_panic() {
    use std::panic::{RefUnwindSafe, UnwindSafe};
    fn check(value: impl Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone) {
        assert!(std::panic::catch_unwind(|| drop(value.clone())).is_ok());
    }
    let table = Table::new();
    check(table.open(FIRST_LIFE, (), Ownership::Owned, ()).unwrap());
    check(leasehold_model::Object::new((), Ownership::Owned, ()));
    check(table);
}
