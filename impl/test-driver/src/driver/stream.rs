//! Streams, and the one way that work gets onto them.

use std::sync::{Arc, MutexGuard};

use super::context::{self, ContextId};
use crate::control::Tally;
use crate::ffi::Out;
use crate::library::handle::Handle;
use crate::process::die;
use crate::state::{self, State};
use crate::status::*;
use crate::thread;

const LEGACY: usize = 1;
const PER_THREAD: usize = 2;
const NON_BLOCKING: u32 = 1;
const FIRST_ADDRESS: usize = 0x50_0000_0000;

/// Something for the device to do, which a graph may do again.
pub type Work = Arc<dyn Fn() + Send + Sync>;

/// A stream that the program created.
pub struct Stream {
    queue: Queue,
    flags: u32,
}

/// Which stream an address means, for one thread at one time.
#[derive(Clone, Copy, PartialEq)]
pub struct Queue {
    pub context: ContextId,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Legacy,
    PerThread(u64),
    Created(usize),
}

impl Queue {
    /// The default stream of `context` that `address` stands for, if it stands for one.
    pub fn default_at(address: usize, context: ContextId) -> Option<Self> {
        match address {
            0 | LEGACY => Some(Self { context, kind: Kind::Legacy }),
            PER_THREAD => {
                crate::thread_end::note_per_thread_stream();
                Some(Self { context, kind: Kind::PerThread(thread::id()) })
            }
            _ => None,
        }
    }
}

impl State {
    /// The stream that the program created at `address`, unless it has destroyed it.
    pub fn created_at(&self, address: usize) -> Option<Queue> {
        self.streams.get(&address).map(|stream| stream.queue)
    }

    /// Whether the legacy stream waits for `queue`.
    pub fn is_blocking(&self, queue: Queue) -> bool {
        !self.streams.values().any(|it| it.queue == queue && it.flags & NON_BLOCKING != 0)
    }

    /// The stream at `address`, whatever has become of its context.
    pub fn named_queue(&self, address: usize) -> Queue {
        let queue = self.created_at(address);
        queue.unwrap_or_else(|| die(format_args!("names the destroyed stream {address:#x}")))
    }

    /// The stream that a driver call means by `address`, if it can take work.
    pub fn queue(&mut self, address: usize) -> Result<Queue> {
        let current = context::current();
        let queue = match Queue::default_at(address, current.unwrap_or(0)) {
            Some(queue) => current.map(|_| queue)?,
            None => self.named_queue(address),
        };
        self.healthy(queue.context).map(|_| queue)
    }

    /// Notes that the program has waited for what it put on these streams before `time`.
    pub fn settle(&mut self, time: usize, waited: impl Fn(Queue) -> bool) {
        for handle in self.handles.values_mut() {
            handle.busy.retain(|&(queue, launched)| !waited(queue) || launched > time);
        }
        self.workspaces.retain(|_, queue| !waited(*queue));
        for (_, unfinished) in self.allocating.iter_mut().filter(|(queue, _)| waited(*queue)) {
            unfinished.take_if(|queued| *queued <= time);
        }
        self.release_pools();
    }

    /// Notes an allocation in stream order.
    pub fn note_allocation(&mut self, queue: Queue) {
        if matches!(queue.kind, Kind::PerThread(_))
            && self.allocating.iter().all(|it| it.0 != queue)
        {
            self.allocating.push((queue, None));
        }
    }

    /// A stream lost to a reset keeps its address, so that its owner's late destroy hits no other.
    pub fn end_streams_of(&mut self, context: ContextId, primary: bool) {
        let ended = self.streams.values().filter(|stream| stream.queue.context == context).count();
        Tally::LiveStreams.add(-(ended as i64));
        self.streams.retain(|_, stream| primary || stream.queue.context != context);
    }

    /// The stream at `address`, for a call that a capture on it does not allow.
    fn uncaptured(&mut self, address: usize) -> Result<Queue> {
        let queue = self.queue(address)?;
        self.spoil(|capture| capture.members.contains(&queue)).map(|()| queue)
    }
}

/// Records `work` if the stream is capturing, and otherwise does it now, without the lock.
pub fn submit(mut state: MutexGuard<State>, queue: Queue, work: Work) -> Result {
    if let Some(capture) = state.capture_on(queue) {
        return capture.record(work);
    }
    if let Some(at) = state.allocating.iter().position(|it| it.0 == queue) {
        state.allocating[at].1 = Some(state.serial());
    }
    drop(state);
    work();
    Ok(())
}

fn create(out: &Out<usize>, context: ContextId, flags: u32) -> Result {
    let mut state = state::lock();
    state.healthy(context)?;
    let mut addresses = (FIRST_ADDRESS..).step_by(0x100);
    let address = addresses.find(|at| !state.streams.contains_key(at)).ok_or(OUT_OF_MEMORY)?;
    out.set(address)?;
    let queue = Queue { context, kind: Kind::Created(state.serial()) };
    state.streams.insert(address, Stream { queue, flags });
    Tally::LiveStreams.add(1);
    Ok(())
}

fn synchronize(address: usize) -> Result {
    let mut state = state::lock();
    let queue = state.uncaptured(address)?;
    state.settle(usize::MAX, |other| other == queue);
    Ok(())
}

/// A stream has unfinished work while a thread is inside a call on a handle that is bound to it. The legacy
/// stream also answers for the per-thread ones, which it waits for.
fn query(address: usize) -> Result {
    let mut state = state::lock();
    let queue = state.uncaptured(address)?;
    let is_its = |it: &Handle| match queue.kind {
        Kind::Legacy => it.bound.is_none() && it.context == queue.context,
        _ => it.bound == Some(queue),
    };
    require(!state.handles.values().any(|it| it.entered && is_its(it)), NOT_READY)?;
    state.settle(usize::MAX, |other| other == queue);
    Ok(())
}

fn get_context(address: usize, out: &Out<usize>) -> Result {
    let mut state = state::lock();
    let queue = state.queue(address)?;
    out.set(state.context(queue.context)?.address())
}

exports! {
    fn cuStreamCreate(out: Out<usize>, flags: u32) { create(&out, context::current()?, flags) }
    fn cuStreamCreateWithPriority(out: Out<usize>, flags: u32, _priority: i32) {
        create(&out, context::current()?, flags)
    }
    fn cuGreenCtxStreamCreate(out: Out<usize>, green: usize, flags: u32, _priority: i32) {
        require(green != 0 && flags == NON_BLOCKING, INVALID_VALUE)?;
        create(&out, context::named_or_current(green)?, flags)
    }
    fn cuStreamDestroy_v2(address: usize) {
        require(address > PER_THREAD, INVALID_HANDLE)?;
        let mut state = state::lock();
        let queue = state.named_queue(address);
        state.streams.remove(&address);
        state.context(queue.context)?;
        state.captures.retain(|capture| capture.origin != queue);
        state.settle(usize::MAX, |other| other == queue);
        Tally::LiveStreams.add(-1);
        Ok(())
    }
    fn cuStreamSynchronize(address: usize) { synchronize(address) }
    fn cuStreamQuery(address: usize) { query(address) }
    fn cuStreamGetId(address: usize, id: Out<u64>) {
        let queue = state::lock().uncaptured(address)?;
        id.set(match queue.kind {
            Kind::Legacy => queue.context,
            Kind::PerThread(thread) => thread << 40 | queue.context,
            Kind::Created(serial) => serial as u64,
        })
    }
    fn cuStreamGetCtx(address: usize, out: Out<usize>) { get_context(address, &out) }
    fn cuStreamGetCtx_v2(address: usize, out: Out<usize>, green: Out<usize>) {
        let mut state = state::lock();
        let queue = state.queue(address)?;
        let own = state.context(queue.context)?;
        green.offer(if own.green { own.address() } else { 0 });
        out.set(if own.green { context::address_of(own.device) } else { own.address() })
    }
    fn cuStreamGetFlags(address: usize, flags: Out<u32>) {
        let mut state = state::lock();
        state.queue(address)?;
        flags.set(state.streams.get(&address).map_or(0, |stream| stream.flags))
    }
}
