//! Programs that cargo builds for a case.

#[path = "../../fixtures/cargo.rs"]
mod cargo;

use std::path::PathBuf;

const PLUGIN: &str = "LEASEHOLD_PLUGIN";

/// The plugin that has its own copy of Leasehold. A GPU bundle brings it ready built.
pub fn plugin() -> PathBuf {
    std::env::var_os(PLUGIN)
        .map_or_else(|| build(&["--lib"], "libleasehold_plugin.so"), PathBuf::from)
}

/// Builds the plugin once for all the children of this case. Call it before starting a thread.
pub fn share_plugin() {
    // SAFETY: the process has one thread.
    unsafe { std::env::set_var(PLUGIN, plugin()) };
}

/// Builds a fixture, and gives the path of the product that is called `file`.
pub fn build(arguments: &[&str], file: &str) -> PathBuf {
    crate::harness::ignore_if_sanitized("cargo builds its fixture");
    let output = cargo::rustc(arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = String::from_utf8(output.stdout).unwrap();
    let mut strings = messages.rsplit('"').map(PathBuf::from);
    strings.find(|path| path.is_absolute() && path.ends_with(file)).unwrap()
}
