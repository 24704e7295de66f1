//! What a thread does, and which answers it accepts.

use crate::census::Asked;
use crate::dice::{below, me, one_in, pick, switch};
use crate::lease::{Release, lease};
use crate::owner;
use crate::platform::{self, INJECTED, Library, OUT_OF_MEMORY};
use crate::queue::Queue;
use crate::record::{self, Call, Fact};
use crate::rules;
use crate::runner::reach;
use crate::world::{Context, Error, Memory, world};
use leasehold_model::control::HORIZON;
use leasehold_model::testing::{Checked, Failure};
use leasehold_model::{Ownership, Request};
use std::cell::RefCell;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Lease,
    TryLease,
    /// A request with a timeout.
    TimedLease,
    /// `Table::lease`, which opens a context again after its close.
    LeaseByAddress,
    /// A lease that belongs to no thread.
    OwnedLease,
    /// A lease that another thread may end.
    TicketLease,
    /// Tries to end one of those two.
    Redeem,
    WarmUp,
    Trim,
    TrimOf,
    /// A trim that leaves one handle of each library.
    TrimTo,
    MakePool,
    DropPool,
    /// To any of the scenario's policies.
    ChangePolicy,
    ChangeSetup,
    ConfigureWith,
    SetDefault,
    /// The user lets go of a watched context.
    DropOwner,
    SetParent,
    OnClose,
    Close,
    CloseTimeout,
    Abandon,
    Reopen,
    Shutdown,
    ExitGate,
    /// One of the table's calls that only the tie makes.
    Tie,
}

/// Counts as something that this thread must not wait with.
pub struct Hold;

impl Hold {
    pub fn new() -> Self {
        world().holds[me()].update(|holds| holds + 1);
        Self
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        world().holds[me()].update(|holds| holds - 1);
    }
}

pub fn holds() -> usize {
    world().holds[me()].get()
}

pub fn may_nest() -> bool {
    holds() < 3
}

/// A thread-local of the user's, whose destructor may drop a lease and call the core.
struct Keepsake(RefCell<Option<Release>>);

impl Drop for Keepsake {
    fn drop(&mut self) {
        if let Some(release) = self.0.take() {
            release();
        }
        if one_in(2) {
            step();
        }
    }
}

shuttle::thread_local! {
    static KEEPSAKE: Keepsake = Keepsake(RefCell::new(None));
}

/// A thread's whole life. `meet` waits for all other threads, and plays the scenario's reset.
pub fn live(meet: impl Fn()) {
    let scenario = world().scenario;
    if scenario.together {
        let release = lease(Op::Lease).expect("broke Progress: a pool with no cap refused");
        meet();
        release();
    }
    // Shuttle destroys keys in the order of first use: this one before the core's, or after it.
    let keeps = one_in(4);
    if keeps && one_in(2) {
        KEEPSAKE.with(|_| ());
    }
    (0..=below(scenario.steps)).for_each(|_| step());
    if scenario.reset {
        meet();
        step();
    }
    if keeps {
        let leases = scenario.has(Op::Lease) || scenario.has(Op::LeaseByAddress);
        let lease = (leases && one_in(2)).then(|| lease(Op::Lease)).flatten();
        KEEPSAKE.with(|keepsake| keepsake.0.replace(lease));
    }
}

/// One random operation.
pub fn step() {
    let world = world();
    let ops = world.scenario.ops;
    let mut roll = below(ops.iter().map(|(weight, _)| weight).sum());
    let (_, op) = *ops
        .iter()
        .find(|(weight, _)| roll.checked_sub(*weight).map(|rest| roll = rest).is_none())
        .unwrap();
    match op {
        Op::Lease | Op::TryLease | Op::TimedLease | Op::LeaseByAddress => {
            if let Some(release) = lease(op) {
                if world.scenario.nests && one_in(6) && may_nest() {
                    step();
                }
                release();
            }
        }
        Op::OwnedLease => world.tickets.lease_owned(),
        Op::TicketLease => world.tickets.lease_by_ticket(),
        Op::Redeem => world.tickets.redeem_any(),
        Op::WarmUp if below(world.libraries.len()) == 0 => warm_up::<0>(&world.pick_context()),
        Op::WarmUp => warm_up::<1>(&world.pick_context()),
        Op::Trim if world.pick_context().trim() > 0 => reach("trimmed"),
        Op::Trim => {}
        Op::TrimOf if one_in(2) => trim_of::<0>(&world.pick_context()),
        Op::TrimOf => trim_of::<1>(&world.pick_context()),
        Op::TrimTo => {
            let of_pool = world.pools.trim_to(world.pools.pick(), 1);
            if of_pool.unwrap_or_else(|| world.pick_context().trim_each_to(1)) > 0 {
                reach("trimmed to a floor");
            }
        }
        Op::MakePool => world.pools.make(),
        Op::DropPool => world.pools.drop_one(),
        Op::ChangePolicy => rules::change_policy(),
        Op::ChangeSetup => rules::change_setup(),
        Op::ConfigureWith => world.settings.configure_again(&world.pick_context()),
        Op::SetDefault => world.settings.set_default(),
        Op::DropOwner => world.owners.let_go(world.pick_address()),
        Op::SetParent => owner::set_parent(&world.pick_context()),
        Op::OnClose => on_close(&world.pick_context()),
        Op::Close => close(&world.pick_context(), None),
        Op::CloseTimeout => close(&world.pick_context(), Some(timeout(holds() == 0))),
        Op::Abandon => abandon(&world.pick_context()),
        Op::Reopen => reopen(),
        Op::Shutdown => shutdown(),
        Op::ExitGate => exit_gate(),
        Op::Tie => crate::tie::use_table(),
    }
}

const ENDLESS: Duration = HORIZON.saturating_mul(2);

fn timeout(may_be_endless: bool) -> Duration {
    let choices = [Duration::ZERO, Duration::from_secs(1), ENDLESS];
    pick(&choices[..2 + usize::from(may_be_endless)])
}

/// Accepts only what the platform injected, and the end of a context or table that was asked for.
pub fn excuse(error: &Error, doomed: bool) {
    let world = world();
    match error {
        Error::Vendor(Failure::Inner(INJECTED)) => reach("injected error"),
        Error::Vendor(Failure::Inner(OUT_OF_MEMORY)) if world.scenario.memory == Memory::Scarce => {
            reach("out of memory");
        }
        Error::Panicked { message } if message == INJECTED => reach("injected panic"),
        Error::Closed if doomed => reach("Closed"),
        Error::ShutDown if world.shutting.get() => reach("ShutDown"),
        _ => panic!("an answer that nothing explains: {error:?}"),
    }
}

fn trim_of<const ID: usize>(context: &Context) {
    let outer = world().trims[me()].replace(Some((ID, holds())));
    context.trim_of::<Checked<Library<ID>>>();
    world().trims[me()].set(outer);
}

/// Call this as a handle of `library` is destroyed.
pub fn check_trim_of(library: usize) {
    if let Some((wanted, _)) = world().trims[me()].get().filter(|(_, depth)| *depth == holds()) {
        assert_eq!(library, wanted, "a trim of one library destroyed another's handle");
        reach("trimmed one library");
    }
}

fn warm_up<const ID: usize>(context: &Context) {
    let world = world();
    let Some(_kept) = owner::keep(context) else { return };
    let (key, stream, count) = (below(world.scenario.keys), Queue::pick(world.streams), below(3));
    let (pool, began) = (world.pools.pick(), world.tick());
    let (_call, _user) = (Call::of::<ID>(context).begin(), world.pools.begin_use(pool));
    let answer = world.census.asking(Asked { pool, is_owned: false }, || match pool {
        0 => context.warm_up::<Checked<Library<ID>>>(&key, &stream, count),
        _ => Request::<Checked<Library<ID>>>::new(&key, &stream).pool(pool).warm_up(context, count),
    });
    let policies = world.rules(context.native().inner().number, pool, ID).policy.since(began);
    let mut fits = policies.iter().map(|it| it.cap().is_none_or(|cap| count <= cap));
    match answer {
        Ok(()) if fits.any(|fits| fits) => reach("warmed up"),
        Ok(()) => panic!("warmed up beyond the cap"),
        Err(Error::BeyondCap { .. }) if fits.any(|fits| !fits) => reach("BeyondCap"),
        Err(error) => {
            excuse(&error, world.books_of(context).doomed.get() || world.pools.is_doomed(pool));
        }
    }
}

fn on_close(context: &Context) {
    let (books, number) = (world().books_of(context), context.native().inner().number);
    let check = context.native().callback();
    let callback = move || {
        check();
        platform::callback(number);
    };
    match context.on_close(callback) {
        Ok(token) => {
            if one_in(4) && token.remove() {
                return reach("callback removed");
            }
            books.callbacks.update(|callbacks| callbacks + 1);
        }
        Err(error) => excuse(&error, books.doomed.get()),
    }
}

fn close(context: &Context, timeout: Option<Duration>) {
    let world = world();
    if timeout.is_none() && holds() > 0 {
        return assert_eq!(context.close(), Err(Error::WouldDeadlock), "broke Progress");
    }
    let books = world.books_of(context);
    books.doomed.set(true);
    let answer = timeout.map_or_else(|| context.close(), |limit| context.close_timeout(limit));
    books.refusing.set(true);
    match answer {
        Err(Error::TimedOut { .. }) if timeout.is_some_and(|it| it < ENDLESS) => reach("TimedOut"),
        Err(Error::ShutDown) if world.exiting.get() => reach("close met the gate"),
        _ => {
            answer.unwrap_or_else(|error| excuse(&error, false));
            reach("closed");
            record::note(context.native().inner().number, Fact::CloseReturned);
            world.check_closed(context);
        }
    }
}

fn abandon(context: &Context) {
    let books = world().books_of(context);
    books.doomed.set(true);
    books.given_up.set(true);
    record::note(context.native().inner().number, Fact::AbandonCalled);
    context.abandon();
    books.refusing.set(true);
    books.abandoned.set(true);
}

fn reopen() {
    let world = world();
    let (known, ownership) = (world.contexts(), pick(&[Ownership::Owned, Ownership::Borrowed]));
    match world.open(world.pick_address(), ownership) {
        Ok(context) => reach(if known.contains(&context) { "found open" } else { "reopened" }),
        Err(Error::AlreadyOpen) if ownership == Ownership::Owned => reach("AlreadyOpen"),
        Err(error) => excuse(&error, false),
    }
}

pub fn shutdown() {
    let world = world();
    if holds() > 0 {
        return assert_eq!(world.table.shutdown(), Err(Error::WouldDeadlock), "broke Progress");
    }
    world.shutting.set(true);
    world.all_books().iter().for_each(|books| books.doomed.set(true));
    let answer = world.table.shutdown();
    assert!(answer != Err(Error::ShutDown) || world.exiting.get(), "a shutdown was refused");
    answer.unwrap_or_else(|error| excuse(&error, false));
    world.all_books().iter().for_each(|books| books.refusing.set(true));
    if !world.exiting.get() {
        world.contexts().iter().for_each(|context| world.check_closed(context));
    }
    assert_eq!(world.table.admit(|| Ok(())), Err(Error::ShutDown));
}

/// A process exits once. Here its threads go on, which shows what they would have done meanwhile.
fn exit_gate() {
    let world = world();
    switch();
    if !world.begin_exit() {
        return;
    }
    let limit = timeout(true);
    record::note_all(Fact::GateCalled);
    let drained = world.table.exit(limit);
    world.all_books().iter().for_each(|books| books.refusing.set(true));
    if drained {
        reach(if holds() > 0 {
            "gate drained from inside a lease or call"
        } else {
            "gate drained"
        });
        world.gate.set(Some(me()));
        for context in world.contexts() {
            record::note(context.native().inner().number, Fact::GateReturned);
        }
    } else {
        assert!(limit < ENDLESS, "the gate gave up before its deadline");
        reach("gate timed out");
    }
}
