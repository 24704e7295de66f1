//! Threads that share nothing but the core, for ThreadSanitizer.
//!
//! The checking backend takes a lock in each lease and call. That orders the threads, and can hide
//! a race that the core allows. Here a handle and a native context are plain memory instead.

use crate::{LANES, POLICIES, Random, STEPS, THREADS_IN_A_LANE};
use leasehold_model::{
    Backend, Context, Error, Identity, Lease, Native, Object, Ownership, Stream, StreamId, Table,
};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::Arc;

/// Each call reads whether it has been released.
#[derive(Default)]
struct Device(Cell<bool>);

// SAFETY: only the release writes, and the core lets no other call run beside it (guarantee Ordered).
unsafe impl Sync for Device {}

impl Native for Device {
    type Error = Infallible;

    fn enter(&self) -> Result<(), Infallible> {
        assert!(!self.0.get(), "Ordered");
        Ok(())
    }

    fn release(&self) -> Result<(), Infallible> {
        assert!(!self.0.replace(true), "Owned");
        Ok(())
    }
}

/// One of a few lasting streams, or for zero the thread's own.
struct Queue(usize);

impl Stream for Queue {
    fn id(&self) -> StreamId {
        if self.0 == 0 { StreamId::PerThread } else { StreamId::Pinned(self.0) }
    }
}

/// A handle counts its leases.
struct Counter;

impl Backend for Counter {
    const NAME: &'static str = "counter";
    type Native = Device;
    type Key = bool;
    type Handle = Box<Cell<u64>>;
    type Stream = Queue;

    fn create(device: &Device, _: &bool) -> Result<Self::Handle, Infallible> {
        device.enter().map(|()| Box::default())
    }

    fn destroy(device: &Device, _: Self::Handle) -> Result<(), Infallible> {
        std::thread::yield_now();
        device.enter()
    }
}

fn count(handle: &Cell<u64>) {
    let before = handle.get();
    if before.is_multiple_of(8) {
        std::thread::yield_now();
    }
    assert_eq!(handle.replace(before + 1), before, "Exclusive");
}

fn lease(context: &Context<Device>, random: &mut Random) -> Option<Lease<Counter>> {
    match context.lease::<Counter>(&(random.below(8) == 0), &Queue(random.below(3))) {
        Ok(lease) => lease.call(|handle| count(handle)).map(|()| lease).ok(),
        Err(Error::Closed) => None,
        Err(error) => panic!("unexpected: {error}"),
    }
}

/// A user's thread-local, which keeps a lease and asks for another as its thread exits.
struct Farewell(Context<Device>, Random, Option<Lease<Counter>>);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.2 = None;
        lease(&self.0, &mut self.1);
    }
}

thread_local!(static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) });

fn live(contexts: &[Context<Device>], object: Object<Device>, mut random: Random) {
    if random.below(2) == 0 {
        // Used before the core's own key, and so destroyed after it.
        FAREWELL.set(None);
    }
    for _ in 0..STEPS {
        let context = &contexts[random.below(contexts.len())];
        match random.below(1_000) {
            0 => context.close().unwrap(),
            1..10 => drop(context.trim()),
            10..100 => count(object.lease::<Counter>(&false, &Queue(1)).unwrap().handle()),
            _ => drop(lease(context, &mut random)),
        }
    }
    let context = random.pick(contexts);
    let kept = lease(&context, &mut random);
    FAREWELL.set(Some(Farewell(context, random, kept)));
}

/// Returns the number of handles.
pub fn run(mut random: Random) -> [u64; 1] {
    let table = Table::new();
    let contexts = Arc::new([0, 1, 2].map(|address| {
        let identity = Identity { address, life: 1 };
        let context = table.open(identity, Device::default(), Ownership::Owned, ()).unwrap();
        context.configure::<Counter>(random.pick(&POLICIES)).unwrap();
        context
    }));
    // Whichever lane ends last closes it.
    let object = Object::new(Device::default(), Ownership::Owned, ());
    let lanes = [(); LANES].map(move |()| {
        let seeds = [(); THREADS_IN_A_LANE].map(|()| random.next());
        (object.clone(), seeds)
    });
    let lanes = lanes.map(|(object, seeds)| {
        let contexts = Arc::clone(&contexts);
        std::thread::spawn(move || {
            for seed in seeds {
                let (contexts, object) = (Arc::clone(&contexts), object.clone());
                std::thread::spawn(move || live(&*contexts, object, Random(seed))).join().unwrap();
            }
        })
    });
    lanes.into_iter().for_each(|lane| lane.join().unwrap());
    table.shutdown().unwrap();

    let handles = contexts.iter().map(|context| {
        let stats = context.stats();
        assert_eq!((stats.destroyed, stats.last_error), (stats.created, None), "Once");
        assert!(context.native().0.get(), "Owned");
        stats.created
    });
    [handles.sum()]
}
