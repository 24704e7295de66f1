//! Plays one lifecycle on a platform and on the reference model, and compares after each step.
//!
//! Calls that wait are really made, and answer in a later step. To keep a step's result free of the
//! schedule, an entry has at most one waiting closer, and a step ends only once a new waiter has queued.

mod compare;
mod lease;
mod settings;

use crate::milestone::Milestone;
use crate::reference::{self, Reference, Source, Worlds};
use crate::step::{Action, Lifecycle, Step, StreamKind, Value};
use crate::terms::{ALL_STREAMS, DEVICES, WORKERS};
use crate::worker::{self, Reply, Worker};
use crate::{Answer, Call, Fault, Hook, Keeping, Library, Platform};
use crossbeam_channel::{Receiver, Sender, unbounded};
use leasehold_model::CloseToken;
use std::sync::{Arc, Mutex};

/// Each choice that cannot be seen doubles the worlds. Past this many, a lifecycle only winds up.
const MOST_WORLDS: usize = 48;

/// Panics at the first difference.
pub(crate) fn run<P: Platform>(lifecycle: &Lifecycle) -> Vec<Milestone> {
    let mut run = Run::<P>::new(lifecycle);
    for step in lifecycle.steps.iter().flat_map(|it| it.parts()) {
        if run.model.iter().count() > MOST_WORLDS {
            run.milestones.push(Milestone::CutShort);
            break;
        }
        run.step(step);
    }
    run.wind_up();
    std::mem::take(&mut run.milestones)
}

/// A stream, and the model's name for it.
type Named<P> = (<P as Platform>::Stream, reference::Stream);

struct Run<P: Platform> {
    model: Worlds,
    milestones: Vec<Milestone>,
    earlier_hook_calls: u64,
    /// Without its steps, and with only what the platform can do.
    lifecycle: Lifecycle,
    /// Each library's pool of one's own, while it has one.
    pools: [Option<(Source, P::Pool)>; 2],
    pools_made: usize,
    /// A value for each entry of the model.
    contexts: Vec<P::Context>,
    streams: [[Option<Named<P>>; ALL_STREAMS]; DEVICES],
    tokens: Vec<Option<CloseToken>>,
    ran: Arc<Mutex<Vec<(usize, usize)>>>,
    workers: [Option<Worker>; WORKERS],
    replies: (Sender<Reply>, Receiver<Reply>),
    platform: Arc<P>,
}

impl<P: Platform> Run<P> {
    fn new(drawn: &Lifecycle) -> Self {
        let declared = P::DECLARED.unwrap_or(drawn.declared);
        let mut lifecycle = Lifecycle { declared, steps: Vec::new(), ..*drawn };
        if !P::SERVES_C {
            (lifecycle.keeping, lifecycle.share_of_owned) = (Keeping::ByValue, 0);
        }
        Self {
            model: Worlds::new(declared),
            milestones: Vec::new(),
            earlier_hook_calls: Hook::calls(),
            lifecycle,
            pools: Default::default(),
            pools_made: 0,
            contexts: Vec::new(),
            streams: [const { [const { None }; ALL_STREAMS] }; DEVICES],
            tokens: Vec::new(),
            ran: Arc::default(),
            workers: Default::default(),
            replies: unbounded(),
            platform: Arc::new(P::new(declared)),
        }
    }

    fn step(&mut self, step: Step) {
        let Step { worker, device, .. } = step;
        if self.model.first().is_waiting(worker) {
            return;
        }
        self.spawn(worker, worker % 2 == 0);
        let held = self.model.first().leases_of(worker);
        match step.action {
            Action::Lease { target, way, hold, .. } => {
                let owned = self.model.first().owned.len();
                self.lease(step, target, way);
                if !hold && self.model.first().leases_of(worker) > held {
                    self.release(worker, held);
                } else if !hold && self.model.first().owned.len() > owned {
                    self.release_owned(worker, owned);
                }
            }
            Action::Release { .. } | Action::Call { .. } if held == 0 => (),
            Action::Release { which } => self.release(worker, which % held),
            Action::ReleaseElsewhere { which } => self.release_elsewhere(worker, which),
            Action::ReleaseOwned { which } => self.release_owned(worker, which),
            Action::Call { which } => {
                let answer = |model: &mut Reference| model.call(worker, which % held);
                self.ask(worker, answer, move || worker::call::<P>(which % held));
            }
            Action::Respawn { leases_die_last } => {
                self.exit(worker);
                self.spawn(worker, leases_die_last);
            }
            Action::Exit => self.exit(worker),
            Action::ReplaceStream { slot } => self.drop_stream(device, slot),
            Action::Configure { library, change } => self.configure(step, library, change),
            Action::SetDefault { whose, change } => self.set_default(worker, whose, change),
            Action::WarmUp { target, count } => self.warm_up(step, target, count),
            Action::OnClose => self.on_close(step),
            Action::RemoveCallback { which } => {
                let callback = self.tokens.len().saturating_sub(1 + which);
                if let Some(token) = self.tokens.get_mut(callback).and_then(Option::take) {
                    let answer = |model: &mut Reference| model.remove_callback(callback);
                    self.ask(worker, answer, || Answer::Removed(token.remove()));
                }
            }
            Action::Trim => {
                let (entry, context) = self.context(step);
                self.ask(
                    worker,
                    |model| model.trim(entry),
                    move || Answer::Trimmed(P::trim(&context)),
                );
            }
            Action::TrimTo { whose, floor } => self.trim_to(step, whose, floor),
            Action::DropPool(library) => self.drop_pool(worker, library),
            Action::Close { wait } => {
                let (entry, _) = self.context(step);
                self.close(worker, entry, wait && !self.model.first().has_closer(entry));
            }
            Action::Abandon => {
                let (entry, context) = self.context(step);
                self.model.each(|model| model.abandon(entry));
                self.ask(
                    worker,
                    |_| Answer::Done,
                    move || {
                        P::abandon(&context);
                        Answer::Done
                    },
                );
            }
            Action::Reset => {
                (0..ALL_STREAMS).for_each(|slot| self.drop_stream(device, slot));
                self.model.each(|model| model.reset(device));
                self.platform.reset(device);
            }
            Action::DropContext => {
                if let Some(device) = P::WATCHED.filter(|&it| !self.model.first().has_leases_on(it))
                {
                    self.model.each(|model| model.drop_context(device));
                    self.platform.drop_context();
                }
            }
            Action::FailNext(call, fault) => self.arm(call, fault),
        }
    }

    fn on_close(&mut self, step: Step) {
        let (entry, context) = self.context(step);
        let (callback, ran) = (self.tokens.len(), Arc::clone(&self.ran));
        let note = move || ran.lock().unwrap().push((callback, worker::index()));
        let token = P::on_close(&context, note);
        let answer = token.as_ref().map_or_else(Answer::clone, |_| Answer::Done);
        assert_eq!(answer, self.model.each(|model| model.on_close(entry, callback)), "on_close");
        self.tokens.push(token.ok());
    }

    fn close(&mut self, worker: usize, entry: usize, wait: bool) {
        let context = self.contexts[entry].clone();
        self.model.each(|model| model.close(worker, entry, wait));
        self.send(worker, move || P::close(&context, wait));
        self.compare();
    }

    fn spawn(&mut self, worker: usize, leases_die_last: bool) {
        if self.workers[worker].is_none() {
            let replies = self.replies.0.clone();
            self.workers[worker] = Some(Worker::spawn(worker, leases_die_last, replies));
            self.model.each(|model| model.spawn(worker));
        }
    }

    fn exit(&mut self, worker: usize) {
        // With two releases in one step, a waiter could get either handle.
        while self.model.first().leases_of(worker) > 1 {
            self.release(worker, 1);
        }
        if self.model.iter().any(|model| model.exit_is_unordered(worker)) {
            self.arm(Call::Destroy, Fault::default());
        }
        let Some(thread) = self.workers[worker].take().map(Worker::exit) else { return };
        self.model.each(|model| model.exit(worker));
        self.model.each(|model| model.expect(worker, Answer::Done));
        self.compare();
        thread.join().unwrap();
    }

    fn arm(&mut self, call: Call, fault: Fault) {
        self.model.each(|model| model.armed[call as usize] = fault);
        self.platform.arm(call, fault);
    }

    /// Drops every lease, closes every entry, and only then lets the threads go.
    fn wind_up(&mut self) {
        // Every worker may be waiting for an owned lease.
        while !self.model.first().owned.is_empty() {
            assert!(
                P::redeem(self.model.each(|model| model.release_owned(0))),
                "a ticket was refused"
            );
            self.compare();
        }
        let can_release = |model: &Reference, it| model.leases_of(it) > 0 && !model.is_waiting(it);
        while let Some((worker, which)) = (self.model.first().rescuer())
            .or_else(|| Some(((0..WORKERS).find(|&it| can_release(self.model.first(), it))?, 0)))
        {
            self.release(worker, which);
        }
        self.spawn(0, false);
        for entry in 0..self.contexts.len() {
            self.close(0, entry, true);
            self.platform.audit(&self.contexts[entry], self.model.first().was_orderly(entry));
        }
        (0..WORKERS).for_each(|worker| self.exit(worker));
    }

    fn context(&mut self, step: Step) -> (usize, P::Context) {
        let entry = match (step.value, self.model.first().entries_of(step.device).as_slice()) {
            (Value::Opened, _) | (_, []) => self.open(step.device),
            (Value::Previous, &[.., entry, _]) | (_, &[.., entry]) => entry,
        };
        (entry, self.contexts[entry].clone())
    }

    fn open(&mut self, device: usize) -> usize {
        let entry = self.model.each(|model| model.open(device));
        if self.adopt(device, entry) {
            for (library, settings) in Library::ALL.into_iter().zip(self.lifecycle.settings[device])
            {
                let Some(settings) = settings else { continue };
                let source = Source { pool: 0, library };
                let expected = self.model.each(|model| model.configure(entry, source, settings));
                assert_eq!(P::configure_with(&self.contexts[entry], library, settings), expected);
            }
            self.compare();
        }
        entry
    }

    /// Checks that the table gives the entry that the model does, and says whether it is new.
    fn adopt(&mut self, device: usize, entry: usize) -> bool {
        let context = self.platform.open(device);
        let found = self.contexts.iter().position(|known| *known == context);
        assert_eq!(found.unwrap_or(self.contexts.len()), entry, "the table's entry");
        self.contexts.extend(found.is_none().then_some(context));
        found.is_none()
    }

    fn stream(&mut self, step: Step, kind: StreamKind) -> Named<P> {
        let Step { worker, device, .. } = step;
        match kind {
            StreamKind::Default => {
                (self.platform.default_stream(device), reference::Stream::Default)
            }
            StreamKind::PerThread => {
                (self.platform.per_thread_stream(device), self.model.first().thread_stream(worker))
            }
            StreamKind::Created(slot) => self.streams[device][slot]
                .get_or_insert_with(|| {
                    (self.platform.new_stream(device), self.model.each(Reference::new_stream))
                })
                .clone(),
        }
    }

    fn drop_stream(&mut self, device: usize, slot: usize) {
        if let Some((_, name)) = self.streams[device][slot].take() {
            self.model.each(|model| model.drop_stream(name));
            self.model.settle();
        }
    }

    fn send(&self, worker: usize, job: impl FnOnce() -> Answer + Send + 'static) {
        self.workers[worker].as_ref().unwrap().send(job);
    }

    fn ask(
        &mut self,
        worker: usize,
        answer: impl Fn(&mut Reference) -> Answer,
        job: impl FnOnce() -> Answer + Send + 'static,
    ) {
        self.model.each(|model| {
            let answer = answer(model);
            model.expect(worker, answer);
        });
        self.send(worker, job);
        self.compare();
    }
}

impl<P: Platform> Drop for Run<P> {
    /// After a failure, frees any waiter, and keeps this lifecycle's calls out of the next one.
    fn drop(&mut self) {
        self.contexts.iter().for_each(P::abandon);
    }
}
