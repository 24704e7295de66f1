//! Libraries that are missing or too old, met by a program in which any panic would abort.

use crate::harness::{cases, child, finish, ignore, test_driver};
use crate::support::controls::Controls;
use crate::support::{Folder, fixtures};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

cases! {
    TestDriver:
        each_missing_library_is_named_until_it_appears,
        versioned_file_names_are_enough,
        a_missing_symbol_is_named_until_the_library_is_replaced,
        a_missing_dependency_is_named,
        a_stub_driver_gives_its_status,
        a_stub_does_not_hide_the_driver;
    Parent: find_no_installed_library, open_the_primary_context;
}

fn find_no_installed_library() {
    for file in ["libcuda.so.1", "libcublas.so", "libcublas.so.12", "libcublas.so.13"] {
        // SAFETY: cudarc would load the same libraries.
        assert!(unsafe { libloading::Library::new(file) }.is_err());
    }
}

/// The fixture, running with one folder on its library path. The folder starts empty.
struct Program {
    folder: Folder,
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Program {
    fn start() -> Self {
        let name = "fixture-loading";
        let fixture = fixtures::build(&["--bin", name, "--", "-Cpanic=abort"], name);
        let mut probe = child("loading::find_no_installed_library");
        probe.env_remove("LD_LIBRARY_PATH");
        if !finish(probe).0.success() {
            ignore("CUDA is installed here, and cannot be hidden");
        }
        let folder = Folder::new();
        let mut command = Command::new(fixture);
        command.env("LD_LIBRARY_PATH", &folder.0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut program = Self { folder, process, output };
        assert_eq!(program.line(), "panics abort: true\n");
        program
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// Has it try once more. The outcome must start with `expected`.
    #[track_caller]
    fn expect(&mut self, expected: &str) -> String {
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
        let outcome = self.line();
        print!("{outcome}");
        assert!(outcome.starts_with(expected), "expected {expected}");
        outcome
    }

    /// Makes `file` the test driver.
    fn install(&self, file: &str) {
        let new = self.folder.0.join("new");
        std::os::unix::fs::symlink(test_driver().join(file), &new).unwrap();
        fs::rename(new, self.folder.0.join(file)).unwrap();
    }

    fn end(mut self) {
        let status = self.process.wait().unwrap();
        assert!(status.success(), "{status}");
    }
}

/// Fault: cudarc panics over a missing library, or the failure is remembered.
fn each_missing_library_is_named_until_it_appears() {
    let mut program = Program::start();
    for (library, file) in [("the CUDA driver", "libcuda.so"), ("cuBLAS", "libcublas.so")] {
        for _ in 0..2 {
            program.expect(&format!("MissingLibrary {{ library: {library:?}"));
        }
        program.install(file);
    }
    program.expect("Ok");
    program.end();
}

/// Fault: only the unversioned names are tried, which a machine without the toolkit lacks.
fn versioned_file_names_are_enough() {
    let mut program = Program::start();
    program.install("libcuda.so.1");
    program.install("libcublas.so.12");
    program.expect("Ok");
    program.end();
}

/// Fault: an old library loads, and cudarc panics at the first call that it lacks.
fn a_missing_symbol_is_named_until_the_library_is_replaced() {
    let mut program = Program::start();
    for (library, file, symbol) in [
        ("the CUDA driver", "libcuda.so.1", "cuCtxGetId"),
        ("cuBLAS", "libcublas.so.12", "cublasSetSmCountTarget"),
    ] {
        program.folder.stub(file, Some(symbol));
        program.expect(&format!("MissingSymbol {{ library: {library:?}, symbol: {symbol:?} }}"));
        program.install(file);
    }
    program.expect("Ok");
    program.end();
}

/// Fault: a panic on the toolkit's link-time stub, which containers often have on their path.
fn a_stub_driver_gives_its_status() {
    let mut program = Program::start();
    program.folder.stub("libcuda.so", None);
    program.expect(r#"Vendor { library: "the CUDA driver", status: 34"#);
    program.end();
}

/// Fault: the toolkit's link-time stub, `libcuda.so`, is tried before the driver's `libcuda.so.1`.
fn a_stub_does_not_hide_the_driver() {
    let stubs = Folder::new();
    stubs.stub("libcuda.so", None);
    let mut command = child("loading::open_the_primary_context");
    command.env("LD_LIBRARY_PATH", std::env::join_paths([&stubs.0, test_driver()]).unwrap());
    let (status, output) = finish(command);
    assert!(status.success(), "{output}");
}

fn open_the_primary_context() {
    let gpu = leasehold::cuda::Context::primary(0).unwrap();
    let retains = || Controls::find().unwrap().counter("primary_retains:0");
    assert_eq!(retains(), 1);
    gpu.close().unwrap();
    assert_eq!(retains(), 0);
}

/// Fault: a library that is there, but lacks a dependency, is reported as not found.
fn a_missing_dependency_is_named() {
    let mut program = Program::start();
    program.install("libcuda.so.1");
    let needed = program.folder.compile("libneeded.so", "");
    program.folder.link("libcublas.so.12", "", std::slice::from_ref(&needed));
    fs::remove_file(needed).unwrap();
    assert!(program.expect(r#"MissingLibrary { library: "cuBLAS""#).contains("libneeded.so"));
    program.end();
}
