//! A scratch folder for stand-in libraries.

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
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}
