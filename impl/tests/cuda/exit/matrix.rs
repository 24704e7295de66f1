//! Every way of exiting, crossed with every stream, host and moment. A seed names one cell.

#[path = "../../fixtures/workers.rs"]
mod workers;

use crate::harness::{cases, deep};
use crate::support::children::{assert_all_clean, runs_of, seed};
use crate::support::controls::Controls;
use crate::support::{fixtures, jitter, on_thread, sized};
use leasehold::ExitLimits;
use libloading::Library;
use std::process;
use std::time::Duration;
use workers::{Moment, Plan, Stream};

cases! {
    AnyDriver: every_cell_exits_cleanly, workers_on_per_thread_streams_need_no_special_code;
    TestDriver: each_cell_that_is_said_to_need_the_guard_does, per_thread_streams_need_the_sleep;
    Parent: guarded_where_needed, unguarded, per_thread_workers, sleepless;
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exiter {
    Main,
    Worker,
    Stranger,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Host {
    Program,
    PluginOfMain,
    PluginOfWorker,
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    exiter: Exiter,
    stream: Stream,
    host: Host,
    moment: Moment,
}

const CELLS: u64 = 81;

impl Cell {
    fn of(seed: u64) -> Self {
        let digit = |place| (seed / 3_u64.pow(place) % 3) as usize;
        Self {
            moment: [Moment::FirstCall, Moment::SteadyState, Moment::LongCall][digit(0)],
            stream: [Stream::Created, Stream::Default, Stream::PerThread][digit(1)],
            host: [Host::Program, Host::PluginOfMain, Host::PluginOfWorker][digit(2)],
            exiter: [Exiter::Main, Exiter::Worker, Exiter::Stranger][digit(3)],
        }
    }

    /// The table in `docs/exit.md`.
    fn needs_guard(self) -> bool {
        self.exiter != Exiter::Main || self.host == Host::PluginOfWorker
    }

    fn run(self, seed: u64, guards: bool) {
        let Self { exiter, stream, host, moment } = self;
        let plan = Plan { stream, moment, workers: 4, side: sized(256, 8), guards, unwraps: true };
        let (start, lease) = match host {
            Host::Program => (workers::workers_start as _, workers::workers_lease as _),
            Host::PluginOfMain => load_plugin(),
            Host::PluginOfWorker => on_thread(load_plugin),
        };
        slow_down_the_test_driver();
        on_thread(|| start(plan));
        // On a GPU the first calls, which load cuBLAS and its kernels, take some hundreds of milliseconds.
        let wait = || {
            jitter(seed, if moment == Moment::FirstCall { sized(600_000, 3_000) } else { 20_000 })
        };
        match exiter {
            Exiter::Main => wait(),
            Exiter::Worker | Exiter::Stranger => on_thread(|| {
                if exiter == Exiter::Worker {
                    lease();
                }
                wait();
                process::exit(0)
            }),
        }
    }
}

fn load_plugin() -> (extern "C" fn(Plan), extern "C" fn()) {
    // SAFETY: the signatures are the fixture's, which is never unloaded.
    unsafe {
        let plugin = Box::leak(Box::new(Library::new(fixtures::plugin()).unwrap()));
        (*plugin.get("workers_start").unwrap(), *plugin.get("workers_lease").unwrap())
    }
}

pub fn start_plugin_workers() {
    let (stream, moment) = (Stream::Created, Moment::SteadyState);
    load_plugin().0(Plan { stream, moment, workers: 4, side: 8, guards: false, unwraps: true });
}

fn slow_down_the_test_driver() {
    if let Some(controls) = Controls::find() {
        controls.delay("cublasSgemm", Duration::from_millis(2));
        controls.watch_thread_ends();
    }
}

fn guarded_where_needed() {
    let (seed, cell) = (seed(), Cell::of(seed()));
    println!("{cell:?}");
    cell.run(seed, cell.needs_guard());
}

fn unguarded() {
    Cell::of(seed()).run(seed(), false);
}

/// Fault: an exit crashes or hangs. A hang ends in `SIGALRM`.
fn every_cell_exits_cleanly() {
    fixtures::share_plugin();
    let seeds = (0..CELLS * if deep() { 9 } else { 1 }).collect();
    let runs = runs_of("exit::matrix::guarded_where_needed", seeds, sized(32, 14));
    for first in (0..CELLS).step_by(9) {
        let Cell { exiter, host, .. } = Cell::of(first);
        let row: Vec<_> = runs.iter().filter(|run| run.seed % CELLS / 9 == first / 9).collect();
        let clean = row.iter().filter(|run| run.status.success()).count();
        let guard = if Cell::of(first).needs_guard() { "with" } else { "without" };
        println!("{exiter:?} exits, {host:?}, {guard} guard_exit: {clean} of {}", row.len());
    }
    assert_all_clean(&runs);
}

/// Fault: the matrix would pass without the guard, and so says nothing of it.
fn each_cell_that_is_said_to_need_the_guard_does() {
    fixtures::share_plugin();
    let is_chosen = |cell: Cell| cell.needs_guard() && cell.moment == Moment::SteadyState;
    let seeds = (0..CELLS).filter(|&seed| is_chosen(Cell::of(seed))).collect();
    let runs = runs_of("exit::matrix::unguarded", seeds, 4);
    // A run can be lucky, if every worker is between two calls. Three in a row are not.
    for streams in runs.chunks(3) {
        let crashed = streams.iter().any(|run| run.output.contains("test driver:"));
        assert!(crashed, "{:?}", Cell::of(streams[0].seed));
    }
}

/// Eight workers return at the first error, unwrap it, or are joined by an early exit handler.
fn per_thread_workers() {
    let seed = seed();
    if seed % 3 == 2 {
        // SAFETY: the handler is part of the program.
        unsafe { libc::atexit(workers::workers_join) };
    }
    slow_down_the_test_driver();
    let (stream, moment, side) = (Stream::PerThread, Moment::SteadyState, sized(256, 8));
    workers::workers_start(Plan {
        stream,
        moment,
        workers: 8,
        side,
        guards: false,
        unwraps: seed % 3 == 1,
    });
    std::thread::sleep(Duration::from_millis(20));
    jitter(seed, 20_000);
}

/// Fault: refused workers all end during the driver's teardown, which hangs it.
fn workers_on_per_thread_streams_need_no_special_code() {
    let (count, at_once) = (if deep() { 300 } else { 12 }, sized(24, 6));
    assert_all_clean(&runs_of("exit::matrix::per_thread_workers", (0..count).collect(), at_once));
}

fn sleepless() {
    leasehold::set_exit_limits(ExitLimits::new().sleep(Duration::ZERO)).unwrap();
    per_thread_workers();
}

/// Fault: the case above would pass without the sleep.
fn per_thread_streams_need_the_sleep() {
    let runs = runs_of("exit::matrix::sleepless", vec![0, 3, 6, 9], 1);
    assert!(runs.iter().any(|run| run.output.contains("ended during the teardown")));
}
