//! Whether a process ends cleanly when `main` returns while its workers launch GEMMs.

use super::cache::{Cache, Kind};
use super::trial::{Length, Stage, Work};
use crate::report::Report;
use leasehold::cudarc::driver::CudaContext;
use std::error::Error;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// The argument that makes the benchmark such a process.
pub const CHILD: &str = "--exit";
const RUNS: usize = 20;
const WORKERS: usize = 8;
/// A process that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn run(report: &mut Report) {
    let unclean = Kind::RIVALS.map(|kind| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([CHILD, kind.name()]).stderr(Stdio::null());
        let deadline = Instant::now() + PATIENCE;
        let children: Vec<_> = (0..RUNS).map(|_| command.spawn().unwrap()).collect();
        let failures = children.into_iter().map(|it| usize::from(!ends_cleanly(it, deadline)));
        (kind.name(), vec![failures.sum::<usize>() as f64])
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
    let kind = Kind::RIVALS.into_iter().find(|it| it.name() == name).ok_or("no such contender")?;
    // SAFETY: it changes only what a crash leaves behind.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    let work = Work::small("exit", WORKERS, true, Length::Time(Duration::MAX));
    let stage: &Stage = Box::leak(Box::new(Stage::new(cuda, work)));
    let cache: &Cache = Box::leak(Box::new(Cache::new(kind, &cuda.default_stream())));
    let (sender, started) = mpsc::channel();
    for index in 0..WORKERS {
        let (job, sender) = (stage.job(index), sender.clone());
        thread::spawn(move || {
            job.stream.context().bind_to_thread().unwrap();
            sender.send(cache.launch(job).1).unwrap();
            while cache.launch(job).1 {}
        });
    }
    if started.iter().take(WORKERS).all(|launched| launched) {
        Ok(())
    } else {
        Err("a GEMM failed".into())
    }
}
