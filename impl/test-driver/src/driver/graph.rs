//! Graphs, their clones and their instances.

use std::sync::Arc;

use super::stream::{self, Queue, Work};
use super::user_object::UserObject;
use crate::ffi::Out;
use crate::process::die;
use crate::state::{self, State};
use crate::status::*;

const AUTO_FREE_AND_DEVICE_LAUNCH: u64 = 1 | 4;

/// A graph or an instance of one.
#[derive(Clone, Default)]
pub struct Graph {
    pub work: Vec<Work>,
    pub steps: Vec<Step>,
    pub objects: Vec<Arc<UserObject>>,
}

/// What a replay does that bears on other streams.
#[derive(Clone)]
pub enum Step {
    Wait {
        event: usize,
    },
    Record {
        event: usize,
    },
    /// `corrupt` spoils the result, if another stream is using the plan too.
    Plan {
        plan: usize,
        corrupt: Work,
    },
}

impl State {
    /// The graph at `address`, even if it is still being captured.
    pub fn graph(&mut self, address: usize) -> Result<&mut Graph> {
        let growing = self.captures.iter_mut().find_map(|capture| capture.graph_at(address));
        growing.or(self.graphs.get_mut(&address)).ok_or(INVALID_VALUE)
    }

    /// Returns the harm to do after the graph's work, if any.
    fn replay(&mut self, step: Step, queue: Queue) -> Option<Work> {
        match step {
            Step::Wait { event } | Step::Record { event } if !self.events.contains_key(&event) => {
                die(format_args!("the graph uses an event that was destroyed"))
            }
            Step::Wait { event } => self.follow(event),
            Step::Record { event } => self.record(event, queue),
            Step::Plan { plan, corrupt } => {
                let Some(handle) = self.handles.get_mut(&plan) else {
                    die(format_args!("the graph uses the memory of a plan that was destroyed"))
                };
                handle.replayed = true;
                let other = self.workspaces.insert(plan, queue).filter(|&user| user != queue);
                return other.map(|_| corrupt);
            }
        }
        None
    }
}

fn launch(instance: usize, stream: usize) -> Result {
    let mut state = state::lock();
    let queue = state.queue(stream)?;
    let Graph { mut work, steps, .. } = state.graph(instance)?.clone();
    match state.capture_on(queue) {
        Some(capture) => steps.into_iter().for_each(|step| capture.note(step)),
        None => work.extend(steps.into_iter().filter_map(|step| state.replay(step, queue))),
    }
    stream::submit(state, queue, Arc::new(move || work.iter().for_each(|work| work())))
}

fn copy(out: &Out<usize>, original: usize) -> Result {
    let mut state = state::lock();
    let (graph, address) = (state.graph(original)?.clone(), state.serial());
    out.set(address)?;
    state.graphs.insert(address, graph);
    Ok(())
}

fn destroy(graph: usize) -> Result {
    let mut state = state::lock();
    let graph = state.graphs.remove(&graph).ok_or(INVALID_VALUE)?;
    // A destructor runs only once the replays have finished.
    if graph.objects.iter().any(|object| Arc::strong_count(object) == 1) {
        for step in &graph.steps {
            if let Step::Plan { plan, .. } = step
                && state.handles.get(plan).is_some_and(|handle| handle.replayed)
            {
                state.workspaces.remove(plan);
            }
        }
    }
    Ok(())
}

exports! {
    fn cuGraphClone(clone: Out<usize>, graph: usize) { copy(&clone, graph) }
    fn cuGraphInstantiateWithFlags(instance: Out<usize>, graph: usize, flags: u64) {
        require(!flags & AUTO_FREE_AND_DEVICE_LAUNCH != 0, INVALID_VALUE)?;
        copy(&instance, graph)
    }
    fn cuGraphUpload(instance: usize, stream: usize) {
        let mut state = state::lock();
        state.queue(stream).and(state.graph(instance)).map(drop)
    }
    fn cuGraphLaunch(instance: usize, stream: usize) { launch(instance, stream) }
    fn cuGraphDestroy(graph: usize) { destroy(graph) }
    fn cuGraphExecDestroy(instance: usize) { destroy(instance) }
}
