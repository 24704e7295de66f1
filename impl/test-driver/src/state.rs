//! All mutable state of the driver and the libraries, behind one lock.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::driver::capture::Capture;
use crate::driver::context::{Context, ContextId};
use crate::driver::event::Event;
use crate::driver::graph::Graph;
use crate::driver::memory::Allocation;
use crate::driver::pool::Pool;
use crate::driver::stream::{Queue, Stream};
use crate::driver::user_object::UserObject;
use crate::library::convolution::Shape;
use crate::library::handle::Handle;

#[derive(Default)]
pub struct State {
    serial: usize,
    pub contexts: BTreeMap<ContextId, Context>,
    pub streams: BTreeMap<usize, Stream>,
    pub events: BTreeMap<usize, Event>,
    pub captures: Vec<Capture>,
    pub graphs: BTreeMap<usize, Graph>,
    /// The references that the program owns, and no graph.
    pub user_objects: BTreeMap<usize, Vec<Arc<UserObject>>>,
    /// The data of each user object, so that it is no leak if the process exits before its destructor.
    pub user_data: BTreeMap<usize, usize>,
    pub allocations: BTreeMap<usize, Allocation>,
    pub pools: BTreeMap<usize, Pool>,
    pub handles: BTreeMap<usize, Handle>,
    /// cuDNN's descriptors.
    pub descriptors: BTreeMap<usize, Shape>,
    /// The user workspaces that unsynchronised work is using, and on which stream.
    pub workspaces: BTreeMap<usize, Queue>,
    /// The per-thread streams that have allocated in stream order, each with the time of its newest work that the
    /// program has not waited for.
    pub allocating: Vec<(Queue, Option<usize>)>,
}

impl State {
    /// A rising number, for ids, times, and the addresses of objects that never share one.
    pub fn serial(&mut self) -> usize {
        self.serial += 1;
        0x1000 + self.serial
    }
}

/// Never held while computing, sleeping or calling the program back.
pub fn lock() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
