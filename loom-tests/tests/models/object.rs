//! Objects, which close at their last drop (Owned).

use leasehold_loom_tests::{Blas, Checker, Gpu, Key, Model, Queue, afterwards, spawn};
use leasehold_model::control::Thread;
use leasehold_model::testing::Call;
use leasehold_model::{Object, Ownership};

/// An object with a callback, which by the end must be closed.
fn object<P>(ownership: Ownership, parents: P) -> Object<Checker, P> {
    let checker = Gpu::checker();
    let object = Object::new(checker.clone(), ownership, parents);
    object.on_close(checker.callback()).unwrap();
    afterwards(move || {
        let tally = checker.tally();
        assert!(tally.callbacks == 1, "broke Owned: the last drop did not close the object");
        let due = u64::from(ownership == Ownership::Owned);
        assert!(tally.released == due, "broke Owned: the release does not match");
    });
    object
}

/// Either of two threads may be the one that releases.
fn either_releases() -> Model {
    let model = Model::exhaustive().reaches("main", "releases the context");
    model.reaches("worker", "releases the context")
}

#[test]
fn three_last_drops() {
    either_releases().check(|| {
        let object = object(Ownership::Owned, ());
        drop(object.lease::<Blas>(&Key(0), &Queue(0)).unwrap());
        for name in ["worker", "other"] {
            let clone = object.clone();
            spawn(name, move || drop(clone));
        }
    });
}

#[test]
fn last_drops_of_a_borrowed_object() {
    Model::exhaustive().check(|| {
        let object = object(Ownership::Borrowed, ());
        let clone = object.clone();
        spawn("worker", move || drop(clone));
    });
}

/// The lease outlives the clone that it came from, and may be what closes the object.
#[test]
fn last_drop_against_a_lease() {
    either_releases().check(|| {
        let object = object(Ownership::Owned, ());
        let clone = object.clone();
        spawn("worker", move || {
            let lease = clone.lease::<Blas>(&Key(0), &Queue(0)).unwrap();
            drop(clone);
            lease.enter().unwrap();
            let tally = lease.native().tally();
            assert!(tally.destroyed + tally.released == 0, "broke Unused: closed during a lease");
        });
    });
}

#[test]
fn two_leases_and_their_last_drops() {
    either_releases().check(|| {
        let lease = |object: Object<Checker>| {
            object.lease::<Blas>(&Key(0), &Queue(0)).unwrap().enter().unwrap();
        };
        let object = object(Ownership::Owned, ());
        let clone = object.clone();
        spawn("worker", move || lease(clone));
        lease(object);
    });
}

/// The exiting thread has a cached slot, and keeps its clone in a thread-local that dies after the core's.
#[test]
fn last_drop_against_a_thread_exit() {
    either_releases().check(|| {
        let object = object(Ownership::Owned, ());
        let (worker, clone) = (Thread::new("worker"), object.clone());
        worker.earlier(|| {
            leasehold_model::control::at_exit(move || drop(clone));
            drop(object.lease::<Blas>(&Key(0), &Queue(0)).unwrap());
        });
        worker.spawn(|| ());
    });
}

#[test]
fn child_is_released_before_its_parent() {
    either_releases().check(|| {
        let parent = object(Ownership::Owned, ());
        let child = object(Ownership::Owned, parent.clone());
        drop(child.lease::<Blas>(&Key(0), &Queue(0)).unwrap());
        let of_parent = parent.native().clone();
        child.native().on_call(move |call| {
            let early = call == Call::Release && of_parent.tally().callbacks > 0;
            assert!(!early, "broke Owned: a parent closed before its child");
        });
        let clone = child.clone();
        spawn("worker", move || drop(clone));
        spawn("other", move || drop(child));
    });
}
