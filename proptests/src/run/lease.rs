//! The steps that take handles and give them back.

use super::Run;
use crate::reference::{Reference, Request};
use crate::step::{Step, Target, Way};
use crate::terms::Patience;
use crate::{Answer, Order, Platform, worker};
use std::sync::Arc;

impl<P: Platform> Run<P> {
    pub(super) fn lease(&mut self, step: Step, target: Target, way: Way) {
        let (Step { worker, device, .. }, Target { library, key, lane }) = (step, target);
        let entry = if way.by_address {
            self.model.each(|model| model.open(device))
        } else {
            self.context(step).0
        };
        let (stream, name) = self.stream(step, lane);
        let patience = self.predict(Request { worker, entry, library, key, stream: name }, way);
        let (order, dirty) =
            (Order { library, key, timeout: patience.timeout() }, way.change_settings);
        if way.by_address {
            let platform = Arc::clone(&self.platform);
            self.send(worker, move || {
                worker::keep::<P>(platform.lease_by_address(device, order, &stream), dirty)
            });
            self.collect();
            if !self.model.first().is_waiting(worker) {
                self.adopt(device, entry);
            }
        } else {
            let context = self.contexts[entry].clone();
            self.send(worker, move || worker::keep::<P>(P::lease(&context, order, &stream), dirty));
            self.collect();
        }
        self.look(self.model.first().is_waiting(worker));
        // A lease whose create has failed waits for only a second, so its handle comes back at once.
        if let Some((holder, which)) = self.model.first().rescuer() {
            self.release(holder, which);
        }
    }

    /// Has the model take the lease, and returns the patience that it was given.
    fn predict(&mut self, request: Request, way: Way) -> Patience {
        let busy = self.model.first().leases_of(request.worker) > 0;
        let worlds = self.model.fork(|model| model.lease(request, way.patience));
        // Waiters that hold leases could wait for each other, and a hook could race with a release.
        let is_unsafe =
            |it: &Reference| it.has_waiter_with_hook() || (busy && it.is_waiting(request.worker));
        let patience = if worlds.any(is_unsafe) {
            Patience::Brief
        } else if !way.may_stall && worlds.any(Reference::stalls) {
            Patience::Zero
        } else {
            self.model = worlds;
            return way.patience;
        };
        self.model = self.model.fork(|model| model.lease(request, patience));
        patience
    }

    pub(super) fn release(&mut self, worker: usize, which: usize) {
        self.model.each(|model| model.release(worker, which));
        self.ask(worker, |_| Answer::Done, move || worker::release(which));
    }

    pub(super) fn warm_up(&mut self, step: Step, target: Target, count: usize) {
        let (worker, Target { library, key, lane }) = (step.worker, target);
        let ((entry, context), (stream, name)) = (self.context(step), self.stream(step, lane));
        let request = Request { worker, entry, library, key, stream: name };
        // Handles cannot be told apart before their first lease, so all such must be alike.
        if !self.model.any(|model| model.has_other_spare(request)) {
            self.model = self.model.fork(|model| {
                let answer = model.warm_up(request, count);
                model.expect(worker, answer);
            });
            self.send(worker, move || P::warm_up(&context, library, key, &stream, count));
            self.compare();
        }
    }
}
