//! The calls of a table that the specs describe, and that no other scenario makes.

use crate::dice::{one_in, pick, switch};
use crate::lease::lease;
use crate::platform::Device;
use crate::record::{self, Fact};
use crate::runner::reach;
use crate::scenarios::{EXIT_GATE, RESET};
use crate::user::{self, Hold, Op, excuse, may_nest};
use crate::world::{Error, Scenario, world};
use leasehold_model::testing::Checker;
use leasehold_model::{ExitLimits, Identity, Ownership};
use std::sync::Arc;
use std::time::Duration;

pub(super) const ADMISSIONS: Scenario = Scenario {
    contexts: 3,
    ops: &[
        (8, Op::Lease),
        (6, Op::LeaseByAddress),
        (12, Op::Tie),
        (2, Op::Trim),
        (2, Op::OnClose),
        (2, Op::Close),
        (1, Op::Shutdown),
        (1, Op::ExitGate),
    ],
    ..EXIT_GATE
};

/// After the reset, threads try to open the dead life while others close the new one.
pub(super) const STALE_OPENS: Scenario = Scenario {
    contexts: 1,
    ops: &[(2, Op::LeaseByAddress), (4, Op::Tie), (1, Op::CloseTimeout)],
    ..RESET
};

pub fn use_table() {
    if world().scenario.reset {
        open_dead_life();
    } else if one_in(12) {
        exit_by_itself();
    } else {
        admit();
    }
}

/// The dead life says that it is alive, so the table asks the newer context, which a lease keeps listed.
fn open_dead_life() {
    let (world, ownership) = (world(), Ownership::Borrowed);
    if world.lives[0].get() > 0
        && let Some(release) = lease(Op::LeaseByAddress)
    {
        let device =
            Device { number: 0, address: 0, life: 0, ownership, owner: None, _alive: Arc::new(()) };
        let opened =
            world.table.open(Identity { address: 0, life: 0 }, Checker::new(device), ownership, ());
        assert_eq!(opened.err(), Some(Error::Closed), "broke Identity: a dead life was opened");
        release();
    }
}

/// An admission, which may do anything else meanwhile, and may leave work behind.
fn admit() {
    let world = world();
    let answer = world.table.admit(|| {
        let _hold = Hold::new();
        record::note_all(Fact::Admitted(true));
        switch();
        if one_in(2) && may_nest() {
            user::step();
        }
        let pending = one_in(3).then(|| world.table.pending()).transpose();
        if matches!(pending, Ok(Some(_))) {
            record::note_all(Fact::Works(true));
        }
        // Now and then it outlasts a whole shutdown.
        (0..pick(&[1, 1, 1, 50])).for_each(|_| switch());
        record::note_all(Fact::Admitted(false));
        pending
    });
    match answer {
        Ok(Some(_pending)) => {
            switch();
            record::note_all(Fact::Works(false));
        }
        Ok(None) => {}
        Err(error) => {
            world.table.sleep_if_exiting();
            excuse(&error, false);
        }
    }
}

/// Its limits are short, so that the gate sometimes reaches them.
fn exit_by_itself() {
    let (world, short) = (world(), Duration::from_millis(pick(&[0, 1, 50])));
    if !world.begin_exit() {
        return;
    }
    let limits = ExitLimits::new().calls(short).bare_handles(short).sleep(short);
    world.table.set_exit_limits(limits).unwrap();
    record::note_all(Fact::GateCalled);
    world.table.exit_by_itself();
    reach(if world.table.exit_gave_up() { "exit gave up" } else { "exit passed" });
}
