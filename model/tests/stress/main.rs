//! Real threads doing everything at once under the checking backend. The seed fixes what each
//! thread tries, not the schedule. Every round closes all that it opened, for LeakSanitizer.
//!
//! `LEASEHOLD_SEED` picks another seed, and `LEASEHOLD_DEEP=1` runs three times the rounds.

#![cfg(not(loom))]

mod bare;
mod overflow;

use leasehold_model::testing::{Call, Checked, CheckedLease, Checker, Failure, Fault};
use leasehold_model::{Backend, Context, Error, Identity, Ownership, Policy, Prepare, Table};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

const LANES: usize = 8;
const THREADS_IN_A_LANE: usize = 6;
const STEPS: usize = 60;
const POLICIES: [Policy; 5] = [
    Policy::pooled(),
    Policy::pooled().keep(1),
    Policy::pooled().cap(2),
    Policy::shared(),
    Policy::per_thread(),
];

/// Each handle is a heap cell that every user writes, so a sanitizer sees a stale or lost one.
struct Heap<const ID: usize>;

impl<const ID: usize> Backend for Heap<ID> {
    const NAME: &'static str = "heap";
    type Native = ();
    type Key = bool;
    type Handle = Box<Cell<u64>>;
    type Stream = Arc<u8>;

    fn create((): &(), _: &bool) -> Result<Self::Handle, Infallible> {
        std::thread::yield_now();
        Ok(Box::default())
    }

    fn prepare(
        (): &(),
        cell: &mut Self::Handle,
        _: &Arc<u8>,
        _: Prepare,
    ) -> Result<(), Infallible> {
        cell.set(0);
        Ok(())
    }

    fn destroy((): &(), _: Self::Handle) -> Result<(), Infallible> {
        std::thread::yield_now();
        Ok(())
    }

    fn abandon(_: Self::Handle) {}
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

#[derive(Default)]
struct Round {
    table: Table<Checker>,
    streams: [Arc<u8>; 3],
    opened: Mutex<Vec<Context<Checker>>>,
    /// Relaxed: read only after every thread has been joined.
    granted: AtomicU64,
}

/// Lets through the errors that this test's own races and faults explain.
fn tolerate<T>(result: Result<T, Error<Failure<Infallible>>>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(Error::Panicked { message }) if message == "injected panic" => None,
        Err(Error::Vendor(Failure::Injected) | Error::Closed | Error::WouldDeadlock) => None,
        Err(Error::Exhausted { .. } | Error::TimedOut { .. } | Error::BeyondCap { .. }) => None,
        Err(Error::PolicyFixed { .. }) => None,
        Err(error) => panic!("unexpected: {error}"),
    }
}

impl Round {
    /// The entry at one of two addresses. The thread that opens it picks its policies.
    fn context(&self, random: &mut Random, ownership: Ownership) -> Context<Checker> {
        let identity = Identity { address: random.below(2), life: 1 };
        let candidate = Checker::new(());
        let context = self.table.open(identity, candidate.clone(), ownership, Box::new(0)).unwrap();
        let policies = [random.pick(&POLICIES), random.pick(&POLICIES)];
        if std::ptr::eq(context.native().inner(), candidate.inner()) {
            tolerate(context.configure::<Checked<Heap<0>>>(policies[0]));
            tolerate(context.configure::<Checked<Heap<1>>>(policies[1]));
            self.opened.lock().unwrap().push(context.clone());
        }
        context
    }

    fn lease<const ID: usize>(&self, random: &mut Random) -> Option<CheckedLease<Heap<ID>>> {
        let context = self.context(random, Ownership::Borrowed);
        let (key, wait) = (random.below(8) == 0, random.below(4) > 0);
        let stream = self.streams.get(random.below(4)).cloned().unwrap_or_default();
        let ask = if wait { Context::lease::<Checked<Heap<ID>>> } else { Context::try_lease };
        let (mark, checker) = (random.next(), context.native());
        let lease = tolerate(checker.lease(&key, &stream, || ask(&context, &key, &stream)))?;
        self.granted.fetch_add(1, Relaxed);
        lease.handle().inner().set(mark);
        if mark % 3 == 0 {
            lease.mark_dirty();
            std::thread::yield_now();
        }
        tolerate(lease.enter());
        assert_eq!(lease.handle().inner().get(), mark, "Exclusive");
        Some(lease)
    }

    fn step(&self, random: &mut Random) {
        let context = self.context(random, Ownership::Borrowed);
        match random.below(200) {
            0 => drop(tolerate(context.close())),
            1 => drop(tolerate(context.close_timeout(Duration::from_micros(50)))),
            2 => context.abandon(),
            3..8 => drop(context.trim()),
            8..12 => {
                let stream = &self.streams[0];
                tolerate(context.warm_up::<Checked<Heap<0>>>(&false, stream, 1 + random.below(2)));
            }
            12..16 => {
                let token = tolerate(context.on_close(context.native().callback()));
                token.filter(|_| random.below(2) == 0).map(|token| token.remove());
            }
            16..24 => {
                let call = random.pick(&[Call::Create, Call::Prepare, Call::Destroy]);
                context.native().inject(call, random.pick(&[Fault::Error, Fault::Panic]));
            }
            24..60 => drop((self.lease::<0>(random), self.lease::<1>(random))),
            _ => drop(self.lease::<0>(random)),
        }
    }
}

/// A user's thread-local, which keeps a lease and asks for another as its thread exits.
struct Farewell(Arc<Round>, Random, Option<CheckedLease<Heap<1>>>);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.2 = None;
        self.0.lease::<0>(&mut self.1);
    }
}

thread_local!(static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) });

fn live(round: Arc<Round>, mut random: Random) {
    if random.below(2) == 0 {
        // Used before the core's own key, and so destroyed after it.
        FAREWELL.set(None);
    }
    (0..STEPS).for_each(|_| round.step(&mut random));
    let kept = round.lease::<1>(&mut random);
    FAREWELL.set(Some(Farewell(round, random, kept)));
}

/// Returns the leases granted, and the handles destroyed and abandoned.
fn run(mut random: Random) -> [u64; 3] {
    let round = Arc::new(Round::default());
    let owned = round.context(&mut random, Ownership::Owned);
    let lanes = [(); LANES].map(|()| {
        let (round, seeds) = (Arc::clone(&round), [(); THREADS_IN_A_LANE].map(|()| random.next()));
        std::thread::spawn(move || {
            for seed in seeds {
                let round = Arc::clone(&round);
                std::thread::spawn(move || live(round, Random(seed))).join().unwrap();
            }
        })
    });
    lanes.into_iter().for_each(|lane| lane.join().unwrap());
    tolerate(round.table.shutdown());

    let mut totals = [round.granted.load(Relaxed), 0, 0];
    for context in round.opened.lock().unwrap().drain(..) {
        let (stats, tally) = (context.stats(), context.native().tally());
        // Whether an abandon reached the owned context before its release is up to the schedule.
        let released = context == owned && tally.released > 0;
        context.native().closed(if released { Ownership::Owned } else { Ownership::Borrowed });
        assert_eq!((stats.idle, stats.leased), (0, 0));
        assert_eq!(stats.created, stats.destroyed + stats.abandoned, "Once");
        assert_eq!((stats.destroyed, stats.abandoned), (tally.destroyed, tally.abandoned));
        totals[1] += stats.destroyed;
        totals[2] += stats.abandoned;
    }
    totals
}

/// Runs the rounds, and returns the sums of their counts.
fn storm<const N: usize>(rounds: u64, run: fn(Random) -> [u64; N]) -> [u64; N] {
    let rounds = if leasehold_switches::deep() { 3 * rounds } else { rounds };
    let seed = leasehold_switches::seed();
    let mut seeds = Random(seed);
    let mut totals = [0; N];
    for round in 0..rounds {
        let (random, (sender, result)) = (Random(seeds.next()), mpsc::channel());
        let runner = std::thread::spawn(move || sender.send(run(random)).unwrap());
        let counts = result.recv_timeout(Duration::from_secs(120)).unwrap_or_else(|why| {
            panic!("round {round} of LEASEHOLD_SEED={seed} failed or hung: {why}")
        });
        runner.join().unwrap();
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    assert!(totals.iter().all(|&total| total > rounds), "the storm did too little: {totals:?}");
    totals
}

#[test]
fn every_guarantee_holds_under_a_storm_of_leases_exits_closes_and_faults() {
    let [granted, destroyed, abandoned] = storm(40, run);
    println!("{granted} leases, {destroyed} destroyed, {abandoned} abandoned");
}

#[test]
fn the_core_alone_orders_the_uses_of_a_handle_and_the_release_of_its_context() {
    let [handles] = storm(10, bare::run);
    println!("{handles} handles");
}
