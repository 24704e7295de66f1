//! What happens between a library's compute call and its work reaching a stream.

use std::sync::{Arc, MutexGuard};

use super::handle::Handle;
use super::setting::Setting;
use super::starve::Launching;
use crate::driver::block::Span;
use crate::driver::context;
use crate::driver::graph::Step;
use crate::driver::stream::{self, Queue, Work};
use crate::ffi::Pointer;
use crate::process::{self, die};
use crate::state::{self, State};
use crate::status::*;
use crate::thread;

/// A handle's own workspace serves this many busy streams.
const SERVED_STREAMS: usize = 2;
/// A handle forgets all but this many busy streams.
const REMEMBERED_STREAMS: usize = 16;

pub struct Launch {
    state: MutexGuard<'static, State>,
    handle: usize,
    queue: Queue,
    device_scalars: bool,
    /// The handle has too many busy streams, and no workspace left for this one.
    pub crowded: bool,
    /// A replay on another stream is using its plan.
    clashes: bool,
    _launching: Option<Launching>,
}

impl Launch {
    pub fn begin(address: usize) -> Result<Self> {
        process::note_launch();
        let _launching = Launching::begin();
        let mut state = state::lock();
        let &mut Handle { context, stream, bound, last, workspace, plan, replayed, .. } =
            state.handle(address);
        // A plan's work area is like a workspace that cannot be changed.
        let workspace = workspace.or(plan.map(|_| (address, 1)));
        if thread::current().is_none() {
            if !context::is_first_primary(context) {
                die(format_args!(
                    "no context is current, so a real driver would use the wrong one"
                ));
            }
            state.implicit_context()?;
        }
        let current = context::current()?;
        require(state.root(current) == state.root(context), INVALID_CONTEXT)?;
        state.healthy(context).or(Err(LAUNCH_FAILED))?;

        let alive = bound.filter(|_| state.created_at(stream) == bound);
        let Some(queue) = Queue::default_at(stream, current).or(alive) else {
            die(format_args!("the handle's stream {stream:#x} was destroyed"));
        };
        require(state.root(queue.context) == state.root(context), INVALID_CONTEXT)?;
        if queue != last {
            let _ = state.spoil(|capture| !capture.began_here() && capture.bars_caller());
        }

        // Captured work is not running, so it keeps neither a stream nor a workspace busy.
        let running = state.capture_on(queue).is_none();
        let clashes = workspace.is_some_and(|(workspace, size)| {
            running
                && size > 0
                && state.workspaces.insert(workspace, queue).is_some_and(|user| user != queue)
        });
        if clashes && !replayed {
            die(format_args!("one workspace is in use on two streams, which corrupts results"));
        }
        let time = state.serial();
        let handle = state.handle(address);
        handle.last = queue;
        handle.replayed &= !running;
        let own_workspace = running && workspace.is_none();
        if own_workspace {
            handle.busy.retain(|&(other, _)| other != queue);
            handle.busy.insert(0, (queue, time));
            handle.busy.truncate(REMEMBERED_STREAMS);
        }
        let crowded = own_workspace && handle.busy.len() > SERVED_STREAMS;
        let device_scalars = handle.setting(Setting::PointerMode) == 1;
        Ok(Self { state, handle: address, queue, device_scalars, crowded, clashes, _launching })
    }

    /// Fails, and spoils the capture, if the handle's own streams are in one that this stream is not in.
    /// With `forks`, they then join this stream's.
    pub fn carry_capture(&mut self, forks: bool) -> Result {
        let own = self.state.capture_on(self.queue).map(|capture| capture.id);
        let carried = self.state.handle(self.handle).capture.filter(|&id| Some(id) != own);
        self.state
            .spoil(|capture| Some(capture.id) == carried)
            .or(Err(STREAM_CAPTURE_ISOLATION))?;
        if forks {
            self.state.handle(self.handle).capture = own;
        }
        Ok(())
    }

    /// Submits work that passes through the plan's scratch memory on its way to `output`.
    pub fn through_plan(mut self, output: Span, work: impl Fn() + Send + Sync + 'static) -> Result {
        // All ones are not a number.
        let corrupt: Work = Arc::new(move || output.fill(0xff));
        if let Some(capture) = self.state.capture_on(self.queue) {
            capture.note(Step::Plan { plan: self.handle, corrupt: corrupt.clone() });
        }
        if self.clashes { self.submit(move || corrupt()) } else { self.submit(work) }
    }

    /// An operand that a kernel reads or writes.
    pub fn device(&self, pointer: Pointer, len: usize) -> Span {
        self.state.span(pointer, len).unwrap_or_else(|_| {
            die(format_args!("{len} bytes at {:#x} are not device memory", pointer.address()))
        })
    }

    /// A scalar result, on the side that the pointer mode says.
    pub fn result(&self, pointer: Pointer, len: usize) -> Result<Span> {
        if self.device_scalars {
            return Ok(self.device(pointer, len));
        }
        if self.state.is_device_only(pointer) {
            die(format_args!("a scalar is in device memory, but the pointer mode is host"));
        }
        Span::host(pointer, len)
    }

    /// A scalar argument: read now from the host, or from the device when the work runs.
    pub fn scalar(&self, pointer: Pointer, len: usize) -> Result<Span> {
        let span = self.result(pointer, len)?;
        if self.device_scalars { Ok(span) } else { span.snapshot() }
    }

    pub fn submit(self, work: impl Fn() + Send + Sync + 'static) -> Result {
        stream::submit(self.state, self.queue, Arc::new(work))
    }

    /// Submits work with a scalar result. One on the host is waited for, which no capture allows.
    pub fn reduce(mut self, work: impl Fn() + Send + Sync + 'static) -> Result {
        if !self.device_scalars {
            let queue = self.queue;
            self.state.spoil(|capture| capture.members.contains(&queue))?;
            self.state.settle(usize::MAX, |other| other == queue);
        }
        self.submit(work)
    }
}
