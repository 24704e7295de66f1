//! A platform whose calls switch threads, fail, panic and re-enter. The core's checking backend
//! wraps it.

use crate::census::{Asked, Home, Stage};
use crate::dice::{below, me, one_in, pick, switch};
use crate::owner::Owner;
use crate::queue::Queue;
use crate::record::{self, Fact, Use};
use crate::runner::reach;
use crate::user::{self, Hold};
use crate::world::{Clock, Memory, world};
use leasehold_model::control::{self, Exit};
use leasehold_model::testing::Checker;
use leasehold_model::{Backend, Native, Ownership, Prepare, Sharing};
use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub type Watched = Checker<Device>;

pub const INJECTED: &str = "injected";
pub const OUT_OF_MEMORY: &str = "out of memory";

/// One attempt to open a context.
pub struct Device {
    pub number: usize,
    pub address: usize,
    pub life: u64,
    pub ownership: Ownership,
    /// Set if the context ends when its user drops it.
    pub owner: Option<Weak<Owner>>,
    /// Its count shows whether the core has freed the entry.
    pub _alive: Arc<()>,
}

/// The body of a vendor call or callback. `finish` runs last, and is told whether it succeeds.
fn vendor_call(context: usize, finish: impl FnOnce(bool)) -> Result<(), &'static str> {
    let world = world();
    assert!(control::held_lock().is_none(), "broke Progress: foreign code ran under a lock");
    let _hold = Hold::new();
    world.check_gate();
    switch();
    let mischief = world.scenario.mischief;
    if mischief && one_in(8) && user::may_nest() {
        reach("re-entered");
        user::step();
    }
    world.check_gate();
    assert!(!world.books(context).dead.get(), "broke Identity: a context died during a call");
    let fails = mischief && one_in(8);
    finish(!fails);
    if fails && one_in(4) {
        std::panic::resume_unwind(Box::new(INJECTED));
    }
    if fails { Err(INJECTED) } else { Ok(()) }
}

/// The body of a close callback, which can only fail by panicking.
pub fn callback(context: usize) {
    reach("callback");
    record::note(context, Fact::BeginCallback);
    let _ = vendor_call(context, |_| record::note(context, Fact::EndCallbackOrRelease));
}

impl Native for Device {
    type Error = &'static str;

    fn release(&self) -> Result<(), &'static str> {
        reach("release");
        let orphaned = world().books(self.number).parents.get() == 0;
        assert!(!orphaned, "broke Owned: a parent was dropped before its child's release");
        record::note(self.number, Fact::BeginRelease);
        vendor_call(self.number, |_| record::note(self.number, Fact::EndCallbackOrRelease))
    }

    fn owner(&self) -> Option<Weak<dyn Any + Send + Sync>> {
        self.owner.clone().map(|owner| owner as _)
    }
}

/// What a context keeps alive.
pub struct Parent(usize);

impl Parent {
    pub fn of(context: usize) -> Self {
        world().books(context).parents.update(|parents| parents + 1);
        Self(context)
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        world().books(self.0).parents.update(|parents| parents - 1);
    }
}

/// Each `ID` is a library.
pub struct Library<const ID: usize>;

pub struct Handle {
    pub context: usize,
    pub slot: usize,
    pub creator: usize,
    /// Names it in the census.
    pub number: usize,
    /// Zero by default.
    pub setting: Cell<usize>,
}

impl<const ID: usize> Backend for Library<ID> {
    const NAME: &'static str = "library";
    type Native = Device;
    type Key = usize;
    type Handle = Handle;
    type Stream = Queue;

    fn create(device: &Device, &key: &usize) -> Result<Handle, &'static str> {
        let (context, slot) = (device.number, record::slot_to_fill());
        let Asked { pool, is_owned } = world().census.asked();
        record::note(context, Fact::Begin(Use::Create, slot));
        take_time();
        if world().scenario.memory == Memory::Scarce && one_in(2) {
            switch();
            record::note(context, Fact::End(slot));
            return Err(OUT_OF_MEMORY);
        }
        vendor_call(context, |made| {
            record::note(context, if made { Fact::Created(slot) } else { Fact::End(slot) });
        })?;
        if world().books(context).refusing.get() {
            reach("create outlasts the start of a close");
        }
        if world().pools.is_dropped(pool) {
            reach("create outlasts its pool");
        }
        world().pools.check_not_gone(pool);
        let number = world().census.add(Home { context, pool, library: ID, key }, is_owned);
        Ok(Handle { context, slot, creator: me(), number, setting: Cell::new(0) })
    }

    fn sharing(_: &usize) -> Sharing {
        world().declared[ID].sharing()
    }

    fn has_room(device: &Device, _: usize, reserve: usize) -> bool {
        let world = world();
        assert!(control::held_lock().is_none(), "broke Progress: foreign code ran under a lock");
        switch();
        world.check_gate();
        world.books(device.number).reserve.set(Some(reserve));
        let has_room = match world.scenario.memory {
            Memory::Plenty => true,
            Memory::NoRoom => false,
            Memory::Scarce => one_in(2),
        };
        reach(if has_room { "room" } else { "no room" });
        has_room
    }

    fn explain_out_of_memory(
        _: &Device,
        error: &mut &'static str,
        idle: &dyn Fn() -> usize,
    ) -> bool {
        if *error == OUT_OF_MEMORY && idle() > 0 {
            reach("out of memory beside an idle handle");
        }
        world().check_gate();
        *error == OUT_OF_MEMORY
    }

    fn prepare(
        device: &Device,
        handle: &mut Handle,
        _: &Queue,
        needs: Prepare,
    ) -> Result<(), &'static str> {
        vendor_call(device.number, drop)?;
        if needs.reset {
            handle.setting.set(0);
        }
        Ok(())
    }

    fn destroy(
        _: &Device,
        Handle { context, slot, number, .. }: Handle,
    ) -> Result<(), &'static str> {
        reach(match control::exit() {
            Exit::Ahead => "destroy",
            Exit::Running => "destroy in the exit hook",
            Exit::Past => "destroy after the exit hook",
        });
        user::check_trim_of(ID);
        let pool = world().census.take(number, Stage::Ending).pool;
        if world().pools.is_doomed(pool) {
            reach(match control::exit() {
                Exit::Running => "an exit hook destroyed a dropped pool's handle",
                _ if world().pools.is_dropped(pool) => "destroy after its pool's drop",
                _ => "destroy during its pool's drop",
            });
        }
        record::note(context, Fact::Begin(Use::Destroy, slot));
        vendor_call(context, |_| {
            world().census.remove(number);
            record::note(context, Fact::End(slot));
        })
    }

    fn abandon(handle: Handle) {
        reach("abandon");
        assert!(world().exiting.get(), "a handle was not salvaged, though the process goes on");
        give_up(handle);
    }

    fn salvage(handle: Handle) {
        reach("salvage");
        give_up(handle);
        assert!(world().gate.get().is_none(), "broke the exit gate: a salvage came after it");
    }
}

fn give_up(Handle { context, slot, number, .. }: Handle) {
    let excused = world().books(context).given_up.get();
    assert!(excused, "broke Once: a handle was abandoned where it could be destroyed");
    record::note(context, Fact::Begin(Use::Abandon, slot));
    world().census.take(number, Stage::Ending);
    switch();
    world().census.remove(number);
    record::note(context, Fact::End(slot));
}

/// Makes a create slow enough for leases to pause, or for a lane to stall.
fn take_time() {
    let clock = world().scenario.clock;
    if matches!(clock, Clock::SlowCreates | Clock::StopsInCreate) {
        control::advance_clock(Duration::from_millis(pick(&[1, 5, 5, 300])));
        if clock == Clock::StopsInCreate && one_in(3) {
            control::stop_clock();
        }
        (0..below(8)).for_each(|_| switch());
    }
}

impl Queue {
    /// One of `count` lasting streams; if there are several, now and then one of another kind.
    pub fn pick(count: usize) -> Self {
        match if count == 1 { None } else { Some(below(8)) } {
            Some(0) => Self::PerThread,
            Some(1) => Self::Raw(below(2)),
            Some(2) => Self::Numbered(count + world().fresh_number(), Some(Arc::new(0))),
            Some(3) => Self::Numbered(below(count), None),
            _ => Self::Numbered(me() % count, None),
        }
    }
}
