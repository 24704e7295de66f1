//! Few threads on a pool that has seen many streams, beside a plain handle for each thread.

use crate::harness::{Action, Bench, Comparison, Crew, Trial, Way, Work};

/// Neighbours, and streams that would share a handle if 2, 4, 8 or 15 were dealt out in turn.
const PAIRS: [[usize; 2]; 5] = [[0, 1], [0, 8], [7, 15], [0, 15], [14, 15]];

/// 16 streams have each been used once, and then two threads loop on two of them. The result is that of
/// the slowest pair, with the longest wait and the failures of all.
pub fn worst_pair(bench: &mut Bench) -> Comparison {
    const STREAMS: usize = 16;
    bench.provide(STREAMS, 2);
    let measure = |pair: [usize; 2]| {
        Crew::with(bench, &pair.map(|at| vec![&bench.lanes[at]]), Work::Loop, |crew| {
            let mut trial = Trial::new(bench, &format!("streams {pair:?}"), None);
            let mut client = bench.language.client(Way::Lease, 0);
            for lane in &bench.lanes[..STREAMS] {
                client(lane, Action::Gemm).unwrap();
            }
            trial.warm_up(crew, pair.len());
            let comparison = trial.against(crew, &[Way::HandleEach]);
            println!("  {:<15}{comparison}", format!("{pair:?}"));
            comparison
        })
    };
    let all = PAIRS.map(measure);
    let longest_wait = all.iter().map(|it| it.ours.longest_wait).max().unwrap();
    let failures = all.iter().map(|it| it.ours.failures).sum();
    let mut worst = all.into_iter().min_by(|a, b| a.ratio().total_cmp(&b.ratio())).unwrap();
    (worst.ours.longest_wait, worst.ours.failures) = (longest_wait, failures);
    worst
}

/// One thread goes round that many streams. The peer is one handle, moved with `cublasSetStream`.
pub fn going_round(bench: &mut Bench, streams: usize) -> Comparison {
    bench.provide(streams, 1);
    Crew::with(bench, &[bench.lanes[..streams].iter().collect()], Work::Loop, |crew| {
        let mut trial = Trial::new(bench, "default", None);
        trial.warm_up(crew, streams);
        trial.against(crew, &[Way::HandleEach])
    })
}
