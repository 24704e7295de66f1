//! The lifecycles on the core, under its checking backend.

#![cfg(not(loom))]

mod leases;
#[path = "../../../model/tests/common/queue.rs"]
mod queue;

use leasehold_model::testing::{Checked, Checker, Failure};
use leasehold_model::{
    Backend, CloseToken, Config, Context, Error, Identity, Native, OwnPool, Ownership, Policy,
    Prepare, Request, Sharing, Stream, StreamId, Table,
};
use leasehold_proptests::{
    Answer, Call, DEVICES, Declared, Fault, Keeping, Library, Marks, Memory, Platform, Rule,
    Settings, View, check, policy, seeds,
};
use leases::{AnyLease, keep};
use queue::Queue;
use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

#[test]
fn lifecycles_on_the_core_match_the_reference_model() {
    for seed in seeds() {
        check::<Core>(seed, "regressions/core.txt");
    }
}

const NAMES: [&str; 3] = ["blas", "twin", "probe"];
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

#[derive(Default)]
struct Handle {
    marks: Cell<Marks>,
    stream: Cell<Option<StreamId>>,
}

impl<const ID: usize> Backend for Plain<ID> {
    const NAME: &'static str = NAMES[ID];
    type Native = Device;
    type Key = u8;
    type Handle = Handle;
    type Stream = Queue;

    fn create(device: &Device, _: &u8) -> Result<Handle, Status> {
        device.call(Call::Create).map(|()| Handle::default())
    }

    fn prepare(
        _: &Device,
        handle: &mut Handle,
        stream: &Queue,
        needs: Prepare,
    ) -> Result<(), Status> {
        if needs.reset {
            handle.marks.take();
        }
        if needs.rebind {
            handle.stream.set(Some(stream.id()));
        }
        Ok(())
    }

    fn sharing(_: &u8) -> Sharing {
        let Declared { streams, memory, bytes } = DECLARED.lock().unwrap().unwrap()[ID];
        let sharing = Sharing::new().streams(streams);
        if memory == Memory::Slight { sharing } else { sharing.device_memory(bytes) }
    }

    fn has_room(_: &Device, _: usize, bytes: usize) -> bool {
        bytes <= Memory::LARGE_THAT_FIT * Memory::LARGE
    }

    fn explain_out_of_memory(_: &Device, status: &mut Status, _: &dyn Fn() -> usize) -> bool {
        *status == Status::OutOfMemory
    }

    fn destroy(device: &Device, _: Handle) -> Result<(), Status> {
        device.call(Call::Destroy)
    }
}

type Entry = Context<Checker<Device>>;
type Outcome<T> = Result<T, Error<Failure<Status>>>;
type Lib<const ID: usize> = Checked<Plain<ID>>;

type Pool = Arc<OwnPool<Checker<Device>>>;
type Order = leasehold_proptests::Order<Pool>;

/// `None` if a plain call on the context or the table says as much.
fn request<'a, const ID: usize>(
    order: &'a Order,
    stream: &'a Queue,
) -> Option<Request<'a, Lib<ID>>> {
    let (pool, is_owned) =
        (order.pool.as_ref().map_or(0, |it| it.number()), order.keeping == Keeping::Owned);
    let request = Request::new(&order.key, stream).pool(pool);
    let request = order.timeout.into_iter().fold(request, Request::timeout);
    (pool > 0 || is_owned || order.timeout.is_some())
        .then(|| if is_owned { request.owned() } else { request })
}

fn lease<const ID: usize>(
    entry: &Entry,
    order: &Order,
    stream: &Queue,
) -> Result<Box<dyn AnyLease>, Answer> {
    let is_try = order.timeout == Some(Duration::ZERO)
        && order.pool.is_none()
        && order.keeping != Keeping::Owned;
    let lease = match request::<ID>(order, stream) {
        None => entry.lease(&order.key, stream),
        Some(_) if is_try => entry.try_lease(&order.key, stream),
        Some(request) => request.lease(entry),
    };
    lease.map(|lease| keep(lease, order, stream)).map_err(refusal)
}

fn config<const ID: usize>(settings: Settings) -> Config<Lib<ID>> {
    let mut config = Config::<Lib<ID>>::new();
    if let Some(rule) = settings.rule {
        config = config.policy(policy(rule));
    }
    if let Some(keys) = settings.max_keys {
        config = config.max_keys(keys);
    }
    if let Some(hook) = settings.hook {
        config = config.on_out_of_memory(move |entry| hook.run(|| entry.trim()));
    }
    if let Some(bytes) = settings.reserve() {
        config = config.reserve(bytes);
    }
    for (at, name) in ["setup", "mode"].into_iter().enumerate() {
        let Some(mark) = settings.setups[at] else { continue };
        // It adds, so that a setup which runs twice shows, as does one that should have been replaced.
        config = config.setting(name, move |handle| {
            let mut marks = handle.inner().marks.get();
            marks[at] += mark;
            handle.inner().marks.set(marks);
            Ok(())
        });
    }
    config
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
        order: &Order,
        stream: &Queue,
    ) -> Result<Box<dyn AnyLease>, Answer> {
        let open = || Ok(self.open(device));
        let lease = match request::<ID>(order, stream) {
            None => self.table.lease(device, &order.key, stream, open),
            Some(request) => request.lease_at(&self.table, device, open),
        };
        lease.map(|lease| keep(lease, order, stream)).map_err(refusal)
    }
}

impl Platform for Core {
    type Context = Entry;
    type Stream = Queue;
    type Lease = Box<dyn AnyLease>;
    type Pool = Pool;

    const WATCHED: Option<usize> = Some(1);
    const SERVES_C: bool = true;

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
            Library::Blas => self.lease_at::<0>(device, &order, stream),
            Library::Twin => self.lease_at::<1>(device, &order, stream),
        }
    }

    fn lease(entry: &Entry, order: Order, stream: &Queue) -> Result<Self::Lease, Answer> {
        match order.library {
            Library::Blas => lease::<0>(entry, &order, stream),
            Library::Twin => lease::<1>(entry, &order, stream),
        }
    }

    fn inspect(lease: &Self::Lease, change_settings: bool) -> (u64, Marks) {
        lease.inspect(change_settings)
    }

    fn redeem(label: u64) -> bool {
        leases::redeem(label)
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

    fn set_default(&self, library: Library, pool: Option<&Pool>, settings: Settings) -> Answer {
        let pool = pool.map_or(0, |it| it.number());
        answer(match library {
            Library::Blas => self.table.set_default(config::<0>(settings).for_pool(pool)),
            Library::Twin => self.table.set_default(config::<1>(settings).for_pool(pool)),
        })
    }

    fn warm_up(entry: &Entry, order: Order, stream: &Queue, count: usize) -> Answer {
        fn of<const ID: usize>(
            entry: &Entry,
            order: &Order,
            stream: &Queue,
            count: usize,
        ) -> Outcome<()> {
            match request::<ID>(order, stream) {
                None => entry.warm_up::<Lib<ID>>(&order.key, stream, count),
                Some(request) => request.warm_up(entry, count),
            }
        }
        answer([of::<0>, of::<1>][order.library as usize](entry, &order, stream, count))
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

    fn trim_to(entry: &Entry, library: Library, floor: usize) -> usize {
        match library {
            Library::Blas if floor == 0 => entry.trim_of::<Lib<0>>(),
            Library::Blas => entry.trim_to::<Lib<0>>(floor),
            Library::Twin => entry.trim_to::<Lib<1>>(floor),
        }
    }

    fn close(entry: &Entry, wait: bool) -> Answer {
        answer(if wait { entry.close() } else { entry.close_timeout(Duration::ZERO) })
    }

    fn abandon(entry: &Entry) {
        entry.abandon();
    }

    fn make_pool(&self, library: Library, settings: Settings) -> Pool {
        let pool = match library {
            Library::Blas => self.table.own_pool(config::<0>(settings)),
            Library::Twin => self.table.own_pool(config::<1>(settings)),
        };
        Arc::new(pool.unwrap())
    }

    fn trim_pool(pool: &Pool, floor: usize) -> usize {
        pool.trim_to(floor)
    }

    fn drop_pool(pool: Pool) -> Answer {
        Answer::Removed(Arc::into_inner(pool).unwrap().close())
    }

    fn view_pool(pool: &Pool) -> View {
        View::new(true, &pool.stats())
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
