//! Which of a table's default and a context's own settings is in force.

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
fn a_default_reaches_later_contexts_and_unused_ones_and_outlasts_a_close() {
    let table = Table::new();
    let [used, unused] = [1, 2].map(|address| open(&table, address));
    used.touch(&MAIN);
    used.gpu.trim();
    drop(unused.solver());
    table.set_default(default_with(1)).unwrap();
    table.set_default(default_with(2)).unwrap();
    assert_eq!([&used, &unused, &open(&table, 3)].map(in_force), [(9, 512 << 20), (2, 2), (2, 2)]);
    used.finish();
    assert_eq!(in_force(&open(&table, 1)), (2, 2));
    table.shutdown().unwrap();
    assert_eq!(table.set_default(default_with(3)), Err(Error::ShutDown));
}

#[test]
fn configure_keeps_the_defaults_other_settings_and_configure_with_keeps_none() {
    for default_comes_first in [true, false] {
        let table = Table::new();
        let [partly, wholly] = [1, 2].map(|address| open(&table, address));
        let set_default = || table.set_default(default_with(7).max_keys(1)).unwrap();
        default_comes_first.then(set_default);
        partly.gpu.configure::<Blas>(Policy::pooled().cap(3)).unwrap();
        wholly.gpu.configure_with(Config::<Blas>::new().reserve(8)).unwrap();
        (!default_comes_first).then(set_default);
        assert_eq!([&partly, &wholly].map(in_force), [(3, 7), (9, 8)]);
        let evictions = [&partly, &wholly].map(|rig| {
            rig.touch_key(1);
            rig.gpu.stats().evictions
        });
        assert_eq!(evictions, [3, 0]);
        table.shutdown().unwrap();
    }
}

#[test]
fn a_refused_configuration_changes_nothing() {
    let rig = Rig::with(default_with(1));
    rig.touch(&MAIN);
    let fixed = rig.gpu.configure_with(Config::<Blas>::new().reserve(2));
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
