//! Events, which also carry a capture from one stream to another.

use std::time::Instant;

use super::context::{self, ContextId};
use super::graph::Step;
use super::stream::{Kind, Queue};
use crate::ffi::Out;
use crate::state::{self, State};
use crate::status::*;

const DISABLE_TIMING: u32 = 2;
/// The flag of a wait or a record that is a node of its own in a capture.
const EXTERNAL: u32 = 1;

pub struct Event {
    pub context: ContextId,
    timed: bool,
    record: Option<Record>,
}

#[derive(Clone, Copy)]
struct Record {
    queue: Queue,
    time: usize,
    instant: Instant,
    capture: Option<usize>,
}

impl State {
    fn event(&mut self, address: usize) -> Result<&mut Event> {
        self.events.get_mut(&address).ok_or(INVALID_HANDLE)
    }

    pub fn record(&mut self, event: usize, queue: Queue) {
        let (time, capture) = (self.serial(), self.capture_on(queue).map(|capture| capture.id));
        let record = Record { queue, time, instant: Instant::now(), capture };
        self.events.entry(event).and_modify(|event| event.record = Some(record));
    }

    /// Work that is ordered after another stream's may take over its workspace. Work on the legacy stream
    /// follows that on each per-thread stream.
    pub fn follow(&mut self, event: usize) {
        if let Some(record) = self.events.get(&event).and_then(|event| event.record) {
            self.workspaces.retain(|_, user| match (user.kind, record.queue.kind) {
                (Kind::PerThread(_), Kind::Legacy) => user.context != record.queue.context,
                _ => *user != record.queue,
            });
        }
    }
}

fn synchronize(address: usize) -> Result {
    let mut state = state::lock();
    let &mut Event { context, record, .. } = state.event(address)?;
    state.healthy(context)?;
    if let Some(record) = record {
        state.spoil(|capture| Some(capture.id) == record.capture).or(Err(CAPTURED_EVENT))?;
        state.settle(record.time, |queue| queue == record.queue);
    }
    Ok(())
}

fn elapsed(millis: &Out<f32>, start: usize, end: usize) -> Result {
    let mut state = state::lock();
    let mut instant = |address| {
        let event = state.event(address)?;
        event.record.filter(|_| event.timed).map(|record| record.instant).ok_or(INVALID_HANDLE)
    };
    millis.set((instant(end)? - instant(start)?).as_secs_f32() * 1e3)
}

fn record(event: usize, stream: usize, flags: u32) -> Result {
    let mut state = state::lock();
    let (queue, context) = (state.queue(stream)?, state.event(event)?.context);
    require(state.root(context) == state.root(queue.context), INVALID_HANDLE)?;
    match flags {
        EXTERNAL => state.capture_on(queue).ok_or(ILLEGAL_STATE)?.note(Step::Record { event }),
        _ => state.record(event, queue),
    }
    Ok(())
}

fn wait(stream: usize, event: usize, flags: u32) -> Result {
    let mut state = state::lock();
    let (queue, record) = (state.queue(stream)?, state.event(event)?.record);
    if let Some(capture) = state.capture_on(queue).filter(|_| flags == EXTERNAL) {
        capture.note(Step::Wait { event });
        return Ok(());
    }
    let Some(record) = record else { return Ok(()) };
    state.follow(event);
    match state.capture_on(queue).map(|capture| capture.id) {
        Some(own) if Some(own) != record.capture => {
            state.spoil(|capture| capture.id == own).or(Err(STREAM_CAPTURE_ISOLATION))
        }
        Some(_) => Ok(()),
        None => {
            let joined = state.captures.iter_mut().find(|c| Some(c.id) == record.capture);
            joined.into_iter().for_each(|capture| capture.members.push(queue));
            Ok(())
        }
    }
}

exports! {
    fn cuEventCreate(out: Out<usize>, flags: u32) {
        let (mut state, context) = (state::lock(), context::current()?);
        state.healthy(context)?;
        let address = state.serial();
        out.set(address)?;
        let timed = flags & DISABLE_TIMING == 0;
        state.events.insert(address, Event { context, timed, record: None });
        Ok(())
    }
    fn cuEventDestroy_v2(event: usize) {
        state::lock().events.remove(&event).map(drop).ok_or(INVALID_HANDLE)
    }
    fn cuEventRecord(event: usize, stream: usize) { record(event, stream, 0) }
    fn cuEventRecordWithFlags(event: usize, stream: usize, flags: u32) {
        record(event, stream, flags)
    }
    fn cuEventSynchronize(event: usize) { synchronize(event) }
    fn cuEventQuery(event: usize) { synchronize(event) }
    fn cuEventElapsedTime(ms: Out<f32>, start: usize, end: usize) { elapsed(&ms, start, end) }
    fn cuEventElapsedTime_v2(ms: Out<f32>, start: usize, end: usize) { elapsed(&ms, start, end) }
    fn cuStreamWaitEvent(stream: usize, event: usize, flags: u32) { wait(stream, event, flags) }
}
