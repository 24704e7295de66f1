//! The proof of each spec, and the checks that it is not empty. `--nocapture` shows each result.

use leasehold_spec::search::{self, Goal};
use leasehold_spec::smt::{self, Query};
use leasehold_spec::{Answer, SPECS, Solver, Spec, ivy, named};
use leasehold_switches::deep;
use libtest_mimic::{Arguments, Completion, Trial};
use std::path::Path;

fn assert_answers(solver: Solver, queries: &[Query], expected: Answer) {
    let answers = solver.solve(queries).unwrap();
    let wrong = queries.iter().zip(answers).filter(|(_, answer)| *answer != expected);
    let wrong: Vec<_> = wrong.map(|(query, _)| &query.name).collect();
    assert!(wrong.is_empty(), "{} did not say {expected:?} to {wrong:#?}", solver.name());
}

/// For each required guard: its name, its action's index, and the spec without it.
fn weakened(spec: &Spec) -> Vec<(String, usize, Spec)> {
    let mut weakened = Vec::new();
    for (index, action) in spec.actions.iter().enumerate() {
        for (at, guard) in action.guards.iter().enumerate().filter(|(_, guard)| guard.required) {
            let name = format!("{} without {}", action.name, guard.name);
            weakened.push((name, index, spec.without(index, at)));
        }
    }
    weakened
}

fn proves_every_theorem(solver: Solver, spec: &Spec) -> String {
    let obligations = smt::obligations(spec);
    assert_answers(solver, &obligations, Answer::Unsat);
    format!("{} obligations proved", obligations.len())
}

fn finds_every_action_enabled(solver: Solver, spec: &Spec) -> String {
    let queries: Vec<_> = spec.actions.iter().map(|action| smt::enabled(spec, action)).collect();
    assert_answers(solver, &queries, Answer::Sat);
    format!("{} actions are enabled", queries.len())
}

fn refuses_the_proof_without_any_one_guard(solver: Solver, spec: &Spec) -> String {
    let queries = weakened(spec).into_iter().map(|(name, index, spec)| {
        let mut query = smt::breaks(&spec, &spec.actions[index]);
        query.name = name;
        query
    });
    let queries: Vec<_> = queries.collect();
    assert_answers(solver, &queries, Answer::Sat);
    format!("{} guards are each needed", queries.len())
}

/// This also holds the interpreter against the solvers: all must find the invariant and theorems true.
fn every_action_fires_in_some_run(spec: &Spec) -> String {
    let goal = if deep() { Goal::Everything } else { Goal::EachAction };
    let explored = search::explore(spec, goal).unwrap_or_else(|run| panic!("{run}"));
    assert_eq!(explored.fired, spec.actions.iter().map(|action| action.name).collect());
    format!("{} actions fire, within {} states", explored.fired.len(), explored.states)
}

fn a_run_breaks_a_theorem_without_any_one_guard(spec: &Spec) -> String {
    let (mut report, mut needless) = (String::new(), Vec::new());
    for (name, _, spec) in weakened(spec) {
        match search::find_break(&spec) {
            Some(run) => report += &format!("\n  {name} {run}"),
            None => needless.push(name),
        }
    }
    assert!(needless.is_empty(), "every theorem survives {needless:#?}");
    report
}

fn ivy_proves(name: &str, spec: &Spec) -> bool {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.ivy"));
    ivy::proves(spec, &path).unwrap_or_else(|error| panic!("{error}"))
}

/// A run of Ivy takes seconds, so it is shown only the first and the last guard that safety needs.
fn ivy_proves_safety_and_no_more(name: &str, text: &'static str) {
    let spec = Spec::parse_safety(text).unwrap();
    assert!(ivy_proves(name, &spec), "Ivy refuses the proof");
    let weakened = weakened(&spec);
    let is_unsafe = |(_, index, spec): &&(_, usize, Spec)| {
        Solver::Z3.solve(&[smt::breaks(spec, &spec.actions[*index])]).unwrap() == [Answer::Sat]
    };
    for found in [weakened.iter().find(is_unsafe), weakened.iter().rfind(is_unsafe)] {
        let (guard, _, spec) = found.expect("safety needs some guard");
        assert!(!ivy_proves(&format!("{name}_weakened"), spec), "Ivy accepts {guard}");
    }
}

/// Each kind of claim reaches Ivy, in a true form and in a false one.
fn ivy_proves_nothing_false() {
    let swap = "(observed a () Int 1) (observed b () Int 2) (action swap () (set a b) (set b a)";
    for (claims, holds) in [
        (format!("{swap}) (invariant I (= (+ a b) 3)) (theorem T (< 0 (+ a b)))"), true),
        (format!("{swap}) (invariant I (= (+ a b) 3)) (theorem T (< 3 (+ a b)))"), false),
        (format!("{swap}) (invariant NotAtFirst (= a b))"), false),
        (format!("{swap}) (invariant NotKept (< a b))"), false),
        (format!("{swap} (theorem T (= (next b) a)))"), true),
        (format!("{swap} (theorem T (= (next b) b)))"), false),
        ("(action x () (require g stirred) (theorem T stirred))".to_owned(), true),
        ("(action x () (also g stirred) (theorem T stirred))".to_owned(), false),
    ] {
        let spec = Spec::parse(format!("{CUP} {claims}").leak()).unwrap();
        assert_eq!(ivy_proves("cup", &spec), holds, "{claims}");
    }
}

/// A cup that is filled once, and that somebody waits to see empty.
const CUP: &str = "
    (sort Drop 2)
    (observed full (Drop) Bool true)
    (observed stirred () Bool false)
    (action sip ((d Drop)) (also some (full d)) (set (full d) false))
    (action stir () (set stirred (not stirred)))
    (action refill ((d Drop)) (set (full d) true))";

fn unproved(solver: Solver, claims: &str) -> Result<Vec<String>, String> {
    let queries = smt::obligations(&Spec::parse(format!("{CUP} {claims}").leak())?);
    let answers = solver.solve(&queries)?.into_iter().zip(queries);
    Ok(answers.filter(|it| it.0 == Answer::Sat).map(|it| it.1.name).collect())
}

fn proves_nothing_false(solver: Solver) {
    let theorem = unproved(solver, "(theorem Still (not stirred))");
    assert_eq!(theorem.unwrap(), ["the invariant gives Still"]);
    let error = unproved(solver, "(theorem IllSorted (= stirred 1))").unwrap_err();
    assert!(error.contains("IllSorted") && error.contains("said (error"), "{error}");
    let rank = "(while (exists ((x Drop)) (full x))) (rank (those ((x Drop)) (full x)))";
    for (clauses, failure) in [
        ("(helps sip (full d)) (rarely refill)", None),
        ("(helps sip (full d))", Some("refill gives P: nothing is undone")),
        ("(helps sip true) (rarely refill)", Some("sip is enabled when it helps")),
        ("(helps sip false) (rarely refill)", Some("some action helps")),
        ("(helps stir true) (rarely refill)", Some("stir gives P: the rank falls")),
        (
            "(helps sip (and (full d) stirred)) (helps sip (and (full d) (not stirred)))
             (rarely refill)",
            Some("stir gives P: nothing is undone"),
        ),
    ] {
        let unproved = unproved(solver, &format!("(progress P () {rank} {clauses})")).unwrap();
        let is_expected = |failure| unproved.iter().any(|it| it.contains(failure));
        assert!(failure.map_or(unproved.is_empty(), is_expected), "{clauses}: {unproved:?}");
    }

    let claim = format!("(progress P () {rank} (helps sip (full d)) (rarely refill))");
    let undo = "(action spill_in ((d Drop)) (set (full d) true))";
    for text in [format!("{undo} {claim}"), format!("{claim} {undo}")] {
        assert_eq!(unproved(solver, &text).unwrap(), ["spill_in gives P: nothing is undone"]);
    }
}

fn a_malformed_spec_is_refused() {
    for (text, complaint) in [
        ("(enum A B", "unclosed"),
        ("(enum A B))", "stray"),
        ("(theorem T missing)", "unknown missing"),
        ("(hidden v (Bool) Bool false) (theorem T v)", "unknown v, with 0 arguments"),
        ("(hidden v () Bool false) (action a () (set v true) (set v false))", "twice"),
        ("(define m (x) x) (theorem T (m (not true)))", "not formulas"),
        ("(action a () (set true false))", "malformed effect"),
        ("(constant c () Bool) (action a () (set c false))", "malformed effect"),
        ("(action a ((b Bool))) (progress P ((b Bool)) (while b))", "both bind"),
        ("(action a ()) (progress P () (while true) (helps a true (given g)))", "lacks"),
        ("(action a ((b Bool))) (progress P () (while true) (rank b))", "unknown b"),
        ("(action a ()) (action a ())", "declared twice"),
        ("(define m () true) (define m () false)", "declared twice"),
    ] {
        let error = Spec::parse(text).unwrap_err();
        assert!(error.contains(complaint), "{text}: {error}");
    }
}

/// z3 is always required. cvc5 is required by the deep checks, and otherwise used if it is there.
fn trial(name: String, solver: Option<Solver>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || {
        if cfg!(loom) {
            return Ok(Completion::ignored_with("not under --cfg loom"));
        }
        if solver == Some(Solver::Cvc5) && !deep() && !Solver::Cvc5.is_installed() {
            return Ok(Completion::ignored_with("cvc5 is not installed"));
        }
        test();
        Ok(Completion::Completed)
    })
}

macro_rules! with_names {
    ($($check:ident),*) => { [$((stringify!($check), $check as _)),*] };
}

type Solved = fn(Solver, &Spec) -> String;
type Searched = fn(&Spec) -> String;

fn main() {
    let solved: [(&str, Solved); 3] = with_names![
        proves_every_theorem,
        finds_every_action_enabled,
        refuses_the_proof_without_any_one_guard
    ];
    let searched: [(&str, Searched); 2] =
        with_names![every_action_fires_in_some_run, a_run_breaks_a_theorem_without_any_one_guard];
    let arguments = Arguments::from_args();
    let reporting = |name: String, solver, check: Box<dyn FnOnce() -> String + Send>| {
        let shows = arguments.nocapture;
        trial(name.clone(), solver, move || {
            let report = check();
            if shows {
                println!("{name}: {report}");
            }
        })
    };

    let mut trials =
        vec![trial("a_malformed_spec_is_refused".into(), None, a_malformed_spec_is_refused)];
    for solver in [Solver::Z3, Solver::Cvc5] {
        let name = format!("{}::proves_nothing_false", solver.name());
        trials.push(trial(name, Some(solver), move || proves_nothing_false(solver)));
        for ((spec, _), (name, check)) in
            SPECS.iter().flat_map(|it| solved.map(|check| (it, check)))
        {
            let name = format!("{spec}::{}::{name}", solver.name());
            trials.push(reporting(
                name,
                Some(solver),
                Box::new(move || check(solver, &named(spec))),
            ));
        }
    }
    for ((spec, _), (name, check)) in SPECS.iter().flat_map(|it| searched.map(|check| (it, check)))
    {
        trials.push(reporting(
            format!("{spec}::{name}"),
            None,
            Box::new(move || check(&named(spec))),
        ));
    }
    let in_deep =
        |name, test: Box<dyn FnOnce() + Send>| trial(name, None, test).with_ignored_flag(!deep());
    trials.push(in_deep("ivy::proves_nothing_false".into(), Box::new(ivy_proves_nothing_false)));
    for (name, text) in SPECS.iter().filter(|(_, text)| text.contains("(theorem ")) {
        let test = Box::new(|| ivy_proves_safety_and_no_more(name, text));
        trials.push(in_deep(format!("{name}::ivy::proves_safety_and_no_more"), test));
    }
    libtest_mimic::run(&arguments, trials).exit();
}
