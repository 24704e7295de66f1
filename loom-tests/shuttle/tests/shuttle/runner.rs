//! Runs a test under each scheduler, on every core, and lets no failure get lost.
//!
//! The core catches panics in backend calls, callbacks and destructors. So a failure is taken from
//! the panic hook, which runs before any `catch_unwind` can, and the schedule is then stopped for
//! good. Injected panics use `resume_unwind`, which skips the hook.

use shuttle::scheduler::{PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId};
use shuttle::{Config, FailurePersistence, MaxSteps, Runner};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::panic::PanicHookInfo;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Once};
use std::{env, fmt, panic, thread};

/// Schedules in a batch. PCT learns a test's length as it goes, so a replay takes the whole batch.
const BATCH: usize = 100;
/// The schedulers take batches in turn: PCT at a depth, or the random one for zero.
const DEPTHS: [usize; 7] = [0, 1, 2, 3, 4, 5, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    depth: usize,
    seed: u64,
}

impl Batch {
    fn parse(text: &str) -> Option<Self> {
        let (scheduler, seed) = text.split_once(':')?;
        let depth = match scheduler {
            "random" => 0,
            pct => pct.strip_prefix("pct")?.parse().ok().filter(|depth| *depth > 0)?,
        };
        Some(Self { depth, seed: seed.parse().ok()? })
    }

    fn run(self, test: impl Fn() + Send + Sync + 'static) {
        let mut config = Config::new();
        config.stack_size = 256 * 1024;
        config.max_steps = MaxSteps::FailAfter(200_000);
        config.failure_persistence = FailurePersistence::None;
        config.silence_warnings = true;
        let scheduler: Box<dyn Scheduler> = match self.depth {
            0 => Box::new(RandomScheduler::new_from_seed(self.seed, BATCH)),
            depth => Box::new(PctScheduler::new_from_seed(self.seed, depth, BATCH)),
        };
        Runner::new(UntilFailure(scheduler), config).run(test);
    }
}

/// Parks its OS thread at the first chance after a failure, so no broken state is cleaned up.
struct UntilFailure(Box<dyn Scheduler>);

fn stop_if_failed() {
    while FAILED.with_borrow(Option::is_some) {
        thread::park();
    }
}

impl Scheduler for UntilFailure {
    fn new_execution(&mut self) -> Option<Schedule> {
        stop_if_failed();
        self.0.new_execution()
    }

    fn next_task(&mut self, ready: &[&Task], last: Option<TaskId>, yields: bool) -> Option<TaskId> {
        stop_if_failed();
        self.0.next_task(ready, last, yields)
    }

    fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }
}

impl Drop for UntilFailure {
    fn drop(&mut self) {
        stop_if_failed();
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.depth {
            0 => write!(f, "random:{}", self.seed),
            depth => write!(f, "pct{depth}:{}", self.seed),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    batch: Batch,
    schedule: usize,
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batch, schedule, message } = self;
        write!(f, "schedule {schedule} {message}\nreplay: LEASEHOLD_REPLAY={batch} ")?;
        write!(f, "cargo test -p leasehold-shuttle")
    }
}

/// How often each named situation came up.
pub type Reached = BTreeMap<&'static str, u64>;

type Outcome = Result<Reached, Failure>;

thread_local! {
    static REACHED: RefCell<Reached> = const { RefCell::new(BTreeMap::new()) };
    static RUNNING: RefCell<Option<(Batch, Sender<Outcome>)>> = const { RefCell::new(None) };
    static FAILED: RefCell<Option<String>> = const { RefCell::new(None) };
    static SCHEDULE: Cell<usize> = const { Cell::new(0) };
}

/// Counts a situation, so that a test can show that its schedules get there.
pub fn reach(situation: &'static str) {
    REACHED.with_borrow_mut(|reached| *reached.entry(situation).or_default() += 1);
}

fn report(panic: &PanicHookInfo) {
    if let Some(first) = FAILED.with_borrow(Clone::clone) {
        // A second panic may abort the process before the test can report the first.
        drop(writeln!(std::io::stderr(), "{first}"));
    } else if let Some((batch, outcomes)) = RUNNING.with_borrow(Clone::clone) {
        let failure = Failure { batch, schedule: SCHEDULE.get(), message: panic.to_string() };
        FAILED.set(Some(failure.to_string()));
        drop(outcomes.send(Err(failure)));
    }
}

fn catch_every_panic() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        // Shuttle's first run wraps this in its own hook, which holds back only the panics of the
        // clean-up after a deadlock. They would hide the deadlock.
        panic::set_hook(Box::new(report));
        shuttle::check_dfs(|| (), Some(1));
        let in_schedule = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if RUNNING.with_borrow(Option::is_some) { in_schedule(panic) } else { usual(panic) }
        }));
    });
}

fn run(batches: Vec<Batch>, test: impl Fn() + Send + Sync + 'static) -> Outcome {
    catch_every_panic();
    let (count, test) = (batches.len(), Arc::new(test));
    let queue = Arc::new(Mutex::new(batches.into_iter()));
    let (sender, outcomes) = channel();
    for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
        let (queue, sender, test) = (Arc::clone(&queue), sender.clone(), Arc::clone(&test));
        let next = move || queue.lock().unwrap().next();
        thread::spawn(move || {
            while let Some(batch) = next() {
                RUNNING.set(Some((batch, sender.clone())));
                SCHEDULE.set(0);
                let test = Arc::clone(&test);
                batch.run(move || {
                    SCHEDULE.set(SCHEDULE.get() + 1);
                    test();
                    reach("schedules");
                });
                if sender.send(Ok(REACHED.take())).is_err() {
                    break;
                }
            }
        });
    }
    drop(sender);
    let mut total = Reached::new();
    for _ in 0..count {
        for (situation, times) in outcomes.recv().expect("a schedule unwound past the hook")? {
            *total.entry(situation).or_default() += times;
        }
    }
    Ok(total)
}

fn batches(schedules: usize) -> Vec<Batch> {
    let seeded = (0..).zip(DEPTHS.into_iter().cycle());
    seeded.map(|(seed, depth)| Batch { depth, seed }).take(schedules.div_ceil(BATCH)).collect()
}

/// The first failure within `schedules`, for a test that is meant to fail.
pub fn find_failure(schedules: usize, test: impl Fn() + Send + Sync + 'static) -> Failure {
    run(batches(schedules), test).expect_err("every schedule passed")
}

/// Runs `schedules` of `test`, which must pass them all and [`reach`] each of `expected`.
pub fn explore(schedules: usize, expected: &[&str], test: impl Fn() + Send + Sync + 'static) {
    let name = thread::current().name().unwrap_or_default().to_owned();
    let replay = env::var("LEASEHOLD_REPLAY").ok().map(|text| {
        Batch::parse(&text).expect("LEASEHOLD_REPLAY must look like random:7 or pct3:17")
    });
    let all = || batches(if leasehold_switches::deep() { schedules * 10 } else { schedules });
    let reached = run(replay.map_or_else(all, |batch| vec![batch]), test)
        .unwrap_or_else(|failure| panic!("{failure} -- --exact {name}"));
    println!("{reached:#?}");
    if replay.is_none() {
        let missed: Vec<_> = expected.iter().filter(|it| !reached.contains_key(**it)).collect();
        assert!(missed.is_empty(), "no schedule reached {missed:?}");
    }
    // Written past the test harness, which hides what a passing test prints.
    drop(writeln!(std::io::stderr(), "{name}: {} schedules", reached["schedules"]));
}

mod tests {
    use super::*;
    use crate::dice::{crowd, me, switch};
    use leasehold_model::{Object, Ownership, control};

    #[test]
    fn a_panic_that_the_core_contains_still_fails() {
        let failure = find_failure(1, || {
            control::begin_schedule(None);
            let object = Object::new((), Ownership::Owned, ());
            object.on_close(|| panic!("contained")).unwrap();
        });
        assert!(failure.message.contains("contained"), "{failure:?}");
    }

    #[test]
    fn a_deadlock_inside_a_callback_fails() {
        let failure = find_failure(1, || {
            control::begin_schedule(None);
            let object = Object::new((), Ownership::Owned, ());
            object.on_close(shuttle::thread::park).unwrap();
        });
        assert!(failure.message.contains("deadlock"), "{failure:?}");
    }

    #[test]
    fn a_failure_replays_from_its_printed_batch() {
        fn racy() {
            let order = Arc::new(Mutex::new(Vec::new()));
            shuttle::thread::scope(|scope| {
                for _ in 0..crowd() {
                    scope.spawn(|| {
                        switch();
                        order.lock().unwrap().push(me());
                    });
                }
            });
            let order = order.lock().unwrap();
            assert!(order[0] < 5, "{order:?}");
        }
        let failure = find_failure(1_000, racy);
        let batch = Batch::parse(&failure.batch.to_string()).unwrap();
        assert_eq!(run(vec![batch], racy), Err(failure));
    }
}
