//! Leasehold beside PyTorch and cudarc's `CudaBlas`, all in one run on one GPU.
//!
//! `gpu-bench OUT.json [GROUP...]` runs the named [`GROUPS`] of measurements, or all of them.
//! `LEASEHOLD_TORCH` names PyTorch's `libtorch_cuda.so`, and `LEASEHOLD_CPP` the [C++ contenders](cpp).
//! Without one of them, its contenders are skipped.

mod cpp;
mod load;
mod lookups;
mod memory;
mod products;
mod race;
mod report;
mod torch;

use leasehold::cuda::Context;
use leasehold::cudarc::driver::{CudaContext, DriverError};
use report::Report;
use std::sync::Arc;

/// In the order in which they run. PyTorch never gives memory back, so its groups come last.
const GROUPS: [&str; 9] =
    ["products", "streams", "bits", "burst", "crowd", "full", "exits", "memory", "lookups"];

fn device() -> Result<Arc<CudaContext>, DriverError> {
    let cuda = CudaContext::new(0)?;
    // SAFETY: each array here is written on one stream, and read on others only after a wait.
    // Events would add the same cost to every contender, and so flatter the ratios.
    unsafe { cuda.disable_event_tracking() };
    Ok(cuda)
}

/// The test driver computes on the CPU, and so gets smaller matrices. Its figures mean nothing.
fn is_rehearsal(cuda: &CudaContext) -> bool {
    cuda.name().is_ok_and(|name| name.contains("test driver"))
}

/// A thread that unwound would leave the others waiting at their barrier for ever.
fn abort_at_first_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort()
    }));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    abort_at_first_panic();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (output, chosen) = match &arguments[..] {
        [flag, work] if flag == load::CHILD => return load::run_child(&device()?, work),
        [flag, kind] if flag == load::exits::CHILD => {
            return load::exits::run_child(&device()?, kind);
        }
        [output, chosen @ ..] if chosen.iter().all(|group| GROUPS.contains(&group.as_str())) => {
            (output, chosen)
        }
        _ => return Err(format!("usage: gpu-bench OUT.json [{}]...", GROUPS.join("|")).into()),
    };
    let is_chosen = |group: &str| chosen.is_empty() || chosen.iter().any(|name| name == group);
    let needs_torch = is_chosen("memory") || is_chosen("lookups");
    let torch = if needs_torch { torch::Torch::load()? } else { None };
    let cpp = cpp::Cpp::load()?;
    let cuda = device()?;

    let mut report = Report::new(cuda.name()?);
    for group in GROUPS.into_iter().filter(|group| is_chosen(group)) {
        match group {
            "products" => products::run(&cuda, cpp, &mut report),
            "streams" => products::run_many_streams(&cuda, &mut report),
            "bits" => products::run_repeats(&cuda, &mut report),
            "exits" => load::exits::run(&mut report),
            "memory" => memory::run(&cuda, torch, &mut report),
            "lookups" => lookups::run(&cuda, torch, cpp, &mut report),
            _ => load::run(group, &cuda, &mut report),
        }
        // The next group starts with no handle and no policy, and cannot lose this one's results.
        Context::of(&cuda)?.close()?;
        std::fs::write(output, report.to_json())?;
    }
    Ok(leasehold::shutdown()?)
}
