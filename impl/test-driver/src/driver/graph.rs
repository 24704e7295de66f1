//! Graphs, their clones and their instances.

use std::sync::Arc;

use super::stream::{self, Work};
use super::user_object::UserObject;
use crate::ffi::Out;
use crate::state::{self, State};
use crate::status::*;

const AUTO_FREE_AND_DEVICE_LAUNCH: u64 = 1 | 4;

/// A graph or an instance of one.
#[derive(Clone, Default)]
pub struct Graph {
    pub work: Vec<Work>,
    pub objects: Vec<Arc<UserObject>>,
}

impl State {
    /// The graph at `address`, even if it is still being captured.
    pub fn graph(&mut self, address: usize) -> Result<&mut Graph> {
        let growing = self.captures.iter_mut().find_map(|capture| capture.graph_at(address));
        growing.or(self.graphs.get_mut(&address)).ok_or(INVALID_VALUE)
    }
}

fn copy(out: &Out<usize>, original: usize) -> Result {
    let mut state = state::lock();
    let (graph, address) = (state.graph(original)?.clone(), state.serial());
    out.set(address)?;
    state.graphs.insert(address, graph);
    Ok(())
}

fn destroy(graph: usize) -> Result {
    state::lock().graphs.remove(&graph).map(drop).ok_or(INVALID_VALUE)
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
    fn cuGraphLaunch(instance: usize, stream: usize) {
        let mut state = state::lock();
        let (queue, graph) = (state.queue(stream)?, state.graph(instance)?.clone());
        stream::submit(state, queue, Arc::new(move || graph.work.iter().for_each(|work| work())))
    }
    fn cuGraphDestroy(graph: usize) { destroy(graph) }
    fn cuGraphExecDestroy(instance: usize) { destroy(instance) }
}
