//! Runs a model to its end, or to its first panic.
//!
//! The core catches panics, and unwinding through loom's primitives aborts. So a model runs on an
//! OS thread of its own, and the panic hook reports and then halts that thread for good: a failure
//! never unwinds, and nothing can swallow it. An injected panic skips the hook, and does unwind.

use crate::{quarantine, timeline};
use leasehold_model::control::{self, Action, Event, Thread};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Once};

/// A thread's name, and a note that it makes.
type Sighting = (&'static str, &'static str);

/// How far to explore, and what the exploration must come across.
#[must_use]
pub struct Model {
    preemptions: Option<usize>,
    cap: u64,
    unseen: Vec<Sighting>,
}

/// Why a model failed, and the execution in which it did.
pub struct Failure {
    /// The broken guarantee, or else the panic's message.
    pub message: String,
    execution: u64,
    events: Vec<Event>,
}

thread_local! {
    static REPORT: RefCell<Option<Sender<Result<u64, Failure>>>> = const { RefCell::new(None) };
    static EXECUTIONS: Cell<u64> = const { Cell::new(0) };
    static UNSEEN: RefCell<Vec<Sighting>> = const { RefCell::new(Vec::new()) };
    static AFTERWARDS: RefCell<Vec<Box<dyn FnOnce()>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `check` once every thread of this execution has ended. It must not call the core.
pub fn afterwards(check: impl FnOnce() + 'static) {
    AFTERWARDS.with_borrow_mut(|checks| checks.push(Box::new(check)));
}

impl Model {
    /// Tries every interleaving, with no bound on preemptions.
    pub fn exhaustive() -> Self {
        let cap = if leasehold_switches::deep() { 100_000_000 } else { 1_000_000 };
        Self { preemptions: None, cap, unseen: Vec::new() }
    }

    /// Tries the interleavings with up to `quick` preemptions, or `deep` under `LEASEHOLD_DEEP=1`.
    pub fn bounded(quick: usize, deep: usize) -> Self {
        let bound = if leasehold_switches::deep() { deep } else { quick };
        Self { preemptions: Some(bound), ..Self::exhaustive() }
    }

    /// Fails the model if it needs more executions than this.
    pub fn cap(self, cap: u64) -> Self {
        Self { cap, ..self }
    }

    /// Fails the model unless `thread` makes this note in some execution.
    pub fn reaches(mut self, thread: &'static str, note: &'static str) -> Self {
        self.unseen.push((thread, note));
        self
    }

    /// Explores `body`, which runs as the thread "main", and prints the number of executions.
    ///
    /// # Panics
    /// With the failure's timeline.
    #[track_caller]
    pub fn check(self, body: impl Fn() + Send + Sync + 'static) {
        let bound = self
            .preemptions
            .map_or("exhaustive".to_owned(), |bound| format!("at most {bound} preemptions"));
        let executions = match self.explore(body) {
            Ok(executions) => executions,
            Err(failure) => panic!("\n{failure}"),
        };
        let test = std::thread::current();
        let line =
            format!("loom: {}: {bound}, {executions} executions\n", test.name().unwrap_or("?"));
        // Not `eprint!`, which the test harness would hide.
        std::io::stderr().write_all(line.as_bytes()).expect("stderr is open");
    }

    /// Explores `body`, and returns the number of executions.
    ///
    /// # Errors
    /// The first failure.
    pub fn explore(self, body: impl Fn() + Send + Sync + 'static) -> Result<u64, Failure> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = panic::take_hook();
            panic::set_hook(Box::new(move |info| match REPORT.take() {
                Some(report) => report_and_halt(&report, info),
                None => usual(info),
            }));
        });
        let (report, outcome) = mpsc::channel();
        std::thread::spawn(move || {
            REPORT.set(Some(report.clone()));
            quarantine::begin();
            let body = Arc::new(body);
            while !self.run(Arc::clone(&body)) {}
            quarantine::end();
            let unseen = UNSEEN.take();
            assert!(unseen.is_empty(), "no execution reached {unseen:?}");
            let _ = report.send(Ok(EXECUTIONS.get()));
        });
        outcome.recv().expect("a panic that skipped the hook escaped from the model")
    }

    /// One exploration. On `false` it must be repeated, with one more atomic guarded.
    fn run(&self, body: Arc<impl Fn() + Send + Sync + 'static>) -> bool {
        struct Again;

        // Every limit is set here, so that no `LOOM_*` variable can end a run early as a pass.
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = self.preemptions;
        builder.max_duration = None;
        builder.max_permutations = None;
        builder.checkpoint_file = None;
        builder.max_branches = 2_000;

        EXECUTIONS.set(0);
        UNSEEN.set(self.unseen.clone());
        let cap = self.cap;
        let execution = move || {
            if !conclude_execution() {
                panic::resume_unwind(Box::new(Again));
            }
            assert!(EXECUTIONS.get() < cap, "the model hit its cap of {cap} executions");
            EXECUTIONS.set(EXECUTIONS.get() + 1);
            control::reset_clock();
            Thread::new("main").run_as_main(&*body);
        };
        match panic::catch_unwind(AssertUnwindSafe(|| builder.check(execution))) {
            Ok(()) => conclude_execution(),
            Err(payload) if payload.is::<Again>() => false,
            Err(payload) => panic::resume_unwind(payload),
        }
    }
}

/// Checks the execution that has just ended, and says whether it had every guard that it needed.
fn conclude_execution() -> bool {
    AFTERWARDS.take().into_iter().for_each(|check| check());
    assert!(quarantine::flush(), "broke memory safety: memory was changed after it was freed");
    control::take_journal(|events| {
        UNSEEN.with_borrow_mut(|unseen| {
            unseen.retain(|&(thread, note)| {
                !events
                    .iter()
                    .any(|event| event.action == Action::Note(note) && event.thread == thread)
            });
        });
    });
    !control::guard_mixed_atomics()
}

fn report_and_halt(report: &Sender<Result<u64, Failure>>, info: &PanicHookInfo) {
    let payload = info.payload();
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let message = if text.starts_with("deadlock") {
        "broke Progress: deadlock, every thread that is left waits".to_owned()
    } else if text.contains("exceeded maximum number of branches") {
        "broke Progress: a thread spins".to_owned()
    } else if text.contains("Causality violation") {
        "broke Exclusive: data race, two threads reached one cell with nothing to order them"
            .to_owned()
    } else {
        match info.location() {
            Some(place) if !text.starts_with("broke ") => format!("{text} ({place})"),
            _ => text.to_owned(),
        }
    };
    let events = control::take_journal(<[Event]>::to_vec);
    let _ = report.send(Err(Failure { message, execution: EXECUTIONS.get(), events }));
    // Not here, where std holds a lock that the test harness needs: std allocates the exception
    // next, before it unwinds anything.
    quarantine::halt();
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "loom failed in execution {}:", self.execution)?;
        timeline::draw(f, &self.events)?;
        write!(f, "=> {}", self.message)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
