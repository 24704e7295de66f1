//! Transforms on leased cuFFT plans, whose results are known.

use super::fft::Cufft;
use super::sized;
use leasehold::cuda::{self, Lease};
use leasehold::cudarc::cufft::result as fft;
use leasehold::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use std::sync::Arc;

/// On a GPU, a size that cuFFT transforms in several passes through its work area.
pub fn size() -> usize {
    sized(3 * 5 * 7 * (1 << 16), 8)
}

/// An impulse of some height, whose spectrum has that height in every bin.
pub struct Impulse {
    height: f32,
    input: CudaSlice<f32>,
    output: CudaSlice<f32>,
}

impl Impulse {
    pub fn several(cuda: &Arc<CudaContext>, count: u8) -> Vec<Self> {
        let stream = cuda.default_stream();
        let impulse = |height: u8| {
            let [mut input, output] = [(); 2].map(|()| stream.alloc_zeros(2 * size()).unwrap());
            stream.memcpy_htod(&[f32::from(height)], &mut input).unwrap();
            Self { height: height.into(), input, output }
        };
        let impulses = (1..=count).map(impulse).collect();
        cuda.synchronize().unwrap();
        impulses
    }

    pub fn queue<const ORDERED: bool>(&self, stream: &Arc<CudaStream>) {
        self.queue_and::<ORDERED>(stream, || ());
    }

    /// Runs `last` before the lease ends.
    pub fn queue_and<const ORDERED: bool>(&self, stream: &Arc<CudaStream>, last: impl FnOnce()) {
        let plan = cuda::request::<Cufft<ORDERED>>(stream).key(&size()).lease().unwrap();
        self.launch(&plan);
        last();
    }

    pub fn launch<const ORDERED: bool>(&self, plan: &Lease<Cufft<ORDERED>, &Arc<CudaStream>>) {
        let [from, to] = [&self.input, &self.output].map(|array| array.device_ptr(plan.stream()).0);
        // SAFETY: both arrays have the plan's size. -1 is the forward direction.
        let transform = |&plan: &_| unsafe { fft::exec_c2c(plan, from as _, to as _, -1) };
        plan.call_keeping_settings(transform).unwrap().unwrap();
    }

    /// Checks the result, and clears it so that it cannot pass twice.
    #[track_caller]
    pub fn check(&mut self) {
        assert!(self.is_right(), "a wrong transform");
        self.output.stream().clone().memset_zeros(&mut self.output).unwrap();
        self.output.context().synchronize().unwrap();
    }

    pub fn is_right(&self) -> bool {
        self.output.context().synchronize().unwrap();
        let spectrum = self.output.stream().clone_dtoh(&self.output).unwrap();
        spectrum
            .chunks(2)
            .step_by(sized(101, 1))
            .all(|bin| (bin[0] - self.height).hypot(bin[1]) < 0.01)
    }
}
