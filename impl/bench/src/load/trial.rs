//! One contender's run at one work, from a cold pool.

use super::cache::{Cache, Kind};
use crate::memory::free_memory;
use crate::products::shape;
use crate::report::{Column, Summary};
use leasehold::cudarc::cublas::Gemm;
use leasehold::cudarc::driver::sys::CUdeviceptr;
use leasehold::cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, result,
};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;
/// A thread that fails this long into a run gives up, and all its remaining GEMMs count as failed.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Work {
    pub name: &'static str,
    pub threads: usize,
    /// Otherwise all threads share one stream.
    pub stream_each: bool,
    pub length: Length,
    /// The side of the square matrices.
    pub side: i32,
    /// If set, the first thread gets a handle, and then all but this much memory is taken.
    pub free_mib: Option<usize>,
}

impl Work {
    /// GEMMs so small that launching them is all of their cost.
    pub fn small(name: &'static str, threads: usize, stream_each: bool, length: Length) -> Self {
        Self { name, threads, stream_each, length, side: 32, free_mib: None }
    }
}

/// How long each thread goes on. It gets a handle anew for every GEMM.
#[derive(Clone, Copy)]
pub enum Length {
    Gemms(u64),
    Time(Duration),
}

/// One value for each of [`COLUMNS`].
pub type Figures = [f64; 5];

pub const COLUMNS: [Column; 5] = [
    ("GEMMs/s", Summary::Median),
    ("handles", Summary::Worst),
    ("MiB", Summary::Worst),
    ("failures", Summary::Worst),
    ("slowest ms", Summary::Worst),
];

/// Squares a matrix into its stream's output, which all the threads on that stream share.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub stream: &'a Arc<CudaStream>,
    side: i32,
    input: &'a CudaSlice<f32>,
    output: CUdeviceptr,
}

impl Job<'_> {
    pub fn launch(mut self, blas: &impl Gemm<f32>) -> bool {
        let (cfg, input) = (shape(self.side, self.side), self.input);
        // SAFETY: both matrices are `side` square, and the stream puts the writers in order.
        unsafe { blas.gemm(cfg, input, input, &mut self) }.is_ok()
    }
}

impl DeviceSlice<f32> for Job<'_> {
    fn len(&self) -> usize {
        self.input.len()
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

impl DevicePtrMut<f32> for Job<'_> {
    fn device_ptr_mut<'a>(&'a mut self, _: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.output, SyncOnDrop::Record(None))
    }
}

/// What one thread did.
struct Tally {
    start: Instant,
    done: u64,
    failed: u64,
    slowest: Duration,
}

/// The streams and matrices of a work.
pub struct Stage {
    work: Work,
    input: CudaSlice<f32>,
    /// One for each stream.
    outputs: Vec<CudaSlice<f32>>,
}

impl Stage {
    pub fn new(cuda: &Arc<CudaContext>, work: Work) -> Self {
        let len = (work.side * work.side) as usize;
        let input = cuda.default_stream().clone_htod(&vec![0.5; len]).unwrap();
        let output = |_| cuda.new_stream().unwrap().alloc_zeros(len).unwrap();
        let outputs = (0..if work.stream_each { work.threads } else { 1 }).map(output).collect();
        let stage = Self { work, input, outputs };
        cuda.synchronize().unwrap();
        // The first use of cuBLAS, of this kernel and of each stream is no contender's cost.
        for kind in [Kind::Capped, Kind::Shared] {
            let cache = Cache::new(kind, stage.input.stream());
            assert!((0..stage.outputs.len()).all(|index| cache.launch(stage.job(index)).1));
            cuda.synchronize().unwrap();
        }
        stage
    }

    pub fn job(&self, thread: usize) -> Job<'_> {
        let output = &self.outputs[thread % self.outputs.len()];
        let (stream, side) = (output.stream(), self.work.side);
        Job { stream, side, input: &self.input, output: output.device_ptr(stream).0 }
    }

    fn serve(&self, cache: &Cache, job: Job) -> Tally {
        let (start, mut done, mut failed, mut slowest) = (Instant::now(), 0, 0, Duration::ZERO);
        loop {
            let (wait, launched) = cache.launch(job);
            slowest = slowest.max(wait);
            *(if launched { &mut done } else { &mut failed }) += 1;
            let is_over = match self.work.length {
                Length::Gemms(count) if !launched && start.elapsed() > PATIENCE => {
                    failed = count - done;
                    true
                }
                Length::Gemms(count) => done + failed == count,
                Length::Time(time) => start.elapsed() >= time,
            };
            if is_over {
                return Tally { start, done, failed, slowest };
            }
        }
    }

    /// Time runs from the first thread's start until the device is idle. The threads then stay, as
    /// a server's would, until memory has been measured.
    pub fn run(&self, kind: Kind) -> Figures {
        let Work { threads, free_mib, .. } = self.work;
        let cuda = self.input.context();
        let before = free_memory(cuda);
        let cache = Cache::new(kind, self.input.stream());
        let (step, (sender, tallies)) = (Barrier::new(threads + 1), mpsc::channel());
        let life = |index: usize| {
            cuda.bind_to_thread().unwrap();
            let job = self.job(index);
            if index == 0 && free_mib.is_some() {
                cache.launch(job);
            }
            step.wait();
            step.wait();
            sender.send(self.serve(&cache, job)).unwrap();
            step.wait();
        };
        thread::scope(|scope| {
            let life = &life;
            let running: Vec<_> = (0..threads).map(|at| scope.spawn(move || life(at))).collect();
            step.wait();
            let unfilled = free_memory(cuda);
            let ballast = free_mib.map_or_else(Vec::new, |mib| fill(cuda, mib * MIB));
            let ballast_bytes = unfilled.saturating_sub(free_memory(cuda));
            step.wait();
            let tallies: Vec<Tally> = tallies.iter().take(threads).collect();
            cuda.synchronize().unwrap();
            let time = tallies.iter().map(|tally| tally.start).min().unwrap().elapsed();
            let taken = before.saturating_sub(ballast_bytes + free_memory(cuda));
            step.wait();
            // Unlike the end of the scope, a join waits for the threads' own handles to go.
            running.into_iter().for_each(|thread| thread.join().unwrap());
            for address in ballast {
                // SAFETY: `fill` allocated it, and nothing uses it.
                unsafe { result::free_sync(address) }.unwrap();
            }
            [
                tallies.iter().map(|tally| tally.done).sum::<u64>() as f64 / time.as_secs_f64(),
                cache.handles() as f64,
                (taken / MIB) as f64,
                tallies.iter().map(|tally| tally.failed).sum::<u64>() as f64,
                tallies.iter().map(|tally| tally.slowest).max().unwrap().as_secs_f64() * 1e3,
            ]
        })
    }
}

/// Allocates all but `free` bytes of the device, to within one 2 MiB page.
fn fill(cuda: &CudaContext, free: usize) -> Vec<CUdeviceptr> {
    let mut blocks = Vec::new();
    for size in (21..40).rev().map(|bits| 1 << bits) {
        while free_memory(cuda) >= free + size {
            // SAFETY: the memory is never touched.
            let Ok(address) = (unsafe { result::malloc_sync(size) }) else { break };
            blocks.push(address);
        }
    }
    blocks
}
