//! One call for a lease, the answers that it accepts, and the end of the lease.

use crate::census::{Asked, Home, Stage};
use crate::dice::{below, me, one_in, pick};
use crate::own_pool::User;
use crate::owner::{self, Kept};
use crate::platform::{Handle, Library, Watched};
use crate::queue::Queue;
use crate::record::{self, Call, Fact, Terms, Use};
use crate::runner::reach;
use crate::user::{Hold, Op, excuse, holds};
use crate::world::{Clock, Declared, Error, Memory, PolicyKind, world};
use leasehold_model::control::{self, Exit};
use leasehold_model::testing::{Checked, CheckedLease};
use leasehold_model::{Lease, Ownership, Request};
use std::time::Duration;

/// Drops a lease.
pub type Release = Box<dyn FnOnce()>;

/// How long a nested lease waits under a cap, before it takes that for a deadlock.
pub const MINUTE: Duration = Duration::from_secs(60);

/// The setting that a user leaves in a handle, and that no later lease may find there.
pub const SPOILT: usize = usize::MAX;

type Answer<const ID: usize> = Result<Lease<Checked<Library<ID>>>, Error>;

/// A lease that the core's checker watches, or a bare one, which a ledger can take.
pub trait Granted<const ID: usize>: Sized {
    fn ask(
        by: &Watched,
        of: (&usize, &Queue),
        call: impl FnOnce() -> Answer<ID>,
    ) -> Result<Self, Error>;
    fn inner(&self) -> &Handle;
}

impl<const ID: usize> Granted<ID> for CheckedLease<Library<ID>> {
    fn ask(
        by: &Watched,
        of: (&usize, &Queue),
        call: impl FnOnce() -> Answer<ID>,
    ) -> Result<Self, Error> {
        by.lease(of.0, of.1, call)
    }

    fn inner(&self) -> &Handle {
        self.handle().inner()
    }
}

impl<const ID: usize> Granted<ID> for Lease<Checked<Library<ID>>> {
    fn ask(_: &Watched, _: (&usize, &Queue), call: impl FnOnce() -> Answer<ID>) -> Answer<ID> {
        call()
    }

    fn inner(&self) -> &Handle {
        self.handle().inner()
    }
}

/// What the test keeps beside a lease.
pub struct Loan {
    pub context: usize,
    pub slot: usize,
    pub handle: usize,
    _outlasts_lease: (Queue, Kept, Option<User>),
}

impl Loan {
    pub fn end(self, lease: impl Sized) {
        // These lie on both sides of the time after which a first waiter is overdue.
        control::advance_clock(Duration::from_micros(pick(&[0, 0, 100, 3_000])));
        world().census.give_back(self.handle);
        drop(lease);
    }
}

pub fn lease(op: Op) -> Option<Release> {
    if below(world().libraries.len()) == 0 { lease_of::<0>(op) } else { lease_of::<1>(op) }
}

fn lease_of<const ID: usize>(op: Op) -> Option<Release> {
    let (lease, loan) = acquire::<ID, CheckedLease<Library<ID>>>(op)?;
    let (world, hold) = (world(), Hold::new());
    record::note(loan.context, Fact::Begin(Use::Lease, loan.slot));
    if one_in(4) {
        lease.mark_dirty();
        lease.inner().setting.set(SPOILT);
    }
    Some(Box::new(move || {
        let books = world.books(loan.context);
        let abandoned = books.abandoned.get();
        if books.given_up.get() {
            let entered = lease.enter().inspect_err(|error| excuse(error, true));
            assert!(!(abandoned && entered.is_ok()), "a lease entered an abandoned context");
        }
        if world.scenario.clock == Clock::LongLeases && one_in(8) {
            (0..64).for_each(|_| shuttle::thread::yield_now());
        }
        world.check_gate();
        record::note(loan.context, Fact::End(loan.slot));
        loan.end((lease, hold));
    }))
}

pub fn acquire<const ID: usize, L: Granted<ID>>(op: Op) -> Option<(L, Loan)> {
    let world = world();
    let (key, stream) = (below(world.scenario.keys), Queue::pick(world.streams));
    let (context, pool, is_owned) =
        (world.pick_context(), world.pools.pick(), op == Op::OwnedLease);
    let (address, mut asked) = (context.native().inner().address, context.native().inner().number);
    let refusing = world.books(asked).refusing.get() && op != Op::LeaseByAddress;
    let refusing = refusing || world.pools.is_dropped(pool);
    let kept =
        if op == Op::LeaseByAddress { world.owners.keep(address) } else { owner::keep(&context)? };
    let timeout = match op {
        Op::TryLease => Some(Duration::ZERO),
        // These lie on both sides of the time after which a pool counts as stalled.
        Op::TimedLease => Some(Duration::from_millis(pick(&[0, 5, 50, 2_000]))),
        _ => None,
    };
    let (checker, began, tick) = (context.native(), control::elapsed(), world.tick());
    let terms = Terms {
        patience: timeout.unwrap_or(Duration::MAX),
        starves: world.declared[ID] == Declared::LikeCublas,
        busy: holds() > 0,
    };
    record::note(checker.inner().number, Fact::Asks(terms));
    let _call = Call::of::<ID>(&context).lease(op == Op::LeaseByAddress, timeout).begin();
    let most_held = holds() + world.tickets.leaving();
    let (user, of) = (world.pools.begin_use(pool), (&key, &stream));
    let request = Request::new(&key, &stream).timeout(terms.patience).pool(pool);
    let answer = world.census.asking(Asked { pool, is_owned }, || match op {
        Op::Lease if pool == 0 => L::ask(checker, of, || context.lease(&key, &stream)),
        Op::TryLease if pool == 0 => L::ask(checker, of, || context.try_lease(&key, &stream)),
        Op::OwnedLease => L::ask(checker, of, || request.owned().lease(&context)),
        Op::LeaseByAddress => {
            let open = || {
                let opened = world.open(address, Ownership::Borrowed);
                opened.inspect(|it| asked = it.native().inner().number)
            };
            let lease = match pool {
                0 => world.table.lease(address, &key, &stream, open)?,
                _ => request.lease_at(&world.table, address, open)?,
            };
            let checker: Watched = lease.native().clone();
            assert_eq!(checker.inner().address, address, "broke Identity: another address");
            L::ask(&checker, of, || Ok(lease))
        }
        _ => L::ask(checker, of, || request.lease(&context)),
    });
    record::note(checker.inner().number, Fact::Answered);

    let context = answer.as_ref().map_or(asked, |lease| lease.inner().context);
    let rules = world.rules(context, pool, ID);
    let mut policies = rules.policy.since(tick);
    for policy in policies.iter_mut().filter(|it| is_owned && it.is_per_thread()) {
        *policy = PolicyKind::BUILT_IN;
    }
    let doomed = world.books(context).doomed.get() || world.pools.is_doomed(pool);
    let waited = control::elapsed() - began;
    let lease = answer
        .inspect_err(|it| judge_refusal(it, (terms, most_held), &policies, waited, doomed))
        .ok()?;
    assert!(!refusing, "broke Unused: a lease was granted after a close had begun");
    reach(if control::exit() == Exit::Past { "lease after the exit hook" } else { "lease" });

    let (handle, setups) = (lease.inner(), rules.setup.since(tick));
    let is_clean = setups.contains(&handle.setting.get());
    assert!(is_clean, "broke Clean: a lease did not begin with its library's setup");
    if setups.len() == 1 && rules.setup.since(0).len() > 2 {
        reach("lease with a later setup");
    }
    let home = Home { context, pool, library: ID, key };
    check_share(handle, home, &policies, rules.policy.since(0)[0]);
    let (slot, handle) = (handle.slot, handle.number);
    Some((lease, Loan { context, slot, handle, _outlasts_lease: (stream, kept, user) }))
}

/// `policies` are those that may have been in force during the call.
fn judge_refusal(
    error: &Error,
    (terms, most_held): (Terms, usize),
    policies: &[PolicyKind],
    waited: Duration,
    doomed: bool,
) {
    let cap = policies.iter().filter_map(|it| it.cap()).min();
    let may_hold_all = cap.is_some_and(|cap| most_held >= cap);
    let per_thread = policies.iter().filter(|it| it.is_per_thread()).count();
    let (is_patient, is_late) = (terms.patience == Duration::MAX, waited >= terms.patience);
    let creates_fail = world().scenario.mischief || world().scenario.memory != Memory::Plenty;
    match error {
        Error::WouldDeadlock if may_hold_all && per_thread > 0 => reach("WouldDeadlock"),
        Error::WouldDeadlock if is_patient && may_hold_all && waited < MINUTE => {
            reach("WouldDeadlock");
        }
        Error::WouldDeadlock if is_patient && cap.is_some() && terms.busy => {
            assert!(waited >= MINUTE, "broke Progress: a nested lease gave up too soon");
            reach("WouldDeadlock after a minute");
        }
        Error::Exhausted { .. }
            if is_patient && cap.is_some() && world().scenario.has(Op::OwnedLease) =>
        {
            assert!(waited >= MINUTE, "broke Progress: a lease gave up on owned ones too soon");
            reach("Exhausted behind owned leases");
        }
        Error::Exhausted { .. } if is_late && (terms.busy || per_thread < policies.len()) => {
            reach(match (terms.patience.is_zero(), terms.busy) {
                _ if cap.is_none() => "Exhausted with no cap",
                (true, _) => "Exhausted",
                (false, true) => "timed out while holding",
                (false, false) => "timed out",
            });
        }
        Error::Exhausted { .. } if is_late && world().scenario.has(Op::TicketLease) => {
            reach("timed out during a release on another thread");
        }
        Error::Exhausted { .. } if cap.is_some() && waited >= MINUTE && creates_fail => {
            reach("Exhausted behind failing creates");
        }
        _ => excuse(error, doomed),
    }
}

/// Notes that a lease has begun, and checks that one of `policies` allows it. The library began with `first`.
fn check_share(handle: &Handle, home: Home, policies: &[PolicyKind], first: PolicyKind) {
    let (world, per_thread) = (world(), policies.iter().filter(|it| it.is_per_thread()).count());
    let stage = if per_thread > 0 { Stage::LeasedPerThread } else { Stage::Leased };
    let is_at_home = world.census.take(handle.number, stage) == home;
    assert!(is_at_home, "broke Identity: a handle served another pool");
    if per_thread == policies.len() {
        assert_eq!(handle.creator, me(), "a per-thread handle changed threads");
    } else if per_thread == 0 {
        let cap = policies.iter().map(|it| it.cap().unwrap_or(usize::MAX)).max().unwrap();
        let leases = world.census.count(|it| it.home == home && it.stage == Stage::Leased);
        assert!(leases <= cap, "broke Bounded: leases beyond the cap");
        if first.cap().is_some_and(|first| leases > first) {
            reach("leases beyond an earlier cap");
        }
        if world.census.count(|it| it.home == home && it.stage != Stage::Ending) > cap {
            reach("lease beside handles beyond a lowered cap");
        }
    }
}
