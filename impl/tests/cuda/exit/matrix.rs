//! Every way of exiting, crossed with every stream, host and moment. A seed names one cell.

#[path = "../../fixtures/workers.rs"]
mod workers;

use crate::harness::{cases, deep};
use crate::support::children::{assert_all_clean, ever_prints, runs_of, seed};
use crate::support::controls::Controls;
use crate::support::{fixtures, jitter, on_thread, sized};
use leasehold::ExitLimits;
use libloading::Library;
use std::process;
use std::time::Duration;
use workers::{Moment, Plan, Stream};

cases! {
    AnyDriver:
        every_cell_exits_cleanly,
        an_exit_may_come_during_the_first_lease,
        workers_on_per_thread_streams_need_no_special_code;
    TestDriver:
        without_the_guard_only_the_main_thread_may_exit,
        per_thread_streams_need_the_sleep,
        threads_that_end_just_before_the_exit_need_the_wait;
    Parent: cell, first_lease, unguarded, per_thread_workers, sleepless, impatient;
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

/// `scripts/gpu-exits.sh` runs them too, through the case `cell`.
const CELLS: u64 = 108;

impl Cell {
    fn of(seed: u64) -> Self {
        use Moment::{BetweenLeases, FirstCall, LongCall, SteadyState};
        let digit = |place| (seed / 4 / 3_u64.pow(place) % 3) as usize;
        Self {
            moment: [FirstCall, SteadyState, LongCall, BetweenLeases][seed as usize % 4],
            stream: [Stream::Created, Stream::Default, Stream::PerThread][digit(0)],
            host: [Host::Program, Host::PluginOfMain, Host::PluginOfWorker][digit(1)],
            exiter: [Exiter::Main, Exiter::Worker, Exiter::Stranger][digit(2)],
        }
    }

    fn seeds(is_chosen: impl Fn(Self) -> bool) -> Vec<u64> {
        (0..CELLS).filter(|&seed| is_chosen(Self::of(seed))).collect()
    }

    /// Whether the main thread's own hook is not enough.
    fn needs_guard(self) -> bool {
        self.exiter != Exiter::Main || self.host == Host::PluginOfWorker
    }

    fn run(self, seed: u64, guards: bool) {
        println!("{self:?}");
        let Self { exiter, stream, host, moment } = self;
        let plan = Plan { stream, moment, workers: 4, side: sized(256, 8), guards, unwraps: true };
        let (start, [lease, warn]) = match host {
            Host::Program => (
                workers::workers_start as _,
                [workers::workers_lease as _, workers::workers_warn as _],
            ),
            Host::PluginOfMain => load_plugin(),
            Host::PluginOfWorker => on_thread(load_plugin),
        };
        slow_down_the_test_driver();
        on_thread(|| start(plan));
        let wait = || {
            // On a GPU the first calls, which load cuBLAS and its kernels, take some hundreds of milliseconds.
            let is_early = matches!(moment, Moment::FirstLease | Moment::FirstCall);
            jitter(seed, if is_early { sized(600_000, 3_000) } else { 20_000 });
            warn();
            jitter(seed, 1 << (seed / 4 % 14));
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

fn load_plugin() -> (extern "C" fn(Plan), [extern "C" fn(); 2]) {
    // SAFETY: the signatures are the fixture's, which is never unloaded.
    unsafe {
        let plugin = Box::leak(Box::new(Library::new(fixtures::plugin()).unwrap()));
        let others = ["workers_lease", "workers_warn"].map(|name| *plugin.get(name).unwrap());
        (*plugin.get("workers_start").unwrap(), others)
    }
}

const STEADY: Plan = Plan {
    stream: Stream::Created,
    moment: Moment::SteadyState,
    workers: 4,
    side: 8,
    guards: false,
    unwraps: true,
};

pub fn start_workers() {
    slow_down_the_test_driver();
    workers::workers_start(STEADY);
}

pub fn start_plugin_workers() {
    load_plugin().0(STEADY);
}

fn slow_down_the_test_driver() {
    if let Some(controls) = Controls::find() {
        controls.delay("cublasSgemm", Duration::from_millis(2));
        controls.watch_thread_ends();
    }
}

fn cell() {
    Cell::of(seed()).run(seed(), false);
}

/// Fault: an exit crashes or hangs. A hang ends in `SIGALRM`.
fn every_cell_exits_cleanly() {
    fixtures::share_plugin();
    let seeds = (0..CELLS * if deep() { 9 } else { 1 }).collect();
    assert_all_clean(&runs_of("exit::matrix::cell", seeds, sized(32, 28)));
}

fn first_lease() {
    let cell = Cell { moment: Moment::FirstLease, ..Cell::of(seed()) };
    cell.run(seed(), cell.needs_guard());
}

/// Fault: an exit overtakes the guard that the first lease installs, on the main thread or after `guard_exit`.
fn an_exit_may_come_during_the_first_lease() {
    fixtures::share_plugin();
    let seeds = Cell::seeds(|cell| cell.moment == Moment::FirstCall);
    assert_all_clean(&runs_of("exit::matrix::first_lease", seeds, 14));
}

fn unguarded() {
    // SAFETY: the process has one thread.
    unsafe { std::env::set_var("LEASEHOLD_GUARD_EXIT", "0") };
    cell();
}

/// Fault: the matrix would pass without the guard, and so says nothing of it; or the switch does nothing.
fn without_the_guard_only_the_main_thread_may_exit() {
    fixtures::share_plugin();
    let seeds = Cell::seeds(|cell| cell.moment == Moment::SteadyState);
    let (exposed, safe): (Vec<_>, _) =
        seeds.iter().partition(|&&seed| Cell::of(seed).needs_guard());
    assert_all_clean(&runs_of("exit::matrix::unguarded", safe, 4));
    for streams in exposed.chunks(3) {
        let crashes =
            ever_prints("exit::matrix::unguarded", streams.iter().copied(), "test driver:");
        assert!(crashes, "{:?}", Cell::of(streams[0]));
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
    assert!(ever_prints("exit::matrix::sleepless", (0..30).step_by(3), "which hangs"));
}

fn impatient() {
    leasehold::set_exit_limits(ExitLimits::new().bare_handles(Duration::ZERO)).unwrap();
    cell();
}

/// Fault: the cells in which workers end by themselves would pass if the gate did not wait for those ends.
fn threads_that_end_just_before_the_exit_need_the_wait() {
    let Cell { stream, moment, .. } = Cell::of(11);
    assert_eq!((stream, moment), (Stream::PerThread, Moment::BetweenLeases));
    let seeds = (0..14).map(|it| 11 + it * CELLS);
    assert!(ever_prints("exit::matrix::impatient", seeds, "ended during the teardown"));
}
