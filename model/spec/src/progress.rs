//! Turns a claim that a wait ends into theorems about single states and single steps.
//!
//! The *rank* is a list of finite sets. It falls when one of them loses a member, and neither that one
//! nor an earlier one gains any. So it cannot fall for ever. For as long as the wait lasts:
//!
//! 1. some action *helps*, and that action is enabled;
//! 2. a step of an action that helps lowers the rank, or ends the wait;
//! 3. any other step does so too, or else leaves the rank alone and lets the same actions go on helping.
//!
//! So the wait ends in each run where no action helps for ever without firing. The actions that are
//! listed under `rarely` are excused from 3, and the run must have only finitely many of them.

use crate::parse::{Form, Source};
use crate::sexp::join;

/// A theorem's name, and its text.
type Text = (String, String);

struct Help {
    action: &'static str,
    parameters: String,
    when: String,
    /// The action's guards, less those that the spec's assumptions provide.
    guards: String,
}

pub(crate) struct Progress {
    name: String,
    parameters: String,
    waiting: String,
    /// The bindings and the formula of each set. With no bindings, a set has one member or none.
    rank: Vec<(String, String)>,
    helps: Vec<Help>,
    rare: Vec<&'static str>,
}

impl Progress {
    pub(crate) fn read(
        name: &str,
        parameters: &Form,
        clauses: &[Form],
        actions: &[Source],
    ) -> Result<Self, String> {
        let find = |name: &Form| {
            let name = name.atom()?;
            actions.iter().find(|it| it.name == name).ok_or(format!("unknown action {name}"))
        };
        let (mut waiting, mut rank, mut helps, mut rare) = (None, vec![], vec![], vec![]);
        for clause in clauses {
            match clause.call()? {
                ("while", [formula]) => waiting = Some(formula.to_string()),
                ("rank", sets) => rank = sets.iter().map(set).collect::<Result<_, _>>()?,
                ("helps", [action, when, given @ ..]) => {
                    helps.push(Help::read(find(action)?, when, given)?);
                }
                ("rarely", names) => {
                    rare =
                        names.iter().map(|it| Ok(find(it)?.name)).collect::<Result<_, String>>()?;
                }
                _ => return Err(format!("a malformed clause {clause}")),
            }
        }
        // The theorems put these names inside the scope of an action's, and around that of another's.
        for own in parameters.list()? {
            for theirs in actions.iter().flat_map(|it| it.parameters.list().unwrap_or_default()) {
                if own.call()?.0 == theirs.call()?.0 {
                    return Err(format!("{name} and an action both bind {own}"));
                }
            }
        }
        let waiting = waiting.ok_or(format!("{name} has no while"))?;
        Ok(Self {
            name: name.into(),
            parameters: parameters.to_string(),
            waiting,
            rank,
            helps,
            rare,
        })
    }

    fn theorem(&self, name: &str, formula: &str) -> Text {
        let Self { parameters, waiting, .. } = self;
        (
            format!("{}: {name}", self.name),
            format!("(forall {parameters} (=> {waiting} {formula}))"),
        )
    }

    pub(crate) fn of_states(&self) -> Vec<Text> {
        let some = self.helps.iter().map(|it| format!("(exists {} {})", it.parameters, it.when));
        let enabled = self.helps.iter().map(|Help { action, parameters, when, guards }| {
            let formula = format!("(forall {parameters} (=> {when} {guards}))");
            self.theorem(&format!("{action} is enabled when it helps"), &formula)
        });
        enabled
            .chain([self.theorem("some action helps", &format!("(or {})", join(some)))])
            .collect()
    }

    /// A formula that has the whole rank in it.
    pub(crate) fn of_rank(&self) -> Text {
        self.theorem("the rank", &self.falls_or("true"))
    }

    pub(crate) fn of_steps(&self, action: &str) -> Vec<Text> {
        let stay = self.helps.iter().map(|Help { parameters, when, .. }| {
            format!("(forall {parameters} (=> {when} (next {when})))")
        });
        let harmless = self.falls_or(&format!("(and {})", join(stay)));
        let any =
            (!self.rare.contains(&action)).then(|| self.theorem("nothing is undone", &harmless));
        let helping = self.helps.iter().filter(|it| it.action == action).map(|help| {
            self.theorem(
                "the rank falls",
                &format!("(=> {} {})", help.when, self.falls_or("false")),
            )
        });
        helping.chain(any).collect()
    }

    /// The wait ends, or the rank falls, or else the rank stays as it is and `otherwise` holds.
    fn falls_or(&self, otherwise: &str) -> String {
        let falls = self.rank.iter().rfold(otherwise.to_owned(), |rest, (names, member)| {
            let gains_none = format!("(forall {names} (=> (next {member}) {member}))");
            let loses_one = format!("(exists {names} (and {member} (not (next {member}))))");
            format!("(and {gains_none} (or {loses_one} {rest}))")
        });
        format!("(or (not (next {})) {falls})", self.waiting)
    }
}

fn set(form: &Form) -> Result<(String, String), String> {
    Ok(match form.call()? {
        ("those", [names, member]) => (names.to_string(), member.to_string()),
        _ => ("()".to_owned(), form.to_string()),
    })
}

impl Help {
    fn read(action: &Source, when: &Form, given: &[Form]) -> Result<Self, String> {
        let given = match given {
            [] => Vec::new(),
            [list] if list.call()?.0 == "given" => {
                list.call()?.1.iter().map(Form::to_string).collect()
            }
            _ => return Err(format!("a malformed helps {}", action.name)),
        };
        let left = action.guards.iter().filter(|(name, _)| !given.iter().any(|it| it == name));
        let left: Vec<_> = left.map(|(_, guard)| guard).collect();
        if left.len() + given.len() != action.guards.len() {
            return Err(format!("{} lacks one of the guards {given:?}", action.name));
        }
        Ok(Self {
            action: action.name,
            parameters: action.parameters.to_string(),
            when: when.to_string(),
            guards: format!("(and true {})", join(left)),
        })
    }
}
