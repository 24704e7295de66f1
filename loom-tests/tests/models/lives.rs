//! Contexts that are abandoned or reset, and their next life at the same address (Identity).

use leasehold_loom_tests::{Blas, Checker, Gpu, Key, Model, Outcome, Queue, afterwards, spawn};
use leasehold_model::control::note;
use leasehold_model::{Context, Error, Identity, Ownership, Policy};

/// Checks at the end that the context saw no callback and no release.
fn expect_abandoned(gpu: &Gpu, handles: u64) {
    let checker = gpu.checker.clone();
    afterwards(move || {
        let tally = checker.tally();
        let seen = (tally.abandoned, tally.callbacks, tally.released);
        assert!(seen == (handles, 0, 0), "broke Once: a dead context's handle was not abandoned");
    });
}

#[test]
fn abandon_against_a_release() {
    Model::exhaustive().reaches("holder", "is told to stop").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        expect_abandoned(&gpu, 1);
        gpu.spawn_holder("holder", 0);
        gpu.context.abandon();
    });
}

#[test]
fn abandon_against_a_life() {
    Model::exhaustive().reaches("worker", "destroy returns").reaches("worker", "is refused").check(
        || {
            let gpu = Gpu::open(Policy::per_thread());
            gpu.spawn("worker", |gpu| gpu.lease_unless_closed(0));
            gpu.context.abandon();
            // It waits for whoever ends the last handle.
            gpu.context.close().unwrap();
            gpu.checker.closed(Ownership::Borrowed);
        },
    );
}

#[test]
fn abandon_against_close() {
    Model::exhaustive().reaches("closer", "releases the context").check(|| {
        let gpu = Gpu::open(Policy::pooled());
        drop(gpu.lease(0).unwrap());
        gpu.spawn("closer", |gpu| {
            gpu.context.close().unwrap();
            let released = gpu.checker.tally().released == 1;
            gpu.checker.closed(if released { Ownership::Owned } else { Ownership::Borrowed });
        });
        gpu.context.abandon();
    });
}

/// Foreign code has reset the context, and the exiting thread and the closer both find out.
#[test]
fn exit_against_close_after_a_reset() {
    Model::exhaustive().check(|| {
        let gpu = Gpu::open(Policy::per_thread());
        expect_abandoned(&gpu, 1);
        let worker = gpu.warm_thread("worker", 0);
        gpu.checker.kill();
        worker.spawn(|| ());
        gpu.context.close().unwrap();
        gpu.checker.closed(Ownership::Borrowed);
    });
}

/// The second life, which threads find by its address as `cublas(&stream)` does.
#[derive(Clone)]
struct NextLife {
    old: Gpu,
    checker: Checker,
}

impl NextLife {
    fn after(old: &Gpu) -> Self {
        old.checker.kill();
        Self { old: old.clone(), checker: Gpu::checker() }
    }

    fn open(&self) -> Outcome<Context<Checker>> {
        let identity = Identity { address: Gpu::ADDRESS, life: 2 };
        let found = self.old.table.open(identity, self.checker.clone(), Ownership::Borrowed, ())?;
        assert!(found != self.old.context, "broke Identity: a new life got the old one's entry");
        Ok(found)
    }

    fn lease(&self) {
        let lease =
            || self.old.table.lease::<Blas>(Gpu::ADDRESS, &Key(0), &Queue(0), || self.open());
        drop(self.checker.lease(&Key(0), &Queue(0), lease).unwrap());
    }

    fn close(&self) {
        self.old.table.shutdown().unwrap();
        self.checker.closed(Ownership::Borrowed);
    }
}

/// One thread still has a cached slot of the dead life; the other opens the new one.
#[test]
fn stale_cache_against_a_new_life() {
    Model::bounded(4, 6).check(|| {
        let old = Gpu::open(Policy::pooled());
        expect_abandoned(&old, 1);
        let worker = old.warm_thread("worker", 0);
        let next = NextLife::after(&old);
        let captured = next.clone();
        let worker = worker.spawn(move || captured.lease());
        next.lease();
        worker.join();
        next.close();
    });
}

#[test]
fn new_life_against_an_exit_from_the_old() {
    Model::exhaustive().check(|| {
        let old = Gpu::open(Policy::per_thread());
        expect_abandoned(&old, 1);
        let worker = old.warm_thread("worker", 0);
        let next = NextLife::after(&old);
        let worker = worker.spawn(|| ());
        next.lease();
        assert_eq!(old.lease(0).unwrap_err(), Error::Closed);
        worker.join();
        next.close();
    });
}

/// An open finds the closing entry, or a fresh one once the close has done all its work.
#[test]
fn reopen_against_close() {
    Model::exhaustive().reaches("opener", "finds the old").reaches("opener", "opens anew").check(
        || {
            let gpu = Gpu::open(Policy::pooled());
            drop(gpu.lease(0).unwrap());
            let (old, checker) = (gpu.clone(), Gpu::checker());
            spawn("opener", move || {
                let identity = Identity { address: Gpu::ADDRESS, life: 1 };
                let found =
                    old.table.open(identity, checker.clone(), Ownership::Borrowed, ()).unwrap();
                if found == old.context {
                    return note("finds the old");
                }
                note("opens anew");
                old.closed();
                let fresh = Gpu { table: old.table, context: found, checker, pool: 0 };
                drop(fresh.lease(0).unwrap());
                fresh.context.close().unwrap();
            });
            gpu.close();
        },
    );
}

/// The opener asks whether the later life is alive, which it must not do once that is released.
#[test]
fn late_open_of_an_earlier_life_against_close() {
    Model::exhaustive().reaches("opener", "is refused").reaches("opener", "opens anew").check(
        || {
            let (gpu, owner) = Gpu::open_watched(Policy::pooled());
            let opener =
                gpu.spawn("opener", |gpu| match Gpu::open_in(&gpu.table, 0, Gpu::checker()) {
                    Ok(earlier) => {
                        note("opens anew");
                        gpu.closed();
                        earlier.context.close().unwrap();
                    }
                    Err(Error::Closed) => note("is refused"),
                    Err(error) => panic!("the open failed: {error}"),
                });
            gpu.close();
            opener.join();
            drop(owner);
        },
    );
}
