//! Follows a trace of the real core through a spec.

use crate::instance::{Bindings, Cell, Instance, State};
use crate::spec::{Action, BOOL, INT, Kind, Number, Spec};
use std::fmt;

/// What a variable was seen to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// A truth value.
    Bool(bool),
    /// A count, or the number of a thread, a slot or the like.
    Number(usize),
    /// A value of an enum.
    Named(&'static str),
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Number(value)
    }
}

impl From<&'static str> for Value {
    fn from(value: &'static str) -> Self {
        Self::Named(value)
    }
}

/// The value of one variable at up to two arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    variable: &'static str,
    arguments: [Option<usize>; 2],
    value: Value,
}

/// Says that `variable` has `value` at these arguments.
pub fn is<const N: usize>(
    variable: &'static str,
    arguments: [usize; N],
    value: impl Into<Value>,
) -> Reading {
    const { assert!(N <= 2) };
    Reading {
        variable,
        arguments: [0, 1].map(|at| arguments.get(at).copied()),
        value: value.into(),
    }
}

/// A change that is no action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// What was seen.
    pub readings: Vec<Reading>,
    /// Each action that would make this change, with the guard that forbids it.
    pub blocked: Vec<(&'static str, &'static str)>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no action of the spec gives")?;
        for Reading { variable, arguments, value } in &self.readings {
            write!(f, " {variable}{:?} = {value:?},", Vec::from_iter(arguments.iter().flatten()))?;
        }
        self.blocked.iter().try_for_each(|(action, guard)| write!(f, " {action} needs {guard};"))
    }
}

impl std::error::Error for Refusal {}

/// Follows a trace. It is told what changed, never which action that was.
///
/// Its methods panic if the spec has no observed variable, argument or value for a reading.
#[derive(Clone, Debug)]
pub struct Machine<'a> {
    instance: Instance<'a>,
    state: State,
    /// By variable: the actions that set it.
    writers: Vec<Vec<&'a Action>>,
}

impl<'a> Machine<'a> {
    /// The initial state, with these sizes of sorts and these values of constants.
    #[must_use]
    pub fn new(spec: &'a Spec, sizes: &[(&str, usize)], constants: &[Reading]) -> Self {
        let instance = Instance::new(spec, sizes);
        let writers = (0..spec.variables.len()).map(|variable| {
            let sets = |action: &&Action| action.effects.iter().any(|it| it.variable == variable);
            spec.actions.iter().filter(sets).collect()
        });
        let mut machine =
            Self { state: instance.initial.clone(), instance, writers: writers.collect() };
        for constant in constants {
            let (_, place, value) = machine.resolve(constant, Kind::Constant);
            machine.state[place] = value;
        }
        machine
    }

    fn resolve(&self, reading: &Reading, kind: Kind) -> Cell {
        let Instance { spec, sizes, .. } = &self.instance;
        let index = spec.variable(reading.variable).filter(|it| spec.variables[*it].kind == kind);
        let index = index.unwrap_or_else(|| panic!("not {kind:?}: {reading:?}"));
        let variable = &spec.variables[index];
        let value = match (reading.value, variable.sort) {
            (Value::Bool(value), BOOL) => Some(value.into()),
            (Value::Number(value), sort) if sort == INT || value < sizes[sort] => {
                value.try_into().ok()
            }
            (Value::Named(name), sort) => spec.value(sort, name),
            _ => None,
        };
        let value = value.unwrap_or_else(|| panic!("the spec has no such value: {reading:?}"));
        let place = self.instance.place(index, |at| {
            let argument = reading.arguments[at].filter(|it| *it < sizes[variable.arguments[at]]);
            argument.unwrap_or_else(|| panic!("out of range: {reading:?}")) as Number
        });
        (index, place, value)
    }

    /// Whether the state already says what `reading` does.
    #[must_use]
    pub fn agrees(&self, reading: Reading) -> bool {
        let (_, place, value) = self.resolve(&reading, Kind::Observed);
        self.state[place] == value
    }

    /// Fires an enabled action that sets the variable of the first reading, leaves all the variables as
    /// they were read, and changes nothing else that is observed. Returns its name.
    ///
    /// A parameter named `t` is `thread`. The others are whatever fits.
    ///
    /// # Errors
    /// There is no such action. The state is then unchanged.
    pub fn follow(&mut self, thread: usize, readings: &[Reading]) -> Result<&'static str, Refusal> {
        let read: Vec<_> = readings.iter().map(|it| self.resolve(it, Kind::Observed)).collect();
        let (instance, state) = (&self.instance, &self.state);
        let (mut changes, mut blocked) = (Vec::new(), Vec::new());
        // The second round only looks for the reasons of a refusal.
        for explaining in [false, true] {
            for action in &self.writers[read[0].0] {
                let fits = &mut |bound: &mut Bindings| {
                    let blocker = instance.blocker(action, state, bound);
                    if blocker.is_some() && !explaining {
                        return false;
                    }
                    changes.clear();
                    instance.effects(action, state, bound, |change| changes.push(change));
                    let explains = self.explains(&changes, &read);
                    blocked.extend(blocker.filter(|_| explains).map(|guard| (action.name, guard)));
                    explains && blocker.is_none()
                };
                let known = |at| parameter(action, at, thread, (read[0].0, &readings[0]));
                if self.any_binding(action, &known, &mut Vec::with_capacity(8), fits) {
                    changes.iter().for_each(|&(_, place, value)| self.state[place] = value);
                    return Ok(action.name);
                }
            }
        }
        blocked.dedup();
        Err(Refusal { readings: readings.to_vec(), blocked })
    }

    /// Tries each value of the parameters that are not `known`, until one choice fits.
    fn any_binding(
        &self,
        action: &Action,
        known: &impl Fn(usize) -> Option<usize>,
        bound: &mut Bindings,
        fits: &mut impl FnMut(&mut Bindings) -> bool,
    ) -> bool {
        let Some(&(_, sort)) = action.parameters.get(bound.len()) else { return fits(bound) };
        let only = known(bound.len()).map(|it| it as Number..it as Number + 1);
        only.unwrap_or(self.instance.values(sort)).any(|value| {
            bound.push(value);
            let found = self.any_binding(action, known, bound, fits);
            bound.pop();
            found
        })
    }

    fn explains(&self, changes: &[Cell], read: &[Cell]) -> bool {
        let after =
            |place| changes.iter().find(|it| it.1 == place).map_or(self.state[place], |it| it.2);
        let is_hidden = |change: &Cell| self.instance.spec.variables[change.0].kind == Kind::Hidden;
        read.iter().all(|&(_, place, value)| after(place) == value)
            && changes.iter().all(|change| is_hidden(change) || read.contains(change))
    }
}

/// The value of a parameter, if it is the acting thread or says where the action sets what was read.
fn parameter(action: &Action, at: usize, thread: usize, read: (usize, &Reading)) -> Option<usize> {
    if action.parameters[at].0 == "t" {
        return Some(thread);
    }
    let effect = action.effects.iter().find(|effect| effect.variable == read.0)?;
    read.1.arguments[effect.arguments.iter().position(|name| *name == at)?]
}
