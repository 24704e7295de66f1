//! Handles that a capture or its graph goes on using, and which are therefore set aside.

#[cfg(feature = "cudnn")]
mod convolution;
#[cfg(feature = "cudnn")]
pub mod convolutions;
#[cfg(feature = "cudnn")]
pub mod cudnn;
pub mod plans;

use crate::capture::Graph;
use crate::support::controls::Controls;
use crate::support::{untracked_device, wait_until};
use leasehold::Policy;
use leasehold::cuda::{Context, Library};
use leasehold::cudarc::driver::{CudaContext, result, sys};
use std::ptr::null_mut;
use std::sync::Arc;

/// The name under which the test driver's controls know the destructors of user objects.
const DESTRUCTOR: &str = "user_object_destructor";

/// Runs `case` on an empty pool under each policy that lets threads share handles. A close must then
/// leave no handle.
fn under_each_policy<L: Library>(case: impl Fn(&Arc<CudaContext>, &Context)) {
    let cuda = untracked_device();
    for policy in [Policy::pooled(), Policy::shared()] {
        println!("under {policy:?}");
        let gpu = Context::of(&cuda).unwrap();
        gpu.configure::<L>(policy).unwrap();
        case(&cuda, &gpu);
        gpu.close().unwrap();
        assert_eq!(gpu.stats().destroyed, gpu.stats().created);
    }
}

/// Trims until no handle is left, since the driver takes its time to tell that a graph is gone.
#[track_caller]
fn trim_all(cuda: &CudaContext, gpu: &Context) {
    wait_until(|| {
        cuda.synchronize().unwrap();
        gpu.trim();
        gpu.stats().destroyed == gpu.stats().created
    });
    assert_eq!(gpu.stats().idle, 0);
}

/// Waits until the test driver has only `count` user objects whose destructor has not returned.
#[track_caller]
fn await_user_objects(count: u64) {
    wait_until(|| Controls::find().unwrap().counter("live_user_objects") <= count);
}

/// A clone of a graph. Unlike cudarc's graphs, it does not keep its stream alive.
struct Cloned(sys::CUgraph);

impl Cloned {
    fn of(graph: &Graph) -> Self {
        let mut clone = null_mut();
        // SAFETY: the graph is alive, and `clone` is writable.
        unsafe { sys::cuGraphClone(&raw mut clone, graph.0.cu_graph()) }.result().unwrap();
        Self(clone)
    }
}

impl Drop for Cloned {
    fn drop(&mut self) {
        // SAFETY: this is the clone's one owner.
        unsafe { result::graph::destroy(self.0) }.unwrap();
    }
}
