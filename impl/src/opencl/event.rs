//! The completion of a command.

use super::gate::{call, check_open};
use super::native::NativeObject;
use super::status::Check;
use super::{Context, Queue, kind};
use crate::{Ownership, Result};
use cl3::event::{self, CL_EVENT_CONTEXT};
use cl3::types::cl_event;
use leasehold_model::Object;

/// An event. An event from a launch keeps its queue alive, and an imported one its context. A queue
/// does not keep its events alive, so there is no cycle. Dropping an event neither waits for the
/// command nor cancels it.
#[derive(Clone, Debug)]
pub struct Event(Object<NativeObject, EventParent>);

#[expect(dead_code, reason = "a parent is only held")]
enum EventParent {
    Queue(Queue),
    Context(Context),
}

impl Event {
    /// # Safety
    /// The caller gives up its reference to `raw`, an event of `queue`.
    pub(super) unsafe fn adopt(queue: &Queue, raw: cl_event) -> Result<Self> {
        // SAFETY: the caller's reference keeps the event alive until the wrapper's last drop,
        // which is the only release.
        let raw = unsafe { NativeObject::new(&kind::EVENT, raw) }?;
        Ok(Self(Object::new(raw, Ownership::Owned, EventParent::Queue(queue.clone()))))
    }

    /// Wraps an event of `context`: a command's, or a user event.
    ///
    /// # Errors
    /// [`NullHandle`](crate::Error::NullHandle), [`WrongContext`](crate::Error::WrongContext), or
    /// the driver's errors.
    ///
    /// # Safety
    /// See [importing](super#importing).
    pub unsafe fn from_native(
        context: &Context,
        raw: cl_event,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller promises a live event, and gives up a reference if it is owned.
        let raw = unsafe { context.check_import(&kind::EVENT, CL_EVENT_CONTEXT, raw) }?;
        Ok(Self(Object::new(raw, ownership, EventParent::Context(context.clone()))))
    }

    /// The raw event, which is not retained.
    #[must_use]
    pub fn as_native(&self) -> cl_event {
        self.0.native().pointer()
    }

    /// Waits until the command has ended.
    ///
    /// # Errors
    /// The driver's errors, among them that the command failed.
    pub fn wait(&self) -> Result<()> {
        let wait = || event::wait_for_events(&[self.as_native()]);
        match self.0.parents() {
            EventParent::Queue(_) => call("clWaitForEvents", wait),
            // A user event may never end, so an exit does not wait for this call.
            EventParent::Context(_) => check_open().and_then(|()| wait().check("clWaitForEvents")),
        }
    }
}
