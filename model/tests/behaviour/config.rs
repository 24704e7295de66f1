//! Which of a table's default and a context's own settings is in force, and from when.

use crate::rig::*;

fn default_with(reserve: usize) -> Config<Blas> {
    Config::new().policy(Policy::pooled().cap(2)).reserve(reserve)
}

fn open(table: &Table<Checker<Device>>, address: usize) -> Rig {
    Rig::open(table, Identity { address, life: 1 }, Ownership::Owned).unwrap()
}

/// The cap, or 9 if there is none below that, and the reserve.
fn in_force(rig: &Rig) -> (usize, usize) {
    let leases: Vec<_> = (0..9).map_while(|_| rig.try_lease(&MAIN).ok()).collect();
    (leases.len(), rig.device().reserve.load(SeqCst))
}

#[test]
fn a_default_reaches_every_context_and_outlasts_a_close() {
    let table = Table::new();
    let [used, unused] = [1, 2].map(|address| open(&table, address));
    used.touch(&MAIN);
    drop(unused.solver());
    table.set_default(default_with(1)).unwrap();
    table.set_default(default_with(2)).unwrap();
    assert_eq!([&used, &unused, &open(&table, 3)].map(in_force), [(2, 2); 3]);
    used.finish();
    assert_eq!(in_force(&open(&table, 1)), (2, 2));
    table.shutdown().unwrap();
    assert_eq!(table.set_default(default_with(3)), Err(Error::ShutDown));
}

#[test]
fn a_context_follows_the_default_in_all_that_it_has_not_set_itself() {
    for default_comes_first in [true, false] {
        let table = Table::new();
        let [capped, reserving] = [1, 2].map(|address| open(&table, address));
        let set_default = || table.set_default(default_with(7).max_keys(1)).unwrap();
        default_comes_first.then(set_default);
        capped.gpu.configure::<Blas>(Policy::pooled().cap(3)).unwrap();
        reserving.gpu.configure_with(Config::<Blas>::new().reserve(8)).unwrap();
        (!default_comes_first).then(set_default);
        assert_eq!([&capped, &reserving].map(in_force), [(3, 7), (2, 8)]);
        let evictions = [&capped, &reserving].map(|rig| {
            rig.touch_key(1);
            rig.gpu.stats().evictions
        });
        assert_eq!(evictions, [3, 2]);
        table.shutdown().unwrap();
    }
}

#[test]
fn a_refused_configuration_changes_nothing() {
    let rig = Rig::with(default_with(1));
    rig.touch(&MAIN);
    let fixed = rig.gpu.configure_with(default_with(2).policy(Policy::per_thread()));
    assert_eq!(fixed, Err(Error::PolicyFixed { library: "blas" }));
    for flawed in [default_with(3).max_keys(0), default_with(3).policy(Policy::pooled().cap(0))] {
        for answer in [rig.gpu.configure_with(flawed.clone()), rig.table.set_default(flawed)] {
            assert!(matches!(answer, Err(Error::InvalidPolicy { .. })), "{answer:?}");
        }
    }
    assert_eq!([&rig, &rig.neighbour()].map(in_force), [(2, 1), (9, 512 << 20)]);
    rig.table.shutdown().unwrap();
}

#[test]
fn two_components_choices_both_hold_in_either_order_and_each_can_be_undone() {
    let ways: [fn(&Rig, Config<Blas>) -> Outcome; 2] =
        [|rig, config| rig.table.set_default(config), |rig, config| rig.gpu.configure_with(config)];
    for (set, order) in ways.into_iter().flat_map(|way| [(way, [0, 1]), (way, [1, 0])]) {
        let rig = open(&Table::new(), 1);
        let configs = [Config::new().reserve(7), Config::new().policy(Policy::pooled().cap(2))];
        order.into_iter().for_each(|at| set(&rig, configs[at].clone()).unwrap());
        assert_eq!(in_force(&rig), (2, 7));
        set(&rig, Config::new().policy(Policy::pooled())).unwrap();
        assert_eq!(in_force(&rig), (9, 7));
        rig.finish();
    }
}

#[test]
fn a_late_default_of_per_thread_is_refused_unless_the_used_context_is_dead_or_has_its_own_policy() {
    let table = Table::new();
    let [used, unused, own] = [1, 2, 3].map(|address| open(&table, address));
    own.gpu.configure::<Blas>(Policy::pooled()).unwrap();
    assert_eq!([&used, &own].map(|rig| rig.touch(&MAIN)), [0, 0]);
    let per_thread = || table.set_default(default_with(7).policy(Policy::per_thread()));
    assert_eq!(per_thread(), Err(Error::PolicyFixed { library: "blas" }));
    assert_eq!(in_force(&used), (9, 512 << 20));
    used.checker.kill();
    assert_eq!(per_thread(), Ok(()));
    assert_eq!([&unused, &own].map(|rig| in_force(rig).0), [1, 9]);
    table.shutdown().unwrap();
}

#[test]
fn handles_beyond_a_lowered_cap_are_not_leased_and_go_at_a_trim_or_return_with_a_higher_cap() {
    let rig = Rig::new(Policy::pooled().cap(4));
    let [first, second, third, idle] = [(); 4].map(|()| rig.try_lease(&MAIN).unwrap());
    drop(idle);
    rig.gpu.configure::<Blas>(Policy::pooled().cap(2)).unwrap();
    drop(third);
    assert_eq!((in_force(&rig).0, rig.counts()), (0, [4, 0, 0, 2, 2]));
    drop((first, second));
    assert_eq!(in_force(&rig).0, 2);

    rig.gpu.configure::<Blas>(Policy::pooled().cap(3)).unwrap();
    assert_eq!((in_force(&rig).0, rig.counts()), (3, [4, 0, 0, 4, 0]));
    assert_eq!((rig.gpu.trim_to::<Blas>(8), in_force(&rig).0), (1, 3));
    rig.finish();
}

#[test]
fn a_waiter_obeys_a_cap_that_changes_while_it_waits() {
    let rig = Rig::new(Policy::shared());
    let holder = rig.holder();
    let waiter = rig.waiter(|lease| number(&lease.unwrap()));
    rig.gpu.configure::<Blas>(Policy::pooled().cap(2)).unwrap();
    assert_eq!(waiter.join(), 1);

    let other = rig.holder();
    let waiter = rig.waiter(|lease| number(&lease.unwrap()));
    rig.gpu.configure::<Blas>(Policy::shared()).unwrap();
    other.end();
    holder.end();
    assert_eq!(waiter.join(), 0);
    rig.finish();
}

#[test]
fn a_child_may_use_a_table_whose_parent_only_set_a_default() {
    let table = Table::new();
    table.set_default(default_with(1)).unwrap();
    table.after_fork();
    let rig = open(&table, 1);
    assert_eq!(in_force(&rig), (2, 1));
    rig.finish();
    table.after_fork();
    assert_eq!(table.set_default(default_with(2)), Err(Error::Forked));
}
