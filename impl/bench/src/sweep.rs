//! Leasehold's policies beside plain handles, over thread counts, streams and kinds of work.

use crate::harness::{Bench, Comparison, Crew, Trial, Way, Work};
use crate::options::Options;
use crate::report::Report;
use serde_json::json;

/// The default pool keeps 16 handles, so 17 is the first count at which threads must share.
pub const THREADS: [usize; 10] = [1, 2, 4, 8, 16, 17, 24, 32, 64, 256];
pub const CONTENDERS: [&str; 6] = ["default", "shared", "cap4", "mutex", "mutex4", "each"];

/// Each of Leasehold's contenders, its cap, and the peers that it takes turns with.
const POLICIES: [(&str, Option<usize>, &[Way]); 3] = [
    ("default", None, &[Way::Mutexes(1), Way::HandleEach]),
    ("shared", Some(1), &[Way::Mutexes(1)]),
    ("cap4", Some(4), &[Way::Mutexes(4)]),
];

pub fn has_leasehold(options: &Options) -> bool {
    POLICIES.iter().any(|(name, ..)| options.allows("contenders", name))
}

/// Those of a policy's peers that the command line names, or all if it names none of them.
fn chosen_peers(options: &Options, peers: &[Way]) -> Vec<Way> {
    let is_named = |way: &Way| options.names("contenders", &way.name());
    let named: Vec<Way> = peers.iter().copied().filter(is_named).collect();
    if named.is_empty() { peers.into() } else { named }
}

pub fn run(bench: &mut Bench, options: &Options, report: &mut Report) {
    for (work_name, work) in [("loop", Work::Loop), ("requests", Work::Requests)] {
        for streams in ["one", "each"] {
            if options.allows("work", work_name) && options.allows("streams", streams) {
                run_series(bench, options, (work_name, work), streams, report);
            }
        }
    }
}

/// Measures one kind of work at each thread count.
fn run_series(
    bench: &mut Bench,
    options: &Options,
    (work_name, work): (&str, Work),
    streams: &str,
    report: &mut Report,
) {
    let language = bench.language.name();
    let policies: Vec<_> = POLICIES
        .into_iter()
        .filter(|(name, ..)| options.allows("contenders", name))
        .map(|(name, cap, peers)| (name, cap, chosen_peers(options, peers)))
        .collect();
    println!("sweep: {language}, {work_name}, streams={streams}");
    println!("thr policy  {}", Comparison::HEADS);
    for &threads in &options.threads {
        let lanes = if streams == "one" { 1 } else { threads };
        let peers = policies.iter().flat_map(|(.., peers)| peers);
        bench.provide(lanes, peers.map(|way| way.plain_handles(threads)).max().unwrap_or(0));
        Crew::with(bench, &bench.routes(threads, lanes), work, |crew| {
            for (name, cap, peers) in &policies {
                let mut trial = Trial::new(bench, name, *cap);
                trial.warm_up(crew, threads);
                let comparison = trial.against(crew, peers);
                println!("{threads:>3} {name:<8}{comparison}");
                report.add_sweep_point(comparison.to_json(json!({
                    "language": language, "work": work_name, "streams": streams, "threads": threads,
                })));
            }
        });
    }
}
