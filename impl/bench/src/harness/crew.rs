//! Threads that do the same work with one contender after another.

use super::{Action, Bench, Lane, Way};
use crossbeam_utils::CachePadded;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const GEMMS_IN_A_REQUEST: u64 = 8;

#[derive(Clone, Copy)]
pub enum Work {
    /// A lease and one GEMM, again and again.
    Loop,
    /// A memset and then a lease and one GEMM, eight times, and then a wait for the stream.
    Requests,
    /// A lease in which the thread only sleeps for that long, again and again.
    Hold(Duration),
}

/// What one contender did in one round.
#[derive(Default)]
pub struct Round {
    /// Leases a second, of all threads together.
    pub rate: f64,
    pub longest_wait: Duration,
    pub failures: u64,
}

/// What the threads share. The channels order its resets, so every access can be relaxed.
#[derive(Default)]
struct Board {
    /// Holds the threads back until all are ready. Unlike a barrier, it lets them all go at once.
    gate: RwLock<()>,
    started: AtomicUsize,
    stop: CachePadded<AtomicBool>,
    /// The leases that each thread has finished in this round.
    done: Vec<CachePadded<AtomicU64>>,
}

/// The threads live from round to round, as a server's would, and keep what Leasehold caches for them.
pub struct Crew<'a> {
    bench: &'a Bench,
    board: &'a Board,
    /// An order is a way to get handles, and the most leases to take.
    orders: Vec<mpsc::Sender<(Way, u64)>>,
    /// Each thread answers an order with `None` when it is ready, and later with what it did.
    answers: mpsc::Receiver<Option<Round>>,
}

impl Crew<'_> {
    /// Runs `body` with a thread for each of `routes`. A thread goes round the lanes of its route.
    pub fn with<R>(
        bench: &Bench,
        routes: &[Vec<&Lane>],
        work: Work,
        body: impl FnOnce(&Crew) -> R,
    ) -> R {
        let done = routes.iter().map(|_| CachePadded::default()).collect();
        let board = &Board { done, ..Board::default() };
        let (answer, answers) = mpsc::channel();
        let life = |index: usize, orders: mpsc::Receiver<(Way, u64)>| {
            bench.cuda.bind_to_thread().unwrap();
            for (way, limit) in orders {
                let mut client = bench.language.client(way, index);
                answer.send(None).unwrap();
                drop(board.gate.read());
                board.started.fetch_add(1, Relaxed);
                let round = serve(&mut client, &routes[index], work, limit, board, index);
                drop(client);
                answer.send(Some(round)).unwrap();
            }
        };
        thread::scope(|scope| {
            let start = |index| {
                let (order, orders) = mpsc::channel();
                (order, scope.spawn(move || life(index, orders)))
            };
            let (orders, threads): (_, Vec<_>) = (0..routes.len()).map(start).unzip();
            let result = body(&Crew { bench, board, orders, answers });
            // Unlike the end of the scope, a join waits for the thread-local destructors.
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            result
        })
    }

    pub fn threads(&self) -> usize {
        self.orders.len()
    }

    /// Counts the leases that end within `time`, which begins once every thread is under way.
    pub fn run_for(&self, way: Way, time: Duration) -> Round {
        /// Long enough for the threads to wake and the streams' queues to fill.
        const LEAD_IN: Duration = Duration::from_millis(5);
        self.start(way, u64::MAX);
        thread::sleep(LEAD_IN);
        while self.board.started.load(Relaxed) < self.threads() {
            thread::sleep(LEAD_IN);
        }
        let (before, begin) = (self.done(), Instant::now());
        thread::sleep(time);
        let rate = (self.done() - before) as f64 / begin.elapsed().as_secs_f64();
        self.board.stop.store(true, Relaxed);
        Round { rate, ..self.finish() }
    }

    /// Each thread takes that many leases. Time runs until the device is idle.
    pub fn run_count(&self, way: Way, leases: u64) -> Round {
        let begin = self.start(way, leases);
        let round = self.finish();
        Round { rate: self.done() as f64 / begin.elapsed().as_secs_f64(), ..round }
    }

    /// Returns the time at which it let the threads go.
    fn start(&self, way: Way, limit: u64) -> Instant {
        let _closed = self.board.gate.write().unwrap();
        self.board.stop.store(false, Relaxed);
        self.board.started.store(0, Relaxed);
        self.board.done.iter().for_each(|done| done.store(0, Relaxed));
        self.orders.iter().for_each(|order| order.send((way, limit)).unwrap());
        self.answers.iter().take(self.threads()).for_each(drop);
        Instant::now()
    }

    fn done(&self) -> u64 {
        self.board.done.iter().map(|done| done.load(Relaxed)).sum()
    }

    /// Waits for the threads and the device. The result has no rate.
    fn finish(&self) -> Round {
        let mut all = Round::default();
        for round in self.answers.iter().take(self.threads()).flatten() {
            all.longest_wait = all.longest_wait.max(round.longest_wait);
            all.failures += round.failures;
        }
        self.bench.cuda.synchronize().unwrap();
        all
    }
}

/// One thread's part in a round. The result has no rate.
fn serve(
    client: &mut super::Client,
    route: &[&Lane],
    work: Work,
    limit: u64,
    board: &Board,
    index: usize,
) -> Round {
    let mut round = Round::default();
    let action = if let Work::Hold(time) = work { Action::Sleep(time) } else { Action::Gemm };
    let in_requests = matches!(work, Work::Requests);
    let turns = (1..=limit).take_while(|_| !board.stop.load(Relaxed));
    for (turn, lane) in turns.zip(route.iter().cycle()) {
        if in_requests {
            lane.clear();
        }
        match client(lane, action) {
            Some(wait) => round.longest_wait = round.longest_wait.max(wait),
            None => round.failures += 1,
        }
        board.done[index].store(turn - round.failures, Relaxed);
        if in_requests && turn % GEMMS_IN_A_REQUEST == 0 {
            lane.stream().synchronize().unwrap();
        }
    }
    round
}
