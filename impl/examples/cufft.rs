//! Adds a library that Leasehold does not know: cuFFT plans, keyed by their size.

use cudarc::cufft::result::{self as fft, CufftError};
use cudarc::cufft::sys::{cufftHandle, cufftType, float2};
use cudarc::driver::{CudaContext, DevicePtrMut, sys::CUstream};
use leasehold::cuda::{self, Config, Context, Library, Prepare};
use leasehold::{Error, Policy, Result};

enum Cufft {}

// SAFETY: a plan can change threads, and is rebound or destroyed without its old stream.
unsafe impl Library for Cufft {
    const NAME: &'static str = "cuFFT";
    // Each plan has a work area, so Leasehold must order the streams that use it.
    const OWNS_SCRATCH: bool = true;
    type Key = i32;
    type Handle = cufftHandle;

    unsafe fn create(size: &i32) -> Result<cufftHandle> {
        fft::plan_1d(*size, cufftType::CUFFT_C2C, 1).map_err(vendor)
    }

    unsafe fn prepare(plan: &mut cufftHandle, stream: CUstream, _: Prepare) -> Result<()> {
        // SAFETY: Leasehold passes a live plan and a live stream.
        unsafe { fft::set_stream(*plan, stream.cast()) }.map_err(vendor)
    }

    unsafe fn destroy(plan: cufftHandle) -> Result<()> {
        // SAFETY: Leasehold destroys a plan once, with its context current.
        unsafe { fft::destroy(plan) }.map_err(vendor)
    }
}

fn vendor(CufftError(status): CufftError) -> Error {
    Error::vendor(Cufft::NAME, status as i32, format!("{status:?}"))
}

fn main() -> Result<()> {
    // Plans are large, so keep one for each of the two sizes that were used last.
    cuda::set_default(Config::<Cufft>::new().policy(Policy::shared()).max_keys(2))?;
    let cuda = CudaContext::new(0)?;

    let mut spectra = Vec::new();
    for size in [64, 256, 64, 256, 128] {
        // Three turns of the unit circle, whose spectrum is one peak at 3.
        let angles = (0..size).map(|i| std::f32::consts::TAU * 3.0 * i as f32 / size as f32);
        let wave: Vec<_> = angles.map(|a| float2 { x: a.cos(), y: a.sin() }).collect();
        // Each transform has a stream of its own, and nobody waits for it.
        let stream = cuda.new_stream()?;
        let mut signal = stream.clone_htod(&wave)?;
        {
            let plan = cuda::request::<Cufft>(&stream).key(&size).lease()?;
            let (data, _written) = signal.device_ptr_mut(&stream);
            // SAFETY: the signal has the plan's size. -1 is the forward direction.
            plan.call(|&plan| unsafe { fft::exec_c2c(plan, data as _, data as _, -1) })?
                .map_err(vendor)?;
        }
        spectra.push(signal);
    }

    for spectrum in &spectra {
        for (bin, value) in spectrum.stream().clone_dtoh(spectrum)?.iter().enumerate() {
            let expected = if bin == 3 { spectrum.len() as f32 } else { 0.0 };
            assert!((value.x - expected).hypot(value.y) < 0.01, "bin {bin}: {value:?}");
        }
    }
    let gpu = Context::of(&cuda)?;
    let stats = gpu.stats_of::<Cufft>();
    assert_eq!((stats.created, stats.idle), (3, 2));
    println!("5 transforms of 3 sizes were right, and took 3 plans, of which 2 are kept");
    gpu.close()
}
