//! A platform whose calls switch threads, fail, panic and re-enter. The core's checking backend
//! wraps it.

use crate::dice::{below, me, one_in, switch};
use crate::queue::Queue;
use crate::record::{self, Fact, Use};
use crate::runner::reach;
use crate::user::{self, Hold};
use crate::world::world;
use leasehold_model::control::{self, Exit};
use leasehold_model::testing::Checker;
use leasehold_model::{Backend, Native, Ownership, Prepare};
use std::sync::Arc;

pub type Watched = Checker<Device>;

pub const INJECTED: &str = "injected";

/// One attempt to open a context.
pub struct Device {
    pub number: usize,
    pub address: usize,
    pub life: u64,
    pub ownership: Ownership,
    /// Its count shows whether the core has freed the entry.
    pub _alive: Arc<()>,
}

/// The body of a vendor call or callback. `finish` runs last, and is told whether it succeeds.
fn vendor_call(finish: impl FnOnce(bool)) -> Result<(), &'static str> {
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
    let _ = vendor_call(|_| record::note(context, Fact::EndCallbackOrRelease));
}

impl Native for Device {
    type Error = &'static str;

    fn release(&self) -> Result<(), &'static str> {
        reach("release");
        let orphaned = world().books(self.number).parent_dropped.get();
        assert!(!orphaned, "broke Owned: a parent was dropped before its child's release");
        record::note(self.number, Fact::BeginRelease);
        vendor_call(|_| record::note(self.number, Fact::EndCallbackOrRelease))
    }
}

/// What a context keeps alive.
pub struct Parent(pub usize);

impl Drop for Parent {
    fn drop(&mut self) {
        world().books(self.0).parent_dropped.set(true);
    }
}

/// Each `ID` is a library.
pub struct Library<const ID: usize>;

pub struct Handle {
    pub context: usize,
    pub slot: usize,
    pub creator: usize,
}

impl<const ID: usize> Backend for Library<ID> {
    const NAME: &'static str = "library";
    type Native = Device;
    type Key = usize;
    type Handle = Handle;
    type Stream = Queue;

    fn create(device: &Device, _: &usize) -> Result<Handle, &'static str> {
        let (context, slot) = (device.number, record::newest_slot());
        record::note(context, Fact::Begin(Use::Create, slot));
        vendor_call(|made| {
            record::note(context, if made { Fact::Created(slot) } else { Fact::End(slot) });
        })?;
        if world().books(context).refusing.get() {
            reach("create outlasts the start of a close");
        }
        Ok(Handle { context, slot, creator: me() })
    }

    fn prepare(_: &Device, _: &mut Handle, _: &Queue, _: Prepare) -> Result<(), &'static str> {
        vendor_call(drop)
    }

    fn destroy(_: &Device, Handle { context, slot, .. }: Handle) -> Result<(), &'static str> {
        reach(match control::exit() {
            Exit::Ahead => "destroy",
            Exit::Running => "destroy in the exit hook",
            Exit::Past => "destroy after the exit hook",
        });
        record::note(context, Fact::Begin(Use::Destroy, slot));
        vendor_call(|_| record::note(context, Fact::End(slot)))
    }

    fn abandon(Handle { context, slot, .. }: Handle) {
        reach("abandon");
        let excused = world().books(context).given_up.get();
        assert!(excused, "broke Once: a handle was abandoned where it could be destroyed");
        record::note(context, Fact::Begin(Use::Abandon, slot));
        switch();
        record::note(context, Fact::End(slot));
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
