//! Settings that are made once, and calls that promise to change none.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::reset;
use crate::support::work::{Product, shape};
use crate::support::{device, fates, on_threads};
use leasehold::Error;
use leasehold::cuda::{self, Config, Context, Cublas};
use leasehold::cudarc::cublas::sys::cublasAtomicsMode_t::*;
use leasehold::cudarc::cublas::sys::cublasMath_t::*;
use leasehold::cudarc::cublas::sys::{self, cublasAtomicsMode_t, cublasHandle_t, cublasMath_t};
use leasehold::cudarc::cublas::{CudaBlas, Gemm};
use std::sync::Mutex;

cases! {
    AnyDriver:
        every_kind_of_lease_begins_with_the_setup,
        a_setup_that_fails_or_panics_loses_no_handle;
    TestDriver: a_call_that_keeps_the_settings_leaves_nothing_to_restore;
    Gpu: tf32_gives_the_bits_that_it_gives_a_cuda_blas;
}

pub fn modes(&handle: &cublasHandle_t) -> (cublasMath_t, cublasAtomicsMode_t) {
    let (mut math, mut atomics) = (CUBLAS_DEFAULT_MATH, CUBLAS_ATOMICS_NOT_ALLOWED);
    // SAFETY: the handle is leased, and both values are writable.
    unsafe {
        sys::cublasGetMathMode(handle, &raw mut math).result().unwrap();
        sys::cublasGetAtomicsMode(handle, &raw mut atomics).result().unwrap();
    }
    (math, atomics)
}

/// Reads the modes, and then changes one as a careless user would.
fn read_and_spoil(handle: &cublasHandle_t) -> (cublasMath_t, cublasAtomicsMode_t) {
    let found = modes(handle);
    // SAFETY: the handle is leased.
    unsafe { sys::cublasSetMathMode(*handle, CUBLAS_PEDANTIC_MATH) }.result().unwrap();
    found
}

/// Fault: a setting is lost in a later lease, on another handle, in a `CudaBlas`, or after a reset.
fn every_kind_of_lease_begins_with_the_setup() {
    let wanted @ (math, atomics) = (CUBLAS_TF32_TENSOR_OP_MATH, CUBLAS_ATOMICS_ALLOWED);
    cuda::set_default(Config::<Cublas>::new().math_mode(math).atomics_mode(atomics)).unwrap();
    for _ in 0..2 {
        let (cuda, _) = device();
        let work = |_| {
            let stream = cuda.new_stream().unwrap();
            let request = || cuda::request::<Cublas>(&stream);
            for _ in 0..3 {
                assert_eq!(read_and_spoil(leasehold::cublas(&stream).unwrap().handle()), wanted);
                assert_eq!(request().lease().unwrap().call(read_and_spoil), Ok(wanted));
                assert_eq!(request().call_keeping_settings(modes), Ok(wanted));
                assert_eq!(request().with_cudarc(|blas| read_and_spoil(blas.handle())), Ok(wanted));
            }
        };
        on_threads(3, work, || ());
        // SAFETY: nothing of the context is in use.
        unsafe { reset(&cuda) };
    }
}

/// Fault: the handle leaks, or serves a lease with half of its settings.
fn a_setup_that_fails_or_panics_loses_no_handle() {
    let (cuda, stream) = device();
    let (gpu, turns) = (Context::of(&cuda).unwrap(), Mutex::new(0..));
    let failure = || Error::vendor("a setup", 5, "it failed");
    let config = Config::<Cublas>::new().setup(move |_| {
        let turn = turns.lock().unwrap().next();
        match turn {
            Some(0) => Err(failure()),
            Some(1) => std::panic::resume_unwind(Box::new("it panicked")),
            _ => Ok(()),
        }
    });
    gpu.configure_with(config.math_mode(CUBLAS_TF32_TENSOR_OP_MATH)).unwrap();
    assert_eq!(leasehold::cublas(&stream).err(), Some(failure()));
    let panicked = Error::Panicked { message: "it panicked".to_owned() };
    assert_eq!(leasehold::cublas(&stream).err(), Some(panicked));
    assert_eq!(modes(leasehold::cublas(&stream).unwrap().handle()).0, CUBLAS_TF32_TENSOR_OP_MATH);
    gpu.close().unwrap();
    assert_eq!(fates(gpu.stats()), (1, 1, 0));
}

/// Fault: each such lease pays for a restore and a setup.
fn a_call_that_keeps_the_settings_leaves_nothing_to_restore() {
    let (controls, (_cuda, stream)) = (Controls::find().unwrap(), device());
    cuda::set_default(Config::<Cublas>::new().math_mode(CUBLAS_TF32_TENSOR_OP_MATH)).unwrap();
    let mut product = Product::new(&stream, 0);
    product.compute();
    let before = controls.counter("library_calls");
    for _ in 0..5 {
        let blas = leasehold::cublas(&stream).unwrap();
        blas.call_keeping_settings(|&handle| product.launch_raw(handle)).unwrap().unwrap();
        drop(blas);
        let request = cuda::request::<Cublas>(&stream);
        request.call_keeping_settings(|&handle| product.launch_raw(handle)).unwrap().unwrap();
    }
    assert_eq!(controls.counter("library_calls") - before, 10);
    product.check();
}

/// Fault: the GEMM silently runs in full precision, and seven times slower.
fn tf32_gives_the_bits_that_it_gives_a_cuda_blas() {
    const SIDE: usize = 1024;
    let (_cuda, stream) = device();
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<f32> = (0..SIDE * SIDE).map(|_| random.f32()).collect();
    let input = stream.clone_htod(&input).unwrap();
    let square = |gemm: &dyn Fn(&mut _)| {
        let mut output = stream.alloc_zeros::<f32>(SIDE * SIDE).unwrap();
        gemm(&mut output);
        crate::many_streams::bits(&output)
    };
    let (own, shape) = (CudaBlas::new(stream.clone()).unwrap(), shape(SIDE, SIDE));
    // SAFETY: the arrays cover the shape, and `own` is alive.
    unsafe {
        let exact = square(&|output| own.gemm(shape, &input, &input, output).unwrap());
        sys::cublasSetMathMode(*own.handle(), CUBLAS_TF32_TENSOR_OP_MATH).result().unwrap();
        let tf32 = square(&|output| own.gemm(shape, &input, &input, output).unwrap());
        assert!(exact != tf32);
        cuda::set_default(Config::<Cublas>::new().math_mode(CUBLAS_TF32_TENSOR_OP_MATH)).unwrap();
        for _ in 0..3 {
            let blas = leasehold::cublas(&stream).unwrap();
            assert!(square(&|output| blas.gemm(shape, &input, &input, output).unwrap()) == tf32);
            read_and_spoil(blas.handle());
        }
    }
}
