//! Every two operations against each other, and each against itself. All are exhaustive.

use leasehold_loom_tests::{Gpu, Model, use_and_release};
use leasehold_model::control::{Thread, note};
use leasehold_model::testing::{Call, Failure, Fault};
use leasehold_model::{Error, Policy};
use std::cell::Cell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
enum Act {
    /// Leases a cached slot.
    Lease,
    /// Leases on a stream that has no handle.
    Create,
    /// The same, and the create fails.
    FailingCreate,
    /// Leases with nothing cached, where a sleeping thread has left a handle idle.
    Steal,
    /// Drops a lease.
    Release,
    /// Leases from a pool with a cap of one.
    Wait,
    Trim,
    Close,
}

struct Scene {
    gpu: Gpu,
    acts: [Act; 2],
    failed_leases: Cell<usize>,
}

impl Scene {
    fn count(&self, act: Act) -> usize {
        self.acts.iter().filter(|&&other| other == act).count()
    }

    fn has(&self, act: Act) -> bool {
        self.acts.contains(&act)
    }

    fn lease(&self, stream: usize) {
        match self.gpu.lease(stream) {
            Ok(_) => note("was served"),
            Err(Error::Closed) if self.has(Act::Close) => {}
            Err(Error::Vendor(Failure::Injected)) => {
                self.failed_leases.set(self.failed_leases.get() + 1);
                assert!(self.failed_leases.get() <= self.count(Act::FailingCreate));
            }
            Err(error) => panic!("the lease failed: {error}"),
        }
    }

    /// Plays what came before `act`, and returns the act itself.
    fn rehearse(self: &Rc<Self>, act: Act, own_stream: usize) -> Box<dyn FnOnce()> {
        let scene = Rc::clone(self);
        match act {
            Act::Lease => {
                drop(self.gpu.lease(0).unwrap());
                Box::new(move || scene.lease(0))
            }
            Act::Create | Act::FailingCreate => Box::new(move || scene.lease(own_stream)),
            Act::Steal | Act::Wait => Box::new(move || scene.lease(0)),
            Act::Release => {
                // Two leases on one stream would take turns.
                let stream = if self.count(Act::Release) == 2 { own_stream } else { 0 };
                let lease = self.gpu.lease(stream).unwrap();
                Box::new(move || use_and_release(lease))
            }
            Act::Trim => Box::new(move || {
                note("trim()");
                scene.gpu.context.trim();
            }),
            Act::Close => Box::new(move || scene.gpu.close()),
        }
    }

    /// Checks the core's own counts against the checker's, once the threads have ended.
    fn check_rest(&self) {
        let (stats, tally) = (self.gpu.context.stats(), self.gpu.checker.tally());
        assert_eq!((stats.created, stats.destroyed), (tally.created, tally.destroyed));
        assert_eq!((stats.leased, stats.idle as u64), (0, tally.created - tally.destroyed));
        if !self.has(Act::Trim) {
            let keep = self.count(Act::Create) + self.count(Act::FailingCreate);
            self.gpu.checker.bounded(if keep == 0 { 0 } else { keep + 1 });
        }
    }
}

/// `acts` is in the order of [`Act`], so a slot is cached before a lease is left out.
fn race(acts: [Act; 2]) {
    Model::exhaustive().check(move || {
        let capped = acts.contains(&Act::Wait);
        let gpu = Gpu::open(if capped { Policy::shared() } else { Policy::pooled() });
        let scene = Rc::new(Scene { gpu: gpu.clone(), acts, failed_leases: Cell::new(0) });
        if [Act::Steal, Act::Trim, Act::Close].iter().any(|&act| scene.has(act)) {
            drop(gpu.warm_thread("sleeper", 0));
        }
        let mut threads = Vec::new();
        // A trim or a close fills no cap, so a third thread does.
        if acts[0] == Act::Wait {
            threads.push(gpu.spawn_holder("holder", 0));
        }
        let other = Thread::new("other");
        let first = other.earlier(|| scene.rehearse(acts[0], 1));
        let second = scene.rehearse(acts[1], 2);
        for _ in 0..scene.count(Act::FailingCreate) {
            gpu.checker.inject(Call::Create, Fault::Error);
        }
        threads.push(other.spawn(first));

        if scene.has(Act::Close) {
            drop(threads);
            return second();
        }
        second();
        threads.into_iter().for_each(|thread| thread.join());
        scene.check_rest();
        gpu.close();
    });
}

/// Makes the test `first::against_second` for each pair.
macro_rules! pairs {
    () => {};
    ($module:ident $test:ident $act:ident, $($modules:ident $tests:ident $acts:ident,)*) => {
        mod $module {
            use super::{Act, race};

            #[test]
            fn $test() {
                race([Act::$act, Act::$act]);
            }

            $(#[test]
            fn $tests() {
                race([Act::$act, Act::$acts]);
            })*
        }
        pairs!($($modules $tests $acts,)*);
    };
}

pairs! {
    lease against_lease Lease,
    create against_create Create,
    failing_create against_failing_create FailingCreate,
    steal against_steal Steal,
    release against_release Release,
    waiter against_waiter Wait,
    trim against_trim Trim,
    close against_close Close,
}
