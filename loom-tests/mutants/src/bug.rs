//! The bugs: those in `bugs/`, and one for each ordering that could be weaker.
//!
//! A `.bug` file has a sentence that says what goes wrong, a `check:` line that names a model, an `expect:` line with the start
//! of its message, and hunks. A hunk is `@@ path` and lines as in a diff. It has no line numbers:
//! its old lines must be in the file exactly once, give or take their indentation.

use crate::{Result, Tree};
use std::path::{Path, PathBuf};

pub struct Bug {
    pub name: String,
    pub title: String,
    /// A model's full name; or, ending in `::`, a group in which any model may catch the bug.
    pub checks: Vec<String>,
    pub expect: String,
    /// The files that change, as they are with the bug.
    pub files: Tree,
}

impl Bug {
    /// Whether its name contains `part`. A number counts only at the start, so `03-` is not in `103-`.
    pub fn is_named(&self, part: &str) -> bool {
        let is_number = part.starts_with(|first: char| first.is_ascii_digit());
        if is_number { self.name.starts_with(part) } else { self.name.contains(part) }
    }
}

/// Reads the `.bug` files among `files`, and applies each to `core`.
pub fn planted(files: &Tree, core: &Tree) -> Result<Vec<Bug>> {
    let read = |(path, text): (&PathBuf, &String)| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        parse(&name, text, core).map_err(|error| format!("{}: {error}", path.display()).into())
    };
    files.iter().map(read).collect()
}

fn parse(name: &str, text: &str, core: &Tree) -> Result<Bug> {
    let mut parts = text.split("\n@@ ");
    let header = parts.next().unwrap_or_default();
    let field = |key: &str| {
        let value = header.lines().find_map(|line| line.strip_prefix(key));
        value.map(str::to_owned).ok_or(format!("no line starts with `{key}`"))
    };
    let mut files = Tree::new();
    for hunk in parts {
        let (path, lines) = hunk.split_once('\n').ok_or("a hunk is empty")?;
        let source = files.get(Path::new(path)).or(core.get(Path::new(path)));
        let changed = apply(lines, source.ok_or(format!("{path} is not in the core"))?)?;
        files.insert(path.into(), changed);
    }
    if files.iter().all(|(path, text)| core[path] == *text) {
        return Err("it changes nothing".into());
    }
    Ok(Bug {
        name: name.to_owned(),
        title: header.lines().next().unwrap_or_default().to_owned(),
        checks: vec![field("check: ")?],
        expect: field("expect: ")?,
        files,
    })
}

fn apply(hunk: &str, source: &str) -> Result<String> {
    let side = |mark: char| -> Vec<&str> {
        hunk.lines().filter_map(|line| line.strip_prefix([' ', mark])).collect()
    };
    let (old, new) = (side('-'), side('+'));
    if old.is_empty() {
        return Err("a hunk has no old line to find".into());
    }
    let mut lines: Vec<&str> = source.lines().collect();
    let matches = |window: &[&str]| window.iter().zip(&old).all(|(a, b)| a.trim() == b.trim());
    let windows = lines.windows(old.len()).enumerate();
    let starts: Vec<usize> =
        windows.filter_map(|(at, found)| matches(found).then_some(at)).collect();
    let [start] = starts[..] else {
        let (count, old) = (starts.len(), old.join("\n"));
        return Err(format!("stale: the core has these lines {count} times:\n{old}").into());
    };
    lines.splice(start..start + old.len(), new);
    Ok(lines.join("\n") + "\n")
}

/// Each ordering that is not relaxed, with one step down from it.
const WEAKER: [(&str, &str); 5] = [
    ("Acquire", "Relaxed"),
    ("Release", "Relaxed"),
    ("AcqRel", "Acquire"),
    ("AcqRel", "Release"),
    ("SeqCst", "AcqRel"),
];

/// Finds the orderings in the source, so that a new one cannot be left out.
pub fn weakened(core: &Tree) -> Vec<Bug> {
    let shipped = |path: &Path| !path.starts_with("model/src/testing");
    let mut bugs = Vec::new();
    for (path, source) in core.iter().filter(|(path, _)| shipped(path)) {
        // The activity flags order a lease against the exit gate, the ledger its start against its end on
        // another thread, and the rest order two leases.
        let (checks, expect): (&[&str], _) = if path.ends_with("activity.rs") {
            (&["exit_by_itself::"], "broke")
        } else if path.ends_with("ledger.rs") {
            (&["tickets::a_release_against_the_start_of_its_lease"], "broke Exclusive: data race")
        } else {
            (&["pairs::lease::", "pool::"], "broke Exclusive: data race")
        };
        for (strong, weak) in WEAKER {
            for (at, _) in source.match_indices(strong) {
                let (before, after) = (&source[..at], &source[at + strong.len()..]);
                let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
                if line.contains("//") || line.starts_with("use ") || !after.starts_with([',', ')'])
                {
                    continue;
                }
                let signature = before.rsplit("fn ").next().unwrap_or_default();
                let function = signature.split(['(', '<']).next().unwrap_or_default();
                let before = before.trim_end_matches("Ordering::");
                let changed = format!("{before}std::sync::atomic::Ordering::{weak}{after}");
                bugs.push(Bug {
                    name: format!("ordering-{function}-{}", weak.to_lowercase()),
                    title: format!("`{function}` has {weak} for {strong}."),
                    checks: checks.iter().map(|&check| check.to_owned()).collect(),
                    expect: expect.to_owned(),
                    files: Tree::from([(path.clone(), changed)]),
                });
            }
        }
    }
    bugs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_replaces_its_lines() {
        assert_eq!(apply(" a\n-b\n+c\n", "a\n  b\nb\n").unwrap(), "a\nc\nb\n");
    }

    #[test]
    fn a_hunk_that_matches_never_or_twice_is_stale() {
        for source in ["a\n", "b\nb\n"] {
            assert!(apply("-b\n", source).unwrap_err().to_string().starts_with("stale"));
        }
    }

    #[test]
    fn only_orderings_in_code_are_weakened() {
        let source = "use x::{Acquire, Release};\nfn f() {\n// Acquire, then\nw.load(Acquire)\n}";
        let bugs = weakened(&Tree::from([("a.rs".into(), source.to_owned())]));
        let names: Vec<_> = bugs.iter().map(|bug| bug.name.as_str()).collect();
        assert_eq!(names, ["ordering-f-relaxed"]);
    }
}
