//! The `test_driver_*` functions, through which tests watch and steer the driver.
//!
//! Counters but `pool_address_space` take no lock, so a forked child can read them. Every atomic
//! is `SeqCst`, so that a test may wait on one counter and then trust another.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::driver::{self, context, device::DEVICES};
use crate::ffi::Text;
use crate::library::{self, LIBRARIES};
use crate::process::die;
use crate::status::{self, Status};
use crate::{state, thread};

/// A counter that is not a count of calls to one function.
#[derive(Clone, Copy)]
pub enum Tally {
    ForkedCalls,
    OrphanedHandles,
    LiveStreams,
    SpoiledCaptures,
    ImplicitBinds,
    LiveUserObjects,
}

impl Tally {
    fn cell(self) -> &'static AtomicI64 {
        static CELLS: [AtomicI64; 6] = [const { AtomicI64::new(0) }; 6];
        &CELLS[self as usize]
    }

    pub fn add(self, change: i64) {
        self.cell().fetch_add(change, SeqCst);
    }

    fn get(self) -> u64 {
        self.cell().load(SeqCst) as u64
    }
}

/// Threads count calls on separate cache lines, or the counting would dominate a warm call.
#[repr(align(64))]
struct Shard(AtomicU64);

/// What a test has asked of one function.
struct Orders {
    failures: u64,
    status: Status,
    delay: Duration,
    holds: u64,
    /// How many times held calls have been released.
    releases: u64,
}

/// One exported function.
pub struct Function {
    pub name: &'static str,
    calls: [Shard; 8],
    has_orders: AtomicBool,
    orders: Mutex<Orders>,
    released: Condvar,
    blocked: AtomicU64,
}

impl Function {
    pub const fn new(name: &'static str) -> Self {
        let orders =
            Orders { failures: 0, status: 0, delay: Duration::ZERO, holds: 0, releases: 0 };
        Self {
            name,
            calls: [const { Shard(AtomicU64::new(0)) }; 8],
            has_orders: AtomicBool::new(false),
            orders: Mutex::new(orders),
            released: Condvar::new(),
            blocked: AtomicU64::new(0),
        }
    }

    pub fn count(&self) {
        self.calls[thread::id() as usize % self.calls.len()].0.fetch_add(1, SeqCst);
    }

    fn calls(&self) -> u64 {
        self.calls.iter().map(|shard| shard.0.load(SeqCst)).sum()
    }

    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks and sleeps as ordered, and returns the status to fail with, if any.
    pub fn intercept(&self) -> Option<Status> {
        if !self.has_orders.load(SeqCst) {
            return None;
        }
        let mut orders = self.orders();
        if orders.holds > 0 {
            orders.holds -= 1;
            self.blocked.fetch_add(1, SeqCst);
            let seen = orders.releases;
            let woken = self.released.wait_while(orders, |orders| orders.releases == seen);
            orders = woken.unwrap_or_else(PoisonError::into_inner);
        }
        let failure = (orders.failures > 0).then_some(orders.status);
        orders.failures = orders.failures.saturating_sub(1);
        let delay = orders.delay;
        drop(orders);
        std::thread::sleep(delay);
        failure
    }
}

/// What `test_driver_before_call` has asked for, and how many calls are left until then.
static HOOK: Mutex<Option<extern "C" fn()>> = Mutex::new(None);
static CALLS_TO_HOOK: AtomicU64 = AtomicU64::new(0);

/// Runs the hook, if this call is the one that it waits for.
pub fn run_hook() {
    if CALLS_TO_HOOK.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1) {
        let hook = HOOK.lock().unwrap_or_else(PoisonError::into_inner).take();
        hook.into_iter().for_each(|hook| hook());
    }
}

fn functions() -> impl Iterator<Item = &'static Function> {
    let lists =
        driver::FUNCTIONS.iter().chain(library::FUNCTIONS).copied().chain([&status::FUNCTIONS]);
    lists.flat_map(|list| list.iter().copied())
}

/// The function called `name`, and its `_vN` forms. A misspelt name must not pass for zero calls.
fn named(name: &str) -> impl Iterator<Item = &'static Function> {
    let matches = move |function: &&Function| {
        function.name.strip_prefix(name).is_some_and(|end| end.is_empty() || end.starts_with("_v"))
    };
    if !functions().any(|function| matches(&function)) {
        misuse(name);
    }
    functions().filter(matches)
}

fn misuse(name: &str) -> ! {
    thread::FUNCTION.set("controls");
    die(format_args!("no function or counter is called {name:?}"))
}

fn order(name: &Text, change: impl Fn(&Function, &mut Orders)) {
    for function in named(name.get()) {
        change(function, &mut function.orders());
        function.has_orders.store(true, SeqCst);
    }
}

fn counter(name: &str) -> Option<u64> {
    let device = |text: &str| text.parse().ok().filter(|&device: &usize| device < DEVICES);
    let is_library = |function: &&Function| {
        LIBRARIES.iter().any(|library| function.name.starts_with(library.name))
    };
    Some(match name.split_once(':').unwrap_or((name, "")) {
        ("calls", "") => functions().map(Function::calls).sum(),
        ("library_calls", "") => functions().filter(is_library).map(Function::calls).sum(),
        ("forked_calls", "") => Tally::ForkedCalls.get(),
        ("live_handles", "") => LIBRARIES.iter().map(|library| library.live.load(SeqCst)).sum(),
        ("live_handles", name) => LIBRARIES.iter().find(|l| l.name == name)?.live.load(SeqCst),
        ("orphaned_handles", "") => Tally::OrphanedHandles.get(),
        ("live_streams", "") => Tally::LiveStreams.get(),
        ("live_user_objects", "") => Tally::LiveUserObjects.get(),
        ("live_contexts", "") => context::live_count(),
        ("pool_address_space", "") => state::lock().pool_address_space() as u64,
        ("spoiled_captures", "") => Tally::SpoiledCaptures.get(),
        ("implicit_binds", "") => Tally::ImplicitBinds.get(),
        ("contexts_started", ordinal) => context::STARTED[device(ordinal)?].load(SeqCst),
        ("primary_retains", ordinal) => context::RETAINS[device(ordinal)?].load(SeqCst),
        (function, "") => named(function).map(Function::calls).sum(),
        _ => return None,
    })
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_counter(name: Text) -> u64 {
    counter(name.get()).unwrap_or_else(|| misuse(name.get()))
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_fail(function: Text, calls: u64, status: Status) {
    order(&function, |_, orders| (orders.failures, orders.status) = (calls, status));
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_delay(function: Text, micros: u64) {
    order(&function, |_, orders| orders.delay = Duration::from_micros(micros));
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_block(function: Text, calls: u64) {
    order(&function, |_, orders| orders.holds = calls);
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_blocked(function: Text) -> u64 {
    named(function.get()).map(|function| function.blocked.load(SeqCst)).sum()
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_release(function: Text) {
    order(&function, |function, orders| {
        orders.holds = 0;
        orders.releases += 1;
        function.blocked.store(0, SeqCst);
        function.released.notify_all();
    });
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_before_call(nth: u64, hook: Option<extern "C" fn()>) {
    *HOOK.lock().unwrap_or_else(PoisonError::into_inner) = hook;
    CALLS_TO_HOOK.store(nth, SeqCst);
}

/// Changes the context at `address`, or the current one for null.
fn change_context(address: usize, change: impl FnOnce(&mut context::Context)) -> Status {
    thread::FUNCTION.set("controls");
    let mut state = state::lock();
    context::named_or_current(address)
        .and_then(|id| state.context(id))
        .map(change)
        .err()
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_set_sticky(context: usize, status: Status) -> Status {
    change_context(context, |context| context.sticky = status)
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_occupy(context: usize, micros: u64) -> Status {
    let until = Instant::now() + Duration::from_micros(micros);
    change_context(context, |context| context.occupied_until = Some(until))
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_starve_creates(pause_micros: u64) {
    library::starve::set_pause(pause_micros);
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_watch_thread_ends() {
    crate::thread_end::IS_WATCHED.store(true, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn test_driver_workspace(handle: usize) -> usize {
    thread::FUNCTION.set("controls");
    state::lock().handle(handle).workspace.map_or(0, |(address, _)| address)
}
