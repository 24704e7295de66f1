//! The lifecycles on the core, under its checking backend.

#![cfg(not(loom))]

#[path = "../../model/tests/common/queue.rs"]
mod queue;

use leasehold_model::testing::{Checked, CheckedLease, Checker, Failure};
use leasehold_model::{
    Backend, CloseToken, Config, Context, Error, Identity, Native, Ownership, Policy, Request,
    Sharing, Table,
};
use leasehold_proptests::{
    Answer, Call, DEVICES, Declared, Fault, Library, Memory, Order, Platform, Rule, Settings, View,
    check, policy, seeds,
};
use queue::Queue;
use std::any::Any;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

#[test]
fn lifecycles_on_the_core_match_the_reference_model() {
    for seed in seeds() {
        check::<Core>(seed, "regressions/core.txt");
    }
}

const NAMES: [&str; 3] = ["blas", "twin", "probe"];
/// The bytes of a large handle, which are more than the default reserve.
const LARGE: usize = 1 << 30;
const OWNERSHIP: [Ownership; DEVICES] = [Ownership::Owned, Ownership::Borrowed];

/// What the libraries declare in the lifecycle that is running.
static DECLARED: Mutex<Option<[Declared; 2]>> = Mutex::new(None);

#[derive(Default)]
struct Vendor {
    lives: [u64; DEVICES],
    armed: [Fault; 2],
    calls: [u64; 2],
    /// The user's reference to the watched context.
    watched: Arc<()>,
}

struct Device {
    index: usize,
    ownership: Ownership,
    vendor: Arc<Mutex<Vendor>>,
    /// What the entry keeps until it has closed.
    parent: Weak<()>,
    watch: Option<Weak<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Injected,
    OutOfMemory,
    Dropped,
}

impl Device {
    /// An armed call fails by an error or by a panic, depending on how many came before.
    fn call(&self, call: Call) -> Result<(), Status> {
        let mut vendor = self.vendor.lock().unwrap();
        vendor.calls[call as usize] += 1;
        let Fault { times, out_of_memory } = vendor.armed[call as usize];
        vendor.armed[call as usize].times = times.saturating_sub(1);
        let panics = vendor.calls[call as usize].is_multiple_of(2);
        drop(vendor);
        match (times > 0, panics) {
            (false, _) => Ok(()),
            _ if out_of_memory => Err(Status::OutOfMemory),
            (true, false) => Err(Status::Injected),
            (true, true) => std::panic::resume_unwind(Box::new("armed")),
        }
    }
}

impl Native for Device {
    type Error = Status;

    /// `is_alive` goes on saying `true` after a drop, so only the watch can tell the core.
    fn enter(&self) -> Result<(), Status> {
        let dropped = self.watch.as_ref().is_some_and(|it| it.strong_count() == 0);
        if dropped { Err(Status::Dropped) } else { Ok(()) }
    }

    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.watch.clone().map(|it| it as _)
    }

    /// The next context gets the same address.
    fn release(&self) -> Result<(), Status> {
        self.vendor.lock().unwrap().lives[self.index] += 1;
        Ok(())
    }
}

struct Plain<const ID: usize>;

impl<const ID: usize> Backend for Plain<ID> {
    const NAME: &'static str = NAMES[ID];
    type Native = Device;
    type Key = u8;
    type Handle = ();
    type Stream = Queue;

    fn create(device: &Device, _: &u8) -> Result<(), Status> {
        device.call(Call::Create)
    }

    fn sharing(_: &u8) -> Sharing {
        let Declared { streams, memory } = DECLARED.lock().unwrap().unwrap()[ID];
        let sharing = Sharing::new().streams(streams);
        match memory {
            Memory::None => sharing.device_memory(0),
            Memory::Slight => sharing,
            Memory::Large => sharing.device_memory(LARGE),
        }
    }

    fn has_room(_: &Device, _: usize, bytes: usize) -> bool {
        bytes <= Memory::LARGE_THAT_FIT * LARGE
    }

    fn explain_out_of_memory(_: &Device, status: &mut Status, _: &dyn Fn() -> usize) -> bool {
        *status == Status::OutOfMemory
    }

    fn destroy(device: &Device, (): ()) -> Result<(), Status> {
        device.call(Call::Destroy)
    }
}

type Entry = Context<Checker<Device>>;
type Outcome<T> = Result<T, Error<Failure<Status>>>;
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
    key: u8,
    stream: &Queue,
) -> Result<Box<dyn AnyLease>, Answer> {
    let lease = lease.map_err(refusal)?;
    let lease = lease.native().clone().lease(&key, stream, || Ok(lease)).unwrap();
    Ok(Box::new((lease, stream.clone())))
}

fn lease<const ID: usize>(
    entry: &Entry,
    order: Order,
    stream: &Queue,
) -> Result<Box<dyn AnyLease>, Answer> {
    let lease = match order.timeout {
        None => entry.lease(&order.key, stream),
        Some(Duration::ZERO) => entry.try_lease(&order.key, stream),
        Some(timeout) => Request::new(&order.key, stream).timeout(timeout).lease(entry),
    };
    checked::<ID>(lease, order.key, stream)
}

fn config<const ID: usize>(settings: Settings) -> Config<Lib<ID>> {
    let mut config = Config::new().policy(policy(settings.rule));
    if let Some(keys) = settings.max_keys {
        config = config.max_keys(keys);
    }
    if let Some(hook) = settings.hook {
        config = config.on_out_of_memory(move |entry| hook.run(|| entry.trim()));
    }
    if settings.short { config.reserve(usize::MAX) } else { config }
}

fn refusal(error: Error<Failure<Status>>) -> Answer {
    match error {
        Error::Closed => Answer::Closed,
        Error::WouldDeadlock => Answer::WouldDeadlock,
        Error::Exhausted { .. } => Answer::Exhausted,
        Error::PolicyFixed { .. } => Answer::PolicyFixed,
        Error::BeyondCap { .. } => Answer::BeyondCap,
        Error::TimedOut { leases } => Answer::timed_out(&leases, [NAMES[0], NAMES[1]]),
        Error::Vendor(Failure::Inner(Status::Injected | Status::OutOfMemory)) => Answer::Failed,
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

impl Core {
    fn lease_at<const ID: usize>(
        &self,
        device: usize,
        order: Order,
        stream: &Queue,
    ) -> Result<Box<dyn AnyLease>, Answer> {
        let (Order { key, timeout, .. }, open) = (order, || Ok(self.open(device)));
        let lease = match timeout {
            None => self.table.lease(device, &key, stream, open),
            Some(timeout) => {
                Request::new(&key, stream).timeout(timeout).lease_at(&self.table, device, open)
            }
        };
        checked::<ID>(lease, key, stream)
    }
}

impl Platform for Core {
    type Context = Entry;
    type Stream = Queue;
    type Lease = Box<dyn AnyLease>;

    const WATCHED: Option<usize> = Some(1);

    fn new(declared: [Declared; 2]) -> Self {
        *DECLARED.lock().unwrap() = Some(declared);
        Self::default()
    }

    fn drop_context(&self) {
        let mut vendor = self.vendor.lock().unwrap();
        vendor.lives[Self::WATCHED.unwrap()] += 1;
        vendor.watched = Arc::default();
    }

    fn reset(&self, device: usize) {
        self.vendor.lock().unwrap().lives[device] += 1;
        let checkers = self.checkers.lock().unwrap();
        checkers.iter().filter(|it| it.inner().index == device).for_each(Checker::kill);
    }

    fn arm(&self, call: Call, fault: Fault) {
        self.vendor.lock().unwrap().armed[call as usize] = fault;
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
            let watch = Arc::downgrade(&vendor.lock().unwrap().watched);
            let (parent, watch) =
                (Arc::downgrade(&kept), (Self::WATCHED == Some(index)).then_some(watch));
            let checker = Checker::new(Device { index, ownership, vendor, parent, watch });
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
        order: Order,
        stream: &Queue,
    ) -> Result<Self::Lease, Answer> {
        match order.library {
            Library::Blas => self.lease_at::<0>(device, order, stream),
            Library::Twin => self.lease_at::<1>(device, order, stream),
        }
    }

    fn lease(entry: &Entry, order: Order, stream: &Queue) -> Result<Self::Lease, Answer> {
        match order.library {
            Library::Blas => lease::<0>(entry, order, stream),
            Library::Twin => lease::<1>(entry, order, stream),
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

    fn configure_with(entry: &Entry, library: Library, settings: Settings) -> Answer {
        answer(match library {
            Library::Blas => entry.configure_with(config::<0>(settings)),
            Library::Twin => entry.configure_with(config::<1>(settings)),
        })
    }

    fn set_default(&self, library: Library, settings: Settings) {
        match library {
            Library::Blas => self.table.set_default(config::<0>(settings)).unwrap(),
            Library::Twin => self.table.set_default(config::<1>(settings)).unwrap(),
        }
    }

    fn warm_up(entry: &Entry, library: Library, key: u8, stream: &Queue, count: usize) -> Answer {
        answer(match library {
            Library::Blas => entry.warm_up::<Lib<0>>(&key, stream, count),
            Library::Twin => entry.warm_up::<Lib<1>>(&key, stream, count),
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

    fn trim(entry: &Entry, library: Option<Library>) -> usize {
        match library {
            None => entry.trim(),
            Some(Library::Blas) => entry.trim_of::<Lib<0>>(),
            Some(Library::Twin) => entry.trim_of::<Lib<1>>(),
        }
    }

    fn close(entry: &Entry, wait: bool) -> Answer {
        answer(if wait { entry.close() } else { entry.close_timeout(Duration::ZERO) })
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
