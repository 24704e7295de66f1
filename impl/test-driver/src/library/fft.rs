//! cuFFT: one-dimensional complex plans, computed from the definition.

use std::f64::consts::TAU;

use super::FFT;
use super::handle::{create, destroy, set_stream};
use super::launch::Launch;
use crate::driver::block::Span;
use crate::ffi::{Out, Pointer};
use crate::state;
use crate::status::*;

const C2C: i32 = 0x29;

type Complex = [f32; 2];

#[derive(Clone, Copy)]
pub struct Plan {
    size: usize,
    batches: usize,
}

impl Plan {
    /// `sign` is that of the exponent: -1 forward, 1 inverse. Neither is normalised.
    fn transform(self, input: &Span, output: &Span, sign: f64) {
        let n = self.size;
        let roots: Vec<_> = (0..n).map(|i| (sign * TAU * i as f64 / n as f64).sin_cos()).collect();
        for first in (0..self.batches).map(|batch| batch * n) {
            let signal: Vec<Complex> = (0..n).map(|i| input.read(first + i)).collect();
            for k in 0..n {
                let sum = signal.iter().enumerate().fold([0.0; 2], |sum, (i, value)| {
                    let ((sin, cos), [re, im]) = (roots[i * k % n], value.map(f64::from));
                    [sum[0] + re * cos - im * sin, sum[1] + re * sin + im * cos]
                });
                output.write::<Complex>(first + k, sum.map(|part| part as f32));
            }
        }
    }
}

exports! {
    fn cufftPlan1d(out: Out<u32>, size: i32, kind: i32, batches: i32) as Entry::Library(&FFT) {
        out.set(0)?;
        require(size > 0 && batches > 0, INVALID_VALUE)?;
        require(kind == C2C, NOT_SUPPORTED)?;
        let plan = Plan { size: size as usize, batches: batches as usize };
        out.set(create(&FFT, Some(plan))? as u32)
    }
    fn cufftDestroy(h: u32) as Entry::Handle(&FFT, h as usize) { destroy(h as usize) }
    fn cufftSetStream(h: u32, stream: usize) as Entry::Handle(&FFT, h as usize) {
        set_stream(h as usize, stream)
    }
    fn cufftExecC2C(
        h: u32, input: Pointer, output: Pointer, sign: i32,
    ) as Entry::Handle(&FFT, h as usize) {
        require(matches!(sign, -1 | 1), INVALID_VALUE)?;
        let plan = state::lock().handle(h as usize).plan.ok_or(INVALID_VALUE)?;
        let launch = Launch::begin(h as usize)?;
        let len = (plan.size * plan.batches).saturating_mul(size_of::<Complex>());
        let (input, output) = (launch.device(input, len), launch.device(output, len));
        launch.through_plan(output.clone(), move || plan.transform(&input, &output, sign.into()))
    }
}
