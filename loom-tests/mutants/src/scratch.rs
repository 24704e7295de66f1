//! A copy of the core and its models, in a workspace of its own under the target folder.

use crate::{Result, Tree, read_tree, root};
use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub struct Scratch {
    target: PathBuf,
    clean: Tree,
    /// Keeps a second run out.
    _lock: File,
}

/// What became of the models that ran.
pub enum Verdict {
    Passed { models: usize },
    Failed { model: String, timeline: String, message: String },
}

unsafe extern "C" {
    safe fn flock(file: c_int, operation: c_int) -> c_int;
}

const LOCK_EX: c_int = 2;

impl Scratch {
    pub fn new(core: &Tree) -> Result<Self> {
        let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), Into::into);
        let target = std::path::absolute(target)?;
        let folder = target.join("planted");
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        if flock(lock.as_raw_fd(), LOCK_EX) != 0 {
            return Err(std::io::Error::last_os_error().into());
        }
        let mut clean = core.clone();
        for part in ["Cargo.toml", "model-loom", "src", "tests"] {
            clean.extend(read_tree(&Path::new("loom-tests").join(part))?);
        }
        clean.extend(read_tree(Path::new("model/tests/switches"))?);
        // A file that an earlier run left here could clash with a module that has moved since.
        for part in ["model", "loom-tests"].map(|part| folder.join(part)) {
            if part.exists() {
                fs::remove_dir_all(part)?;
            }
        }
        clean.insert("Cargo.toml".into(), manifest()?);
        fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        Ok(Self { target, clean, _lock: lock })
    }

    /// Builds the copy with `changes`, and runs `checks` on it.
    pub fn run(&self, changes: &Tree, checks: &[String]) -> Result<Verdict> {
        self.write(changes)?;
        let built = self.cargo_test(&["--no-run"])?;
        if !built.status.success() {
            let errors = String::from_utf8_lossy(&built.stderr);
            return Err(format!("it does not compile:\n{errors}").into());
        }
        let mut arguments = vec!["--", "--test-threads=1"];
        if !checks.iter().any(|check| check.ends_with("::")) {
            arguments.push("--exact");
        }
        arguments.extend(checks.iter().map(String::as_str));
        let ran = self.cargo_test(&arguments)?;
        let report = String::from_utf8_lossy(&ran.stdout);
        if ran.status.success() {
            let models = report.lines().filter(|line| line.ends_with("... ok")).count();
            return Ok(Verdict::Passed { models });
        }
        first_failure(&report).ok_or_else(|| {
            let errors = String::from_utf8_lossy(&ran.stderr);
            format!("the models crashed, with no verdict:\n{report}{errors}").into()
        })
    }

    /// Leaves unchanged files alone, so that a build is incremental.
    fn write(&self, changes: &Tree) -> Result<()> {
        for (path, clean) in &self.clean {
            let text = changes.get(path).unwrap_or(clean);
            let path = self.target.join("planted").join(path);
            if fs::read_to_string(&path).ok().as_ref() != Some(text) {
                fs::create_dir_all(path.parent().ok_or("a file has a folder")?)?;
                fs::write(path, text)?;
            }
        }
        Ok(())
    }

    fn cargo_test(&self, arguments: &[&str]) -> Result<Output> {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(self.target.join("planted"));
        // The real target folder has loom built already.
        cargo.env("CARGO_TARGET_DIR", &self.target);
        cargo.env("RUST_BACKTRACE", "0").env_remove("RUST_TEST_NOCAPTURE");
        cargo.env_remove("LEASEHOLD_DEEP");
        cargo.args(["--config", "profile.dev.package.leasehold-model-loom.opt-level=0"]);
        cargo.args(["test", "-p", "leasehold-loom-tests", "--test", "models"]).args(arguments);
        Ok(cargo.output()?)
    }
}

/// The real workspace's manifest, cut down to the models. It has a version of its own, or cargo
/// would keep a build with a bug under the same name as the real one.
fn manifest() -> Result<String> {
    let real = fs::read_to_string(root().join("Cargo.toml"))?;
    let rewrite = || {
        let (_, package) = real.split_once("[workspace.package]")?;
        let (before, version) = package.split_once("\nversion = \"")?;
        let (version, after) = version.split_once('"')?;
        Some(format!(
            "[workspace]\nresolver = \"3\"\nmembers = [\"loom-tests\", \"loom-tests/model-loom\"]\n\n\
             [workspace.package]{before}\nversion = \"{version}-planted\"{after}"
        ))
    };
    rewrite().ok_or("Cargo.toml has no version under [workspace.package]".into())
}

fn first_failure(report: &str) -> Option<Verdict> {
    let (_, failure) = report.split_once("\n---- ")?;
    let (model, output) = failure.split_once(" stdout ----")?;
    let (timeline, end) = output[output.find("loom failed")?..].split_once("\n=> ")?;
    Some(Verdict::Failed {
        model: model.to_owned(),
        timeline: timeline.to_owned(),
        message: end.lines().next()?.to_owned(),
    })
}
