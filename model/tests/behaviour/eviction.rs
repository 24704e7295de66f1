//! Under `max_keys`, a new key takes the place of the least recently used one.

use crate::rig::*;

fn limited(policy: Policy, keys: usize) -> Rig {
    Rig::with(Config::new().policy(policy).max_keys(keys))
}

/// Leases each key in turn, and returns the handles that have been destroyed since the last call.
fn destroyed_by(rig: &Rig, sizes: &[u32]) -> Vec<u32> {
    sizes.iter().for_each(|&size| _ = rig.touch_key(size));
    let destroyed = |event| if let Destroy(handle) = event { Some(handle) } else { None };
    rig.events().into_iter().filter_map(destroyed).collect()
}

#[test]
fn keys_go_in_the_order_of_their_last_leases_warm_ones_included() {
    for policy in [Policy::pooled(), Policy::shared(), Policy::per_thread()] {
        let rig = limited(policy, 4);
        assert_eq!(destroyed_by(&rig, &[0, 1, 2, 3, 2, 0, 3, 1, 0]), []);
        assert_eq!(destroyed_by(&rig, &[4, 5, 6, 7, 0]), [2, 3, 1, 0, 4]);
        assert_eq!((rig.gpu.stats().evictions, rig.gpu.stats().peak), (5, 4));
        rig.finish();
    }
}

#[test]
fn all_handles_of_a_key_go_before_the_new_one_is_created() {
    let rig = limited(Policy::pooled(), 1);
    rig.warm_up(&MAIN, 2).unwrap();
    drop(rig.solver());
    rig.events();
    rig.touch_key(1);
    assert_eq!(rig.events(), [Destroy(1), Destroy(0), Create(3), Rebind(3)]);
    let evictions = [rig.gpu.stats_of::<Blas>(), rig.gpu.stats_of::<Solver>()];
    assert_eq!(evictions.map(|stats| stats.evictions), [2, 0]);
    rig.finish();
}

#[test]
fn a_leased_key_is_passed_over() {
    let rig = limited(Policy::pooled(), 2);
    rig.warm_up(&MAIN, 2).unwrap();
    let holder = rig.holder();
    assert_eq!(destroyed_by(&rig, &[1, 2, 3]), [2, 3]);
    holder.end();
    assert_eq!(destroyed_by(&rig, &[4]), [1, 0]);
    rig.finish();
}

#[test]
fn the_limit_is_exceeded_while_all_keys_are_leased_and_met_again_by_the_next_key() {
    let rig = limited(Policy::pooled(), 2);
    drop([0, 1, 2, 3].map(|size| rig.lease_keyed(&Key::of(size), &MAIN).unwrap()));
    assert_eq!(rig.counts(), [4, 0, 0, 4, 0]);
    assert_eq!(destroyed_by(&rig, &[4]), [2, 1, 0]);
    rig.finish();
}

#[test]
fn under_per_thread_each_thread_has_its_own_limit() {
    let rig = limited(Policy::per_thread(), 2);
    let other = rig.park(|rig| [0, 1].map(|size| rig.touch_key(size)));
    assert_eq!(destroyed_by(&rig, &[0, 1, 2, 3]), [2, 3]);
    assert_eq!(rig.counts(), [6, 2, 0, 4, 0]);
    other.end();
    rig.finish();
}

#[test]
fn a_limit_that_is_set_late_ranks_the_leases_that_follow_it() {
    let rig = Rig::pooled();
    assert_eq!(destroyed_by(&rig, &[0, 1, 2]), []);
    rig.gpu.configure_with(Config::<Blas>::new().max_keys(3)).unwrap();
    assert_eq!(destroyed_by(&rig, &[2, 1, 0, 1]), []);
    assert_eq!(destroyed_by(&rig, &[3, 4, 5]), [2, 0, 1]);
    rig.finish();
}
