//! A spec as a program for the verifier Ivy, which works out the obligations for itself. So its verdict
//! does not depend on [`smt`](crate::smt), with which this shares no code.

use crate::spec::{Action, BOOL, Effect, Expr, INT, Number, Sort, Spec};
use std::path::Path;
use std::process::Command;

/// Has `ivy_check` prove the invariant and the theorems, from a file that this writes at `path`. Says whether it did.
///
/// # Errors
/// Ivy is not installed, or gives no verdict.
pub fn proves(spec: &Spec, path: &Path) -> Result<bool, String> {
    std::fs::write(path, program(spec)).map_err(|error| error.to_string())?;
    // Without the option, Ivy refuses formulas outside the fragment that it can always decide.
    let output = Command::new("ivy_check").arg("complete=fo").arg(path).output();
    let output =
        output.map_err(|error| format!("cannot run ivy_check; is it installed? {error}"))?;
    let text = String::from_utf8_lossy(&output.stdout);
    match text.lines().last() {
        Some("OK") if output.status.success() => Ok(true),
        Some(last) if last.starts_with("error: failed checks") => Ok(false),
        _ => Err(format!("{text}{}", String::from_utf8_lossy(&output.stderr))),
    }
}

fn program(spec: &Spec) -> String {
    let writer = Writer { spec, parameters: 0, saved: &[] };
    let mut text = "#lang ivy1.7\ntype s_Int\ninterpret s_Int -> int\n".to_owned();
    for (sort, info) in spec.sorts.iter().enumerate().skip(INT + 1) {
        let values = (0..).zip(&info.values).map(|(value, _)| writer.constant(sort, value));
        text += &format!("type {}{}\n", writer.sort(sort), list(" = {", values, "}"));
    }
    let mut initial = String::new();
    for (index, variable) in spec.variables.iter().enumerate() {
        let (place, sort) = (writer.everywhere(index), writer.sort(variable.sort));
        text += &format!("function now_{place}: {sort}\nfunction was_{place}: {sort}\n");
        if let Some(value) = variable.initial {
            initial += &format!("  now_{place} := {};\n", writer.constant(variable.sort, value));
        }
    }
    text += &format!("after init {{\n{initial}}}\n");
    text.extend(spec.actions.iter().map(|it| action(spec, it)));
    for (name, claim) in spec.invariant.iter().chain(&spec.theorems) {
        text += &format!("invariant {} # {name}\n", writer.expr(claim, 0));
    }
    text
}

/// Ivy's assignments follow each other, so an action first saves each variable that it sets.
fn action(spec: &Spec, action: &Action) -> String {
    let (name, depth) = (action.name, action.parameters.len());
    let before = Writer { spec, parameters: depth, saved: &[] };
    let after = Writer { saved: &action.effects, ..before };
    let mut body = String::new();
    for guard in action.guards.iter().filter(|guard| guard.required) {
        body += &format!("  require {}; # {}\n", before.expr(&guard.formula, depth), guard.name);
    }
    for place in action.effects.iter().map(|effect| before.everywhere(effect.variable)) {
        body += &format!("  was_{place} := now_{place};\n");
    }
    for Effect { variable, each, arguments, value } in &action.effects {
        let place = Expr::Variable(*variable, arguments.iter().copied().map(Expr::Bound).collect());
        let depth = depth + each.len();
        body += &format!("  {} := {};\n", before.expr(&place, depth), after.expr(value, depth));
    }
    for (name, theorem) in &action.theorems {
        body += &format!("  ensure {}; # {name}\n", after.expr(theorem, depth));
    }
    let parameters = action.parameters.iter().enumerate();
    let parameters = parameters.map(|(at, (_, sort))| format!("p{at}:{}", before.sort(*sort)));
    format!("export action do_{name}{} = {{\n{body}}}\n", list("(", parameters, ")"))
}

/// Nothing at all, if there are no items.
fn list(open: &str, items: impl Iterator<Item = String>, close: &str) -> String {
    let items = items.collect::<Vec<_>>().join(", ");
    if items.is_empty() { items } else { format!("{open}{items}{close}") }
}

/// Names get a prefix, since many are keywords of Ivy's.
#[derive(Clone, Copy)]
struct Writer<'a> {
    spec: &'a Spec,
    /// How many of the bound names are an action's parameters.
    parameters: usize,
    /// The effects whose variables are read from their saved copies.
    saved: &'a [Effect],
}

impl Writer<'_> {
    fn sort(self, sort: Sort) -> String {
        if sort == BOOL { "bool".to_owned() } else { format!("s_{}", self.spec.sorts[sort].name) }
    }

    fn constant(self, sort: Sort, value: Number) -> String {
        match sort {
            BOOL => (value != 0).to_string(),
            INT => format!("({value}:s_Int)"),
            _ => format!("c_{}", self.spec.sorts[sort].values[value as usize]),
        }
    }

    /// A variable at all of its arguments, less its prefix.
    fn everywhere(self, variable: usize) -> String {
        let variable = &self.spec.variables[variable];
        let arguments = variable.arguments.iter().enumerate();
        let arguments = arguments.map(|(at, sort)| format!("A{at}:{}", self.sort(*sort)));
        format!("{}{}", variable.name, list("(", arguments, ")"))
    }

    /// `depth` names are bound already.
    fn expr(self, expr: &Expr, depth: usize) -> String {
        let write = |expr| self.expr(expr, depth);
        let infix = |operator, items: &[Expr]| {
            let items: Vec<_> = items.iter().map(|it| self.expr(it, depth)).collect();
            format!("({})", items.join(operator))
        };
        match expr {
            Expr::Constant(sort, value) => self.constant(*sort, *value),
            Expr::Bound(name) if *name < self.parameters => format!("p{name}"),
            Expr::Bound(name) => format!("X{name}"),
            Expr::Variable(variable, arguments) => {
                let is_saved = self.saved.iter().any(|effect| effect.variable == *variable);
                let (age, name) =
                    (if is_saved { "was" } else { "now" }, self.spec.variables[*variable].name);
                format!("{age}_{name}{}", list("(", arguments.iter().map(write), ")"))
            }
            Expr::Not(formula) => format!("(~{})", write(formula)),
            Expr::And(formulas) => infix(" & ", formulas),
            Expr::Or(formulas) => infix(" | ", formulas),
            Expr::Equal(sides) => infix(" = ", &**sides),
            Expr::Ite(parts) => {
                format!("({} if {} else {})", write(&parts[1]), write(&parts[0]), write(&parts[2]))
            }
            Expr::Sum(terms) => infix(" + ", terms),
            Expr::Difference(sides) => infix(" - ", &**sides),
            Expr::AtMost(sides) => infix(" <= ", &**sides),
            Expr::Next(value) => Self { saved: &[], ..self }.expr(value, depth),
            Expr::Forall(sort, body) => {
                format!("(forall X{depth}:{}. {})", self.sort(*sort), self.expr(body, depth + 1))
            }
        }
    }
}
