//! Handles that are set aside for a graph, against all that ends a handle.

use crate::rig::*;
use leasehold_model::Aside;

/// Sets the handle of `lease` aside, until the result is dropped.
fn capture(lease: Outcome<Lease>) -> Arc<()> {
    let graph = Arc::new(());
    lease.unwrap().set_aside(Aside::ForNobody, Arc::<()>::downgrade(&graph));
    graph
}

#[test]
fn a_close_destroys_a_handle_that_is_still_needed() {
    for policy in [Policy::pooled(), Policy::shared(), Policy::per_thread()] {
        let rig = Rig::new(policy);
        let _graph = capture(rig.lease(&MAIN));
        assert_eq!((rig.touch(&MAIN), rig.gpu.trim()), (1, 1));
        assert_eq!(rig.counts(), [2, 1, 0, 1, 0]);
        rig.finish();
    }
}

#[test]
fn the_exit_gate_abandons_it_and_does_not_wait_for_the_graph() {
    let rig = Rig::pooled();
    let _graph = capture(rig.lease(&MAIN));
    assert!(rig.table.exit(Duration::ZERO));
    assert_eq!(rig.counts(), [1, 0, 1, 0, 0]);
}

#[test]
fn an_eviction_spares_it_until_the_graph_is_gone() {
    let rig = Rig::with(Config::new().max_keys(1));
    let graph = capture(rig.lease(&MAIN));
    assert_eq!([0, 1].map(|size| rig.touch_key(size)), [1, 2]);
    assert_eq!(rig.counts(), [3, 1, 0, 2, 0]);
    drop(graph);
    rig.touch_key(2);
    assert_eq!(rig.counts(), [4, 3, 0, 1, 0]);
    rig.finish();
}

#[test]
fn it_outlives_its_thread_and_a_later_threads_exit_destroys_it_once_the_graph_is_gone() {
    let rig = Rig::new(Policy::per_thread());
    let graph = rig.spawn(|rig| capture(rig.lease(&MAIN))).join();
    rig.spawn(|rig| rig.touch(&MAIN)).join();
    assert_eq!(rig.counts(), [2, 1, 0, 1, 0]);
    drop(graph);
    rig.spawn(|rig| rig.touch(&MAIN)).join();
    assert_eq!(rig.counts(), [3, 3, 0, 0, 0]);
    rig.finish();
}
