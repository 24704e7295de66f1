//! The CUDA suite. Each case runs in a process of its own, on that process's main thread, and its
//! comment starts with the fault that it guards against.
//!
//! It runs on the test driver, or with `LEASEHOLD_GPU=1` on real hardware. A case that needs the
//! other one is reported as ignored, as is one that cannot run under `LEASEHOLD_SANITIZE=1`.
//! `--nocapture` shows what the cases measure. On a GPU, `exit::` is the slow part.

mod harness;
mod support;

mod caches;
mod capture;
mod configuration;
mod contexts;
mod declared;
mod defaults;
mod exit;
mod fork;
mod full;
mod graphs;
mod growth;
mod host_memory;
mod keys;
mod libraries;
mod limits;
mod load;
mod loader_lock;
mod loading;
mod many_streams;
mod memory;
mod naive;
mod one_cap;
mod out_of_memory;
mod ownership;
mod plugin;
mod pools;
mod products;
mod refusals;
mod requests;
mod scratch;
mod settings;
mod setup;
mod sharing;
mod stale;
mod stalls;
mod stranded;
mod teardown;
mod user_workspace;
mod vendors;
mod wrappers;

fn main() -> std::process::ExitCode {
    harness::run(&[
        caches::CASES,
        capture::CASES,
        configuration::CASES,
        contexts::CASES,
        declared::CASES,
        defaults::CASES,
        exit::CASES,
        exit::gate::CASES,
        exit::guard::CASES,
        exit::matrix::CASES,
        exit::own::CASES,
        exit::thread_end::CASES,
        fork::CASES,
        full::CASES,
        #[cfg(feature = "cudnn")]
        graphs::convolutions::CASES,
        #[cfg(feature = "cudnn")]
        graphs::cudnn::CASES,
        graphs::plans::CASES,
        growth::CASES,
        host_memory::CASES,
        #[cfg(feature = "cublaslt")]
        libraries::cublaslt::CASES,
        #[cfg(feature = "cudnn")]
        libraries::cudnn::CASES,
        #[cfg(feature = "cusolver")]
        libraries::cusolver::CASES,
        #[cfg(feature = "cusparse")]
        libraries::cusparse::CASES,
        #[cfg(feature = "cublaslt")]
        libraries::workspace::CASES,
        keys::CASES,
        limits::CASES,
        load::CASES,
        loader_lock::CASES,
        loading::CASES,
        many_streams::CASES,
        memory::CASES,
        naive::CASES,
        one_cap::CASES,
        out_of_memory::CASES,
        ownership::CASES,
        plugin::CASES,
        pools::CASES,
        pools::ends::CASES,
        products::CASES,
        refusals::CASES,
        requests::CASES,
        scratch::CASES,
        settings::CASES,
        setup::CASES,
        sharing::CASES,
        stale::CASES,
        stalls::CASES,
        stranded::CASES,
        teardown::CASES,
        user_workspace::CASES,
        vendors::CASES,
        wrappers::CASES,
    ])
}
