//! Breadth-first search of a small instance, for runs that start at the initial state.
//!
//! A solver shows only that a guard is needed by this invariant. A run that ends in a broken theorem
//! shows that no invariant could do without it.

use crate::instance::{Bindings, Instance, State, Step};
use crate::sexp::join;
use crate::spec::{Action, Claim, INT, Kind, Number, Sort, Spec};
use std::collections::{BTreeSet, HashSet};
use std::fmt;

/// A run that breaks a formula.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The theorem, or clause of the invariant, that the last step breaks.
    pub broken: &'static str,
    /// Each action, with its parameters.
    pub steps: Vec<(&'static str, Vec<i16>)>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "breaks {}:", self.broken)?;
        self.steps.iter().try_for_each(|(action, bound)| write!(f, " {action}({})", join(bound)))
    }
}

/// A search that found nothing wrong.
#[derive(Clone, Debug)]
pub struct Explored {
    /// How many states it reached.
    pub states: usize,
    /// The actions that can fire in one of them.
    pub fired: BTreeSet<&'static str>,
}

/// What a search checks, and when it stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The theorems, in every reachable state and step.
    Theorems,
    /// The invariant too.
    Everything,
    /// The same, but only until each action has fired.
    EachAction,
}

/// Each action, with each choice of its parameters.
fn moves<'a>(instance: &Instance<'a>) -> Vec<(&'a Action, Bindings)> {
    let mut moves = Vec::new();
    for action in &instance.spec.actions {
        let sorts: Vec<_> = action.parameters.iter().map(|(_, sort)| *sort).collect();
        instance
            .for_each(&sorts, &mut Vec::new(), &mut |bound| moves.push((action, bound.clone())));
    }
    moves
}

/// The initial state, with each choice of the constants.
fn starts(instance: &Instance) -> Vec<State> {
    let variables = instance.spec.variables.iter().enumerate();
    let constants = variables.filter(|(_, variable)| variable.kind == Kind::Constant);
    let (places, sorts): (Vec<_>, Vec<_>) = constants
        .flat_map(|(index, it)| instance.places(index).map(|place| (place, it.sort)))
        .unzip();
    let mut starts = Vec::new();
    instance.for_each(&sorts, &mut Vec::new(), &mut |values| {
        let mut state = instance.initial.clone();
        places.iter().zip(values).for_each(|(place, value)| state[*place] = *value);
        starts.push(state);
    });
    starts
}

/// Swaps the first two values of a sort. No formula can name those, so states that differ only by such a swap
/// have the same futures, and a search needs only one of them.
struct Swap {
    /// For each place in a state: where its value comes from, and whether that is of the sort.
    sources: Vec<(usize, bool)>,
}

impl Swap {
    fn new(instance: &Instance, sort: Sort) -> Self {
        let mut sources = Vec::new();
        for (index, variable) in instance.spec.variables.iter().enumerate() {
            instance.for_each(&variable.arguments, &mut Vec::new(), &mut |arguments| {
                let swapped =
                    |at: usize| Self::value(arguments[at], variable.arguments[at] == sort);
                sources.push((instance.place(index, swapped), variable.sort == sort));
            });
        }
        Self { sources }
    }

    fn value(value: Number, is_of_sort: bool) -> Number {
        if is_of_sort && value < 2 { 1 - value } else { value }
    }

    /// The least state that some of `swaps` make of `state`.
    fn least(swaps: &[Self], state: State) -> State {
        let Some((swap, rest)) = swaps.split_first() else { return state };
        let swapped = swap.sources.iter().map(|&(from, is)| Self::value(state[from], is)).collect();
        Self::least(rest, swapped).min(Self::least(rest, state))
    }
}

/// Looks for a run that breaks a theorem. Most need only one value of some sort, which is much quicker to try.
#[must_use]
pub fn find_break(spec: &Spec) -> Option<Counterexample> {
    let nameless = spec.sorts[INT + 1..].iter().filter(|it| it.values.is_empty() && it.size > 1);
    let smaller = nameless.map(|sort| vec![(sort.name, 1)]);
    smaller.chain([Vec::new()]).find_map(|sizes| explore_at(spec, &sizes, Goal::Theorems).err())
}

/// Searches the states that the sorts' sizes allow. It goes no further once a count is out of range.
///
/// # Errors
/// A run that breaks what `goal` checks.
pub fn explore(spec: &Spec, goal: Goal) -> Result<Explored, Counterexample> {
    explore_at(spec, &[], goal)
}

fn explore_at(
    spec: &Spec,
    sizes: &[(&str, usize)],
    goal: Goal,
) -> Result<Explored, Counterexample> {
    let instance = Instance::new(spec, sizes);
    let broken = |claims: &[Claim], step: Step, bound: &mut Bindings| {
        claims.iter().find(|it| !instance.holds(&it.1, &step, bound)).map(|it| it.0)
    };
    let invariant = if goal == Goal::Theorems { &[] } else { &spec.invariant[..] };
    let (mut moves, mut fired) = (moves(&instance), BTreeSet::new());
    let is_nameless = |&sort: &Sort| spec.sorts[sort].values.is_empty() && instance.sizes[sort] > 1;
    let sorts = (INT + 1..spec.sorts.len()).filter(is_nameless);
    let swaps: Vec<_> = sorts.map(|sort| Swap::new(&instance, sort)).collect();
    let mut seen: HashSet<_> = starts(&instance).into_iter().collect();
    // Each state, with the index of the one before it and of the move between them.
    let mut queue: Vec<_> = starts(&instance).into_iter().map(|state| (state, None)).collect();
    let (mut at, mut next) = (0, instance.initial.clone());
    let (broken, last) = 'search: loop {
        let is_done = goal == Goal::EachAction && fired.len() == spec.actions.len();
        let Some((state, last)) = queue.get(at).filter(|_| !is_done).cloned() else {
            return Ok(Explored { states: queue.len(), fired });
        };
        for claims in [invariant, &spec.theorems] {
            if let Some(name) = broken(claims, [&state; 2], &mut Vec::new()) {
                break 'search (name, last);
            }
        }
        for (index, (action, bound)) in moves.iter_mut().enumerate() {
            if instance.blocker(action, &state, bound).is_some() {
                continue;
            }
            fired.insert(action.name);
            next.copy_from_slice(&state);
            let mut in_range = true;
            instance.effects(action, &state, bound, |(variable, place, value)| {
                let most = instance.values(INT).end;
                in_range &= spec.variables[variable].sort != INT || value.abs() < most;
                next[place] = value;
            });
            if let Some(name) = broken(&action.theorems, [&state, &next], bound) {
                break 'search (name, Some((at, index)));
            }
            if in_range && next != state && seen.insert(Swap::least(&swaps, next.clone())) {
                queue.push((next.clone(), Some((at, index))));
            }
        }
        at += 1;
    };
    let path = std::iter::successors(last, |&(before, _)| queue[before].1);
    let mut steps: Vec<_> = path.map(|(_, it)| (moves[it].0.name, moves[it].1.clone())).collect();
    steps.reverse();
    Err(Counterexample { broken, steps })
}
