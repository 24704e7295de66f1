//! Reads a spec from text. Sorts are left for the solver to check.

use crate::progress::Progress;
use crate::sexp::{self, Sexp};
use crate::spec::{Action, Claim, Effect, Expr, Guard, Kind, Sort, SortInfo, Spec, Variable};
use std::collections::HashMap;

pub(crate) type Form = Sexp<'static>;

impl Spec {
    /// Reads the language that this crate's front page describes.
    ///
    /// # Errors
    /// The first form that makes no sense.
    pub fn parse(text: &'static str) -> Result<Self, String> {
        Self::read(text, true)
    }

    /// The same, less the `progress` forms.
    ///
    /// # Errors
    /// Those of [`parse`](Self::parse).
    pub fn parse_safety(text: &'static str) -> Result<Self, String> {
        Self::read(text, false)
    }

    fn read(text: &'static str, with_progress: bool) -> Result<Self, String> {
        let sorts = vec![
            SortInfo { name: "Bool", values: vec!["false", "true"], size: 2 },
            SortInfo { name: "Int", values: vec![], size: 3 },
        ];
        let spec =
            Self { actions: vec![], sorts, variables: vec![], invariant: vec![], theorems: vec![] };
        let forms = sexp::read(text)?;
        let mut parser = Parser { spec, macros: HashMap::new(), actions: Vec::new() };
        // A claim of progress gives obligations to every action, so it is read after all of them.
        let (claims, others): (Vec<_>, Vec<_>) =
            forms.iter().partition(|form| matches!(form.call(), Ok(("progress", _))));
        let claims = claims.into_iter().filter(|_| with_progress);
        others.into_iter().chain(claims).try_for_each(|form| parser.declare(form))?;
        Ok(parser.spec)
    }
}

/// The names in reach, and how many of them are bound.
#[derive(Clone, Default)]
struct Scope {
    names: HashMap<&'static str, Expr>,
    depth: usize,
}

/// An action as it was written.
pub(crate) struct Source<'a> {
    pub(crate) name: &'static str,
    pub(crate) parameters: &'a Form,
    pub(crate) guards: Vec<(&'static str, &'a Form)>,
}

struct Parser<'a> {
    spec: Spec,
    macros: HashMap<&'static str, (&'a [Form], &'a Form)>,
    actions: Vec<Source<'a>>,
}

fn not(formula: Expr) -> Expr {
    Expr::Not(Box::new(formula))
}

fn is_term(expr: &Expr) -> bool {
    match expr {
        Expr::Variable(_, arguments) => arguments.iter().all(is_term),
        _ => matches!(expr, Expr::Constant(..) | Expr::Bound(_)),
    }
}

fn pair(left: &Expr, right: &Expr) -> Box<[Expr; 2]> {
    Box::new([left.clone(), right.clone()])
}

impl<'a> Parser<'a> {
    fn declare(&mut self, form: &'a Form) -> Result<(), String> {
        let (keyword, [name, rest @ ..]) = form.call()? else {
            return Err(format!("no name in {form}"));
        };
        let (name, top) = (name.atom()?, Scope::default());
        let is_taken = match keyword {
            "action" => self.actions.iter().any(|it| it.name == name),
            "invariant" | "theorem" | "progress" => false,
            _ => self.macros.contains_key(name) || self.spec.variable(name).is_some(),
        };
        if is_taken {
            return Err(format!("{name} is declared twice"));
        }
        match (keyword, rest) {
            ("sort", [size]) => {
                let size = size.atom()?.parse().map_err(|_| format!("{name} needs a size"))?;
                self.spec.sorts.push(SortInfo { name, values: vec![], size });
            }
            ("enum", values) => {
                let values = values.iter().map(Sexp::atom).collect::<Result<Vec<_>, _>>()?;
                self.spec.sorts.push(SortInfo { name, size: values.len(), values });
            }
            ("constant", [arguments, sort]) => {
                self.variable(name, Kind::Constant, arguments, sort, "any")?;
            }
            ("observed" | "hidden", [arguments, sort, initial]) => {
                let kind = if keyword == "observed" { Kind::Observed } else { Kind::Hidden };
                self.variable(name, kind, arguments, sort, initial.atom()?)?;
            }
            ("define", [parameters, body]) => {
                self.macros.insert(name, (parameters.list()?, body));
            }
            ("action", [parameters, clauses @ ..]) => self.action(name, parameters, clauses)?,
            ("invariant", [formula]) => self.spec.invariant.push((name, self.expr(formula, &top)?)),
            ("theorem", [formula]) => self.spec.theorems.push((name, self.expr(formula, &top)?)),
            ("progress", [parameters, clauses @ ..]) => self.progress(name, parameters, clauses)?,
            _ => return Err(format!("a malformed {keyword} {name}")),
        }
        Ok(())
    }

    fn variable(
        &mut self,
        name: &'static str,
        kind: Kind,
        arguments: &Form,
        sort: &Form,
        initial: &str,
    ) -> Result<(), String> {
        let arguments = arguments.list()?.iter().map(|sort| self.sort(sort));
        let (arguments, sort) = (arguments.collect::<Result<_, _>>()?, self.sort(sort)?);
        let initial = match initial {
            "any" => None,
            value => Some(self.spec.value(sort, value).ok_or(format!("unknown {value}"))?),
        };
        self.spec.variables.push(Variable { name, kind, arguments, sort, initial });
        Ok(())
    }

    fn sort(&self, name: &Form) -> Result<Sort, String> {
        let name = name.atom()?;
        self.spec.sorts.iter().position(|sort| sort.name == name).ok_or(format!("unknown {name}"))
    }

    /// Adds `((name Sort) ...)` to `scope`.
    fn bind(
        &self,
        bindings: &Form,
        scope: &mut Scope,
    ) -> Result<Vec<(&'static str, Sort)>, String> {
        let bind = |binding: &Form| {
            let (name, [sort]) = binding.call()? else { return Err(format!("bad {binding}")) };
            scope.names.insert(name, Expr::Bound(scope.depth));
            scope.depth += 1;
            Ok((name, self.sort(sort)?))
        };
        bindings.list()?.iter().map(bind).collect()
    }

    fn action(
        &mut self,
        name: &'static str,
        head: &'a Form,
        clauses: &'a [Form],
    ) -> Result<(), String> {
        let mut scope = Scope::default();
        let parameters = self.bind(head, &mut scope)?;
        let mut action =
            Action { name, guards: vec![], parameters, effects: vec![], theorems: vec![] };
        let mut source = Source { name, parameters: head, guards: vec![] };
        for clause in clauses {
            match clause.call()? {
                (keyword @ ("require" | "also"), [name, form]) => {
                    let (name, formula) = (name.atom()?, self.expr(form, &scope)?);
                    action.guards.push(Guard { name, required: keyword == "require", formula });
                    source.guards.push((name, form));
                }
                ("theorem", [name, form]) => {
                    action.theorems.push((name.atom()?, self.expr(form, &scope)?));
                }
                _ => {
                    let effect = self.effect(clause, &scope)?;
                    if action.effects.iter().any(|other| other.variable == effect.variable) {
                        return Err(format!("{name} sets one variable twice"));
                    }
                    action.effects.push(effect);
                }
            }
        }
        self.spec.actions.push(action);
        self.actions.push(source);
        Ok(())
    }

    fn effect(&self, clause: &Form, scope: &Scope) -> Result<Effect, String> {
        let malformed = || format!("a malformed effect {clause}");
        let mut inner = scope.clone();
        let (each, set) = match clause.call()? {
            ("forall", [bindings, set]) => (self.bind(bindings, &mut inner)?, set),
            _ => (Vec::new(), clause),
        };
        let ("set", [place, value]) = set.call()? else { return Err(malformed()) };
        let Expr::Variable(variable, arguments) = self.expr(place, &inner)? else {
            return Err(malformed());
        };
        let bound = |name| if let Expr::Bound(name) = name { Some(name) } else { None };
        let arguments: Vec<_> =
            arguments.into_iter().map(bound).collect::<Option<_>>().ok_or_else(malformed)?;
        let is_used_once = |name| arguments.iter().filter(|it| **it == name).count() == 1;
        if self.spec.variables[variable].kind == Kind::Constant
            || !(scope.depth..inner.depth).all(is_used_once)
        {
            return Err(malformed());
        }
        let each = each.into_iter().map(|(_, sort)| sort).collect();
        Ok(Effect { variable, each, arguments, value: self.expr(value, &inner)? })
    }

    /// Adds the theorems that make up a proof of progress.
    fn progress(&mut self, name: &str, parameters: &Form, clauses: &[Form]) -> Result<(), String> {
        let progress = Progress::read(name, parameters, clauses, &self.actions)?;
        // A rank that named an action's parameter would be another rank in each step.
        self.claims(vec![progress.of_rank()], &Scope::default())?;
        let of_states = self.claims(progress.of_states(), &Scope::default())?;
        let mut of_steps = Vec::new();
        for source in &self.actions {
            let mut scope = Scope::default();
            self.bind(source.parameters, &mut scope)?;
            of_steps.push(self.claims(progress.of_steps(source.name), &scope)?);
        }
        self.spec.theorems.extend(of_states);
        self.spec.actions.iter_mut().zip(of_steps).for_each(|(it, new)| it.theorems.extend(new));
        Ok(())
    }

    fn claims(&self, texts: Vec<(String, String)>, scope: &Scope) -> Result<Vec<Claim>, String> {
        let claim = |(name, text): (String, String)| {
            Ok((&*name.leak(), self.expr(&sexp::read(text.leak())?[0], scope)?))
        };
        texts.into_iter().map(claim).collect()
    }

    fn expr(&self, form: &Form, scope: &Scope) -> Result<Expr, String> {
        let (head, arguments) = form.call()?;
        if let ("forall" | "exists", [bindings, body]) = (head, arguments) {
            let mut inner = scope.clone();
            let names = self.bind(bindings, &mut inner)?;
            let close =
                |body| names.iter().rfold(body, |it, name| Expr::Forall(name.1, Box::new(it)));
            let body = self.expr(body, &inner)?;
            return Ok(if head == "forall" { close(body) } else { not(close(not(body))) });
        }
        let arguments = arguments.iter().map(|argument| self.expr(argument, scope));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        Ok(match (head, &arguments[..]) {
            ("and", _) => Expr::And(arguments),
            ("or", _) => Expr::Or(arguments),
            ("not", [formula]) => not(formula.clone()),
            ("=>", [given, then]) => Expr::Or(vec![not(given.clone()), then.clone()]),
            ("=", [left, right]) => Expr::Equal(pair(left, right)),
            ("distinct", [left, right]) => not(Expr::Equal(pair(left, right))),
            ("in", [left, rest @ ..]) => {
                Expr::Or(rest.iter().map(|it| Expr::Equal(pair(left, it))).collect())
            }
            ("ite", [test, yes, no]) => Expr::Ite(Box::new([test, yes, no].map(Expr::clone))),
            ("+", [_, _, ..]) => Expr::Sum(arguments),
            ("-", [left, right]) => Expr::Difference(pair(left, right)),
            ("<=", [left, right]) => Expr::AtMost(pair(left, right)),
            ("<", [left, right]) => not(Expr::AtMost(pair(right, left))),
            ("next", [value]) => Expr::Next(Box::new(value.clone())),
            _ => return self.apply(head, arguments, scope),
        })
    }

    /// A bound name, a macro, a variable or a constant.
    fn apply(&self, name: &str, arguments: Vec<Expr>, scope: &Scope) -> Result<Expr, String> {
        let count = arguments.len();
        if let Some(bound) = scope.names.get(name).filter(|_| count == 0) {
            return Ok(bound.clone());
        }
        if let Some((parameters, body)) = self.macros.get(name).filter(|it| it.0.len() == count) {
            // A quantifier's name is its depth, which would be wrong under one in the body.
            if !arguments.iter().all(is_term) {
                return Err(format!("{name} takes names and variables, not formulas"));
            }
            let names = parameters.iter().zip(arguments).map(|(name, it)| Ok((name.atom()?, it)));
            let names = names.collect::<Result<_, String>>()?;
            return self.expr(body, &Scope { names, depth: scope.depth });
        }
        let takes = |variable: &usize| self.spec.variables[*variable].arguments.len() == count;
        if let Some(variable) = self.spec.variable(name).filter(takes) {
            return Ok(Expr::Variable(variable, arguments));
        }
        let constant = |sort| Some(Expr::Constant(sort, self.spec.value(sort, name)?));
        let constant = (0..self.spec.sorts.len()).find_map(constant).filter(|_| count == 0);
        constant.ok_or(format!("unknown {name}, with {count} arguments"))
    }
}
