//! User objects, which tell a program when the last graph that holds them is gone.

use std::iter::repeat_n;
use std::sync::Arc;

use crate::control::{Function, Tally};
use crate::ffi::Out;
use crate::state::{self, State};
use crate::status::*;
use crate::{process, thread};

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

/// Lets the controls count, delay and block destructors as if they were a function.
pub static DESTRUCTORS: &[&Function] = &[&DESTRUCTOR];
static DESTRUCTOR: Function = Function::new("user_object_destructor");

/// Each `Arc` of it is one of CUDA's references.
pub struct UserObject {
    address: usize,
    data: usize,
    destructor: extern "C" fn(usize),
}

impl Drop for UserObject {
    /// As on a GPU, the destructor runs later and on another thread.
    fn drop(&mut self) {
        let Self { address, data, destructor } = *self;
        std::thread::spawn(move || {
            DESTRUCTOR.count();
            DESTRUCTOR.intercept();
            if process::exiting() {
                return;
            }
            thread::IN_DESTRUCTOR.set(true);
            destructor(data);
            state::lock().user_data.remove(&address);
            Tally::LiveUserObjects.add(-1);
        });
    }
}

impl State {
    /// The program's references to an object, if it has at least `count`.
    fn references(&mut self, object: usize, count: u32) -> Result<&mut Vec<Arc<UserObject>>> {
        let owned = self.user_objects.get_mut(&object);
        owned.filter(|owned| (1..=owned.len()).contains(&(count as usize))).ok_or(INVALID_VALUE)
    }

    fn take_references(&mut self, object: usize, count: u32) -> Result<Vec<Arc<UserObject>>> {
        let taken = self.references(object, count)?.drain(..count as usize).collect();
        self.user_objects.retain(|_, owned| !owned.is_empty());
        Ok(taken)
    }
}

exports! {
    fn cuUserObjectCreate(
        out: Out<usize>, data: usize, destructor: Option<extern "C" fn(usize)>, count: u32, flags: u32,
    ) {
        require(count > 0 && flags == NO_DESTRUCTOR_SYNC, INVALID_VALUE)?;
        let (destructor, mut state) = (destructor.ok_or(INVALID_VALUE)?, state::lock());
        let address = state.serial();
        out.set(address)?;
        state.user_data.insert(address, data);
        let object = Arc::new(UserObject { address, data, destructor });
        state.user_objects.insert(address, repeat_n(object, count as usize).collect());
        Tally::LiveUserObjects.add(1);
        Ok(())
    }
    fn cuUserObjectRelease(object: usize, count: u32) {
        state::lock().take_references(object, count).map(drop)
    }
    fn cuGraphRetainUserObject(graph: usize, object: usize, count: u32, flags: u32) {
        require(count > 0 && flags <= MOVE, INVALID_VALUE)?;
        let mut state = state::lock();
        state.graph(graph)?;
        let references = match flags {
            MOVE => state.take_references(object, count)?,
            _ => vec![state.references(object, 1)?[0].clone()],
        };
        state.graph(graph).map(|graph| graph.objects.extend(references))
    }
}
