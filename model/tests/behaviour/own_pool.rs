//! A pool of one's own: what it keeps apart, and its drop.

use crate::rig::*;
use leasehold_model::{Aside, OwnPool, Request};

type Pool = OwnPool<Checker<Device>>;

fn pool_of(rig: &Rig, policy: Policy) -> Pool {
    rig.table.own_pool(Config::<Blas>::new().policy(policy)).unwrap()
}

fn lease(rig: &Rig, pool: u64) -> Outcome<Lease> {
    let key = Key::of(0);
    let request = Request::<Blas>::new(&key, &MAIN).pool(pool).timeout(Duration::ZERO);
    rig.checker.lease(&key, &MAIN, || request.lease(&rig.gpu))
}

#[test]
fn each_pool_has_its_own_handles_settings_and_counts() {
    let rig = Rig::pooled();
    let [one, other] = [Policy::shared(), Policy::pooled()].map(|policy| pool_of(&rig, policy));
    rig.table.set_default(Config::<Blas>::new().setup(|_| Err(Failure::Injected))).unwrap();
    for _cold_and_warm in 0..2 {
        assert_eq!([&one, &other].map(|it| number(&lease(&rig, it.number()).unwrap())), [0, 1]);
    }
    assert_eq!(rig.lease(&MAIN).err(), Some(INJECTED));
    let two_at_once =
        |pool: &Pool| [(); 2].map(|()| lease(&rig, pool.number())).map(|it| it.is_ok());
    assert_eq!([&one, &other].map(two_at_once), [[true, false], [true, true]]);
    let created = [one.stats(), other.stats(), rig.gpu.stats_of::<Blas>(), rig.gpu.stats()];
    assert_eq!(created.map(|stats| stats.created), [1, 2, 1, 4]);

    let lift_cap = Config::<Blas>::new().for_pool(one.number()).policy(Policy::pooled());
    rig.table.set_default(lift_cap).unwrap();
    assert_eq!(two_at_once(&one), [true, true]);
    assert_eq!([other.trim_to(0), rig.gpu.trim_of::<Blas>(), rig.gpu.trim()], [2, 1, 2]);
    rig.finish();
}

#[test]
fn it_serves_contexts_that_open_before_it_and_after_it_and_its_drop_reaches_them_all() {
    let earlier = Rig::pooled();
    let pool = pool_of(&earlier, Policy::shared());
    let rigs = [earlier.neighbour(), earlier];
    for rig in &rigs {
        let _held = lease(rig, pool.number()).unwrap();
        assert_eq!(lease(rig, pool.number()).err(), Some(Error::Exhausted { library: "blas" }));
    }
    assert_eq!(pool.stats().idle, 2);
    assert!(pool.close());
    assert_eq!(rigs.each_ref().map(Rig::counts), [[1, 1, 0, 0, 0]; 2]);
    rigs.iter().for_each(Rig::finish);
}

#[test]
fn a_drop_spares_other_pools_and_a_leased_handle_goes_as_it_comes_back() {
    for policy in [Policy::pooled(), Policy::per_thread()] {
        let rig = Rig::pooled();
        let pool = pool_of(&rig, policy);
        let (name, held) = (pool.number(), lease(&rig, pool.number()).unwrap());
        rig.touch(&MAIN);
        assert_eq!((pool.close(), rig.counts()), (false, [2, 0, 0, 1, 1]));
        assert_eq!(lease(&rig, name).err(), Some(Error::Closed));
        drop(held);
        assert_eq!(rig.counts(), [2, 1, 0, 1, 0]);
        assert_eq!(lease(&rig, name).err(), Some(Error::Closed));
        let config = Config::<Blas>::new().for_pool(name).reserve(1);
        let answers = [rig.table.set_default(config.clone()), rig.gpu.configure_with(config)];
        assert_eq!(answers, [Err(Error::Closed), Err(Error::Closed)]);
        rig.finish();
    }
}

#[test]
fn another_backends_handles_under_its_number_go_with_it() {
    let (rig, key) = (Rig::pooled(), Key::of(0));
    let pool = pool_of(&rig, Policy::pooled());
    Request::<Solver>::new(&key, &MAIN).pool(pool.number()).warm_up(&rig.gpu, 2).unwrap();
    assert_eq!((pool.stats().idle, pool.close(), rig.counts()), (2, true, [2, 2, 0, 0, 0]));
    rig.finish();
}

#[test]
fn a_drop_waits_for_a_destroy_that_an_exiting_thread_has_begun() {
    let rig = Rig::pooled();
    let pool = pool_of(&rig, Policy::per_thread());
    let (name, destroy) = (pool.number(), rig.stall(Call::Destroy));
    let exiting = rig.spawn(move |rig| drop(lease(rig, name)));
    destroy.reached();
    let dropper = rig.spawn(move |rig| (pool.close(), rig.counts()));
    until(|| rig.gpu.configure_with(Config::<Blas>::new().for_pool(name)).is_err());
    drop(destroy);
    assert_eq!(dropper.join(), (true, [1, 1, 0, 0, 0]));
    exiting.join();
    rig.finish();
}

#[test]
fn a_drop_inside_the_destroy_of_its_own_handle_does_not_wait_for_itself() {
    let rig = Rig::pooled();
    let pool = pool_of(&rig, Policy::pooled());
    drop(lease(&rig, pool.number()));
    rig.during(Call::Destroy, move |_| assert!(!pool.close()));
    assert_eq!(rig.spawn(|rig| rig.gpu.trim()).join(), 1);
    assert_eq!(rig.gpu.stats().last_error, None);
    rig.finish();
}

#[test]
fn it_may_be_dropped_after_a_close_a_reset_a_shutdown_the_exit_or_a_fork() {
    type End = fn(&Rig);
    let enders: [(End, [u64; 2]); 5] = [
        (|rig| rig.gpu.close().unwrap(), [1, 0]),
        (|rig| rig.checker.kill(), [0, 1]),
        (|rig| rig.table.shutdown().unwrap(), [1, 0]),
        (|rig| rig.table.exit_by_itself(), [0, 1]),
        (|rig| rig.table.after_fork(), [0, 0]),
    ];
    for (end, expected) in enders {
        let rig = Rig::pooled();
        let pool = pool_of(&rig, Policy::pooled());
        drop(lease(&rig, pool.number()));
        let tally = rig.spawn(move |rig| {
            end(rig);
            assert!(pool.close());
            rig.checker.tally()
        });
        let tally = tally.join();
        assert_eq!([tally.destroyed, tally.abandoned], expected);
    }
}

#[test]
fn a_handle_that_a_graph_needs_outlives_its_pool_until_a_later_drop() {
    let (rig, graph) = (Rig::pooled(), Arc::new(()));
    let pool = pool_of(&rig, Policy::pooled());
    lease(&rig, pool.number())
        .unwrap()
        .set_aside(Aside::ForItsStream, Arc::<()>::downgrade(&graph));
    assert_eq!((pool.close(), rig.gpu.trim(), rig.counts()), (false, 0, [1, 0, 0, 1, 0]));
    drop(graph);
    drop(pool_of(&rig, Policy::pooled()));
    assert_eq!(rig.counts(), [1, 1, 0, 0, 0]);
    rig.finish();
}

#[test]
fn its_drop_lets_go_of_its_setup_outside_the_lock() {
    let (rig, (sender, dropped)) = (Rig::pooled(), mpsc::channel());
    let gpu = rig.gpu.clone();
    let owned = OnDrop::new(move || sender.send(gpu.stats().created).unwrap());
    let config = Config::<Blas>::new().setup(move |_| {
        let _owned = &owned;
        Ok(())
    });
    let pool = rig.table.own_pool(config).unwrap();
    drop(lease(&rig, pool.number()));
    assert!(dropped.try_recv().is_err());
    rig.spawn(move |_| drop(pool)).join();
    assert_eq!(dropped.try_recv(), Ok(1));
    rig.finish();
}
