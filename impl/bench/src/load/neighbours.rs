//! Leases beside a neighbour that should not slow them. The peer is the same leases with no neighbour.

use crate::harness::{Action, Bench, Comparison, Crew, Figures, Lane, Round, Trial, Way, Work};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

/// One thread goes round those of 32 streams whose handles are idle. Meanwhile the handle of the first
/// stream is held, and a thread takes empty leases on another stream that last had that handle.
pub fn held_handle(bench: &mut Bench) -> Comparison {
    const STREAMS: usize = 32;
    bench.provide(STREAMS, 1);
    let (language, lanes) = (&bench.language, &bench.lanes[..STREAMS]);
    let mut trial = Trial::new(bench, "default", None);
    Crew::with(bench, &[lanes.iter().collect()], Work::Loop, |crew| trial.warm_up(crew, STREAMS));

    let handle_of = |lane: &Lane| {
        let mut address = 0;
        language.with_lease(lane, &mut |handle| address = handle);
        address
    };
    let held = handle_of(&lanes[0]);
    let (mut sharers, mut others): (Vec<&Lane>, Vec<&Lane>) =
        lanes[1..].iter().partition(|lane| handle_of(lane) == held);
    // A pool may have put no other stream on that handle, or all of them.
    let asked = sharers.pop().unwrap_or(&lanes[0]);
    if others.is_empty() {
        others = sharers;
    }

    Crew::with(bench, &[others], Work::Loop, |crew| {
        compare(bench, trial, crew, |is_over| {
            let ask = || {
                bench.cuda.bind_to_thread().unwrap();
                let mut client = language.client(Way::Lease, 0);
                while !is_over() {
                    client(asked, Action::Sleep(Duration::ZERO)).unwrap();
                }
            };
            // The lease ends before the scope does, since the asker may be waiting for it.
            thread::scope(|scope| {
                language.with_lease(&lanes[0], &mut |_| {
                    scope.spawn(ask);
                    while !is_over() {
                        thread::sleep(Duration::from_millis(1));
                    }
                });
            });
        })
    })
}

/// Four threads with a stream each loop, while a library with a slow create is leased and trimmed.
pub fn slow_create(bench: &mut Bench) -> Comparison {
    const THREADS: usize = 4;
    bench.provide(THREADS + 1, 1);
    Crew::with(bench, &bench.routes(THREADS, THREADS), Work::Loop, |crew| {
        let mut trial = Trial::new(bench, "default", None);
        trial.warm_up(crew, THREADS);
        compare(bench, trial, crew, |is_over| {
            while !is_over() {
                bench.language.lease_and_trim_slow_library(&bench.lanes[THREADS]);
            }
        })
    })
}

/// Alternates rounds with and without `neighbour`, whose argument says when it must return.
fn compare(
    bench: &Bench,
    trial: Trial,
    crew: &Crew,
    neighbour: impl Fn(&(dyn Fn() -> bool + Sync)) + Sync,
) -> Comparison {
    let alone = || crew.run_for(Way::Lease, bench.timing.round);
    let disturbed = || -> Round {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                bench.cuda.bind_to_thread().unwrap();
                neighbour(&|| is_over.load(Relaxed));
            });
            let round = alone();
            is_over.store(true, Relaxed);
            round
        })
    };
    let peers = vec![Figures::new("alone")];
    trial.take_turns(peers, |peer| if peer.is_some() { alone() } else { disturbed() })
}
