//! The contenders in Rust: `leasehold::cublas`, and cudarc's `CudaBlas`.

use super::{Action, Client, Lane, Language, Way};
use crate::lookups::with_mutex;
use crossbeam_utils::CachePadded;
use leasehold::cuda::{Context, Cublas, Library, Prepare, lease};
use leasehold::cudarc::cublas::{CudaBlas, Gemm};
use leasehold::cudarc::driver::CudaContext;
use leasehold::cudarc::driver::sys::CUstream;
use leasehold::{Policy, Result};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

pub struct Rust {
    cuda: Arc<CudaContext>,
    plain: Vec<CachePadded<Mutex<CudaBlas>>>,
}

impl Rust {
    pub fn new(cuda: &Arc<CudaContext>) -> Self {
        Self { cuda: Arc::clone(cuda), plain: Vec::new() }
    }

    fn gpu(&self) -> Context {
        Context::of(&self.cuda).unwrap()
    }
}

/// Does the action with a handle that was asked for at `asked`, and returns the wait for it.
fn act(blas: &impl Gemm<f32>, lane: &Lane, action: Action, asked: Instant) -> Option<Duration> {
    let wait = asked.elapsed();
    match action {
        Action::Gemm => return lane.multiply(blas).then_some(wait),
        Action::Sleep(Duration::ZERO) => {}
        Action::Sleep(time) => thread::sleep(time),
    }
    Some(wait)
}

impl Language for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn empty_pool(&self, cap: Option<usize>) {
        self.gpu().close().unwrap();
        if let Some(cap) = cap {
            let policy = if cap == 1 { Policy::shared() } else { Policy::pooled().cap(cap) };
            self.gpu().configure::<Cublas>(policy).unwrap();
        }
    }

    fn pool_handles(&self) -> usize {
        let stats = self.gpu().stats_of::<Cublas>();
        (stats.created - stats.destroyed) as usize
    }

    fn add_plain_handle(&mut self) {
        self.plain.push(Mutex::new(CudaBlas::new(self.cuda.default_stream()).unwrap()).into());
    }

    fn client(&self, way: Way, thread: usize) -> Client<'_> {
        match way {
            Way::Lease => Box::new(|lane, action| {
                let asked = Instant::now();
                act(&leasehold::cublas(lane.stream()).ok()?, lane, action, asked)
            }),
            Way::Mutexes(count) => {
                let shared = &self.plain[thread % count];
                Box::new(move |lane, action| {
                    let asked = Instant::now();
                    with_mutex(shared, lane.stream(), |blas| act(blas, lane, action, asked))
                })
            }
            Way::HandleEach => {
                let (mut blas, mut bound) = (self.plain[thread].lock().unwrap(), None);
                Box::new(move |lane, action| {
                    let (asked, stream) = (Instant::now(), lane.stream());
                    if bound.replace(stream.cu_stream()) != Some(stream.cu_stream()) {
                        // SAFETY: the handle has cuBLAS's own workspace, so it may move with work queued.
                        unsafe { blas.set_stream(Arc::clone(stream)) }.ok()?;
                    }
                    act(&*blas, lane, action, asked)
                })
            }
        }
    }

    fn with_lease(&self, lane: &Lane, during: &mut dyn FnMut(usize)) {
        let blas = leasehold::cublas(lane.stream()).unwrap();
        during(blas.call_keeping_settings(|handle| handle.addr()).unwrap());
    }

    fn lease_and_trim_slow_library(&self, lane: &Lane) {
        drop(lease::<Slow>(lane.stream()).unwrap());
        self.gpu().trim_of::<Slow>();
    }
}

/// A user's library whose create is slow for reasons that have nothing to do with the GPU.
enum Slow {}

// SAFETY: a handle holds nothing.
unsafe impl Library for Slow {
    const NAME: &'static str = "slow";
    type Key = ();
    type Handle = ();

    unsafe fn create((): &()) -> Result<()> {
        thread::sleep(Duration::from_millis(15));
        Ok(())
    }

    unsafe fn prepare((): &mut (), _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy((): ()) -> Result<()> {
        Ok(())
    }
}
