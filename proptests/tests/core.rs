//! The lifecycles on the core, under its checking backend.

#![cfg(not(loom))]

#[path = "../../model/tests/common/queue.rs"]
mod queue;

use leasehold_model::testing::{Checked, CheckedLease, Checker, Failure};
use leasehold_model::{
    Backend, CloseToken, Context, Error, Identity, Native, Ownership, Policy, Table,
};
use leasehold_proptests::{
    Answer, Call, DEVICES, Library, Platform, Rule, View, check, policy, seeds,
};
use queue::Queue;
use std::sync::{Arc, Mutex, Weak};

#[test]
fn lifecycles_on_the_core_match_the_reference_model() {
    for seed in seeds() {
        check::<Core>(seed, "regressions/core.txt");
    }
}

const NAMES: [&str; 3] = ["blas", "twin", "probe"];
const OWNERSHIP: [Ownership; DEVICES] = [Ownership::Owned, Ownership::Borrowed];

#[derive(Default)]
struct Vendor {
    lives: [u64; DEVICES],
    armed: [bool; 2],
    calls: [u64; 2],
}

struct Device {
    index: usize,
    ownership: Ownership,
    vendor: Arc<Mutex<Vendor>>,
    /// What the entry keeps until it has closed.
    parent: Weak<()>,
}

impl Device {
    /// An armed call fails by an error or by a panic, depending on how many came before.
    fn call(&self, call: Call) -> Result<(), ()> {
        let mut vendor = self.vendor.lock().unwrap();
        vendor.calls[call as usize] += 1;
        let fails = std::mem::take(&mut vendor.armed[call as usize]);
        let panics = vendor.calls[call as usize].is_multiple_of(2);
        drop(vendor);
        match (fails, panics) {
            (false, _) => Ok(()),
            (true, false) => Err(()),
            (true, true) => std::panic::resume_unwind(Box::new("armed")),
        }
    }
}

impl Native for Device {
    type Error = ();

    /// The next context gets the same address.
    fn release(&self) -> Result<(), ()> {
        self.vendor.lock().unwrap().lives[self.index] += 1;
        Ok(())
    }
}

struct Plain<const ID: usize>;

impl<const ID: usize> Backend for Plain<ID> {
    const NAME: &'static str = NAMES[ID];
    type Native = Device;
    type Key = ();
    type Handle = ();
    type Stream = Queue;

    fn create(device: &Device, (): &()) -> Result<(), ()> {
        device.call(Call::Create)
    }

    fn destroy(device: &Device, (): ()) -> Result<(), ()> {
        device.call(Call::Destroy)
    }
}

type Entry = Context<Checker<Device>>;
type Outcome<T> = Result<T, Error<Failure<()>>>;
type Lib<const ID: usize> = Checked<Plain<ID>>;

/// A lease of either library.
trait AnyLease {
    fn inspect(&self, change_settings: bool) -> u64;
    fn call(&self) -> Outcome<()>;
}

impl<const ID: usize> AnyLease for (CheckedLease<Plain<ID>>, Queue) {
    fn inspect(&self, change_settings: bool) -> u64 {
        if change_settings {
            self.0.mark_dirty();
        }
        self.0.handle().serial()
    }

    fn call(&self) -> Outcome<()> {
        self.0.enter()
    }
}

/// Has the lease's own context check it.
fn checked<const ID: usize>(
    lease: Outcome<leasehold_model::Lease<Lib<ID>>>,
    stream: &Queue,
) -> Result<Box<dyn AnyLease>, Answer> {
    let lease = lease.map_err(refusal)?;
    let lease = lease.native().clone().lease(&(), stream, || Ok(lease)).unwrap();
    Ok(Box::new((lease, stream.clone())))
}

fn refusal(error: Error<Failure<()>>) -> Answer {
    match error {
        Error::Closed => Answer::Closed,
        Error::WouldDeadlock => Answer::WouldDeadlock,
        Error::Exhausted { .. } => Answer::Exhausted,
        Error::PolicyFixed { .. } => Answer::PolicyFixed,
        Error::BeyondCap { .. } => Answer::BeyondCap,
        Error::TimedOut { leases } => Answer::timed_out(&leases, [NAMES[0], NAMES[1]]),
        Error::Vendor(Failure::Inner(())) => Answer::Failed,
        Error::Panicked { message } if message == "armed" => Answer::Failed,
        other => panic!("{other:?}"),
    }
}

fn answer(outcome: Outcome<()>) -> Answer {
    outcome.map_or_else(refusal, |()| Answer::Done)
}

#[derive(Default)]
struct Core {
    table: Table<Checker<Device>>,
    vendor: Arc<Mutex<Vendor>>,
    /// Every checker that an entry may have.
    checkers: Mutex<Vec<Checker<Device>>>,
}

impl Platform for Core {
    type Context = Entry;
    type Stream = Queue;
    type Lease = Box<dyn AnyLease>;

    fn new() -> Self {
        Self::default()
    }

    fn reset(&self, device: usize) {
        self.vendor.lock().unwrap().lives[device] += 1;
        let checkers = self.checkers.lock().unwrap();
        checkers.iter().filter(|it| it.inner().index == device).for_each(Checker::kill);
    }

    fn arm(&self, call: Call, fails: bool) {
        self.vendor.lock().unwrap().armed[call as usize] = fails;
    }

    fn calls(&self) -> [u64; 2] {
        self.vendor.lock().unwrap().calls
    }

    fn default_stream(&self, _: usize) -> Queue {
        Queue::Default
    }

    fn per_thread_stream(&self, _: usize) -> Queue {
        Queue::PerThread
    }

    fn new_stream(&self, _: usize) -> Queue {
        Queue::new()
    }

    fn open(&self, index: usize) -> Entry {
        let identity = Identity { address: index, life: self.vendor.lock().unwrap().lives[index] };
        let open = |ownership| {
            let (vendor, kept) = (Arc::clone(&self.vendor), Arc::new(()));
            let checker =
                Checker::new(Device { index, ownership, vendor, parent: Arc::downgrade(&kept) });
            self.checkers.lock().unwrap().push(checker.clone());
            self.table.open(identity, checker, ownership, kept)
        };
        match open(OWNERSHIP[index]) {
            Err(Error::AlreadyOpen) => open(Ownership::Borrowed),
            opened => opened,
        }
        .unwrap()
    }

    fn lease_by_address(
        &self,
        device: usize,
        library: Library,
        stream: &Queue,
    ) -> Result<Self::Lease, Answer> {
        let open = || Ok(self.open(device));
        match library {
            Library::Blas => checked::<0>(self.table.lease(device, &(), stream, open), stream),
            Library::Twin => checked::<1>(self.table.lease(device, &(), stream, open), stream),
        }
    }

    fn lease(
        entry: &Entry,
        library: Library,
        stream: &Queue,
        wait: bool,
    ) -> Result<Self::Lease, Answer> {
        match (library, wait) {
            (Library::Blas, true) => checked::<0>(entry.lease(&(), stream), stream),
            (Library::Twin, true) => checked::<1>(entry.lease(&(), stream), stream),
            (Library::Blas, false) => checked::<0>(entry.try_lease(&(), stream), stream),
            (Library::Twin, false) => checked::<1>(entry.try_lease(&(), stream), stream),
        }
    }

    fn inspect(lease: &Self::Lease, change_settings: bool) -> u64 {
        lease.inspect(change_settings)
    }

    fn call(lease: &Self::Lease) -> Answer {
        answer(lease.call())
    }

    fn configure(entry: &Entry, library: Library, rule: Rule) -> Answer {
        answer(match library {
            Library::Blas => entry.configure::<Lib<0>>(policy(rule)),
            Library::Twin => entry.configure::<Lib<1>>(policy(rule)),
        })
    }

    fn warm_up(entry: &Entry, library: Library, stream: &Queue, count: usize) -> Answer {
        answer(match library {
            Library::Blas => entry.warm_up::<Lib<0>>(&(), stream, count),
            Library::Twin => entry.warm_up::<Lib<1>>(&(), stream, count),
        })
    }

    fn on_close(
        entry: &Entry,
        callback: impl FnOnce() + Send + 'static,
    ) -> Result<CloseToken, Answer> {
        let check_order = entry.native().callback();
        let both = || {
            check_order();
            callback();
        };
        entry.on_close(both).map_err(refusal)
    }

    fn trim(entry: &Entry) -> usize {
        entry.trim()
    }

    fn close(entry: &Entry, wait: bool) -> Answer {
        answer(if wait { entry.close() } else { entry.close_timeout(std::time::Duration::ZERO) })
    }

    fn abandon(entry: &Entry) {
        entry.abandon();
    }

    fn view(entry: &Entry) -> View {
        View::new(entry.configure::<Lib<2>>(Policy::pooled()).is_ok(), &entry.stats())
    }

    fn audit(&self, entry: &Entry, orderly: bool) {
        let (checker, stats) = (entry.native(), entry.stats());
        let (device, tally) = (checker.inner(), checker.tally());
        checker.closed(if orderly { device.ownership } else { Ownership::Borrowed });
        assert_eq!([tally.destroyed, tally.abandoned], [stats.destroyed, stats.abandoned]);
        assert_eq!(device.parent.strong_count(), 0, "a closed entry still has its parent");
    }
}
