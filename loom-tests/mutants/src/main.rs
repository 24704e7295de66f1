//! Plants bugs in a scratch copy of the core, one at a time, and requires loom to catch each.

mod bug;
mod scratch;

use bug::Bug;
use scratch::{Scratch, Verdict};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const USAGE: &str = "usage: leasehold-mutants quick | all | explain [NAME...]

  quick    the first five bugs; all of them under LEASEHOLD_DEEP=1
  all      every bug, and every ordering weakened in turn
  explain  the failing interleaving of each bug whose name contains NAME, or of the first three";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Files by their path from the repository's root.
type Tree = BTreeMap<PathBuf, String>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read_tree(path: &Path) -> Result<Tree> {
    let full = root().join(path);
    if !full.is_dir() {
        let text = fs::read_to_string(full).map_err(|error| format!("{}: {error}", path.display()));
        return Ok(Tree::from([(path.to_owned(), text?)]));
    }
    let mut tree = Tree::new();
    for entry in fs::read_dir(full)? {
        tree.extend(read_tree(&path.join(entry?.file_name()))?);
    }
    Ok(tree)
}

/// The core, and every bug applied to it. A stale bug is an error, whether it is to run or not.
fn load() -> Result<(Tree, Vec<Bug>)> {
    let core = read_tree(Path::new("model/src"))?;
    let mut bugs = bug::planted(&read_tree(Path::new("loom-tests/mutants/bugs"))?, &core)?;
    // By number: as text, 100 would come before 11.
    bugs.sort_by_key(|bug| bug.name.find('-'));
    bugs.extend(bug::weakened(&core));
    Ok((core, bugs))
}

fn choose<'a>(bugs: &'a [Bug], arguments: &[&str]) -> Result<Vec<&'a Bug>> {
    let count = match arguments {
        ["quick"] if !leasehold_switches::deep() => 5,
        ["quick" | "all"] => bugs.len(),
        ["explain"] => 3,
        ["explain", names @ ..] => {
            if let Some(name) = names.iter().find(|name| !bugs.iter().any(|it| it.is_named(name))) {
                return Err(format!("no bug's name contains `{name}`").into());
            }
            let named = |bug: &&Bug| names.iter().any(|name| bug.is_named(name));
            return Ok(bugs.iter().filter(named).collect());
        }
        _ => return Err(USAGE.into()),
    };
    Ok(bugs.iter().take(count).collect())
}

/// A check that fails without its bug would prove nothing.
fn require_clean_pass(scratch: &Scratch, bugs: &[&Bug]) -> Result<()> {
    let checks: BTreeSet<String> = bugs.iter().flat_map(|bug| bug.checks.clone()).collect();
    match scratch.run(&Tree::new(), &Vec::from_iter(checks))? {
        Verdict::Passed { models } => println!("With no bug, the checks pass (models: {models})."),
        Verdict::Failed { model, message, .. } => {
            return Err(format!("{model} fails with no bug planted: {message}").into());
        }
    }
    Ok(())
}

fn catch(scratch: &Scratch, bug: &Bug, explain: bool) -> Result<()> {
    match scratch.run(&bug.files, &bug.checks)? {
        Verdict::Passed { models: 0 } => Err(format!("no model is named {:?}", bug.checks).into()),
        Verdict::Passed { .. } => Err(format!("{:?} passed", bug.checks).into()),
        Verdict::Failed { model, timeline, message } => {
            if !message.starts_with(&bug.expect) {
                let expected = &bug.expect;
                return Err(
                    format!("{model} said `{message}`, not `{expected}`\n{timeline}").into()
                );
            }
            if explain {
                println!("\n{}: {}\nIn {model}, {timeline}\n=> {message}", bug.name, bug.title);
            } else {
                println!("caught  {}\n        by {model}: {message}", bug.name);
            }
            Ok(())
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    let (core, bugs) = load()?;
    let chosen = choose(&bugs, arguments)?;
    let scratch = Scratch::new(&core)?;
    require_clean_pass(&scratch, &chosen)?;
    let mut caught = 0;
    for bug in &chosen {
        match catch(&scratch, bug, arguments[0] == "explain") {
            Ok(()) => caught += 1,
            Err(error) => println!("MISSED  {}: {error}", bug.name),
        }
    }
    let (ran, skipped) = (chosen.len(), bugs.len() - chosen.len());
    println!("\n{caught} of {ran} caught. {skipped} more still apply, and were not run.");
    if caught == ran { Ok(()) } else { Err("a planted bug was missed".into()) }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn every_bug_applies_and_describes_itself() {
    let (_, bugs) = load().unwrap_or_else(|error| panic!("{error}"));
    assert!(bugs[0].name.starts_with("01-") && bugs[10].name.starts_with("11-"));
    for bug in bugs {
        assert!(bug.title.ends_with('.'), "{} does not begin with a sentence", bug.name);
    }
}
