//! The steps that take handles and give them back.

use super::Run;
use crate::reference::{Reference, Request, Source};
use crate::step::{Step, Target, Value, Way};
use crate::terms::{Patience, WORKERS};
use crate::{Answer, Call, Keeping, Order, Platform, worker};
use std::sync::Arc;

impl<P: Platform> Run<P> {
    /// A Rust `Pool` always asks the table for its stream's entry.
    fn context_for(&mut self, step: Step, source: Source) -> (usize, P::Context) {
        self.context(if source.pool > 0 { Step { value: Value::Opened, ..step } } else { step })
    }

    pub(super) fn lease(&mut self, step: Step, target: Target, way: Way) {
        let (Step { worker, device, .. }, Target { whose, key, stream }) = (step, target);
        let ((source, pool), is_owned) =
            (self.source(whose), way.roll < self.lifecycle.share_of_owned);
        let entry = if way.by_address {
            self.model.each(|model| model.open(device))
        } else {
            self.context_for(step, source).0
        };
        let (stream, name) = self.stream(step, stream);
        let request = Request { worker, entry, source, key, stream: name, is_owned };
        let (patience, rescuer) = self.predict(request, way);
        let keeping = if is_owned { Keeping::Owned } else { self.lifecycle.keeping };
        let order =
            Order { library: whose.library, pool, key, timeout: patience.timeout(), keeping };
        let (platform, earlier_waits) = (Arc::clone(&self.platform), rescuer.map(|_| self.waits()));
        let context = (!way.by_address).then(|| self.contexts[entry].clone());
        self.send(worker, move || {
            let lease = match context {
                Some(context) => P::lease(&context, order, &stream),
                None => platform.lease_by_address(device, order, &stream),
            };
            worker::keep::<P>(lease, way.change_settings, is_owned)
        });
        if let Some(((holder, which), earlier_waits)) = rescuer.zip(earlier_waits) {
            self.await_waiter(earlier_waits);
            self.model.each(|model| model.release(holder, which));
            self.model.each(|model| model.expect(holder, Answer::Done));
            self.send(holder, move || worker::release(which));
        }
        self.collect();
        let is_waiting = self.model.first().is_waiting(worker);
        if way.by_address && !is_waiting {
            self.adopt(device, entry);
        }
        self.look(is_waiting);
    }

    /// Has the model take the lease. Returns the patience that it was given, and the lease of another
    /// worker's that must end as soon as it has queued.
    fn predict(&mut self, request: Request, way: Way) -> (Patience, Option<(usize, usize)>) {
        // A waiter may try again in each window, which with many failures makes too many worlds.
        let (model, worker) = (self.model.first(), request.worker);
        let (size, failures) = (model.size(request), model.armed[Call::Create as usize].times);
        let patience =
            if size > 0 && failures as usize * size > 4 { Patience::Zero } else { way.patience };
        let worlds = self.model.fork(|model| model.lease(request, patience));

        // Without a release, a lease waits for ever in a pool that is used up, and for a minute if its
        // creates come to nothing. Any other wait ends with a window.
        let is_used_up = model.is_used_up(request);
        let is_blocked = !is_used_up && (failures > 0 || model.settings(request).is_short());
        let may_linger = !is_blocked && (way.may_linger || (is_used_up && size == 1));
        // A waiter always has a running worker to wait for, so waiters never wait for each other.
        let rescuer = worlds.iter().filter(|it| it.is_waiting(worker)).find_map(Reference::rescuer);
        // Other waiters look at their pool again when a handle becomes owned or is retired, at a time that nothing shows.
        let may_wait = !request.is_owned && !model.is_retiring(request);
        if (may_wait && (rescuer.is_some() || (may_linger && !is_used_up)))
            || !worlds.iter().any(|it| it.is_waiting(worker))
        {
            self.model = worlds;
            return (patience, rescuer.filter(|_| !may_linger));
        }
        self.model = self.model.fork(|model| model.lease(request, Patience::Brief));
        (Patience::Brief, None)
    }

    pub(super) fn release(&mut self, worker: usize, which: usize) {
        self.model.each(|model| model.release(worker, which));
        self.ask(worker, |_| Answer::Done, move || worker::release(which));
    }

    /// The first thread then learns of it, as it does at its next call from C.
    pub(super) fn release_elsewhere(&mut self, worker: usize, which: usize) {
        let model = self.model.first();
        let holders = (0..WORKERS).filter(|&it| it != worker && !model.is_waiting(it));
        let leases =
            Vec::from_iter(holders.flat_map(|it| (0..model.leases_of(it)).map(move |at| (it, at))));
        if self.lifecycle.keeping == Keeping::ByTicket && !leases.is_empty() {
            let (holder, at) = leases[which % leases.len()];
            let label = self.model.each(|model| model.release_elsewhere(holder, at));
            self.redeem(worker, label);
            self.ask(holder, |_| Answer::Done, move || worker::release(at));
        }
    }

    pub(super) fn release_owned(&mut self, worker: usize, which: usize) {
        if let Some(which) = which.checked_rem(self.model.first().owned.len()) {
            let label = self.model.each(|model| model.release_owned(which));
            self.redeem(worker, label);
        }
    }

    fn redeem(&mut self, worker: usize, label: u64) {
        self.ask(worker, |_| Answer::Removed(true), move || Answer::Removed(P::redeem(label)));
    }

    pub(super) fn warm_up(&mut self, step: Step, target: Target, count: usize) {
        let (worker, Target { whose, key, stream }) = (step.worker, target);
        let (source, pool) = self.source(whose);
        let ((entry, context), (stream, name)) =
            (self.context_for(step, source), self.stream(step, stream));
        let request = Request { worker, entry, source, key, stream: name, is_owned: false };
        let order =
            Order { library: whose.library, pool, key, timeout: None, keeping: Keeping::ByValue };
        // Handles cannot be told apart before their first lease, so all such must be alike.
        if !self.model.iter().any(|model| model.has_other_spare(request)) {
            self.model = self.model.fork(|model| {
                let answer = model.warm_up(request, count);
                model.expect(worker, answer);
            });
            self.send(worker, move || P::warm_up(&context, order, &stream, count));
            self.compare();
        }
    }
}
