//! Runs the cases one after another, and lets a case continue in a child process.

use crate::support;
use libtest_mimic::{Arguments, Completion, Trial};
use std::env;
use std::process::{Command, ExitCode};

const CHILD: &str = "LEASEHOLD_OPENCL_CHILD";

/// Why a case did not reach its end.
pub enum Stop {
    Unsupported(&'static str),
    Failed(String),
}

impl<E: std::fmt::Debug + std::fmt::Display> From<E> for Stop {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::Failed(format!("{}: {error}", std::panic::Location::caller()))
    }
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub struct Case {
    pub path: &'static str,
    pub run: fn() -> Outcome,
}

impl Case {
    fn name(&self) -> &'static str {
        self.path.trim_start_matches("opencl::")
    }
}

/// Declares a module's `CASES`.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => {
        pub const CASES: &[$crate::harness::Case] = &[$($crate::harness::Case {
            path: concat!(module_path!(), "::", stringify!($case)),
            run: $case,
        }),+];
    };
}

pub(crate) use cases;

pub fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// Runs `body` in a new process that `set_up` has prepared, and which must print nothing.
/// `name` is the calling case, which that process enters again.
pub fn in_child(
    name: &str,
    set_up: impl FnOnce(&mut Command) -> Outcome,
    body: impl FnOnce() -> Outcome,
) -> Outcome {
    if is_child() {
        return body();
    }
    let mut command = Command::new(env::current_exe()?);
    set_up(command.env(CHILD, name))?;
    let output = command.output()?;
    if output.status.code() == Some(UNSUPPORTED.into()) {
        return Err(Stop::Unsupported("this loader cannot be put in that state"));
    }
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.is_empty(), "{}: {printed}", output.status);
    Ok(())
}

const UNSUPPORTED: u8 = 77;

fn trial(case: &'static Case) -> Trial {
    Trial::ignorable_test(case.name(), || match (case.run)() {
        Ok(()) => Ok(Completion::Completed),
        Err(Stop::Unsupported(reason)) => Ok(Completion::ignored_with(reason)),
        Err(Stop::Failed(message)) => Err(message.into()),
    })
}

pub fn run(modules: &[&'static [Case]]) -> ExitCode {
    let mut cases = modules.iter().copied().flatten();
    if let Ok(name) = env::var(CHILD) {
        return match (cases.find(|case| case.name() == name).expect("no such case").run)() {
            Ok(()) => ExitCode::SUCCESS,
            Err(Stop::Unsupported(_)) => UNSUPPORTED.into(),
            Err(Stop::Failed(message)) => panic!("{message}"),
        };
    }
    let mut arguments = Arguments::from_args();
    // One at a time, each name is printed before its case can crash the driver.
    arguments.test_threads.get_or_insert(1);
    if !arguments.list {
        match support::describe_platform() {
            Ok(platform) => println!("OpenCL suite on {platform}"),
            Err(error) => {
                eprintln!("the OpenCL suite needs a platform, such as pocl-opencl-icd: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    libtest_mimic::run(&arguments, cases.map(trial).collect()).exit_code()
}

/// Under a sanitizer, has the case reported as ignored.
pub fn leaks_on_purpose() -> Outcome {
    match std::env::var_os("LEASEHOLD_SANITIZE") {
        Some(_) => Err(Stop::Unsupported("not under a sanitizer: it leaks on purpose")),
        None => Ok(()),
    }
}
