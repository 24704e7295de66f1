//! Many threads on a cold pool: a burst, a sustained crowd, a device that is nearly full, and an exit.

mod cache;
pub mod exits;
mod trial;

use crate::report::Report;
use cache::Kind;
use leasehold::cudarc::driver::CudaContext;
use std::error::Error;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use trial::{Figures, Length, Stage, Work};

/// The argument that makes the benchmark a child that runs `thread_local!` on one work.
pub const CHILD: &str = "--thread-local";

/// Each work with its group, and how often Leasehold and `cap(4)` take turns at it.
fn works(cuda: &CudaContext) -> [(&'static str, usize, Work); 7] {
    let small = Work::small;
    let crowd = Length::Time(Duration::from_secs(3));
    // More launches than a stream queues without blocking, and 4 s of work for an H100.
    let large = small("burst, 512 threads, 3 GEMMs of 4096^3", 512, false, Length::Gemms(3));
    let full = small("100 MiB free, 16 threads, 800 GEMMs", 16, true, Length::Gemms(50));
    [
        ("burst", 15, small("burst, 512 threads, 1 GEMM", 512, false, Length::Gemms(1))),
        ("burst", 5, small("burst, 1500 threads, 20 GEMMs", 1_500, false, Length::Gemms(20))),
        ("burst", 5, small("the same burst, a stream each", 1_500, true, Length::Gemms(20))),
        ("burst", 1, Work { side: if crate::is_rehearsal(cuda) { 64 } else { 4_096 }, ..large }),
        ("crowd", 1, small("crowd, 16 threads, 3 s, one stream", 16, false, crowd)),
        ("crowd", 1, small("crowd, 16 threads, 3 s, a stream each", 16, true, crowd)),
        ("full", 5, Work { free_mib: Some(100), ..full }),
    ]
}

pub fn run(group: &str, cuda: &Arc<CudaContext>, report: &mut Report) {
    for (_, turns, work) in works(cuda).into_iter().filter(|(of, ..)| *of == group) {
        let stage = Stage::new(cuda, work);
        let mut samples = [Vec::new(), Vec::new()];
        for turn in 0..turns {
            // Neither always goes first.
            for index in [turn % 2, 1 - turn % 2] {
                samples[index].push(stage.run([Kind::Leasehold, Kind::Capped][index]));
            }
        }
        let ([default, capped], shared) = (samples, vec![stage.run(Kind::Shared)]);
        drop(stage);
        let mut contenders = vec![
            (Kind::Leasehold.name(), default),
            (Kind::Capped.name(), capped),
            (Kind::Shared.name(), shared),
        ];
        let name = Kind::ThreadLocal.name();
        let local = in_child(work.name).map(|run| contenders.push((name, vec![run])));
        report.add_table(work.name, trial::COLUMNS, &contenders);
        if let Err(error) = local {
            report.add_failure(work.name, name, &error.to_string());
        }
    }
}

/// A handle for each thread can take the whole device, so that contender gets a process to itself.
fn in_child(work: &str) -> Result<Figures, Box<dyn Error>> {
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.args([CHILD, work]).stderr(Stdio::inherit()).output()?;
    Ok(serde_json::from_slice(&output.stdout).map_err(|_| output.status.to_string())?)
}

/// The child's side of [`in_child`].
pub fn run_child(cuda: &Arc<CudaContext>, name: &str) -> Result<(), Box<dyn Error>> {
    let (.., work) =
        works(cuda).into_iter().find(|(.., w)| w.name == name).ok_or("no such work")?;
    let figures = Stage::new(cuda, work).run(Kind::ThreadLocal);
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}
