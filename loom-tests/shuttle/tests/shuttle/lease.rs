//! One call for a lease, the answers that it accepts, and the end of the lease.

use crate::dice::{below, me, one_in, pick};
use crate::owner;
use crate::platform::{self, Library};
use crate::queue::Queue;
use crate::record::{self, Call, Fact, Terms, Use};
use crate::runner::reach;
use crate::user::{Hold, Op, excuse, holds};
use crate::world::{Clock, Declared, Error, PolicyKind, world};
use leasehold_model::control::{self, Exit};
use leasehold_model::testing::Checked;
use leasehold_model::{Ownership, Request};
use std::time::Duration;

/// Drops a lease.
pub type Release = Box<dyn FnOnce()>;

/// How long a nested lease waits under a cap, before it takes that for a deadlock.
pub const MINUTE: Duration = Duration::from_secs(60);

pub fn lease(op: Op) -> Option<Release> {
    if below(world().libraries.len()) == 0 { lease_of::<0>(op) } else { lease_of::<1>(op) }
}

fn lease_of<const ID: usize>(op: Op) -> Option<Release> {
    let world = world();
    let (policy, holding) = (world.libraries[ID], holds() > 0);
    let (key, stream) = (below(world.scenario.keys), Queue::pick(world.streams));
    let context = world.pick_context();
    let (address, mut asked) = (context.native().inner().address, world.books_of(&context));
    let refusing = asked.refusing.get() && op != Op::LeaseByAddress;
    let kept =
        if op == Op::LeaseByAddress { world.owners.keep(address) } else { owner::keep(&context)? };
    let timeout = match op {
        Op::TryLease => Some(Duration::ZERO),
        // These lie on both sides of the time after which a pool counts as stalled.
        Op::TimedLease => Some(Duration::from_millis(pick(&[0, 5, 50, 2_000]))),
        _ => None,
    };
    let (checker, began) = (context.native(), control::elapsed());
    let terms = Terms {
        patience: timeout.unwrap_or(Duration::MAX),
        starves: world.declared[ID] == Declared::LikeCublas,
        busy: holding,
    };
    record::note(checker.inner().number, Fact::Asks(terms));
    let _call = Call::of::<ID>(&context).lease(op == Op::LeaseByAddress, timeout).begin();
    let answer = match op {
        Op::Lease => checker.lease(&key, &stream, || context.lease(&key, &stream)),
        Op::TryLease => checker.lease(&key, &stream, || context.try_lease(&key, &stream)),
        Op::TimedLease => {
            let request = Request::new(&key, &stream).timeout(timeout.unwrap());
            checker.lease(&key, &stream, || request.lease(&context))
        }
        _ => {
            let open = || {
                world.open(address, Ownership::Borrowed).inspect(|it| asked = world.books_of(it))
            };
            let lease = world.table.lease::<Checked<Library<ID>>>(address, &key, &stream, open);
            lease.and_then(|lease| {
                let checker = lease.native().clone();
                assert_eq!(checker.inner().address, address, "broke Identity: another address");
                checker.lease(&key, &stream, || Ok(lease))
            })
        }
    };
    record::note(checker.inner().number, Fact::Answered);

    let waited = control::elapsed() - began;
    let (is_late, is_per_thread) = (waited >= terms.patience, policy == PolicyKind::PerThread);
    let cap = policy.cap();
    let may_hold_all = cap.is_some_and(|cap| holds() >= cap);
    let lease = answer
        .inspect_err(|error| match error {
            Error::WouldDeadlock if may_hold_all && is_per_thread => reach("WouldDeadlock"),
            Error::WouldDeadlock if timeout.is_none() && may_hold_all && waited < MINUTE => {
                reach("WouldDeadlock");
            }
            Error::WouldDeadlock if timeout.is_none() && cap.is_some() && holding => {
                assert!(waited >= MINUTE, "broke Progress: a nested lease gave up too soon");
                reach("WouldDeadlock after a minute");
            }
            Error::Exhausted { .. } if is_late && (holding || !is_per_thread) => {
                reach(match (terms.patience.is_zero(), holding) {
                    _ if cap.is_none() => "Exhausted with no cap",
                    (true, _) => "Exhausted",
                    (false, true) => "timed out while holding",
                    (false, false) => "timed out",
                });
            }
            _ => excuse(error, asked.doomed.get()),
        })
        .ok()?;
    assert!(!refusing, "broke Unused: a lease was granted after a close had begun");
    reach(if control::exit() == Exit::Past { "lease after the exit hook" } else { "lease" });

    let platform::Handle { context, slot, creator } = *lease.handle().inner();
    let (books, hold, entry) = (world.books(context), Hold::new(), (me(), ID, key));
    record::note(context, Fact::Begin(Use::Lease, slot));
    books.leases.borrow_mut().push(entry);
    let in_pool = books.leases.borrow().iter().filter(|it| (it.1, it.2) == (ID, key)).count();
    match policy {
        PolicyKind::Capped { cap } => {
            assert!(in_pool <= cap, "broke Bounded: leases beyond the cap")
        }
        PolicyKind::PerThread => assert_eq!(creator, me(), "a per-thread handle changed threads"),
        PolicyKind::Pooled { .. } => {}
    }
    if one_in(4) {
        lease.mark_dirty();
    }
    Some(Box::new(move || {
        let abandoned = books.abandoned.get();
        if books.given_up.get() {
            let entered = lease.enter().inspect_err(|error| excuse(error, true));
            assert!(!(abandoned && entered.is_ok()), "a lease entered an abandoned context");
        }
        if world.scenario.clock == Clock::LongLeases && one_in(8) {
            (0..64).for_each(|_| shuttle::thread::yield_now());
        }
        world.check_gate();
        // These lie on both sides of the time after which a first waiter is overdue.
        control::advance_clock(Duration::from_micros(pick(&[0, 0, 100, 3_000])));
        let position = books.leases.borrow().iter().position(|it| *it == entry);
        books.leases.borrow_mut().swap_remove(position.unwrap());
        record::note(context, Fact::End(slot));
        drop((lease, hold, stream, kept));
    }))
}
