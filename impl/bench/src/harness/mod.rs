//! Measures Leasehold beside plain handles, with the same threads and the same work in either language.

mod cpp;
mod crew;
mod figures;
mod lane;
mod language;
mod rust;
mod trial;

pub use cpp::Cpp;
pub use crew::{Crew, Round, Work};
pub use figures::{Comparison, Figures};
pub use lane::Lane;
pub use language::{Action, Client, Language, Way};
pub use rust::Rust;
pub use trial::Trial;

use crate::memory::free_memory;
use crate::options::Timing;
use leasehold::cudarc::driver::CudaContext;
use std::sync::Arc;

/// One language's contenders, with the streams and plain handles that all their measurements reuse.
pub struct Bench {
    pub cuda: Arc<CudaContext>,
    pub language: Box<dyn Language>,
    pub timing: Timing,
    pub lanes: Vec<Lane>,
    /// The device memory that each plain handle took.
    plain_bytes: Vec<usize>,
}

impl Bench {
    /// Loads cuBLAS and the kernels, which is no contender's cost.
    pub fn new(cuda: &Arc<CudaContext>, language: Box<dyn Language>, timing: Timing) -> Self {
        let lane = Lane::new(cuda);
        lane.clear();
        language.client(Way::Lease, 0)(&lane, Action::Gemm).expect("the first GEMM failed");
        language.empty_pool(None);
        let (cuda, lanes) = (Arc::clone(cuda), vec![lane]);
        Self { cuda, language, timing, lanes, plain_bytes: Vec::new() }
    }

    /// Makes sure of that many lanes and plain handles, and runs a GEMM on each new one. This comes
    /// before a measurement, because a create starves while other threads launch.
    pub fn provide(&mut self, lanes: usize, plain_handles: usize) {
        for index in self.plain_bytes.len()..plain_handles.max(1) {
            let before = free_memory(&self.cuda);
            self.language.add_plain_handle();
            self.language.client(Way::HandleEach, index)(&self.lanes[0], Action::Gemm).unwrap();
            self.plain_bytes.push(before.saturating_sub(free_memory(&self.cuda)));
        }
        while self.lanes.len() < lanes {
            let lane = Lane::new(&self.cuda);
            self.language.client(Way::HandleEach, 0)(&lane, Action::Gemm).unwrap();
            lane.stream().synchronize().unwrap();
            self.lanes.push(lane);
        }
    }

    /// The routes of threads that each keep to one of the first `streams` lanes.
    pub fn routes(&self, threads: usize, streams: usize) -> Vec<Vec<&Lane>> {
        (0..threads).map(|thread| vec![&self.lanes[thread % streams]]).collect()
    }

    /// The figures of a peer that has run no round yet.
    pub fn peer(&self, way: Way, threads: usize) -> Figures {
        let handles = way.plain_handles(threads);
        let mib = self.plain_bytes[..handles].iter().sum::<usize>() >> 20;
        Figures { mib, handles, ..Figures::new(way.name()) }
    }
}
