//! Evaluates a spec at one size.

use crate::spec::{Action, Expr, Number, Sort, Spec};

/// The value of every variable at every argument.
pub(crate) type State = Box<[Number]>;

/// The state before a step, and the one after it.
pub(crate) type Step<'a> = [&'a [Number]; 2];

/// Values of the bound names, outermost first.
pub(crate) type Bindings = Vec<Number>;

/// A variable, one of its places in a state, and a value.
pub(crate) type Cell = (usize, usize, Number);

#[derive(Clone, Debug)]
pub(crate) struct Instance<'a> {
    pub(crate) spec: &'a Spec,
    /// By sort.
    pub(crate) sizes: Vec<usize>,
    /// Where each variable begins in a state, and then where the last one ends.
    offsets: Vec<usize>,
    pub(crate) initial: State,
}

impl<'a> Instance<'a> {
    /// A sort that `sizes` does not name has the size at which it is searched.
    pub(crate) fn new(spec: &'a Spec, sizes: &[(&str, usize)]) -> Self {
        let size = |name| sizes.iter().find(|it| it.0 == name).map(|it| it.1);
        let sizes: Vec<_> = spec.sorts.iter().map(|it| size(it.name).unwrap_or(it.size)).collect();
        assert!(sizes.iter().all(|size| Number::try_from(*size).is_ok()), "a sort is too large");
        let (mut offsets, mut initial) = (vec![0], Vec::new());
        for variable in &spec.variables {
            let places: usize = variable.arguments.iter().map(|sort| sizes[*sort]).product();
            initial.resize(initial.len() + places, variable.initial.unwrap_or(0));
            offsets.push(initial.len());
        }
        Self { spec, sizes, offsets, initial: initial.into() }
    }

    pub(crate) fn values(&self, sort: Sort) -> std::ops::Range<Number> {
        0..self.sizes[sort] as Number
    }

    pub(crate) fn places(&self, variable: usize) -> std::ops::Range<usize> {
        self.offsets[variable]..self.offsets[variable + 1]
    }

    pub(crate) fn place(
        &self,
        variable: usize,
        mut argument: impl FnMut(usize) -> Number,
    ) -> usize {
        let sorts = self.spec.variables[variable].arguments.iter().enumerate();
        let index =
            sorts.fold(0, |index, (at, &sort)| index * self.sizes[sort] + argument(at) as usize);
        self.offsets[variable] + index
    }

    #[inline(always)]
    fn eval(&self, expr: &Expr, step: &Step, bound: &mut Bindings) -> Number {
        match expr {
            Expr::Constant(_, value) => *value,
            Expr::Bound(name) => bound[*name],
            _ => self.eval_compound(expr, step, bound),
        }
    }

    fn eval_compound(&self, expr: &Expr, step: &Step, bound: &mut Bindings) -> Number {
        let mut eval = |expr| self.eval(expr, step, bound);
        match expr {
            Expr::Constant(..) | Expr::Bound(_) => eval(expr),
            Expr::Variable(variable, arguments) => {
                step[0][self.place(*variable, |at| eval(&arguments[at]))]
            }
            Expr::Not(formula) => (eval(formula) == 0).into(),
            Expr::And(all) => all.iter().all(|it| eval(it) != 0).into(),
            Expr::Or(any) => any.iter().any(|it| eval(it) != 0).into(),
            Expr::Equal(sides) => (eval(&sides[0]) == eval(&sides[1])).into(),
            Expr::Ite(parts) => {
                let branch = if eval(&parts[0]) != 0 { 1 } else { 2 };
                eval(&parts[branch])
            }
            Expr::Sum(terms) => terms.iter().map(eval).sum(),
            Expr::Difference(sides) => eval(&sides[0]) - eval(&sides[1]),
            Expr::AtMost(sides) => (eval(&sides[0]) <= eval(&sides[1])).into(),
            Expr::Next(value) => self.eval(value, &[step[1]; 2], bound),
            Expr::Forall(sort, body) => Number::from(self.values(*sort).all(|value| {
                bound.push(value);
                let holds = self.holds(body, step, bound);
                bound.pop();
                holds
            })),
        }
    }

    pub(crate) fn holds(&self, formula: &Expr, step: &Step, bound: &mut Bindings) -> bool {
        self.eval(formula, step, bound) != 0
    }

    /// The first guard of `action` that fails.
    pub(crate) fn blocker(
        &self,
        action: &Action,
        state: &[Number],
        bound: &mut Bindings,
    ) -> Option<&'static str> {
        let mut guards = action.guards.iter();
        guards.find(|it| !self.holds(&it.formula, &[state; 2], bound)).map(|it| it.name)
    }

    /// Calls `write` with each change that `action` makes.
    pub(crate) fn effects(
        &self,
        action: &Action,
        state: &[Number],
        bound: &mut Bindings,
        mut write: impl FnMut(Cell),
    ) {
        for effect in &action.effects {
            self.for_each(&effect.each, bound, &mut |bound| {
                let place = self.place(effect.variable, |at| bound[effect.arguments[at]]);
                let value = self.eval(&effect.value, &[state; 2], bound);
                if value != state[place] {
                    write((effect.variable, place, value));
                }
            });
        }
    }

    /// Calls `visit` with `bound` extended by each choice of values of `sorts`.
    pub(crate) fn for_each(
        &self,
        sorts: &[Sort],
        bound: &mut Bindings,
        visit: &mut impl FnMut(&mut Bindings),
    ) {
        let Some((&sort, rest)) = sorts.split_first() else { return visit(bound) };
        for value in self.values(sort) {
            bound.push(value);
            self.for_each(rest, bound, visit);
            bound.pop();
        }
    }
}
