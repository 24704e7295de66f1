//! A scratch folder for stand-in libraries.

use crate::harness::test_driver;
use std::path::PathBuf;
use std::process::{self, Command};
use std::{env, fs};

/// It is removed at the drop. A process has one at a time.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Self {
        let path = env::temp_dir().join(format!("leasehold-cuda-{}", process::id()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    /// Builds C source as the shared library `file`.
    pub fn compile(&self, file: &str, source: &str) -> PathBuf {
        self.link(file, source, &[])
    }

    /// The same, with libraries that it depends on.
    pub fn link(&self, file: &str, source: &str, needed: &[PathBuf]) -> PathBuf {
        let (input, output) = (self.0.join("source.c"), self.0.join(file));
        fs::write(&input, source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wl,--no-as-needed", "-o"])
            .arg(&output)
            .arg(input)
            .args(needed);
        assert!(cc.status().unwrap().success());
        output
    }

    /// Makes `file` a library with the test driver's functions, but for `lacking`. Each returns
    /// `CUDA_ERROR_STUB_LIBRARY`.
    pub fn stub(&self, file: &str, lacking: Option<&str>) {
        let mut list = Command::new("nm");
        list.args(["--dynamic", "--defined-only"]).arg(test_driver().join(file));
        let symbols = String::from_utf8(list.output().unwrap().stdout).unwrap();
        let names = symbols.lines().filter_map(|line| line.rsplit(' ').next());
        let kept = names.filter(|&name| name.starts_with("cu") && Some(name) != lacking);
        let code: Vec<_> = kept.map(|name| format!("int {name}(void) {{ return 34; }}")).collect();
        self.compile(file, &code.join("\n"));
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}
