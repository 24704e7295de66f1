//! The core with a backend that does nothing, beside other ways to keep a handle.
//!
//! Writes each benchmark's median to `bench/cpu.json` in the target folder.

mod eviction;
mod scaling;
mod warm;

use criterion::Criterion;
use leasehold_model::testing::Noop;
use leasehold_model::{Context, Identity, Ownership, Table};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

type Stream = Arc<u8>;
type Library = Noop<Stream>;

fn open(table: &Table<()>, address: usize) -> Context<()> {
    table.open(Identity { address, life: 0 }, (), Ownership::Borrowed, ()).unwrap()
}

/// Criterion, and how many times it has run each benchmark.
struct Suite {
    criterion: Criterion,
    passes: BTreeMap<String, usize>,
}

impl Suite {
    /// `timed` does that many operations, and says how long they took.
    fn add(&mut self, name: &str, mut timed: impl FnMut(u64) -> Duration) {
        let pass = self.passes.entry(name.to_owned()).or_default();
        let id = format!("{name}_{pass}");
        self.criterion.bench_function(&id, |bencher| bencher.iter_custom(&mut timed));
        *pass += 1;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder =
        PathBuf::from(env::var_os("LEASEHOLD_BENCH_OUT").ok_or("run this with `make bench`")?);
    let samples = folder.join("criterion");
    let criterion = Criterion::default()
        .output_directory(&samples)
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(15)
        .nresamples(2_000);
    let mut suite = Suite { criterion, passes: BTreeMap::new() };
    // Many short passes, so that drift in the machine touches every benchmark alike.
    (0..15).for_each(|_| warm::run(&mut suite));
    (0..3).for_each(|_| scaling::run(&mut suite));
    (0..3).for_each(|_| eviction::run(&mut suite));

    let mut medians = Map::new();
    for (name, passes) in suite.passes {
        let mut found = Vec::new();
        for pass in 0..passes {
            let file = fs::read(samples.join(format!("{name}_{pass}/new/estimates.json")))?;
            let estimates: Value = serde_json::from_slice(&file)?;
            found.push(estimates["median"]["point_estimate"].as_f64().ok_or("no median")?);
        }
        found.sort_by(f64::total_cmp);
        let median = found[passes / 2];
        println!("{name:<40} {median:>10.1} ns ({:.1} to {:.1})", found[0], found[passes - 1]);
        medians.insert(format!("{name}_ns"), ((median * 100.0).round() / 100.0).into());
    }
    for name in warm::STREAM_COUNTS.map(|count| format!("lease_over_{count}_streams")) {
        let nanos = |name: &str| medians[&format!("{name}_ns")].as_f64().ok_or("no median");
        let ratio = nanos(&name)? / nanos("warm_lease")?;
        println!("{name:<40} {ratio:>10.2} times a warm lease");
        medians.insert(format!("{name}_to_warm"), ((ratio * 100.0).round() / 100.0).into());
    }
    let [few, many] = eviction::MAX_KEYS.map(|keys| format!("eviction_among_{keys}_keys"));
    let nanos = |name: &str| medians[&format!("{name}_ns")].as_f64().ok_or("no median");
    let ratio = nanos(&many)? / nanos(&few)?;
    println!("{many:<40} {ratio:>10.2} times {few}");
    medians.insert("eviction_growth".into(), ((ratio * 100.0).round() / 100.0).into());
    Ok(fs::write(folder.join("cpu.json"), format!("{:#}\n", Value::Object(medians)))?)
}
