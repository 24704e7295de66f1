//! cudarc's own wrappers, lent by `with_cudarc`. Real work through those of cuBLASLt and cuDNN is in
//! `libraries`.

use crate::capture::capture;
use crate::harness::cases;
use crate::many_streams::bits;
use crate::support::children::{assert_all_clean, runs, seed};
use crate::support::controls::Controls;
use crate::support::driver::{new_context, reset};
use crate::support::work::{LongSum, Product};
use crate::support::{device, fates, jitter, on_thread, sized, streams, untracked_device};
use leasehold::cuda::{self, Context, Cublas, Library, Prepare};
use leasehold::cudarc::cublas::CudaBlas;
use leasehold::cudarc::driver::{CudaStream, sys::CUstream};
use leasehold::{Error, Policy, Result};
use std::sync::{Arc, mpsc};
use std::thread;

cases! {
    AnyDriver:
        a_cuda_blas_serves_streams_that_come_and_go,
        busy_streams_give_the_serial_bits,
        an_idle_wrapper_keeps_no_context_alive,
        wrappers_survive_a_reset,
        wrappers_spoil_no_capture,
        main_returns_while_workers_are_inside_wrappers,
        a_users_library_gets_the_cudarc_stream,
        #[cfg(feature = "cudnn")]
        a_cudnn_that_outlives_its_lease_is_lent_to_nobody;
    TestDriver: a_failing_create_or_destroy_is_an_error_and_no_panic;
    Parent: busy;
}

fn queue(product: &mut Product) -> Result<()> {
    let stream = product.stream.clone();
    Ok(cuda::request::<Cublas>(&stream).with_cudarc(|blas: &CudaBlas| product.launch(blas))??)
}

/// Borrows each kind of wrapper that holds a stream, and says how many kinds there are.
fn touch_each(stream: &Arc<CudaStream>) -> u64 {
    cuda::request::<Cublas>(stream).with_cudarc(|_| ()).unwrap();
    #[cfg(feature = "cudnn")]
    cuda::request::<cuda::Cudnn>(stream).with_cudarc(|_| ()).unwrap();
    1 + u64::from(cfg!(feature = "cudnn"))
}

/// Fault: an idle wrapper holds its last stream, so that each new stream needs a new handle.
fn a_cuda_blas_serves_streams_that_come_and_go() {
    let (cuda, _) = device();
    for seed in 0..40 {
        let mut product = Product::new(&cuda.new_stream().unwrap(), seed);
        queue(&mut product).unwrap();
        product.check();
    }
    let gpu = Context::of(&cuda).unwrap();
    assert_eq!((gpu.trim_of::<Cublas>(), fates(gpu.stats_of::<Cublas>())), (1, (1, 1, 0)));
}

/// Fault: parking a handle between leases counts as a further stream on it.
fn busy_streams_give_the_serial_bits() {
    let cuda = untracked_device();
    let streams = streams(&cuda, 32);
    let sum = LongSum::new(&streams[0]);
    let mut serial = sum.new_output(&streams[0]);
    sum.launch(&CudaBlas::new(streams[0].clone()).unwrap(), &mut serial);
    let turns = streams.iter().cycle().take(sized(50, 5) * streams.len());
    let mut outputs: Vec<_> = turns.map(|stream| sum.new_output(stream)).collect();
    for output in &mut outputs {
        let stream = output.stream().clone();
        cuda::request::<Cublas>(&stream).with_cudarc(|blas| sum.launch(blas, output)).unwrap();
    }
    let serial = bits(&serial);
    let differing = outputs.iter().filter(|output| bits(output) != serial).count();
    assert_eq!((Context::of(&cuda).unwrap().stats().created, differing), (16, 0));
}

/// Fault: a dropped context lives on in a wrapper, also after its user's panic, or dies twice.
fn an_idle_wrapper_keeps_no_context_alive() {
    for _ in 0..3 {
        let stream = new_context(0).new_stream().unwrap();
        let cuda = Arc::downgrade(stream.context());
        touch_each(&stream);
        let unwind = |_: &CudaBlas| std::panic::resume_unwind(Box::new(()));
        let lend = || cuda::request::<Cublas>(&stream).with_cudarc(unwind);
        assert!(std::panic::catch_unwind(lend).is_err());
        #[cfg(feature = "cudnn")]
        drop(cuda::request::<cuda::Cudnn>(&stream).with_cudarc(Arc::clone).unwrap());
        drop(stream);
        assert_eq!(cuda.strong_count(), 0);
    }
}

/// Fault: a wrapper's `Drop` destroys a handle of the old context, which crashes.
fn wrappers_survive_a_reset() {
    let cuda = untracked_device();
    let (old, kinds) = (Context::of(&cuda).unwrap(), touch_each(&cuda.default_stream()));
    // SAFETY: nothing of the context is in use.
    unsafe { reset(&cuda) };
    let cuda = untracked_device();
    touch_each(&cuda.default_stream());
    let mut product = Product::new(&cuda.default_stream(), 0);
    queue(&mut product).unwrap();
    product.check();
    let new = Context::of(&cuda).unwrap();
    new.close().unwrap();
    assert_eq!([old, new].map(|gpu| fates(gpu.stats())), [(kinds, 0, kinds), (kinds, kinds, 0)]);
}

/// Fault: creating, binding or parking a wrapper spoils this thread's capture, or another's.
fn wrappers_spoil_no_capture() {
    let cuda = untracked_device();
    let [mut captured, mut beside] =
        [0, 1].map(|seed| Product::new(&cuda.new_stream().unwrap(), seed));
    let stream = captured.stream.clone();
    let graph = capture(&stream, || {
        touch_each(&stream);
        queue(&mut captured).unwrap();
        on_thread(|| {
            touch_each(&beside.stream);
            queue(&mut beside).unwrap();
        });
    });
    graph.as_ref().expect("a spoiled capture").0.launch().unwrap();
    captured.check();
    beside.check();
}

/// Fault: a wrapper is used or dropped during the exit handlers.
fn main_returns_while_workers_are_inside_wrappers() {
    assert_all_clean(&runs("wrappers::busy", 14));
}

fn busy() {
    let (seed, (cuda, _), (ready, started)) = (seed(), device(), mpsc::channel());
    let policy = if seed % 2 == 0 { Policy::pooled() } else { Policy::per_thread() };
    crate::support::configured(&cuda, policy);
    for index in 0..4 {
        let (mut product, ready) =
            (Product::new(&cuda.new_stream().unwrap(), index), ready.clone());
        thread::spawn(move || {
            loop {
                touch_each(&product.stream);
                queue(&mut product).unwrap();
                let _ = ready.send(());
            }
        });
    }
    started.iter().take(8).for_each(drop);
    jitter(seed, 3_000);
}

/// Fault: cudarc's `unwrap` panics, at an error recorded earlier or at a destroy that fails.
fn a_failing_create_or_destroy_is_an_error_and_no_panic() {
    let (controls, (cuda, stream)) = (Controls::find().unwrap(), device());
    controls.fail("cublasCreate", 1, 3);
    let refused = cuda::request::<Cublas>(&stream).with_cudarc(|_| ()).unwrap_err();
    assert!(refused.is_out_of_memory(), "{refused}");

    let gpu = Context::of(&cuda).unwrap();
    let earlier = leasehold::cudarc::driver::sys::CUresult::CUDA_ERROR_UNKNOWN.result();
    cuda.record_err(earlier);
    let kinds = touch_each(&stream);
    assert_eq!(cuda.check_err(), earlier);

    controls.set_sticky(cuda.cu_ctx(), 700);
    assert!(matches!(gpu.close(), Err(Error::Vendor { .. })));
    assert_eq!(fates(gpu.stats()), (kinds, kinds, 0));
}

/// A library whose handle is the stream that it was last given, if that was cudarc's.
enum Echo {}

// SAFETY: the handle is no vendor's object.
unsafe impl Library for Echo {
    const NAME: &'static str = "echo";
    type Key = ();
    type Handle = [Option<Arc<CudaStream>>; 2];

    unsafe fn create((): &()) -> Result<Self::Handle> {
        Ok([None, None])
    }

    unsafe fn create_on((): &(), stream: &Arc<CudaStream>) -> Result<Self::Handle> {
        Ok([Some(stream.clone()), None])
    }

    unsafe fn prepare(handle: &mut Self::Handle, _: CUstream, _: Prepare) -> Result<()> {
        handle[1] = None;
        Ok(())
    }

    unsafe fn prepare_on(
        handle: &mut Self::Handle,
        stream: &Arc<CudaStream>,
        _: Prepare,
    ) -> Result<()> {
        handle[1] = Some(stream.clone());
        Ok(())
    }

    unsafe fn destroy(_: Self::Handle) -> Result<()> {
        Ok(())
    }
}

/// Fault: a wrapper of the user's, which needs an `Arc<CudaStream>`, cannot be pooled.
fn a_users_library_gets_the_cudarc_stream() {
    let (cuda, first) = device();
    let (gpu, second) = (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap());
    gpu.configure::<Echo>(Policy::shared()).unwrap();
    // SAFETY: the stream outlives each lease.
    let raw = || unsafe { gpu.lease_raw::<Echo>(second.cu_stream()) }.unwrap().handle().clone();
    for stream in [&first, &second] {
        let seen = [Some(first.clone()), Some(stream.clone())];
        assert_eq!(*gpu.lease::<Echo>(stream).unwrap().handle(), seen);
    }
    assert_eq!(raw(), [Some(first.clone()), None]);
    gpu.trim();
    assert_eq!((raw(), Arc::strong_count(&first)), ([None, None], 1));
}

/// Fault: two users share the handle, or it is destroyed under a descriptor, twice or never.
#[cfg(feature = "cudnn")]
fn a_cudnn_that_outlives_its_lease_is_lent_to_nobody() {
    let (cuda, stream) = device();
    let gpu = Context::of(&cuda).unwrap();
    // This is what a descriptor holds.
    let keep = || cuda::request::<cuda::Cudnn>(&stream).with_cudarc(Arc::clone).unwrap();
    let (first, second) = (keep(), keep());
    assert!(!Arc::ptr_eq(&first, &second));
    let first_again = Arc::as_ptr(&first);
    drop(first);
    assert_eq!(Arc::as_ptr(&keep()), first_again);

    gpu.close().unwrap();
    let live = || Controls::find().map(|controls| controls.counter("live_handles"));
    assert!(live().is_none_or(|live| live == 1) && Arc::strong_count(&second) == 1);
    drop(second);
    assert!(live().is_none_or(|live| live == 0) && Arc::strong_count(&stream) == 1);
}
