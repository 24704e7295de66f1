//! Keeps the JSON file up to date, so that a run that is cut short loses nothing.

use crate::workspace;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct Report {
    path: PathBuf,
    device: String,
    sweep: Vec<Value>,
    load: Vec<Value>,
    /// The results of all other sections.
    rows: Vec<Value>,
}

impl Report {
    pub fn new(path: PathBuf, device: String) -> std::io::Result<Self> {
        println!("Device: {device}. Speeds and times are medians, with any quartiles in brackets.");
        let report = Self { path, device, sweep: Vec::new(), load: Vec::new(), rows: Vec::new() };
        report.save().map(|()| report)
    }

    pub fn add_sweep_point(&mut self, point: Value) {
        self.sweep.push(tagged(point));
        self.save().unwrap();
    }

    pub fn add_load_row(&mut self, row: Value) {
        self.load.push(tagged(row));
        self.save().unwrap();
    }

    /// Adds the results that another run has written.
    pub fn add_file(&mut self, path: &Path) -> std::io::Result<()> {
        let mut other: Value = serde_json::from_slice(&std::fs::read(path)?)?;
        for (name, list) in
            [("sweep", &mut self.sweep), ("load", &mut self.load), ("rows", &mut self.rows)]
        {
            list.extend(serde_json::from_value::<Vec<Value>>(other[name].take())?);
        }
        self.save()
    }

    /// Prints and adds one kind of work. Each ratio is to the first contender, which is Leasehold.
    pub fn add(&mut self, work: &str, unit: &str, contenders: Vec<(&str, Vec<f64>)>) {
        println!("{work}");
        let mut first = None;
        for (contender, samples) in contenders {
            let [low, median, high, _] = self.record(work, contender, unit, samples);
            let ratio = ratio(median, &mut first);
            println!("  {contender:<22} {median:>11.1} {unit} ({low:.1} to {high:.1})  {ratio}");
        }
        self.save().unwrap();
    }

    /// Keeps a row for the file, and gives the three quartiles and the largest sample.
    fn record(&mut self, work: &str, name: &str, unit: &str, mut samples: Vec<f64>) -> [f64; 4] {
        samples.sort_by(f64::total_cmp);
        let count = samples.len();
        let points = [count / 4, count / 2, count * 3 / 4, count - 1].map(|index| samples[index]);
        let [low, median, high, max] = points.map(rounded);
        self.rows.push(tagged(json!({
            "work": work, "contender": name, "unit": unit,
            "median": median, "low": low, "high": high, "max": max, "samples": count,
        })));
        points
    }

    /// Writes one result on each line.
    fn save(&self) -> std::io::Result<()> {
        let lists = [("sweep", &self.sweep), ("load", &self.load), ("rows", &self.rows)];
        let lists = lists.map(|(name, values)| {
            let lines: Vec<String> = values.iter().map(|value| format!("\n{value}")).collect();
            format!(",\n\"{name}\":[{}\n]", lines.join(","))
        });
        let text = format!("{{\"device\":{}{}}}\n", json!(self.device), lists.concat());
        std::fs::write(&self.path, text)
    }
}

/// Notes on a result that cuBLAS did not have its default workspace.
fn tagged(mut result: Value) -> Value {
    if let Ok(config) = std::env::var(workspace::VARIABLE) {
        result["workspace"] = json!(config);
    }
    result
}

fn rounded(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// The ratio of `value` to the first one that was passed with `first`.
fn ratio(value: f64, first: &mut Option<f64>) -> String {
    let ratio = value / *first.get_or_insert(value);
    if ratio.is_finite() { format!("{ratio:.3}") } else { String::new() }
}
