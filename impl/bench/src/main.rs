//! Leasehold beside PyTorch and cudarc's `CudaBlas`, all in one run on one GPU.
//!
//! `gpu-bench OUT.json [SECTION...] [OPTION...]` runs the named [`SECTIONS`], or all of them. With no
//! argument it lists the options.
//! `LEASEHOLD_TORCH` names PyTorch's `libtorch_cuda.so`, and `LEASEHOLD_CPP` the [C++ contenders](cpp).
//! Without one of them, its contenders are skipped.

mod cpp;
mod exits;
mod harness;
mod load;
mod lookups;
mod memory;
mod options;
mod products;
mod race;
mod report;
mod sweep;
mod torch;
mod workspace;

use harness::{Bench, Language};
use leasehold::cuda::Context;
use leasehold::cudarc::driver::{CudaContext, DriverError};
use options::Options;
use report::Report;
use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

/// In the order in which they run. PyTorch never gives memory back, so its sections come last.
const SECTIONS: [&str; 9] =
    ["sweep", "load", "products", "streams", "bits", "workspace", "exits", "memory", "lookups"];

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

/// Runs a section of the harness in each language that is chosen.
fn in_each_language(
    section: fn(&mut Bench, &Options, &mut Report),
    cuda: &Arc<CudaContext>,
    cpp: Option<cpp::Cpp>,
    options: &Options,
    report: &mut Report,
) -> Result<(), Box<dyn Error>> {
    let mut languages: Vec<Box<dyn Language>> = vec![Box::new(harness::Rust::new(cuda))];
    if let Some(cpp) = cpp {
        languages.push(Box::new(harness::Cpp::new(cpp.library)?));
    }
    for language in languages.into_iter().filter(|it| options.allows("language", it.name())) {
        let begin = Instant::now();
        section(&mut Bench::new(cuda, language, options.timing), options, report);
        println!("That took {:.1} s.", begin.elapsed().as_secs_f64());
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    abort_at_first_panic();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, contender] = &arguments[..]
        && flag == exits::CHILD
    {
        return exits::run_child(&device()?, contender);
    }
    let options = Options::parse(&arguments).unwrap_or_else(|error| {
        eprintln!("{error}\n{}", options::usage());
        std::process::exit(2)
    });
    let is_chosen = |section: &str| options.allows("sections", section);
    let needs_torch = is_chosen("memory") || is_chosen("lookups");
    let torch = if needs_torch { torch::Torch::load()? } else { None };
    let cpp = if options.allows("language", "cpp") { cpp::Cpp::load()? } else { None };
    if cpp.is_none() && options.names("language", "cpp") {
        return Err("C++ was asked for, but its contenders are missing".into());
    }
    let cuda = device()?;

    let mut report = Report::new(options.output.clone(), cuda.name()?)?;
    for section in SECTIONS.into_iter().filter(|section| is_chosen(section)) {
        match section {
            "sweep" => in_each_language(sweep::run, &cuda, cpp, &options, &mut report)?,
            "load" => in_each_language(load::run, &cuda, cpp, &options, &mut report)?,
            "products" => products::run(&cuda, cpp, &mut report),
            "streams" => products::run_many_streams(&cuda, &mut report),
            "bits" => products::run_repeats(&cuda, &mut report),
            "workspace" => workspace::run(&options.output, &arguments, &mut report)?,
            "exits" => exits::run(&mut report),
            "memory" => memory::run(&cuda, torch, &mut report),
            "lookups" => lookups::run(&cuda, torch, cpp, &mut report),
            _ => unreachable!("{section} is not a section"),
        }
        // The next section starts with no handle and no policy.
        Context::of(&cuda)?.close()?;
    }
    Ok(leasehold::shutdown()?)
}
