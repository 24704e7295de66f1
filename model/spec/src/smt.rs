//! The proof obligations, as SMT-LIB. Threads, slots and the like are uninterpreted sorts, so an
//! `unsat` holds for any number of them.

use crate::sexp::join;
use crate::spec::{Action, Claim, Expr, INT, Sort, SortInfo, Spec};
use std::sync::Arc;

/// Asks whether some state satisfies `given` and breaks `goal`.
#[derive(Clone, Debug)]
pub struct Query {
    /// What it asks, in words.
    pub name: String,
    /// Declarations and assertions.
    pub(crate) given: Arc<str>,
    pub(crate) goal: String,
}

fn apply(head: &str, arguments: impl IntoIterator<Item = String>) -> String {
    let arguments = join(arguments);
    if arguments.is_empty() { head.to_owned() } else { format!("({head} {arguments})") }
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    spec: &'a Spec,
    action: Option<&'a Action>,
    /// Whether it prints the state after that action.
    after: bool,
    /// Whether each sort has only the size at which it is searched, and quantifiers are spelt out.
    small: bool,
}

impl<'a> Printer<'a> {
    fn new(spec: &'a Spec, action: Option<&'a Action>) -> Self {
        Self { spec, action, after: false, small: false }
    }

    fn sort(self, sort: Sort) -> &'static str {
        self.spec.sorts[sort].name
    }

    /// `depth` names are bound already.
    fn expr(self, expr: &Expr, depth: usize) -> String {
        let all = |head, items: &[Expr]| apply(head, items.iter().map(|it| self.expr(it, depth)));
        match expr {
            Expr::Constant(INT, value) => value.to_string(),
            Expr::Constant(sort, value) => {
                self.spec.sorts[*sort].values[*value as usize].to_owned()
            }
            Expr::Bound(name) => format!("x{name}"),
            Expr::Variable(variable, arguments) => {
                let mut effects = self.action.iter().flat_map(|action| &action.effects);
                let is_new = self.after && effects.any(|it| it.variable == *variable);
                let age = if is_new { "new" } else { "old" };
                all(&format!("{age}.{}", self.spec.variables[*variable].name), arguments)
            }
            Expr::Not(formula) => format!("(not {})", self.expr(formula, depth)),
            Expr::And(only) | Expr::Or(only) if only.len() == 1 => self.expr(&only[0], depth),
            Expr::And(formulas) => all("and", formulas),
            Expr::Or(formulas) => all("or", formulas),
            Expr::Equal(sides) => all("=", &**sides),
            Expr::Ite(parts) => all("ite", &**parts),
            Expr::Sum(terms) => all("+", terms),
            Expr::Difference(sides) => all("-", &**sides),
            Expr::AtMost(sides) => all("<=", &**sides),
            Expr::Next(value) => Self { after: true, ..self }.expr(value, depth),
            Expr::Forall(sort, body) if self.small => {
                let body = self.expr(body, depth + 1);
                let each = self.values(*sort).into_iter();
                format!(
                    "(and true {})",
                    join(each.map(|it| format!("(let ((x{depth} {it})) {body})")))
                )
            }
            Expr::Forall(sort, body) => {
                format!("(forall ((x{depth} {})) {})", self.sort(*sort), self.expr(body, depth + 1))
            }
        }
    }

    /// The values of a sort, or none if it has any number of them.
    fn values(self, sort: Sort) -> Vec<String> {
        let SortInfo { name, values, size } = &self.spec.sorts[sort];
        assert!(sort != INT, "a spec may not quantify over Int");
        if values.is_empty() && self.small {
            return (0..*size).map(|index| format!("{name}.{index}")).collect();
        }
        values.iter().map(ToString::to_string).collect()
    }

    fn declarations(self) -> String {
        let mut text = String::new();
        for sort in INT + 1..self.spec.sorts.len() {
            let name = self.sort(sort);
            let values = join(self.values(sort).iter().map(|value| format!("({value})")));
            text += &if values.is_empty() {
                format!("(declare-sort {name} 0)\n")
            } else {
                format!("(declare-datatypes (({name} 0)) (({values})))\n")
            };
        }
        for variable in &self.spec.variables {
            let arguments = join(variable.arguments.iter().map(|it| self.sort(*it)));
            let (name, sort) = (variable.name, self.sort(variable.sort));
            text += &format!("(declare-fun old.{name} ({arguments}) {sort})\n");
        }
        text
    }

    fn initial(self) -> String {
        let clauses = self.spec.variables.iter().enumerate().filter_map(|(index, variable)| {
            let place =
                Expr::Variable(index, (0..variable.arguments.len()).map(Expr::Bound).collect());
            let body =
                Expr::Equal(Box::new([place, Expr::Constant(variable.sort, variable.initial?)]));
            let all =
                variable.arguments.iter().rfold(body, |it, sort| Expr::Forall(*sort, it.into()));
            Some(format!("(assert {})\n", self.expr(&all, 0)))
        });
        self.declarations() + &clauses.collect::<String>()
    }

    /// Asserts the invariant, and the step of the action if there is one.
    fn given(self) -> Arc<str> {
        let mut text = self.declarations();
        for (_, clause) in &self.spec.invariant {
            text += &format!("(assert {})\n", self.expr(clause, 0));
        }
        (text + &self.action.map(|action| self.step(action)).unwrap_or_default()).into()
    }

    /// Asserts the required guards, and defines each variable that `action` sets, as it is after.
    fn step(self, action: &Action) -> String {
        let (mut text, depth) = (String::new(), action.parameters.len());
        for (name, (_, sort)) in action.parameters.iter().enumerate() {
            text += &format!("(declare-const x{name} {})\n", self.sort(*sort));
        }
        for guard in action.guards.iter().filter(|guard| guard.required) {
            text += &format!("(assert {})\n", self.expr(&guard.formula, depth));
        }
        for effect in &action.effects {
            let variable = &self.spec.variables[effect.variable];
            let (mut names, mut formals, mut here) = (vec![], vec![], vec![]);
            for (index, (&bound, &sort)) in
                effect.arguments.iter().zip(&variable.arguments).enumerate()
            {
                let name = if bound < depth { format!("a{index}") } else { format!("x{bound}") };
                here.push(format!("(= {name} x{bound})"));
                formals.push(format!("({name} {})", self.sort(sort)));
                names.push(name);
            }
            text += &format!(
                "(define-fun new.{} ({}) {} (ite (and true true {}) {} {}))\n",
                variable.name,
                join(formals),
                self.sort(variable.sort),
                join(here),
                self.expr(&effect.value, depth + effect.each.len()),
                apply(&format!("old.{}", variable.name), names),
            );
        }
        text
    }

    /// What `action` must keep or bring about: each one's name, and its formula.
    fn duties(self, action: &Action) -> Vec<(String, String)> {
        let kept = self.spec.invariant.iter().filter_map(|(name, clause)| {
            let after = Self { after: true, ..self }.expr(clause, 0);
            // A clause that mentions nothing which the action sets is the same formula afterwards.
            (after != self.expr(clause, 0))
                .then(|| (format!("{} keeps {name}", action.name), after))
        });
        let theorems = action.theorems.iter().map(|(name, theorem)| {
            (format!("{} gives {name}", action.name), self.expr(theorem, action.parameters.len()))
        });
        kept.chain(theorems).collect()
    }
}

/// The proof: if all are `Unsat`, every theorem holds in every reachable state and step.
#[must_use]
pub fn obligations(spec: &Spec) -> Vec<Query> {
    let now = Printer::new(spec, None);
    let each = |claims: &[Claim], prefix: &str, given: Arc<str>| -> Vec<_> {
        let query = |(name, claim): &Claim| Query {
            name: format!("{prefix} gives {name}"),
            given: Arc::clone(&given),
            goal: now.expr(claim, 0),
        };
        claims.iter().map(query).collect()
    };
    let mut queries = each(&spec.invariant, "the initial state", now.initial().into());
    for action in &spec.actions {
        let printer = Printer::new(spec, Some(action));
        let given = printer.given();
        let query = |(name, goal)| Query { name, given: Arc::clone(&given), goal };
        queries.extend(printer.duties(action).into_iter().map(query));
    }
    queries.extend(each(&spec.theorems, "the invariant", now.given()));
    queries
}

/// `Sat` if the invariant and the guards of `action` can hold together. This query and the next ask only
/// about the sizes that a search uses, where a model is found much sooner.
#[must_use]
pub fn enabled(spec: &Spec, action: &Action) -> Query {
    let given = Printer { small: true, ..Printer::new(spec, Some(action)) }.given();
    Query { name: format!("{} can fire", action.name), given, goal: "false".to_owned() }
}

/// `Sat` if a step of `action` can break the invariant or a theorem.
#[must_use]
pub fn breaks(spec: &Spec, action: &Action) -> Query {
    let printer = Printer { small: true, ..Printer::new(spec, Some(action)) };
    let goal =
        format!("(and true true {})", join(printer.duties(action).into_iter().map(|it| it.1)));
    Query { name: format!("{} breaks the proof", action.name), given: printer.given(), goal }
}
