//! Follows every course that the rules allow, until what is seen rules it out.
//!
//! The rules leave some things open, such as which of two equally good handles a lease gets, or
//! whether a time limit has passed. The model marks each such place with `either`, `pick` or
//! `has_passed`, and a step is run once for each combination of answers.

use super::{Milestone, Reference};
use crate::terms::{Answer, Declared, Snapshot};
use std::time::{Duration, Instant};

/// The open questions of one step in one world.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Course {
    /// The answers to give, and after them `false`.
    script: Vec<bool>,
    asked: usize,
    /// A time before the platform began the step.
    began: Option<Instant>,
    /// The step cannot have taken this course if it ended before this time.
    not_before: Option<Instant>,
}

impl Reference {
    pub(super) fn either(&mut self) -> bool {
        self.course.asked += 1;
        self.course.script.get(self.course.asked - 1).is_some_and(|&answer| answer)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        let (&last, others) = choices.split_last()?;
        Some(others.iter().copied().find(|_| self.either()).unwrap_or(last))
    }

    pub(super) fn in_time(&self, wait: Duration) -> Instant {
        self.course.began.expect("only a step that may fork reads the time") + wait
    }

    /// A thread can be held up for any length of time, so any limit may have passed. The clock then
    /// has to bear that out.
    pub(super) fn has_passed(&mut self, time: Instant) -> bool {
        let passed = self.either();
        if passed {
            self.wait_until(time);
        }
        passed
    }

    pub(super) fn wait_until(&mut self, time: Instant) {
        self.course.not_before = self.course.not_before.max(Some(time));
    }
}

/// Every state of the model that agrees with all that has been seen. There is at least one.
pub(crate) struct Worlds(Vec<Reference>);

impl Worlds {
    pub(crate) fn new(declared: [Declared; 2]) -> Self {
        Self(vec![Reference { declared, ..Reference::default() }])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Reference> {
        self.0.iter()
    }

    /// For questions that all worlds answer alike, such as who holds a lease.
    pub(crate) fn first(&self) -> &Reference {
        &self.0[0]
    }

    /// Takes a step that leaves nothing open, and returns its result in the first world.
    pub(crate) fn each<T>(&mut self, step: impl Fn(&mut Reference) -> T) -> T {
        let (first, others) = self.0.split_first_mut().unwrap();
        others.iter_mut().for_each(|world| drop(step(world)));
        let result = step(first);
        assert!(!self.iter().any(|world| world.course.asked > 0), "this step has to fork");
        result
    }

    /// The worlds that a step can lead to. The platform must not have begun that step yet.
    pub(crate) fn fork(&self, step: impl Fn(&mut Reference)) -> Self {
        self.fork_since(Some(Instant::now()), step)
    }

    fn fork_since(&self, now: Option<Instant>, step: impl Fn(&mut Reference)) -> Self {
        let mut worlds = Vec::new();
        for before in &self.0 {
            let mut scripts = vec![Vec::new()];
            while let Some(script) = scripts.pop() {
                let mut world = before.clone();
                (world.course.script, world.course.began) = (script, now.or(before.course.began));
                world.tick += 2;
                step(&mut world);
                let mut script = std::mem::take(&mut world.course.script);
                for _ in script.len()..std::mem::take(&mut world.course.asked) {
                    scripts.push([script.as_slice(), &[true]].concat());
                    script.push(false);
                }
                worlds.push(world);
            }
        }
        Self(worlds)
    }

    pub(crate) fn settle(&mut self) {
        if self.iter().any(|it| !it.waiters.is_empty()) {
            *self = self.fork_since(None, Reference::settle);
        } else {
            self.each(Reference::settle);
        }
    }

    /// Keeps the worlds in which a worker gives this answer, and panics if there is none.
    pub(crate) fn hear(&mut self, worker: usize, answer: &Answer) {
        let mut due = Vec::new();
        self.0.retain_mut(|world| world.hear(worker, answer).map_err(|it| due.push(it)).is_ok());
        assert!(!self.0.is_empty(), "worker {worker} answered {answer:?}, and the model {due:?}");
    }

    /// Keeps the worlds that look like `seen`, and returns the milestones that all of them have
    /// just reached. If there is no such world, this changes nothing.
    pub(crate) fn see(&mut self, seen: &Snapshot) -> Option<Vec<Milestone>> {
        let now = Some(Instant::now());
        let fits = |world: &Reference| world.course.not_before <= now && world.snapshot() == *seen;
        let mut reached = self.iter().find(|it| fits(it))?.milestones.clone();
        for mut world in std::mem::take(&mut self.0).into_iter().filter(fits) {
            reached.retain(|milestone| world.milestones.contains(milestone));
            (world.milestones, world.course.not_before) = (Vec::new(), None);
            if !self.0.contains(&world) {
                self.0.push(world);
            }
        }
        Some(reached)
    }

    /// What each world expects to see, and how much longer it expects the step to take.
    pub(crate) fn expectations(&self) -> Vec<(Snapshot, Option<Duration>)> {
        let left = |time: Instant| time.checked_duration_since(Instant::now());
        self.0.iter().map(|it| (it.snapshot(), it.course.not_before.and_then(left))).collect()
    }
}
