//! The life of a handle, for every library.

use std::collections::BTreeMap;
// `Library::live` is a counter for tests; `control` says why those are `SeqCst`.
use std::sync::atomic::Ordering::SeqCst;

use super::Library;
use super::fft::Plan;
use super::setting::Setting;
use crate::driver::capture::Capture;
use crate::driver::context::{self, ContextId};
use crate::driver::stream::{Kind, Queue};
use crate::ffi::Out;
use crate::process::{self, die};
use crate::state::{self, State};
use crate::status::*;
use crate::thread;

pub struct Handle {
    library: &'static Library,
    pub context: ContextId,
    bytes: usize,
    /// Whether a thread is inside a call on it.
    pub entered: bool,
    /// The address of its stream.
    pub stream: usize,
    /// The stream that had that address when it was set; `None` for a default stream.
    pub bound: Option<Queue>,
    /// The address of the first created stream that it was bound to, which gets cuSOLVER's own workspace.
    pub first_stream: Option<usize>,
    /// The stream of its last launch.
    pub last: Queue,
    /// Streams with launches that the program has not waited for, and the time of the newest.
    pub busy: Vec<(Queue, usize)>,
    /// The address and size of the user's workspace.
    pub workspace: Option<(usize, usize)>,
    pub settings: BTreeMap<Setting, i64>,
    pub plan: Option<Plan>,
    /// Whether the last use of its plan was a graph's.
    pub replayed: bool,
    /// The last capture that streams of its own have joined.
    pub capture: Option<usize>,
}

impl State {
    pub fn handle(&mut self, address: usize) -> &mut Handle {
        self.handles.get_mut(&address).unwrap_or_else(|| {
            die(format_args!("handle {address:#x} was already destroyed, or never created"))
        })
    }
}

/// A thread's stay inside a call on a handle.
pub struct Inside(usize);

impl Inside {
    pub fn enter(library: &Library, address: usize) -> Self {
        let mut state = state::lock();
        let handle = state.handle(address);
        if handle.library.name != library.name {
            die(format_args!("handle {address:#x} belongs to {}", handle.library.name));
        }
        if std::mem::replace(&mut handle.entered, true) {
            die(format_args!("two threads are inside handle {address:#x} at once"));
        }
        Self(address)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        state::lock().handles.entry(self.0).and_modify(|handle| handle.entered = false);
    }
}

/// Returns the new handle's address, which no other handle has had.
pub fn create(library: &'static Library, plan: Option<Plan>) -> Result<usize> {
    process::initialise();
    process::note_create();
    let (bytes, mut state) = ((library.bytes)(), state::lock());
    let context = state.implicit_context()?;
    state.spoil(Capture::bars_caller).or(Err(NOT_INITIALIZED))?;
    state.healthy(context).or(Err(NOT_INITIALIZED))?;
    let payer = state.root(context);
    state.charge(payer, bytes)?;
    // What the first handle loads stays with the context.
    let is_first = state.context(payer)?.libraries.insert(library.name);
    let bytes = if is_first && library.first_stays { 0 } else { bytes };
    let handle = Handle {
        library,
        context,
        bytes,
        entered: false,
        stream: 0,
        bound: None,
        first_stream: None,
        last: Queue { context, kind: Kind::Legacy },
        busy: Vec::new(),
        workspace: None,
        settings: BTreeMap::new(),
        plan,
        replayed: false,
        capture: None,
    };
    let address = state.serial();
    state.handles.insert(address, handle);
    library.live.fetch_add(1, SeqCst);
    Ok(address)
}

pub fn create_at(library: &'static Library, out: &Out<usize>) -> Result {
    out.set(0)?;
    out.set(create(library, None)?)
}

pub fn destroy(address: usize) -> Result {
    let &mut Handle { library, context, bytes, .. } = state::lock().handle(address);
    context::wait_until_idle(context);
    let mut state = state::lock();
    if state.context(context).is_err() {
        die(format_args!("the handle's context was reset or destroyed before it"));
    } else if thread::current().is_none() {
        die(format_args!("no context is current, so a real driver would start one and leak it"));
    } else if context::current() != Ok(context) {
        die(format_args!("another context is current, not the handle's"));
    }
    let _ = state.spoil(|capture| capture.origin.context == context || capture.bars_caller());
    state.healthy(context)?;
    let payer = state.root(context);
    state.context(payer)?.charged -= bytes;
    state.handles.remove(&address);
    library.live.fetch_sub(1, SeqCst);
    Ok(())
}

pub fn set_stream(address: usize, stream: usize) -> Result {
    let mut state = state::lock();
    let bound = Queue::default_at(stream, 0).is_none().then(|| state.named_queue(stream));
    let handle = state.handle(address);
    (handle.stream, handle.bound, handle.workspace) = (stream, bound, None);
    Ok(())
}

pub fn get_stream(address: usize, out: &Out<usize>) -> Result {
    out.set(state::lock().handle(address).stream)
}
