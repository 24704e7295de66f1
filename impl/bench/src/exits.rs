//! Whether a process ends cleanly when `main` returns while its workers launch GEMMs.

use crate::harness::Lane;
use crate::lookups::{with_mutex, with_thread_local};
use crate::report::Report;
use leasehold::cudarc::cublas::CudaBlas;
use leasehold::cudarc::driver::CudaContext;
use std::error::Error;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// The argument that makes the benchmark such a process.
pub const CHILD: &str = "--exit";
const CONTENDERS: [&str; 3] = ["Leasehold", "mutex", "thread_local!"];
const RUNS: usize = 20;
const WORKERS: usize = 8;
/// A process that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn run(report: &mut Report) {
    let unclean = CONTENDERS.map(|name| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([CHILD, name]).stderr(Stdio::null());
        let deadline = Instant::now() + PATIENCE;
        let children: Vec<_> = (0..RUNS).map(|_| command.spawn().unwrap()).collect();
        let failures = children.into_iter().map(|it| usize::from(!ends_cleanly(it, deadline)));
        (name, vec![failures.sum::<usize>() as f64])
    });
    report.add(
        &format!("exits beside {WORKERS} busy workers, of {RUNS}"),
        "unclean",
        unclean.into(),
    );
}

fn ends_cleanly(mut child: Child, deadline: Instant) -> bool {
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap().success()
}

/// Starts the workers, and returns once each has launched a GEMM. Nothing is ever dropped.
pub fn run_child(cuda: &Arc<CudaContext>, name: &str) -> Result<(), Box<dyn Error>> {
    let launch: Box<dyn Fn(&Lane) -> bool + Sync> = match name {
        "Leasehold" => {
            Box::new(|lane| leasehold::cublas(lane.stream()).is_ok_and(|blas| lane.multiply(&blas)))
        }
        "mutex" => {
            let shared = Mutex::new(CudaBlas::new(cuda.default_stream())?);
            Box::new(move |lane| with_mutex(&shared, lane.stream(), |blas| lane.multiply(blas)))
        }
        "thread_local!" => {
            Box::new(|lane| with_thread_local(lane.stream(), |blas| lane.multiply(blas)))
        }
        _ => return Err("no such contender".into()),
    };
    let launch = &*Box::leak(launch);
    // SAFETY: it changes only what a crash leaves behind.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    let lanes = &*Vec::leak((0..WORKERS).map(|_| Lane::new(cuda)).collect());
    // The kernel is loaded before the workers start.
    lanes[0].multiply(&CudaBlas::new(Arc::clone(lanes[0].stream()))?);
    let (sender, started) = mpsc::channel();
    for lane in lanes {
        let sender = sender.clone();
        thread::spawn(move || {
            lane.stream().context().bind_to_thread().unwrap();
            sender.send(launch(lane)).unwrap();
            while launch(lane) {}
        });
    }
    if started.iter().take(WORKERS).all(|launched| launched) {
        Ok(())
    } else {
        Err("a GEMM failed".into())
    }
}
