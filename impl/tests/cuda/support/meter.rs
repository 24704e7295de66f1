//! The figures of a run of cuBLAS leases: failures, the slowest lease, handles and memory.

use super::driver::{MIB, free_memory};
use leasehold::Error;
use leasehold::cuda::{Context, Cublas, Lease};
use leasehold::cudarc::driver::{CudaContext, CudaStream};
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Its counters are `Relaxed`, since they are read after the threads have been joined.
pub struct Meter {
    cuda: Arc<CudaContext>,
    free_before: usize,
    leases: AtomicU64,
    slowest_nanos: AtomicU64,
    failures: Mutex<Vec<Error>>,
}

pub struct Figures {
    leases: u64,
    failures: Vec<Error>,
    pub slowest: Duration,
    /// The cuBLAS handles created in the context, those from before the run included.
    pub handles: u64,
    /// How far free device memory fell during the run.
    mib: usize,
}

impl Meter {
    pub fn start(cuda: &Arc<CudaContext>) -> Self {
        Self {
            cuda: cuda.clone(),
            free_before: free_memory(cuda),
            leases: AtomicU64::new(0),
            slowest_nanos: AtomicU64::new(0),
            failures: Mutex::default(),
        }
    }

    /// `leasehold::cublas`, timed. A failure is kept for the figures.
    pub fn lease(&self, stream: &Arc<CudaStream>) -> Option<Lease<Cublas>> {
        let start = Instant::now();
        let lease = leasehold::cublas(stream);
        self.slowest_nanos.fetch_max(start.elapsed().as_nanos() as u64, Relaxed);
        self.leases.fetch_add(1, Relaxed);
        lease.map_err(|error| self.failures.lock().unwrap().push(error)).ok()
    }

    /// Waits for the device, prints the figures on one line after `title`, and fails the case if
    /// any lease failed.
    #[track_caller]
    pub fn finish(self, title: &str) -> Figures {
        let figures = Figures {
            leases: self.leases.into_inner(),
            failures: self.failures.into_inner().unwrap(),
            slowest: Duration::from_nanos(self.slowest_nanos.into_inner()),
            mib: self.free_before.saturating_sub(free_memory(&self.cuda)) / MIB,
            handles: Context::of(&self.cuda).unwrap().stats_of::<Cublas>().created,
        };
        println!("{title}: {figures}");
        assert_eq!(figures.failures.first(), None, "a lease failed");
        figures
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { leases, failures, slowest, handles, mib } = self;
        write!(f, "{handles} handles, {mib} MiB more, ")?;
        write!(f, "{} of {leases} leases failed, the slowest took {slowest:.1?}", failures.len())
    }
}
