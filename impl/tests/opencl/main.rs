//! The OpenCL suite, on the first device that the loader lists. Without one it fails.
//!
//! A case that the platform cannot run is reported as ignored.

mod harness;
mod leak;
mod support;

mod client;
mod exit;
mod imports;
mod kernels;
mod lifetimes;
mod loading;
mod misuse;
mod recorded;

fn main() -> std::process::ExitCode {
    if let Ok(what) = std::env::var("LEASEHOLD_OPENCL_LEAK") {
        leak::on_purpose(what);
        return std::process::ExitCode::SUCCESS;
    }
    harness::run(&[
        kernels::CASES,
        misuse::CASES,
        imports::CASES,
        lifetimes::CASES,
        client::CASES,
        exit::CASES,
        loading::CASES,
        recorded::CASES,
    ])
}
