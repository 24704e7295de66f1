//! Failures at the worst moments: in a thread's exit, in an unwind, in a create.

use crate::harness::{cases, child, finish};
use crate::support::controls::Controls;
use crate::support::twin::{BEFORE_CREATE, Twin};
use crate::support::work::Product;
use crate::support::{configured, device, fates};
use leasehold::cuda::Context;
use leasehold::cudarc::driver::CudaContext;
use leasehold::{Error, Policy};
use std::{panic, process, thread};

cases! {
    TestDriver:
        a_destroy_fails_as_its_thread_ends,
        a_failed_destroy_does_not_stop_a_close,
        a_callback_never_runs_in_another_context,
        a_create_that_ends_the_process_ends_it;
    Parent: exit_from_create, exit_from_a_workers_create;
}

/// Fault: an `unwrap` in a destructor aborts the process, or the destroy is tried again.
fn a_destroy_fails_as_its_thread_ends() {
    let controls = Controls::find().unwrap();
    let mut elsewhere = Product::new(&CudaContext::new(1).unwrap().default_stream(), 0);
    for (sticky, unwinds) in [(false, false), (false, true), (true, false), (true, true)] {
        let (cuda, stream) = device();
        let (gpu, attempts) =
            (configured(&cuda, Policy::per_thread()), controls.counter("cublasDestroy"));
        let work = || {
            let _blas = leasehold::cublas(&stream).unwrap();
            if sticky {
                controls.set_sticky(cuda.cu_ctx(), 700);
            } else {
                controls.fail("cublasDestroy", 1, 14);
            }
            if unwinds {
                panic::resume_unwind(Box::new(()));
            }
        };
        assert_eq!(thread::scope(|scope| scope.spawn(work).join()).is_err(), unwinds);

        let Some(Error::Vendor { library: "cuBLAS", detail, .. }) = gpu.stats().last_error else {
            panic!("{:?}", gpu.stats());
        };
        assert!(detail.contains("cublasDestroy"), "{detail}");
        assert_eq!(leasehold::cublas(&stream).is_err(), sticky);
        elsewhere.compute();
        gpu.close().unwrap();
        let handles = if sticky { 1 } else { 2 };
        assert_eq!(fates(gpu.stats()), (handles, handles, 0));
        assert_eq!(controls.counter("cublasDestroy"), attempts + handles);
    }
}

/// Fault: the first failure strands the other handles, the callbacks and the context.
fn a_failed_destroy_does_not_stop_a_close() {
    let (controls, gpu) = (Controls::find().unwrap(), Context::primary(0).unwrap());
    gpu.warm_up::<Twin>(&device().1, 3).unwrap();
    let (ran, has_run) = std::sync::mpsc::channel();
    gpu.on_close(move || ran.send(()).unwrap()).unwrap();
    gpu.on_close(|| panic::resume_unwind(Box::new("a callback"))).unwrap();
    controls.fail("cublasDestroy", 1, 14);
    assert!(matches!(gpu.close(), Err(Error::Vendor { status: 14, .. })));
    has_run.try_recv().unwrap();
    assert_eq!(["cublasDestroy", "live_contexts"].map(|name| controls.counter(name)), [3, 0]);
}

/// Fault: the push fails, and the callback runs with whatever context was current.
fn a_callback_never_runs_in_another_context() {
    let (controls, gpu) = (Controls::find().unwrap(), Context::primary(0).unwrap());
    let (ran, has_run) = std::sync::mpsc::channel();
    for name in ["older", "newer"] {
        let ran = ran.clone();
        gpu.on_close(move || ran.send(name).unwrap()).unwrap();
    }
    let _current = CudaContext::new(1).unwrap();
    controls.fail("cuCtxPushCurrent", 1, 999);
    let closed = gpu.close();
    assert_eq!(Vec::from_iter(has_run.try_iter()), ["older"]);
    assert!(matches!(closed, Err(Error::Vendor { status: 999, .. })), "{closed:?}");
}

/// Fault: the exit's destructors wait for the create that called it.
fn a_create_that_ends_the_process_ends_it() {
    for program in ["teardown::exit_from_create", "teardown::exit_from_a_workers_create"] {
        let (status, output) = finish(child(program));
        assert_eq!(status.code(), Some(42), "{program}: {status}: {output}");
    }
}

fn exit_from_create() {
    let (cuda, stream) = device();
    let gpu = configured(&cuda, Policy::per_thread());
    gpu.configure::<Twin>(Policy::per_thread()).unwrap();
    // This handle gives the thread's destructor something to do.
    Product::new(&stream, 0).compute();
    BEFORE_CREATE.set(Some(Box::new(|| process::exit(42))));
    drop(gpu.lease::<Twin>(&stream));
}

fn exit_from_a_workers_create() {
    thread::spawn(exit_from_create).join().unwrap();
}
