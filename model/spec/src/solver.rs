//! Runs an SMT solver as a program.

use crate::smt::Query;
use std::io::Write;
use std::process::{Command, Stdio};

/// Two solvers that share no code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Solver {
    /// The `z3` program.
    Z3,
    /// The `cvc5` program.
    Cvc5,
}

/// A solver's answer. Anything else, `unknown` included, is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Some state satisfies the assertions.
    Sat,
    /// None does.
    Unsat,
}

impl Solver {
    /// The name of its program.
    #[must_use]
    pub fn name(self) -> &'static str {
        match self {
            Self::Z3 => "z3",
            Self::Cvc5 => "cvc5",
        }
    }

    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Z3 => &["-in", "-t:60000"],
            Self::Cvc5 => {
                &["--lang=smt2", "--incremental", "--tlimit-per=60000", "--finite-model-find"]
            }
        }
    }

    /// Whether its program can be run.
    #[must_use]
    pub fn is_installed(self) -> bool {
        Command::new(self.name()).arg("--version").output().is_ok()
    }

    /// Puts each query to one process.
    ///
    /// # Errors
    /// The solver is not installed, refuses the text, or cannot decide a query in a minute.
    pub fn solve(self, queries: &[Query]) -> Result<Vec<Answer>, String> {
        let (name, script) = (self.name(), script(queries));
        let mut command = Command::new(name);
        let child =
            command.args(self.arguments()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            child.map_err(|error| format!("cannot run {name}; is it installed? {error}"))?;
        let mut input = child.stdin.take().ok_or("the solver has no input")?;
        // From a thread, or full pipes would stop both sides. A failure shows as missing answers.
        std::thread::spawn(move || input.write_all(script.as_bytes()));
        let output = child.wait_with_output().map_err(|error| error.to_string())?;
        let output = String::from_utf8_lossy(&output.stdout);
        let mut lines = output.lines();
        let answers = queries.iter().map(|query| match lines.next() {
            Some("sat") => Ok(Answer::Sat),
            Some("unsat") => Ok(Answer::Unsat),
            other => Err(format!("{}: {name} said {}", query.name, other.unwrap_or("nothing"))),
        });
        answers.collect()
    }
}

/// Queries that follow each other state what they share only once.
fn script(queries: &[Query]) -> String {
    let mut script = "(set-logic ALL)\n".to_owned();
    for group in queries.chunk_by(|one, other| one.given == other.given) {
        script += &format!("(push 1)\n{}", group[0].given);
        for Query { name, goal, .. } in group {
            script += &format!("; {name}\n(push 1)\n(assert (not {goal}))\n(check-sat)\n(pop 1)\n");
        }
        script += "(pop 1)\n";
    }
    script
}
