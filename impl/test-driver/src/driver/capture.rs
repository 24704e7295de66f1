//! Stream capture, and what spoils it.

use super::graph::{Graph, Step};
use super::stream::{Kind, Queue, Work};
use crate::control::Tally;
use crate::ffi::Out;
use crate::state::{self, State};
use crate::status::*;
use crate::thread::{self, CAPTURE_MODE};

/// The mode of a capture, or of a thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    fn parse(mode: u32) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        modes.get(mode as usize).copied().ok_or(INVALID_VALUE)
    }
}

pub struct Capture {
    pub id: usize,
    pub origin: Queue,
    /// The origin, and the streams that have joined by waiting for one of its events.
    pub members: Vec<Queue>,
    mode: Mode,
    thread: u64,
    spoiled: bool,
    graph: Graph,
    graph_address: usize,
}

impl Capture {
    pub fn record(&mut self, work: Work) -> Result {
        require(!self.spoiled, STREAM_CAPTURE_INVALIDATED).map(|()| self.graph.work.push(work))
    }

    pub fn note(&mut self, step: Step) {
        self.graph.steps.push(step);
    }

    /// The graph being captured, if it has this address. A spoiled capture's is no longer valid.
    pub fn graph_at(&mut self, address: usize) -> Option<&mut Graph> {
        (self.graph_address == address && !self.spoiled).then_some(&mut self.graph)
    }

    pub fn began_here(&self) -> bool {
        self.thread == thread::id()
    }

    /// Whether this capture bars the calling thread from what CUDA terms potentially unsafe calls.
    pub fn bars_caller(&self) -> bool {
        match CAPTURE_MODE.get() {
            Mode::Relaxed => false,
            _ if self.began_here() => self.mode != Mode::Relaxed,
            caller => caller == Mode::Global && self.mode == Mode::Global,
        }
    }
}

impl State {
    pub fn capture_on(&mut self, queue: Queue) -> Option<&mut Capture> {
        self.captures.iter_mut().find(|capture| capture.members.contains(&queue))
    }

    /// Spoils the captures that `hit` picks, and fails if there were any.
    pub fn spoil(&mut self, hit: impl Fn(&Capture) -> bool) -> Result {
        let mut result = Ok(());
        for capture in self.captures.iter_mut().filter(|capture| hit(capture)) {
            Tally::SpoiledCaptures.add((!capture.spoiled).into());
            capture.spoiled = true;
            result = Err(STREAM_CAPTURE_UNSUPPORTED);
        }
        result
    }
}

exports! {
    fn cuThreadExchangeStreamCaptureMode(mode: Out<u32>) {
        let wanted = mode.exchange(CAPTURE_MODE.get() as u32)?;
        Mode::parse(wanted).map(|mode| CAPTURE_MODE.set(mode))
    }
    fn cuStreamBeginCapture_v2(stream: usize, mode: u32) {
        let mut state = state::lock();
        let (origin, mode) = (state.queue(stream)?, Mode::parse(mode)?);
        require(origin.kind != Kind::Legacy, STREAM_CAPTURE_UNSUPPORTED)?;
        require(state.capture_on(origin).is_none(), ILLEGAL_STATE)?;
        let capture = Capture {
            id: state.serial(),
            origin,
            members: vec![origin],
            mode,
            thread: thread::id(),
            spoiled: false,
            graph: Graph::default(),
            graph_address: state.serial(),
        };
        state.captures.push(capture);
        Ok(())
    }
    fn cuStreamIsCapturing(stream: usize, status: Out<u32>) {
        let mut state = state::lock();
        let queue = state.queue(stream)?;
        status.set(state.capture_on(queue).map_or(0, |capture| 1 + u32::from(capture.spoiled)))
    }
    fn cuStreamGetCaptureInfo_v2(
        stream: usize, status: Out<u32>, id: Out<u64>, graph: Out<usize>,
        dependencies: Out<usize>, count: Out<usize>,
    ) {
        let mut state = state::lock();
        let queue = state.queue(stream)?;
        let mut captured = state.captures.iter().flat_map(|capture| &capture.members);
        let depends = queue.kind == Kind::Legacy
            && captured.any(|it| it.context == queue.context && state.is_blocking(*it));
        require(!depends, STREAM_CAPTURE_IMPLICIT)?;
        let Some(capture) = state.capture_on(queue) else { return status.set(0) };
        // CUDA gives the rest only for a capture that is not spoiled.
        if !capture.spoiled {
            id.offer(capture.id as u64);
            graph.offer(capture.graph_address);
            dependencies.offer(0);
            count.offer(0);
        }
        status.set(1 + u32::from(capture.spoiled))
    }
    fn cuStreamEndCapture(stream: usize, graph: Out<usize>) {
        graph.offer(0);
        let mut state = state::lock();
        let queue = state.queue(stream)?;
        let at = state.captures.iter().position(|capture| capture.members.contains(&queue));
        let at = at.ok_or(ILLEGAL_STATE)?;
        require(state.captures[at].origin == queue, STREAM_CAPTURE_UNMATCHED)?;
        let capture = state.captures.remove(at);
        let may_end = capture.mode == Mode::Relaxed || capture.began_here();
        require(may_end, STREAM_CAPTURE_WRONG_THREAD)?;
        require(!capture.spoiled, STREAM_CAPTURE_INVALIDATED)?;
        graph.set(capture.graph_address)?;
        state.graphs.insert(capture.graph_address, capture.graph);
        Ok(())
    }
}
