//! Loads that the sweep does not cover, each with the ratio and the longest wait that it should meet.

mod crowds;
mod neighbours;
mod streams;

use crate::harness::{Bench, Comparison};
use crate::options::Options;
use crate::report::Report;
use serde_json::json;
use std::time::Duration;

struct Row {
    name: &'static str,
    /// The least ratio to the peer that is acceptable, where one has been set.
    mark: Option<f64>,
    /// The longest wait must be shorter than this.
    wait_mark_ms: f64,
    measure: fn(&mut Bench) -> Comparison,
}

const fn row(name: &'static str, mark: Option<f64>, measure: fn(&mut Bench) -> Comparison) -> Row {
    Row { name, mark, wait_mark_ms: 100.0, measure }
}

/// The burst is last, because its streams stay. The full device comes just before it, because the driver
/// holds up the next create for 0.3 s once all that memory has been freed.
const ROWS: [Row; 11] = [
    row("hold-1ms", Some(8.0), |bench| crowds::holding(bench, Duration::from_millis(1))),
    row("hold-100us", Some(3.0), |bench| crowds::holding(bench, Duration::from_micros(100))),
    row("empty", None, |bench| crowds::holding(bench, Duration::ZERO)),
    row("held", Some(0.7), neighbours::held_handle),
    row("slow-create", Some(0.85), neighbours::slow_create),
    row("pairs", Some(0.8), streams::worst_pair),
    row("round-8", None, |bench| streams::going_round(bench, 8)),
    row("round-16", None, |bench| streams::going_round(bench, 16)),
    row("round-32", None, |bench| streams::going_round(bench, 32)),
    row("full", Some(0.85), crowds::full_device),
    Row { wait_mark_ms: 1_000.0, ..row("burst", Some(1.0), crowds::burst) },
];

pub fn names() -> Vec<&'static str> {
    ROWS.iter().map(|row| row.name).collect()
}

pub fn run(bench: &mut Bench, options: &Options, report: &mut Report) {
    let language = bench.language.name();
    println!("load: {language}\nrow          mark{}", Comparison::HEADS);
    for Row { name, mark, wait_mark_ms, measure } in ROWS {
        if !options.allows("rows", name) {
            continue;
        }
        let comparison = measure(bench);
        let is_slow = mark.is_some_and(|mark| comparison.ratio() < mark);
        let waits_long = comparison.ours.wait_ms() >= wait_mark_ms;
        println!(
            "{name:<12}{:>5}{comparison}{}{}",
            mark.map_or("-".into(), |mark| format!("{mark:.2}")),
            if is_slow { "  SLOW" } else { "" },
            if waits_long { "  LONG WAIT" } else { "" },
        );
        report.add_load_row(comparison.to_json(json!({
            "language": language, "row": name, "mark": mark, "wait_mark_ms": wait_mark_ms,
            "met": !is_slow && !waits_long && comparison.ours.failures == 0,
        })));
    }
}
