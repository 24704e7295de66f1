//! A transition system, with what is claimed about it.

/// An index into `Spec::sorts`.
pub(crate) type Sort = usize;
pub(crate) const BOOL: Sort = 0;
pub(crate) const INT: Sort = 1;

/// A number, or a value of another sort by its position.
pub(crate) type Number = i16;

#[derive(Clone, Debug)]
pub(crate) struct SortInfo {
    pub(crate) name: &'static str,
    /// Empty unless it is `Bool` or an enum.
    pub(crate) values: Vec<&'static str>,
    /// How many values a search tries. A proof has no such limit.
    pub(crate) size: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Constant(Sort, Number),
    /// A parameter or quantified name, counted from the outermost.
    Bound(usize),
    Variable(usize, Vec<Expr>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Equal(Box<[Expr; 2]>),
    Ite(Box<[Expr; 3]>),
    Forall(Sort, Box<Expr>),
    Sum(Vec<Expr>),
    Difference(Box<[Expr; 2]>),
    AtMost(Box<[Expr; 2]>),
    /// The value after the action.
    Next(Box<Expr>),
}

/// A formula and its name.
pub(crate) type Claim = (&'static str, Expr);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Constant,
    Observed,
    Hidden,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) arguments: Vec<Sort>,
    pub(crate) sort: Sort,
    /// `None` leaves it open.
    pub(crate) initial: Option<Number>,
}

/// A condition of an action.
#[derive(Clone, Debug)]
pub struct Guard {
    /// Its name within the action.
    pub name: &'static str,
    /// Whether the proof may rely on it. The tie checks it either way.
    pub required: bool,
    pub(crate) formula: Expr,
}

#[derive(Clone, Debug)]
pub(crate) struct Effect {
    pub(crate) variable: usize,
    /// The sorts that further bound names range over, for an effect on many places.
    pub(crate) each: Vec<Sort>,
    /// Bound names.
    pub(crate) arguments: Vec<usize>,
    pub(crate) value: Expr,
}

/// One atomic step.
#[derive(Clone, Debug)]
pub struct Action {
    /// Its name.
    pub name: &'static str,
    /// What must hold for it to fire.
    pub guards: Vec<Guard>,
    pub(crate) parameters: Vec<(&'static str, Sort)>,
    pub(crate) effects: Vec<Effect>,
    /// Theorems about each step of this action.
    pub(crate) theorems: Vec<Claim>,
}

/// State, actions, an invariant and theorems.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Everything that can happen.
    pub actions: Vec<Action>,
    pub(crate) sorts: Vec<SortInfo>,
    pub(crate) variables: Vec<Variable>,
    pub(crate) invariant: Vec<Claim>,
    /// Theorems about each reachable state.
    pub(crate) theorems: Vec<Claim>,
}

impl Spec {
    /// This spec, less one guard of one action.
    #[must_use]
    pub fn without(&self, action: usize, guard: usize) -> Self {
        let mut spec = self.clone();
        spec.actions[action].guards.remove(guard);
        spec
    }

    pub(crate) fn variable(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|variable| variable.name == name)
    }

    pub(crate) fn value(&self, sort: Sort, name: &str) -> Option<Number> {
        if sort == INT {
            return name.parse::<u8>().ok().map(Number::from);
        }
        self.sorts[sort].values.iter().position(|value| *value == name).map(|at| at as Number)
    }
}
