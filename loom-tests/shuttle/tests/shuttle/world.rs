//! One schedule: its table, contexts and threads, and the checks at its end.

use crate::census::Census;
use crate::dice::{below, crowd, me, one_in, pick};
use crate::own_pool::Pools;
use crate::owner::Owners;
use crate::platform::{Device, Parent, Watched};
use crate::record::{self, Fact, Recording};
use crate::rules::Rules;
use crate::runner::reach;
use crate::settings::Settings;
use crate::tickets::Tickets;
use crate::user::{self, Op};
use leasehold_model::testing::{Checker, Failure};
use leasehold_model::{Identity, Ownership, Policy, Sharing, Table, control};
use shuttle::sync::Barrier;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub type Context = leasehold_model::Context<Watched>;
pub type Error = leasehold_model::Error<Failure<&'static str>>;

/// A policy, in a form that the checks can read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PolicyKind {
    Pooled { keep: usize },
    Capped { cap: usize },
    PerThread,
}

impl PolicyKind {
    /// As good as the policy of a library that has been given none.
    pub const BUILT_IN: Self = Self::Pooled { keep: 16 };

    pub fn is_per_thread(self) -> bool {
        self == Self::PerThread
    }

    pub fn policy(self) -> Policy {
        match self {
            Self::Pooled { keep } => Policy::pooled().keep(keep),
            Self::Capped { cap: 1 } => Policy::shared(),
            Self::Capped { cap } => Policy::pooled().cap(cap),
            Self::PerThread => Policy::per_thread(),
        }
    }

    /// The most handles that one pool may have.
    pub fn cap(self) -> Option<usize> {
        match self {
            Self::Pooled { .. } => None,
            Self::Capped { cap } => Some(cap),
            Self::PerThread => Some(1),
        }
    }
}

/// What a library declares, in a form that the checks can read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Nothing,
    /// Its handles are large, and its create starves.
    LikeCublas,
    /// How many streams a handle bears.
    Streams(usize),
    NoMemory,
}

impl Declared {
    pub fn sharing(self) -> Sharing {
        match self {
            Self::Nothing => Sharing::new(),
            Self::LikeCublas => Sharing::new().device_memory(64 << 20).create_starves(true),
            Self::Streams(streams) => Sharing::new().streams(streams),
            Self::NoMemory => Sharing::new().device_memory(0),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// Timeouts and leases move it.
    Runs,
    /// The same, and a few leases last while other threads take many steps.
    LongLeases,
    /// No wait times out, so a lost wake-up is a deadlock.
    Stopped,
    /// Creates move it too.
    SlowCreates,
    /// Creates move it, until one of them stops it.
    StopsInCreate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Plenty,
    /// Every create would succeed, but eat into the reserve.
    NoRoom,
    /// Room comes and goes, creates fail for lack of it, and each library has a hook.
    Scarce,
}

/// What a schedule is drawn from.
#[derive(Clone, Copy)]
pub struct Scenario {
    /// The most contexts, libraries (up to two), keys and lasting streams.
    pub contexts: usize,
    pub libraries: usize,
    pub keys: usize,
    pub streams: usize,
    /// Each library gets one of these, and one of those.
    pub policies: &'static [PolicyKind],
    pub declarations: &'static [Declared],
    /// What threads do, by weight: on their own, during a lease, and inside a call from the core.
    pub ops: &'static [(usize, Op)],
    /// The most of those that a thread begins on its own.
    pub steps: usize,
    /// Whether a thread does other things during a lease.
    pub nests: bool,
    /// Whether each thread begins with a lease that it keeps until all the others have one.
    pub together: bool,
    pub clock: Clock,
    pub memory: Memory,
    pub max_keys: Option<usize>,
    /// Whether a context ends when its user drops it.
    pub watched: bool,
    /// Whether calls from the core fail, panic and re-enter.
    pub mischief: bool,
    /// Whether foreign code resets a context half-way, and a new one takes its address.
    pub reset: bool,
    /// Runs for each context once the threads are gone, before the last close.
    pub check: fn(&Context),
}

impl Scenario {
    pub fn has(&self, op: Op) -> bool {
        self.ops.iter().any(|it| it.1 == op)
    }
}

/// What the test knows of one context, apart from the core.
#[derive(Default)]
pub struct Books {
    /// A call that may close it has begun.
    pub doomed: Cell<bool>,
    /// Such a call has returned, so no later lease may succeed.
    pub refusing: Cell<bool>,
    /// An abandon, a reset or the exit gate has begun.
    pub given_up: Cell<bool>,
    /// An abandon has returned.
    pub abandoned: Cell<bool>,
    /// It has been reset, or dropped by its user.
    pub dead: Cell<bool>,
    /// Its parents that have not been dropped, and the calls of `set_parent` in progress.
    pub parents: Cell<usize>,
    pub adoptions: Cell<usize>,
    /// The reserve that `has_room` was last given.
    pub reserve: Cell<Option<usize>>,
    /// Callbacks that were registered and not removed.
    pub callbacks: Cell<u64>,
    /// By library, for the pools of the process.
    pub rules: Vec<Rc<Rules>>,
}

pub struct World {
    pub scenario: Scenario,
    pub table: Table<Watched>,
    pub libraries: Vec<PolicyKind>,
    pub declared: [Declared; 2],
    pub streams: usize,
    pub settings: Settings,
    pub owners: Owners,
    pub census: Census,
    pub pools: Pools,
    pub tickets: Tickets,
    /// By address: the life that the driver has there.
    pub lives: Vec<Cell<u64>>,
    /// Every context so far, oldest first.
    opened: RefCell<Vec<Context>>,
    books: RefCell<Vec<Rc<Books>>>,
    /// Whether a shutdown or the exit gate has begun.
    pub shutting: Cell<bool>,
    pub exiting: Cell<bool>,
    /// The thread whose exit gate has said that all others are done.
    pub gate: Cell<Option<usize>>,
    /// By thread: its leases, and the calls from the core that it is in.
    pub holds: [Cell<usize>; 40],
    /// By thread: the library that it is trimming, and its `holds` as it began.
    pub trims: [Cell<Option<(usize, usize)>>; 40],
    numbers: Cell<usize>,
    ticks: Cell<usize>,
    alive: Arc<()>,
}

thread_local! {
    // Std's, and so shared by all threads of a schedule without ordering them.
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

pub fn world() -> Rc<World> {
    WORLD.with_borrow(|world| world.clone().expect("a schedule is running"))
}

impl World {
    pub fn fresh_number(&self) -> usize {
        self.numbers.replace(self.numbers.get() + 1)
    }

    /// Puts the test's own steps in order. It is never zero.
    pub fn tick(&self) -> usize {
        self.ticks.replace(self.ticks.get() + 1) + 1
    }

    /// The configuration of a library in a pool, or with zero for the process in a context.
    pub fn rules(&self, context: usize, pool: u64, library: usize) -> Rc<Rules> {
        let of_process = || Rc::clone(&self.books(context).rules[library]);
        self.pools.rules(pool, library).unwrap_or_else(of_process)
    }

    pub fn books(&self, context: usize) -> Rc<Books> {
        Rc::clone(&self.books.borrow()[context])
    }

    pub fn books_of(&self, context: &Context) -> Rc<Books> {
        self.books(context.native().inner().number)
    }

    pub fn all_books(&self) -> Vec<Rc<Books>> {
        self.books.borrow().clone()
    }

    /// Notes that the exit gate is about to shut. Returns `false` if an exit has already begun.
    pub fn begin_exit(&self) -> bool {
        if self.exiting.replace(true) {
            return false;
        }
        self.shutting.set(true);
        for books in self.all_books() {
            books.doomed.set(true);
            books.given_up.set(true);
        }
        true
    }

    pub fn contexts(&self) -> Vec<Context> {
        self.opened.borrow().clone()
    }

    pub fn pick_address(&self) -> usize {
        below(self.lives.len())
    }

    /// Mostly the newest context at some address; else any, however stale.
    pub fn pick_context(&self) -> Context {
        let (address, opened) = (self.pick_address(), self.opened.borrow());
        let newest = opened.iter().rfind(|it| it.native().inner().address == address);
        newest.filter(|_| !one_in(8)).cloned().unwrap_or_else(|| pick(&opened))
    }

    /// Finds or opens the context at `address`, and configures it.
    pub fn open(&self, address: usize, ownership: Ownership) -> Result<Context, Error> {
        let kept = self.owners.keep(address);
        let number = self.books.borrow().len();
        let (doomed, given_up) = (self.shutting.clone(), self.exiting.clone());
        let policy = |library| self.libraries.get(library).copied().unwrap_or(PolicyKind::BUILT_IN);
        let rules = (0..2).map(|library| Rc::new(Rules::new(policy(library)))).collect();
        let books = Books { doomed, given_up, rules, ..Books::default() };
        self.books.borrow_mut().push(Rc::new(books));
        let life = self.lives[address].get();
        let owner = kept.as_ref().map(Arc::downgrade);
        let device =
            Device { number, address, life, ownership, owner, _alive: Arc::clone(&self.alive) };
        let identity = Identity { address, life };
        record::opening(number);
        let context =
            self.table.open(identity, Checker::new(device), ownership, Parent::of(number))?;
        assert_eq!(context.native().inner().life, life, "broke Identity: opened an earlier life");
        // A context that is closing takes no policy, and no lease either.
        if let Err(error) = self.settings.configure(&context) {
            assert!(error == Error::Closed && self.books_of(&context).doomed.get(), "{error:?}");
        }
        if context.native().inner().number == number {
            self.opened.borrow_mut().push(context.clone());
        }
        Ok(context)
    }

    /// Ends the life at `address`. A reset that races a call is outside the promise, so either every
    /// thread stands still, or the context's last owner has been dropped.
    pub fn reset(&self, address: usize) {
        self.lives[address].set(self.lives[address].get() + 1);
        for context in self.contexts().iter().filter(|it| it.native().inner().address == address) {
            let books = self.books_of(context);
            if books.dead.replace(true) {
                continue;
            }
            context.native().kill();
            record::note(context.native().inner().number, Fact::Died);
            [&books.doomed, &books.refusing, &books.given_up].iter().for_each(|it| it.set(true));
        }
    }

    /// Call this in each vendor call and lease.
    pub fn check_gate(&self) {
        let passed = self.gate.get().is_some_and(|exiting| exiting != me());
        assert!(!passed, "broke the exit gate: another thread used the vendor after it");
    }

    /// Call this once the core has said that `context` is closed.
    pub fn check_closed(&self, context: &Context) {
        let (checker, books) = (context.native(), self.books_of(context));
        let (tally, spared) = (checker.tally(), books.given_up.get());
        let unreleased = spared && tally.released == 0;
        checker.closed(if unreleased { Ownership::Borrowed } else { checker.inner().ownership });
        let dropped = books.parents.get() <= books.adoptions.get();
        assert!(dropped, "broke Owned: a closed context kept its parent");
    }

    fn run_threads(&self) {
        let count = crowd();
        let barrier = Arc::new(Barrier::new(count));
        let threads = (0..count).map(|_| {
            let barrier = Arc::clone(&barrier);
            shuttle::thread::spawn(move || {
                user::live(|| {
                    if barrier.wait().is_leader() && world().scenario.reset {
                        world().reset(world().pick_address());
                    }
                    barrier.wait();
                });
                me()
            })
        });
        for thread in threads.collect::<Vec<_>>() {
            let thread = thread.join().unwrap();
            self.tickets.note_end_of_thread(thread);
            record::note_exit(thread);
        }
    }

    fn check_at_rest(&self, context: &Context) {
        context.native().verify();
        let (stats, tally) = (context.stats(), context.native().tally());
        let counted = (stats.created, stats.destroyed, stats.abandoned);
        assert_eq!(counted, (tally.created, tally.destroyed, tally.abandoned), "wrong stats");
        let left = tally.created - tally.destroyed - tally.abandoned;
        assert_eq!((stats.idle as u64, stats.leased), (left, 0), "broke Once: a handle is lost");
        if self.exiting.get() {
            assert_eq!(left, 0, "broke Once: a handle outlived the exit gate and its lease");
        } else if self.books_of(context).abandoned.get() {
            self.check_closed(context);
        }
        if stats.evictions > 0 {
            reach("evicted");
        }
        (self.scenario.check)(context);
    }

    fn check_threads_left_nothing(&self) {
        let left = self.census.count(|it| {
            let policies =
                self.rules(it.home.context, it.home.pool, it.home.library).policy.since(0);
            !it.is_for_owned && policies.into_iter().all(PolicyKind::is_per_thread)
        });
        assert_eq!(left, 0, "broke Bounded: a per-thread handle outlived its thread");
    }

    fn run(&self) {
        if self.scenario.clock == Clock::Stopped {
            control::stop_clock();
        }
        for address in 0..self.lives.len() {
            self.open(address, pick(&[Ownership::Owned, Ownership::Borrowed])).unwrap();
        }
        if self.scenario.has(Op::DropPool) {
            self.pools.make();
        }
        if self.scenario.has(Op::OwnedLease) || self.scenario.has(Op::TicketLease) {
            self.tickets.with_redeemer(|| self.run_threads());
        } else {
            self.run_threads();
        }
        self.check_threads_left_nothing();
        self.pools.check_at_rest();
        self.contexts().iter().for_each(|context| self.check_at_rest(context));
        user::shutdown();
        self.pools.drop_all();
        for context in self.contexts() {
            let (books, tally) = (self.books_of(&context), context.native().tally());
            let all_ran = books.given_up.get() || tally.callbacks == books.callbacks.get();
            assert!(all_ran, "a close ran the wrong number of callbacks");
            if self.exiting.get() {
                control::unlist(&context);
            }
        }
    }
}

/// Runs one schedule of `scenario`. If `recording`, returns what happened.
pub fn play(scenario: Scenario, recording: bool) -> Recording {
    record::begin_schedule(recording);
    let some_of = |most| 1 + below(most);
    let world = Rc::new(World {
        scenario,
        table: Table::new(),
        libraries: (0..some_of(scenario.libraries)).map(|_| pick(scenario.policies)).collect(),
        declared: [(); 2].map(|()| pick(scenario.declarations)),
        streams: some_of(scenario.streams),
        settings: Settings::default(),
        owners: Owners::default(),
        census: Census::default(),
        pools: Pools::default(),
        tickets: Tickets::default(),
        lives: vec![Cell::new(0); some_of(scenario.contexts)],
        opened: RefCell::default(),
        books: RefCell::default(),
        shutting: Cell::new(false),
        exiting: Cell::new(false),
        gate: Cell::new(None),
        holds: [const { Cell::new(0) }; _],
        trims: [const { Cell::new(None) }; _],
        numbers: Cell::new(0),
        ticks: Cell::new(0),
        alive: Arc::new(()),
    });
    WORLD.set(Some(Rc::clone(&world)));
    // On a thread of its own, whose exit hook has run by the time of the last check.
    shuttle::thread::spawn(|| self::world().run()).join().unwrap();
    for context in world.opened.take() {
        context.native().verify();
    }
    world.owners.drop_all();
    assert_eq!(Arc::strong_count(&world.alive), 1, "broke Bounded: a context was never freed");
    WORLD.take();
    record::end_schedule()
}
