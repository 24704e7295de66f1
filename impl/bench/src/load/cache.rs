//! The ways to get a handle that compete under load. Each reports a failure and goes on.

use super::trial::Job;
use crate::lookups::with_mutex;
use leasehold::Policy;
use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::cublas::CudaBlas;
use leasehold::cudarc::driver::CudaStream;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub enum Kind {
    Leasehold,
    Capped,
    Shared,
    ThreadLocal,
}

impl Kind {
    /// Leasehold as it comes, and the two caches that projects write by hand.
    pub const RIVALS: [Self; 3] = [Self::Leasehold, Self::Shared, Self::ThreadLocal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Leasehold => "Leasehold",
            Self::Capped => "Leasehold cap(4)",
            Self::Shared => "mutex",
            Self::ThreadLocal => "thread_local!",
        }
    }
}

pub enum Cache {
    Pool(Context),
    Shared(Mutex<CudaBlas>),
    /// Counts the handles, which the threads own. It is read after they have reported.
    ThreadLocal(AtomicU64),
}

impl Cache {
    pub fn new(kind: Kind, stream: &Arc<CudaStream>) -> Self {
        let pool = |policy| {
            let gpu = Context::of(stream.context()).unwrap();
            gpu.configure::<Cublas>(policy).unwrap();
            Self::Pool(gpu)
        };
        match kind {
            Kind::Leasehold => pool(Policy::pooled()),
            Kind::Capped => pool(Policy::pooled().cap(4)),
            Kind::Shared => Self::Shared(Mutex::new(CudaBlas::new(Arc::clone(stream)).unwrap())),
            Kind::ThreadLocal => Self::ThreadLocal(AtomicU64::new(0)),
        }
    }

    /// Launches one GEMM. Gives the time it took to get a handle, and whether all went well.
    pub fn launch(&self, job: Job) -> (Duration, bool) {
        // A thread keeps to one stream, so it needs no map.
        thread_local!(static HANDLE: RefCell<Option<CudaBlas>> = const { RefCell::new(None) });
        let start = Instant::now();
        match self {
            Self::Pool(_) => {
                let blas = leasehold::cublas(job.stream);
                (start.elapsed(), blas.is_ok_and(|blas| job.launch(&blas)))
            }
            Self::Shared(shared) => {
                with_mutex(shared, job.stream, |blas| (start.elapsed(), job.launch(blas)))
            }
            Self::ThreadLocal(handles) => HANDLE.with_borrow_mut(|handle| {
                if handle.is_none() {
                    *handle = CudaBlas::new(Arc::clone(job.stream)).ok();
                    handles.fetch_add(handle.is_some().into(), Relaxed);
                }
                (start.elapsed(), handle.as_ref().is_some_and(|blas| job.launch(blas)))
            }),
        }
    }

    pub fn handles(&self) -> u64 {
        match self {
            Self::Pool(gpu) => gpu.stats().created,
            Self::Shared(_) => 1,
            Self::ThreadLocal(handles) => handles.load(Relaxed),
        }
    }
}

impl Drop for Cache {
    /// Leaves the next contender a cold pool, with no policy.
    fn drop(&mut self) {
        if let Self::Pool(gpu) = self {
            gpu.close().unwrap();
        }
    }
}
