//! Workspaces that a user sets on a cuBLAS handle.

use crate::harness::cases;
use crate::many_streams::bits;
use crate::support::controls::Controls;
use crate::support::driver::MIB;
use crate::support::work::{LongSum, Product};
use crate::support::{on_threads, sized, streams, untracked_device};
use leasehold::Policy;
use leasehold::cuda::{self, Config, Context, Cublas};
use leasehold::cudarc::cublas::{CudaBlas, sys};
use leasehold::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};
use std::sync::{Arc, Barrier, Mutex};

cases! {
    AnyDriver: two_threads_on_one_stream_follow_the_manual;
    TestDriver: no_lease_begins_with_one_that_a_setup_has_set;
}

/// Fault: the workspace lasts until the handle changes stream, so that two streams share it.
fn no_lease_begins_with_one_that_a_setup_has_set() {
    let (controls, cuda) = (Controls::find().unwrap(), untracked_device());
    let buffer = cuda.default_stream().alloc_zeros::<u8>(MIB).unwrap();
    let address = buffer.device_ptr(buffer.stream()).0;
    let tf32 = sys::cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH;
    let config = Config::<Cublas>::new().math_mode(tf32).setup(move |&handle| {
        // SAFETY: the buffer outlives every lease.
        Ok(unsafe { sys::cublasSetWorkspace_v2(handle, address as _, MIB) }.result()?)
    });
    let check = |&handle: &sys::cublasHandle_t| {
        let mut math = sys::cublasMath_t::CUBLAS_DEFAULT_MATH;
        // SAFETY: the handle is leased, and `math` is writable.
        unsafe { sys::cublasGetMathMode(handle, &raw mut math) }.result().unwrap();
        assert_eq!((controls.workspace(handle), math), (0, tf32));
    };
    for policy in [Policy::pooled(), Policy::shared()] {
        let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, 3));
        gpu.configure_with(config.clone().policy(policy)).unwrap();
        gpu.warm_up::<Cublas>(&streams[0], 1).unwrap();
        let mut products: Vec<_> = streams.iter().map(|stream| Product::new(stream, 0)).collect();
        for product in &mut products {
            let stream = product.stream.clone();
            let request = || cuda::request::<Cublas>(&stream);
            // The second round follows leases that were lent the raw handle.
            for _ in 0..2 {
                request().call_keeping_settings(check).unwrap();
                check(request().lease().unwrap().handle());
                request().with_cudarc(|blas| check(blas.handle())).unwrap();
                product.queue();
            }
        }
        products.iter_mut().for_each(Product::check);
        gpu.close().unwrap();
    }
}

/// The function of this name in `docs/migration.md`.
fn with_workspace(stream: &Arc<CudaStream>, work: impl FnOnce(&CudaBlas)) -> leasehold::Result<()> {
    const BYTES: usize = 32 << 20;
    cuda::request::<Cublas>(stream).with_cudarc(|blas| {
        // SAFETY: cuBLAS writes a workspace before it reads it.
        let mut buffer = unsafe { stream.alloc::<u8>(BYTES) }?;
        let (address, _written) = buffer.device_ptr_mut(stream);
        // SAFETY: the buffer is freed in stream order, after the work. The next lease begins without it.
        unsafe { sys::cublasSetWorkspace_v2(*blas.handle(), address as _, BYTES) }.result()?;
        work(blas);
        Ok(())
    })?
}

/// Fault: the manual's advice lets the launches of two handles interleave on one buffer.
fn two_threads_on_one_stream_follow_the_manual() {
    let (controls, stream) = (Controls::find(), untracked_device().new_stream().unwrap());
    // Each thread has a handle at once, so neither waits for the other's.
    Context::of(stream.context()).unwrap().configure::<Cublas>(Policy::per_thread()).unwrap();
    let sum = LongSum::new(&stream);
    let mut alone = sum.new_output(&stream);
    with_workspace(&stream, |blas| sum.launch(blas, &mut alone)).unwrap();
    let (both_hold_one, workspaces) = (Barrier::new(2), Mutex::new(Vec::new()));
    let work = |_| {
        let mut outputs: Vec<_> = (0..sized(100, 3)).map(|_| sum.new_output(&stream)).collect();
        for output in &mut outputs {
            let launch = |blas: &CudaBlas| {
                workspaces.lock().unwrap().extend(controls.map(|it| it.workspace(*blas.handle())));
                both_hold_one.wait();
                sum.launch(blas, output);
                both_hold_one.wait();
            };
            with_workspace(&stream, launch).unwrap();
        }
        assert!(outputs.iter().all(|output| bits(output) == bits(&alone)));
    };
    on_threads(2, work, || ());
    // The test driver does not interleave kernels, but it shows each lease's workspace.
    for pair in workspaces.into_inner().unwrap().chunks(2) {
        assert!(pair[0] != pair[1] && !pair.contains(&0));
    }
}
