//! Plain leases and `with_cudarc` draw on one pool.

use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{Ballast, MIB};
use crate::support::work::Product;
use crate::support::{configured, device, fates, on_threads, untracked_device};
use leasehold::cuda::{self, Context, Cublas};
use leasehold::{Error, Policy};
use std::sync::Barrier;

cases! {
    AnyDriver:
        sixteen_threads_that_lease_in_both_ways_keep_to_one_cap,
        one_shared_handle_serves_both_ways,
        a_warm_up_serves_with_cudarc_on_a_full_device,
        #[cfg(feature = "cudnn")]
        cudnn_has_one_cap_and_a_setup_for_its_raw_form;
    TestDriver:
        #[cfg(feature = "cudnn")]
        cudnn_makes_only_the_forms_that_are_needed,
        #[cfg(feature = "cudnn")]
        a_cudnn_form_that_cannot_be_made_loses_nothing;
}

fn queue_with_cudarc(product: &mut Product) {
    let stream = product.stream.clone();
    cuda::request::<Cublas>(&stream).with_cudarc(|blas| product.launch(blas)).unwrap().unwrap();
}

/// Fault: each way of leasing has a cap of its own, so that there are 8 handles.
fn sixteen_threads_that_lease_in_both_ways_keep_to_one_cap() {
    let (cuda, all_live) = (untracked_device(), Barrier::new(16));
    let gpu = configured(&cuda, Policy::pooled().cap(4));
    let work = |index: usize| {
        let mut product = Product::new(&cuda.new_stream().unwrap(), index);
        all_live.wait();
        for turn in index..index + 10 {
            if turn % 2 == 0 {
                product.queue()
            } else {
                queue_with_cudarc(&mut product)
            }
            product.check();
        }
        all_live.wait();
    };
    on_threads(16, work, || ());
    assert_eq!(fates(gpu.stats()), (4, 0, 0));
    assert!(Controls::find().is_none_or(|controls| controls.counter("cublasCreate") == 4));
}

/// Fault: a handle is destroyed or added to change its form, or one made for a raw stream has no wrapper.
fn one_shared_handle_serves_both_ways() {
    let (cuda, stream) = device();
    let (gpu, mut product) = (configured(&cuda, Policy::shared()), Product::new(&stream, 0));
    // SAFETY: the stream outlives the lease.
    let first = *unsafe { gpu.lease_raw::<Cublas>(stream.cu_stream()) }.unwrap().handle();
    for _ in 0..2 {
        assert_eq!(gpu.request::<Cublas>(&stream).with_cudarc(|blas| *blas.handle()), Ok(first));
        queue_with_cudarc(&mut product);
        product.check();
        product.compute();
    }
    let nested = gpu.request::<Cublas>(&stream).with_cudarc(|_| leasehold::cublas(&stream).err());
    assert_eq!((nested, fates(gpu.stats())), (Ok(Some(Error::WouldDeadlock)), (1, 0, 0)));
}

/// Fault: `with_cudarc` needs a handle of its own, for which there is no room by then.
fn a_warm_up_serves_with_cudarc_on_a_full_device() {
    let (cuda, stream) = device();
    let (gpu, mut product) = (Context::of(&cuda).unwrap(), Product::new(&stream, 0));
    gpu.warm_up::<Cublas>(&stream, 1).unwrap();
    let _weights = Ballast::leaving(&cuda, 32 * MIB);
    queue_with_cudarc(&mut product);
    product.check();
    assert_eq!(gpu.stats().created, 1);
}

/// Fault: a raw handle that is made after its wrapper is unbound, or misses the setup.
#[cfg(feature = "cudnn")]
fn cudnn_has_one_cap_and_a_setup_for_its_raw_form() {
    use leasehold::cuda::{Config, Cudnn};
    use leasehold::cudarc::cudnn::sys::cudnnGetStream;
    use std::sync::mpsc;

    let ((cuda, stream), (set_up, handles)) = (device(), mpsc::channel());
    let gpu = Context::of(&cuda).unwrap();
    let config = Config::<Cudnn>::new().policy(Policy::shared());
    let config = config.setup(move |handle| {
        set_up.send(handle.addr()).unwrap();
        Ok(())
    });
    gpu.configure_with(config).unwrap();
    let nested = gpu.request::<Cudnn>(&stream).with_cudarc(|_| leasehold::cudnn(&stream).err());
    assert_eq!((nested, handles.try_iter().count()), (Ok(Some(Error::WouldDeadlock)), 0));

    let (lease, mut bound) = (leasehold::cudnn(&stream).unwrap(), std::ptr::null_mut());
    // SAFETY: the handle is leased.
    unsafe { cudnnGetStream(*lease.handle(), &raw mut bound) }.result().unwrap();
    assert_eq!((bound.cast(), handles.try_recv()), (stream.cu_stream(), Ok(lease.handle().addr())));
    assert_eq!(gpu.stats().created, 1);
}

/// Fault: a program pays for a form that it never uses, a warm-up leaves one out, or a trim leaks one.
#[cfg(feature = "cudnn")]
fn cudnn_makes_only_the_forms_that_are_needed() {
    let (controls, (cuda, stream)) = (Controls::find().unwrap(), device());
    let gpu = Context::of(&cuda).unwrap();
    let request = || gpu.request::<cuda::Cudnn>(&stream);
    let plain: &dyn Fn() = &|| drop(request().lease().unwrap());
    let wrapped: &dyn Fn() = &|| request().with_cudarc(|_| ()).unwrap();
    let warm_up: &dyn Fn() = &|| request().warm_up(1).unwrap();
    for (steps, expected) in [
        ([plain, plain, wrapped], [1, 1, 2]),
        ([wrapped, wrapped, plain], [1, 1, 2]),
        ([warm_up, wrapped, plain], [2, 2, 2]),
    ] {
        let live = steps.map(|step| {
            step();
            controls.counter("live_handles")
        });
        assert_eq!((live, gpu.trim(), controls.counter("live_handles")), (expected, 1, 0));
    }
}

/// Fault: the form that exists is leaked, or the other is never tried again.
#[cfg(feature = "cudnn")]
fn a_cudnn_form_that_cannot_be_made_loses_nothing() {
    let (controls, (cuda, stream)) = (Controls::find().unwrap(), device());
    let gpu = Context::of(&cuda).unwrap();
    let request = || gpu.request::<cuda::Cudnn>(&stream);
    let plain: &dyn Fn() -> _ = &|| request().lease().map(drop);
    let wrapped: &dyn Fn() -> _ = &|| request().with_cudarc(|_| ());
    for [first, second] in [[plain, wrapped], [wrapped, plain]] {
        first().unwrap();
        controls.fail("cudnnCreate", 1, 4004);
        assert!(second().unwrap_err().is_out_of_memory());
        assert_eq!([second(), first()], [Ok(()), Ok(())]);
        assert_eq!((gpu.trim(), controls.counter("live_handles")), (1, 0));
    }
    // A warm-up makes the raw form first. Only the wrapper asks for this attribute.
    controls.fail("cuDeviceGetAttribute", 1, 999);
    assert!(matches!(request().warm_up(1), Err(Error::Vendor { status: 999, .. })));
    assert_eq!(controls.counter("live_handles"), 0);
}
