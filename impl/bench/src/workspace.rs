//! Speed, memory and bits once more, with the workspace that has cuBLAS order a handle's streams itself.

use crate::report::Report;
use std::error::Error;
use std::path::Path;
use std::process::Command;

/// cuBLAS reads it once, so another value takes another process.
pub const VARIABLE: &str = "CUBLAS_WORKSPACE_CONFIG";
const ONE_BUFFER: &str = ":32768:1";

const CHOICE: [&str; 6] =
    ["sweep", "streams", "bits", "--language=rust", "--work=loop", "--contenders=default"];
/// The options that hold for that process too.
const PASSED_ON: [&str; 5] =
    ["--streams=", "--threads=", "--rounds=", "--round-ms=", "--warm-up-ms="];

pub fn run(output: &Path, arguments: &[String], report: &mut Report) -> Result<(), Box<dyn Error>> {
    println!("With {VARIABLE}={ONE_BUFFER}:");
    let part = output.with_extension("workspace.json");
    let passed = arguments.iter().filter(|it| PASSED_ON.iter().any(|name| it.starts_with(name)));
    let mut command = Command::new(std::env::current_exe()?);
    let status = command.env(VARIABLE, ONE_BUFFER).arg(&part).args(CHOICE).args(passed).status()?;
    if !status.success() {
        return Err(format!("the run with {VARIABLE} ended with {status}").into());
    }
    report.add_file(&part)?;
    Ok(std::fs::remove_file(part)?)
}
