//! Objects that close at their last drop (Owned).

use crate::platform::Log;
use crate::rig::*;
use leasehold_model::Object;

type Kernel = Library<false>;

fn object(ownership: Ownership) -> (Object<Device, OnDrop>, Log) {
    let device = Device::default();
    let (log, parents_log) = (device.log.clone(), device.log.clone());
    (Object::new(device, ownership, OnDrop::new(move || parents_log.push(ParentDropped))), log)
}

#[test]
fn the_last_drop_on_any_thread_closes_in_order() {
    let (object, log) = object(Ownership::Owned);
    drop(object.lease::<Kernel>(&Key::of(0), &MAIN).unwrap());
    let callbacks_log = log.clone();
    object.on_close(move || callbacks_log.push(Callback(1))).unwrap();
    assert!(object.on_close(|| unreachable!("removed")).unwrap().remove());
    let clone = object.clone();
    drop(object);
    assert_eq!(log.take(), [Create(0), Rebind(0)]);
    std::thread::spawn(|| drop(clone)).join().unwrap();
    assert_eq!(log.take(), [Destroy(0), Callback(1), Release, ParentDropped]);
}

#[test]
fn an_objects_leases_never_queue() {
    let (object, _) = object(Ownership::Owned);
    let shared = object.clone();
    Rig::pooled().crowd(20, move |_, all| {
        let _lease = shared.lease::<Kernel>(&Key::of(0), &MAIN).unwrap();
        all.wait();
    });
    assert_eq!((object.stats().created, object.stats().waits), (20, 0));
}

#[test]
fn a_borrowed_object_is_never_released() {
    let (object, log) = object(Ownership::Borrowed);
    drop(object);
    assert_eq!(log.take(), [ParentDropped]);
}

#[test]
fn a_lease_keeps_its_object_and_may_be_its_last_user() {
    let (object, log) = object(Ownership::Owned);
    let lease = object.lease::<Kernel>(&Key::of(7), &MAIN).unwrap();
    drop(object);
    assert_eq!((lease.handle().size, lease.object().stats().leased), (7, 1));
    assert_eq!(log.take(), [Create(0), Rebind(0)]);
    drop(lease);
    assert_eq!(log.take(), [Destroy(0), Release, ParentDropped]);
}

#[test]
fn a_child_keeps_its_parent_and_is_released_first() {
    let (parent, log) = object(Ownership::Owned);
    let child = Object::new(Checker::new(()), Ownership::Owned, parent);
    let (checker, parents_log) = (child.native().clone(), log.clone());
    let note_childs_releases = move || parents_log.push(Callback(checker.tally().released as u32));
    child.parents().on_close(note_childs_releases).unwrap();
    assert_eq!(log.take(), []);
    drop(child);
    assert_eq!(log.take(), [Callback(1), Release, ParentDropped]);
}

#[test]
fn an_object_pools_and_trims_its_handles() {
    let (object, _) = object(Ownership::Owned);
    let lease = || object.lease::<Kernel>(&Key::of(0), &MAIN).unwrap();
    drop([lease(), lease(), lease()]);
    let _kept = lease();
    assert_eq!(object.trim(), 2);
    assert_eq!((object.stats().created, object.stats().destroyed), (3, 2));
}

#[test]
fn the_last_drop_closes_even_during_another_lease_and_swallows_a_panic() {
    let rig = Rig::pooled();
    let _lease = rig.lease(&MAIN).unwrap();
    let (object, log) = object(Ownership::Owned);
    object.on_close(|| unwind("in a callback")).unwrap();
    drop(object);
    assert_eq!(log.take(), [Release, ParentDropped]);
}

#[test]
fn a_dead_object_is_abandoned_not_released() {
    let checker = Checker::new(Device::default());
    let object = Object::new(checker.clone(), Ownership::Owned, ());
    drop(object.lease::<Blas>(&Key::of(0), &MAIN).unwrap());
    checker.kill();
    assert_eq!(object.lease::<Blas>(&Key::of(0), &MAIN).unwrap_err(), Error::Closed);
    assert_eq!(object.on_close(|| ()).unwrap_err(), Error::Closed);
    drop(object);
    checker.closed(Ownership::Borrowed);
    assert_eq!(checker.tally().abandoned, 1);
}

#[test]
fn a_backend_needs_only_create_and_destroy() {
    struct Plain;
    impl leasehold_model::Backend for Plain {
        const NAME: &'static str = "plain";
        type Native = ();
        type Key = ();
        type Handle = Arc<()>;
        type Stream = ();

        fn create((): &(), (): &()) -> Result<Arc<()>, std::convert::Infallible> {
            Ok(Arc::new(()))
        }

        fn destroy((): &(), _: Arc<()>) -> Result<(), std::convert::Infallible> {
            Ok(())
        }
    }
    let context = Table::new().open(FIRST_LIFE, (), Ownership::Owned, ()).unwrap();
    let watch = || Arc::downgrade(context.lease::<Plain>(&(), &()).unwrap().handle());
    let destroyed = watch();
    context.trim();
    let abandoned = watch();
    context.abandon();
    // By default, an abandoned handle's own destructor does not run either.
    assert_eq!((destroyed.strong_count(), abandoned.strong_count()), (0, 1));
}
