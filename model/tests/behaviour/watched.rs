//! A context that ends when its user drops it.

use crate::rig::*;

/// A context with one idle handle, and the user's reference to it.
fn watched() -> (Rig, Arc<u8>) {
    let owner = Arc::new(0);
    let device = Device::owned_by(&owner);
    let rig = Rig::open_device(&Table::new(), FIRST_LIFE, Ownership::Borrowed, device).unwrap();
    rig.touch(&MAIN);
    rig.callback(7);
    rig.events();
    (rig, owner)
}

#[test]
fn a_later_open_sweeps_a_dropped_context_and_only_that() {
    let (rig, owner) = watched();
    rig.neighbour().finish();
    assert_eq!(rig.events(), []);
    drop(owner);
    rig.neighbour().finish();
    assert_eq!(rig.events(), [Abandon(0), ParentDropped]);
    assert_eq!(rig.lease(&MAIN).unwrap_err(), Error::Closed);
    rig.checker.closed(Ownership::Borrowed);
}

#[test]
fn a_trim_or_a_close_makes_no_vendor_call_in_a_dropped_context() {
    let enders: [fn(&Rig); 3] = [
        |rig| assert_eq!(rig.gpu.trim(), 1),
        |rig| rig.gpu.close().unwrap(),
        |rig| rig.table.shutdown().unwrap(),
    ];
    for end in enders {
        let (rig, _) = watched();
        end(&rig);
        assert_eq!(rig.events(), [Abandon(0), ParentDropped]);
    }
}

#[test]
fn a_destroy_keeps_the_context_alive_until_it_returns() {
    let (rig, owner) = watched();
    let (weak, stop) = (Arc::downgrade(&owner), rig.stall(Call::Destroy));
    let trimmer = rig.spawn(|rig| rig.gpu.trim());
    stop.reached();
    drop(owner);
    assert_eq!(weak.strong_count(), 1);
    drop(stop);
    assert_eq!((trimmer.join(), weak.strong_count()), (1, 0));
    rig.gpu.close().unwrap();
}

#[test]
fn a_parent_keeps_the_context_alive_until_the_close() {
    let (rig, owner) = watched();
    let weak = Arc::downgrade(&owner);
    rig.gpu.set_parent(owner).unwrap();
    rig.neighbour().finish();
    assert_eq!(rig.events(), [ParentDropped]);
    rig.gpu.close().unwrap();
    assert_eq!((rig.events(), weak.strong_count()), (vec![Destroy(0), Callback(7)], 0));
    assert_eq!(rig.gpu.set_parent(()), Err(Error::Closed));
}
