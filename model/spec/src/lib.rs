//! The core's protocols as transition systems. Each is read once and used four ways: [`smt`] has a
//! [`Solver`] prove it, [`ivy`] has another tool prove its safety again, [`search`] finds the runs that
//! break it when a guard is gone, and a [`Machine`] follows a trace of the real core.
//!
//! # The language
//!
//! | Form | Declares |
//! |---|---|
//! | `(sort NAME SIZE)` | A set of any size, such as the threads. Only a search is limited to `SIZE`. |
//! | `(enum NAME VALUE ...)` | A set of named values. `Bool` and `Int` are built in. |
//! | `(constant NAME (SORTS) SORT)` | Something that may have any value, and keeps it. |
//! | `(observed NAME (SORTS) SORT INITIAL)` | State that the tie reads from the real core. |
//! | `(hidden NAME (SORTS) SORT INITIAL)` | What a thread knows, or a record of the past. |
//! | `(define NAME (NAMES) FORMULA)` | A shorthand. |
//! | `(action NAME (PARAMETERS) CLAUSE ...)` | An atomic step. The parameter `t` is the thread that takes it. |
//! | `(invariant NAME FORMULA)` | A clause of the inductive invariant. |
//! | `(theorem NAME FORMULA)` | A claim about each reachable state. |
//! | `(progress NAME (PARAMETERS) CLAUSE ...)` | A claim that a wait ends. |
//!
//! Formulas are SMT-LIB, plus `(in X A B ...)`. Any enabled action may fire at any time. A name is declared
//! before it is used, but a `progress` form is about every action, wherever it stands.
//!
//! | Clause of an action | Means |
//! |---|---|
//! | `(require NAME FORMULA)` | A guard. Without it, a theorem breaks. |
//! | `(also NAME FORMULA)` | A guard that the tie checks and the proof does without. |
//! | `(set (NAME ARGS) VALUE)` | An effect, perhaps inside a `forall`. All effects read the old state. |
//! | `(theorem NAME FORMULA)` | A claim about each such step. `(next X)` is the value of `X` after it. |
//!
//! | Clause of `progress` | Means |
//! |---|---|
//! | `(while FORMULA)` | The wait. |
//! | `(rank SET ...)` | What is left to do, weightiest first. A set is `(those (NAMES) FORMULA)`, or a formula. |
//! | `(helps ACTION FORMULA)` | The action is assumed to fire if the formula stays true. |
//! | `(helps ACTION FORMULA (given GUARD ...))` | The same, where the assumption includes those guards. |
//! | `(rarely ACTION ...)` | These are assumed to fire only finitely often during the wait. |
//!
//! `src/progress.rs` gives the rule by which these prove that the wait ends.

#![warn(missing_docs)]

mod instance;
pub mod ivy;
mod machine;
mod parse;
mod progress;
pub mod search;
mod sexp;
pub mod smt;
mod solver;
mod spec;

pub use machine::{Machine, Reading, Refusal, Value, is};
pub use solver::{Answer, Solver};
pub use spec::{Action, Guard, Spec};

/// The name and the text of each spec.
pub const SPECS: &[(&str, &str)] = &[
    ("protocol", include_str!("../protocol.spec")),
    ("queue", include_str!("../queue.spec")),
    ("lease", include_str!("../lease.spec")),
    ("dropping", include_str!("../dropping.spec")),
    ("closing", include_str!("../closing.spec")),
    ("activity", include_str!("../activity.spec")),
    ("table", include_str!("../table.spec")),
    ("waits", include_str!("../waits.spec")),
    ("identity", include_str!("../identity.spec")),
    ("lives", include_str!("../lives.spec")),
    ("bounded", include_str!("../bounded.spec")),
];

/// The spec of that name in [`SPECS`].
///
/// # Panics
/// If there is none, or it is malformed.
#[must_use]
pub fn named(name: &str) -> Spec {
    let (_, text) = SPECS.iter().find(|it| it.0 == name).expect("a spec of that name");
    Spec::parse(text).unwrap_or_else(|error| panic!("{name}.spec: {error}"))
}
