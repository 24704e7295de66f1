//! Many threads that want handles at once, beside the same threads with mutexes.

use crate::harness::{Bench, Comparison, Crew, Trial, Way, Work};
use crate::memory::{Ballast, free_memory};
use std::time::Duration;

const THREADS: usize = 16;

/// Threads with a stream each loop after one handle was made and all but 100 MiB were taken. The peer
/// has as many handles as Leasehold has after its warm-up.
pub fn full_device(bench: &mut Bench) -> Comparison {
    bench.provide(THREADS, THREADS);
    Crew::with(bench, &bench.routes(THREADS, THREADS), Work::Loop, |crew| {
        let mut trial = Trial::new(bench, "default", None);
        bench.language.with_lease(&bench.lanes[0], &mut |_| ());
        let unfilled = free_memory(&bench.cuda);
        let _ballast = Ballast::leaving(&bench.cuda, 100 << 20);
        trial.leave_out(unfilled - free_memory(&bench.cuda));
        trial.warm_up(crew, THREADS);
        trial.against(crew, &[Way::Mutexes(bench.language.pool_handles())])
    })
}

/// Threads on one stream hold each lease for `time`, and launch nothing.
pub fn holding(bench: &mut Bench, time: Duration) -> Comparison {
    bench.provide(1, 1);
    Crew::with(bench, &bench.routes(THREADS, 1), Work::Hold(time), |crew| {
        let mut trial = Trial::new(bench, "default", None);
        trial.warm_up(crew, THREADS);
        trial.against(crew, &[Way::Mutexes(1)])
    })
}

/// 1,500 threads with a stream each run 20 GEMMs. Each of Leasehold's rounds starts from an empty pool,
/// with no warm-up.
pub fn burst(bench: &mut Bench) -> Comparison {
    const THREADS: usize = 1_500;
    const GEMMS: u64 = 20;
    bench.provide(THREADS, 1);
    Crew::with(bench, &bench.routes(THREADS, THREADS), Work::Loop, |crew| {
        let mutex = bench.peer(Way::Mutexes(1), THREADS);
        Trial::new(bench, "default", None).take_turns(vec![mutex], |peer| {
            if peer.is_some() {
                return crew.run_count(Way::Mutexes(1), GEMMS);
            }
            bench.language.empty_pool(None);
            crew.run_count(Way::Lease, GEMMS)
        })
    })
}
