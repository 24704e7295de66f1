//! One call for a lease, the answers that it accepts, and the end of the lease.

use crate::dice::{below, me, one_in, pick};
use crate::owner;
use crate::platform::{self, Library};
use crate::queue::Queue;
use crate::record::{self, Call, Fact, Terms, Use};
use crate::runner::reach;
use crate::user::{Hold, Op, excuse, holds};
use crate::world::{Error, Sharing, world};
use leasehold_model::control::{self, Exit};
use leasehold_model::testing::Checked;
use leasehold_model::{Ownership, Request};
use std::time::Duration;

/// Drops a lease.
pub type Release = Box<dyn FnOnce()>;

fn terms(timeout: Option<Duration>, capped: bool, busy: bool) -> Terms {
    let patience = timeout.unwrap_or(if busy { Duration::ZERO } else { Duration::MAX });
    let passes_after = match (capped, busy) {
        (true, _) => Duration::MAX,
        (false, true) => Duration::ZERO,
        (false, false) => patience,
    };
    Terms { patience, passes_after, capped, busy }
}

pub fn lease(op: Op) -> Option<Release> {
    if below(world().libraries.len()) == 0 { lease_of::<0>(op) } else { lease_of::<1>(op) }
}

fn lease_of<const ID: usize>(op: Op) -> Option<Release> {
    let world = world();
    let (sharing, holding) = (world.libraries[ID], holds() > 0);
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
    let capped = matches!(sharing, Sharing::Capped { .. });
    let (checker, began) = (context.native(), control::elapsed());
    record::note(checker.inner().number, Fact::Asks(terms(timeout, capped, holding)));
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

    let is_late = timeout.is_some_and(|timeout| began + timeout <= control::elapsed());
    let never_waits = timeout == Some(Duration::ZERO);
    let own_is_busy = sharing == Sharing::PerThread && holding;
    let must_not_wait = timeout.is_none() && capped && holding;
    let lease = answer
        .inspect_err(|error| match error {
            Error::WouldDeadlock if must_not_wait || own_is_busy => reach("WouldDeadlock"),
            Error::Exhausted { .. } if never_waits && (capped || own_is_busy) => {
                reach("Exhausted");
            }
            Error::Exhausted { .. } if capped && is_late => {
                reach(if holding { "timed out while holding" } else { "timed out" });
            }
            _ => excuse(error, asked.doomed.get()),
        })
        .ok()?;
    assert!(!refusing, "broke Unused: a lease was granted after a close had begun");
    assert!(!must_not_wait, "broke Progress: a thread that holds something leased at a cap");
    reach(if control::exit() == Exit::Past { "lease after the exit hook" } else { "lease" });

    let platform::Handle { context, slot, creator } = *lease.handle().inner();
    let (books, hold, entry) = (world.books(context), Hold::new(), (me(), ID, key));
    record::note(context, Fact::Begin(Use::Lease, slot));
    books.leases.borrow_mut().push(entry);
    let in_pool = books.leases.borrow().iter().filter(|it| (it.1, it.2) == (ID, key)).count();
    match sharing {
        Sharing::Capped { cap } => assert!(in_pool <= cap, "broke Bounded: leases beyond the cap"),
        Sharing::PerThread => assert_eq!(creator, me(), "a per-thread handle changed threads"),
        Sharing::Pooled { .. } => {}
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
        world.check_gate();
        let position = books.leases.borrow().iter().position(|it| *it == entry);
        books.leases.borrow_mut().swap_remove(position.unwrap());
        record::note(context, Fact::End(slot));
        drop((lease, hold, stream, kept));
    }))
}
