//! Device memory that handles keep, beside what was in use before.

use crate::lookups::with_thread_local;
use crate::report::Report;
use crate::torch::Torch;
use leasehold::cuda::Context;
use leasehold::cudarc::driver::sys::CUdeviceptr;
use leasehold::cudarc::driver::{CudaContext, result};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

const THREADS: usize = 64;

/// Gets a handle, and calls its argument while it has it.
type User<'a> = (&'static str, Box<dyn Fn(&dyn Fn()) + Sync + 'a>);

/// The wait has the device's memory pool give back what earlier work has freed.
pub fn free_memory(cuda: &CudaContext) -> usize {
    cuda.synchronize().unwrap();
    cuda.mem_get_info().unwrap().0
}

/// Device memory that is taken only to fill the device.
pub struct Ballast(Vec<CUdeviceptr>);

impl Ballast {
    /// Allocates all but `free` bytes of the device, to within one 2 MiB page.
    pub fn leaving(cuda: &CudaContext, free: usize) -> Self {
        let mut blocks = Vec::new();
        for size in (21..40).rev().map(|bits| 1 << bits) {
            while free_memory(cuda) >= free + size {
                // SAFETY: the memory is never touched.
                let Ok(address) = (unsafe { result::malloc_sync(size) }) else { break };
                blocks.push(address);
            }
        }
        Self(blocks)
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        // SAFETY: `leaving` allocated each block, and nothing uses it.
        self.0.drain(..).for_each(|address| unsafe { result::free_sync(address) }.unwrap());
    }
}

pub fn run(cuda: &Arc<CudaContext>, torch: Option<Torch>, report: &mut Report) {
    let stream = cuda.new_stream().unwrap();
    let gpu = Context::of(cuda).unwrap();
    let free_mib = || free_memory(cuda) as f64 / f64::from(1 << 20);
    let mut users: Vec<User> = vec![
        (
            "Leasehold",
            Box::new(|during| {
                let _lease = leasehold::cublas(&stream).unwrap();
                during();
            }),
        ),
        ("thread_local!", Box::new(|during| with_thread_local(&stream, |_| during()))),
    ];
    if let Some(torch) = torch {
        users.insert(
            1,
            (
                "PyTorch",
                Box::new(move |during| {
                    torch.handle();
                    during();
                }),
            ),
        );
    }

    let (mut alive, mut after) = (Vec::new(), Vec::new());
    for (name, user) in &users {
        // Both figures start here, since PyTorch keeps from the first what the second reuses.
        let before = free_mib();
        let (turn, all) = (Mutex::new(()), Barrier::new(THREADS + 1));
        let life = || {
            cuda.bind_to_thread().unwrap();
            let my_turn = turn.lock().unwrap();
            user(&|| ());
            drop(my_turn);
            all.wait();
            all.wait();
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(life)).collect();
            all.wait();
            alive.push((*name, vec![before - free_mib()]));
            all.wait();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });

        let together = Barrier::new(THREADS);
        let burst = || {
            cuda.bind_to_thread().unwrap();
            user(&|| _ = together.wait());
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(burst)).collect();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
        gpu.trim();
        after.push((*name, vec![before - free_mib()]));
    }
    report.add("memory, 64 live threads that took turns", "MiB", alive);
    report.add("memory after a burst of 64 threads and trim", "MiB", after);
}
