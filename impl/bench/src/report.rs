//! Prints results as they come, and keeps them for the JSON file.

use serde_json::{Value, json};

pub struct Report {
    device: String,
    rows: Vec<Value>,
}

/// Which of a contender's samples a table shows.
#[derive(Clone, Copy)]
pub enum Summary {
    Median,
    Worst,
}

/// A table's column, headed by its unit.
pub type Column = (&'static str, Summary);

impl Report {
    pub fn new(device: String) -> Self {
        println!("Device: {device}. Median (quartiles), and its ratio to Leasehold's.");
        println!("A table gives the median of its first column, and the worst run in the others.");
        Self { device, rows: Vec::new() }
    }

    /// Adds one kind of work. Leasehold is the first contender.
    pub fn add(&mut self, work: &str, unit: &str, contenders: Vec<(&str, Vec<f64>)>) {
        println!("{work}");
        let mut first = None;
        for (contender, samples) in contenders {
            let [low, median, high, _] = self.record(work, contender, unit, samples);
            let ratio = ratio(median, &mut first);
            println!("  {contender:<22} {median:>11.1} {unit} ({low:.1} to {high:.1})  {ratio}");
        }
    }

    /// Adds work whose every run gives several figures. The ratio is that of the first column.
    pub fn add_table<const N: usize>(
        &mut self,
        work: &str,
        columns: [Column; N],
        contenders: &[(&str, Vec<[f64; N]>)],
    ) {
        let heads = columns.map(|(unit, _)| format!("{unit:>11}")).concat();
        println!("{work}\n  {:<18}{heads}  ratio", "");
        let mut first = None;
        for (contender, runs) in contenders {
            let shown: [f64; N] = std::array::from_fn(|index| {
                let ((unit, summary), samples) = (columns[index], runs.iter().map(|r| r[index]));
                let [_, median, _, worst] = self.record(work, contender, unit, samples.collect());
                match summary {
                    Summary::Median => median,
                    Summary::Worst => worst,
                }
            });
            let cells = shown.map(|value| format!("{:>11}", rounded(value))).concat();
            println!("  {contender:<18}{cells}  {}", ratio(shown[0], &mut first));
        }
    }

    /// Adds a contender that gave no figures.
    pub fn add_failure(&mut self, work: &str, contender: &str, reason: &str) {
        println!("  {contender:<18} did not finish: {reason}");
        self.rows.push(json!({ "work": work, "contender": contender, "failure": reason }));
    }

    /// Keeps a row for the file, and gives the three quartiles and the largest sample.
    fn record(&mut self, work: &str, name: &str, unit: &str, mut samples: Vec<f64>) -> [f64; 4] {
        samples.sort_by(f64::total_cmp);
        let count = samples.len();
        let points = [count / 4, count / 2, count * 3 / 4, count - 1].map(|index| samples[index]);
        let [low, median, high, max] = points.map(rounded);
        self.rows.push(json!({
            "work": work, "contender": name, "unit": unit,
            "median": median, "low": low, "high": high, "max": max, "samples": count,
        }));
        points
    }

    pub fn to_json(&self) -> String {
        let rows: Vec<String> = self.rows.iter().map(Value::to_string).collect();
        format!("{{\"device\":{},\"rows\":[\n{}\n]}}\n", json!(self.device), rows.join(",\n"))
    }
}

fn rounded(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// The ratio of `value` to the first one that was passed with `first`.
fn ratio(value: f64, first: &mut Option<f64>) -> String {
    let ratio = value / *first.get_or_insert(value);
    if ratio.is_finite() { format!("{ratio:.3}") } else { String::new() }
}
