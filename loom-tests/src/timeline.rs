//! Draws a journal with one column for each thread.

use leasehold_model::control::{Action, Event};
use std::fmt;
use std::panic::Location;
use std::path::Path;

pub(crate) fn draw(out: &mut impl fmt::Write, events: &[Event]) -> fmt::Result {
    let mut columns: Vec<(&str, usize)> = Vec::new();
    let mut rows = Vec::new();
    let start = events.iter().position(|event| event.action == Action::Spawn).unwrap_or(0);
    for (index, event) in events.iter().enumerate() {
        // Nothing races before the second thread starts, so the outline is enough.
        if index < start && !matches!(event.action, Action::Note(_)) {
            continue;
        }
        let Some(mut text) = describe(event, events.get(index + 1)) else { continue };
        let column = columns.iter().position(|(thread, _)| *thread == event.thread);
        let column = column.unwrap_or_else(|| {
            columns.push((event.thread, event.thread.len()));
            columns.len() - 1
        });
        if text == "unlocks" && rows.last() == Some(&(column, "locks".to_owned())) {
            rows.pop();
            text = "locks, unlocks".to_owned();
        }
        columns[column].1 = columns[column].1.max(text.len());
        rows.push((column, text));
    }
    rows.dedup();

    let mut line = |cell: &dyn Fn(usize) -> String| {
        let cells = columns.iter().enumerate();
        let cells: Vec<_> = cells.map(|(at, (_, width))| format!("{:width$}", cell(at))).collect();
        writeln!(out, "  {}", cells.join(" | ").trim_end())
    };
    line(&|at| columns[at].0.to_owned())?;
    line(&|at| "-".repeat(columns[at].1))?;
    rows.iter().try_for_each(|(column, text)| {
        line(&|at| if at == *column { text.clone() } else { String::new() })
    })
}

fn describe(event: &Event, next: Option<&Event>) -> Option<String> {
    let function = || function_at(event.place);
    // The checking backend's atomic is only there to let loom switch threads.
    let in_backend = event.place.file().contains("testing");
    Some(match event.action {
        Action::Note(words) => words.to_owned(),
        Action::Arrive if next.is_some_and(|next| next.thread != event.thread) => {
            format!("... paused in {}", function())
        }
        Action::Arrive => return None,
        Action::Atomic { .. } if in_backend => match function().as_str() {
            "lease" | "enter" | "closed" => return None,
            call => format!("{call} is running"),
        },
        Action::Atomic { read, wrote } => {
            let seen = match read {
                Some(bits) if event.place.file().ends_with("slot/state.rs") => {
                    word(bits).to_owned()
                }
                Some(value) => value.to_string(),
                None => return Some(format!("{}: stores", function())),
            };
            format!("{}: {} {seen}", function(), if wrote { "was" } else { "sees" })
        }
        Action::Spawn => "=== starts a thread ===".to_owned(),
        Action::Lock => "locks".to_owned(),
        Action::Unlock => "unlocks".to_owned(),
        Action::Wait => format!("unlocks and waits in {}", function()),
        Action::Notify => format!("notifies in {}", function()),
        Action::Touch if next.is_none() => format!("reaches for a cell in {}", function()),
        Action::Touch => return None,
        Action::Free if event.place.file().ends_with("thread/mod.rs") => {
            "frees its storage".to_owned()
        }
        Action::Free => "frees the slot".to_owned(),
    })
}

/// The states of `model/src/slot/state.rs`.
fn word(bits: u64) -> &'static str {
    match bits {
        0 => "idle",
        1 => "idle, frozen",
        u64::MAX => "ended",
        _ if bits & 1 == 0 => "held",
        _ => "held, frozen",
    }
}

/// The name of the function around a line, or else the line's own.
fn function_at(place: &Location) -> String {
    let name = || {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent()?;
        let source = std::fs::read_to_string(root.join(place.file())).ok()?;
        let above = source.lines().take(place.line() as usize);
        let (_, signature) = above.filter_map(|line| line.split_once("fn ")).last()?;
        signature.split(['(', '<']).next().map(str::to_owned)
    };
    name().unwrap_or_else(|| format!("{}:{}", place.file(), place.line()))
}
