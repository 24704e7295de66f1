//! Many runs of one program, each with its own seed.

use super::on_threads;
use crate::harness::{child, finish, on_gpu};
use std::process::ExitStatus;
use std::sync::Mutex;

const SEED: &str = "LEASEHOLD_SEED";

pub struct Run {
    pub seed: u64,
    pub status: ExitStatus,
    pub output: String,
}

/// Runs the `Parent` case `name` with the seeds `0..count`, and gives the results in that order.
pub fn runs(name: &str, count: u64) -> Vec<Run> {
    runs_of(name, (0..count).collect(), if on_gpu() { 14 } else { 4 })
}

/// The same for any seeds, with `at_once` processes at a time.
pub fn runs_of(name: &str, seeds: Vec<u64>, at_once: usize) -> Vec<Run> {
    let (seeds, runs) = (Mutex::new(seeds.into_iter()), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let work = |_| {
        while let Some(seed) = next() {
            let mut command = child(name);
            command.env(SEED, seed.to_string());
            let (status, output) = finish(command);
            runs.lock().unwrap().push(Run { seed, status, output });
        }
    };
    on_threads(at_once, work, || ());
    let mut runs = runs.into_inner().unwrap();
    runs.sort_by_key(|run| run.seed);
    runs
}

/// Whether the case `name` prints `text` with any of these seeds. A fault that is a race need not show in
/// each run, so this goes on until one does, or a hundred have not.
pub fn ever_prints(name: &str, seeds: impl Iterator<Item = u64> + Clone, text: &str) -> bool {
    seeds.cycle().take(100).any(|seed| runs_of(name, vec![seed], 1)[0].output.contains(text))
}

/// This run's seed. From now on, a hang ends the process with `SIGALRM`.
pub fn seed() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { libc::alarm(60) };
    std::env::var(SEED).unwrap().parse().unwrap()
}

/// Prints how many runs ended with status 0, and fails unless all did.
#[track_caller]
pub fn assert_all_clean(runs: &[Run]) {
    let failed: Vec<_> = runs.iter().filter(|run| !run.status.success()).collect();
    println!("status 0 in {} runs of {}", runs.len() - failed.len(), runs.len());
    for run in failed.iter().take(20) {
        println!("seed {}: {}: {}", run.seed, run.status, run.output.trim());
    }
    assert!(!runs.is_empty() && failed.is_empty());
}
