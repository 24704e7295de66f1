//! Handles that something outside the pool still needs, as a graph does one that it has captured.
//!
//! While idle they are on a list of their own, and so count towards neither *keep* nor the cap. One that
//! its stream leases again is on the ordinary list for that lease, which may so be longer than the cap.
//! Handles beyond a lowered cap wait on the same list, where nothing needs them.

use super::{Age, Ask, Handle, Holder, Need, Pool, Slot, Step};
use std::any::Any;
use std::sync::Weak;

/// Who may lease a handle while it is set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aside {
    /// No lease may.
    ForNobody,
    /// Leases on the stream that it was last given to.
    ForItsStream,
    /// The same, but it is free for all once that stream is gone.
    WhileItsStreamLives,
}

/// A handle is set aside until this dies.
pub(crate) type Until = Weak<dyn Any + Send + Sync>;

impl<S> Handle<S> {
    /// The checkers do not see these reads. A reference that has died stays dead.
    pub(crate) fn is_needed(&self) -> bool {
        self.aside.as_ref().is_some_and(|(aside, until)| {
            until.strong_count() > 0
                && !(*aside == Aside::WhileItsStreamLives && self.stream.is_gone())
        })
    }
}

impl<S: Slot, W: Clone> Pool<S, W> {
    /// Has a handle that is held leave the pool when it is given back.
    pub(crate) fn set_aside(&mut self, index: usize, aside: Aside, until: Until) {
        self.handles[index].aside = Some((aside, until));
        self.handles[index].slot.look();
    }

    /// Moves a handle that is being given back to the other list, if it has been set aside or is one too many.
    pub(crate) fn put_aside(&mut self, index: usize) -> bool {
        let is_aside = self.handles[index].aside.is_some() || self.is_beyond_cap();
        if is_aside {
            let handle = self.remove(index);
            self.aside.push(Handle { lane: None, age: Age::Used, ..handle });
        }
        is_aside
    }

    pub(super) fn is_beyond_cap(&self) -> bool {
        self.handles.len() > self.cap
            && self.handles.iter().filter(|it| it.aside.is_none()).count() > self.cap
    }

    /// Follows a change of policy. Idle handles beyond the cap leave at once, and others as they come back.
    pub(crate) fn set_cap(&mut self, cap: usize) {
        self.cap = cap;
        for index in (0..self.handles.len()).rev() {
            let handle = &self.handles[index];
            if self.is_beyond_cap()
                && handle.slot.look() == Holder::Nobody
                && handle.promised.is_none()
            {
                self.put_aside(index);
            }
        }
        self.wake_firsts(|_| true);
    }

    /// Takes back a handle that is set aside for the stream of `ask`.
    pub(super) fn take_own_aside(&mut self, ask: &Ask) -> Option<Step> {
        let is_open = |it: &Handle<S>| it.aside.as_ref().is_some_and(|it| it.0 != Aside::ForNobody);
        let is_own = |it: &Handle<S>| it.is_bound_to(&ask.stream) && it.is_needed() && is_open(it);
        let at = self.aside.iter().position(is_own).filter(|_| !ask.is_owned)?;
        self.handles.push(self.aside.remove(at));
        Some(Step::Take(self.handles.len() - 1))
    }

    /// A handle that is set aside is promised to no waiter, and its stream may take it back for ever. So
    /// a waiter that finds only such handles creates one.
    pub(super) fn replace_aside(&self, ask: &Ask) -> Option<Step> {
        let may_create = ask.queue.is_some() && ask.refused < Some(Need::Required);
        let all_will_leave = self.handles.iter().all(|it| it.aside.is_some());
        (may_create && all_will_leave).then_some(Step::Create(Need::Required))
    }

    /// Nothing needs a handle of a context that is closing.
    pub(crate) fn forget_needs(&mut self) {
        self.handles.iter_mut().chain(&mut self.aside).for_each(|handle| handle.aside = None);
    }

    /// Whether a trim would end a handle that was set aside.
    pub(crate) fn has_unneeded_aside(&self) -> bool {
        self.aside.iter().any(|it| !it.is_needed())
    }

    /// A handle that is no longer needed takes the place of a create.
    pub(super) fn reuse_aside(&mut self, step: Step) -> Step {
        let is_create = matches!(step, Step::Create(_));
        let Some(at) = self.aside.iter().position(|it| is_create && !it.is_needed()) else {
            return step;
        };
        self.handles.push(Handle { aside: None, ..self.aside.remove(at) });
        Step::Take(self.handles.len() - 1)
    }
}
