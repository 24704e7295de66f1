//! The end of a thread that has leased on its per-thread stream, while the process goes on.

use crate::capture::capture;
use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::driver::{new_context, reset};
use crate::support::work::Product;
use crate::support::{device, on_thread, on_threads, sized, untracked_device};
use leasehold::cuda::{Context, Cublas};
use leasehold::cudarc::driver::CudaContext;
use leasehold::cudarc::driver::sys::CUstreamCaptureMode;
use std::sync::{Arc, Barrier};
use std::time::Duration;

cases! {
    AnyDriver:
        a_thread_may_end_with_work_queued,
        it_may_do_so_after_prepare_exit,
        its_end_spoils_no_other_threads_capture;
    TestDriver:
        it_does_not_wait_for_a_raw_stream,
        it_does_not_wait_for_a_stream_that_is_capturing,
        it_makes_no_call_into_a_context_that_has_ended;
}

/// Leaves work on this thread's stream, on which it has allocated in stream order.
fn queue_work(cuda: &Arc<CudaContext>) {
    let mut product = Product::of_side(&cuda.per_thread_stream(), sized(512, 8), 0);
    (0..sized(500, 1)).for_each(|_| product.queue());
}

/// From now on a hang ends the process.
fn watch_for_hangs() {
    Controls::find().inspect(|controls| controls.watch_thread_ends());
    // SAFETY: it has no precondition.
    unsafe { libc::alarm(60) };
}

/// Runs a thread that queues work, and ends once `meanwhile` has returned. Gives the waits for a stream at its end.
fn end_after(cuda: &Arc<CudaContext>, meanwhile: impl FnOnce()) -> u64 {
    let waits = || Controls::find().map_or(0, |controls| controls.counter("cuStreamSynchronize"));
    let step = Barrier::new(2);
    let work = |_| {
        queue_work(cuda);
        step.wait();
        step.wait();
    };
    let before = on_threads(1, work, || {
        step.wait();
        meanwhile();
        let before = waits();
        step.wait();
        before
    });
    waits() - before
}

/// Fault: the driver hangs as the thread ends.
fn a_thread_may_end_with_work_queued() {
    let cuda = device().0;
    watch_for_hangs();
    on_threads(8, |_| queue_work(&cuda), || ());
}

/// Fault: the same, for workers that are told to stop and then joined.
fn it_may_do_so_after_prepare_exit() {
    let cuda = device().0;
    watch_for_hangs();
    end_after(&cuda, || assert!(leasehold::prepare_exit(Duration::MAX)));
}

/// Fault: it waits for its stream outside relaxed mode.
fn its_end_spoils_no_other_threads_capture() {
    let cuda = untracked_device();
    let mut product = Product::new(&cuda.new_stream().unwrap(), 0);
    product.compute();
    watch_for_hangs();
    let step = Barrier::new(2);
    let graph = std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            queue_work(&cuda);
            step.wait();
            step.wait();
        });
        step.wait();
        capture(&product.stream.clone(), || {
            step.wait();
            worker.join().unwrap();
            product.queue();
        })
    });
    graph.unwrap().0.launch().unwrap();
    product.check();
}

/// Fault: a thread that may never allocate in stream order loses time.
fn it_does_not_wait_for_a_raw_stream() {
    let gpu = Context::primary(0).unwrap();
    // SAFETY: the per-thread stream is built in.
    let lease = || unsafe { gpu.lease_raw::<Cublas>(std::ptr::without_provenance_mut(2)) };
    on_thread(|| drop(lease().unwrap()));
    assert_eq!(Controls::find().unwrap().counter("cuStreamSynchronize"), 0);
}

/// Fault: that wait spoils the capture.
fn it_does_not_wait_for_a_stream_that_is_capturing() {
    let cuda = untracked_device();
    on_thread(|| {
        queue_work(&cuda);
        let relaxed = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        cuda.per_thread_stream().begin_capture(relaxed).unwrap();
    });
    assert_eq!(Controls::find().unwrap().counter("spoiled_captures"), 0);
}

/// Fault: it names a destroyed context, or waits in the one that has taken the place of its own.
fn it_makes_no_call_into_a_context_that_has_ended() {
    let cuda = untracked_device();
    assert_eq!(end_after(&cuda, || ()), 1);
    assert_eq!(end_after(&cuda, || Context::of(&cuda).unwrap().close().unwrap()), 0);
    // SAFETY: the thread has freed its memory.
    assert_eq!(end_after(&cuda, || unsafe { reset(&cuda) }), 0);

    let (step, other) = (Arc::new(Barrier::new(2)), new_context(0));
    let (its_step, its_context) = (Arc::clone(&step), Arc::clone(&other));
    let worker = std::thread::spawn(move || {
        queue_work(&its_context);
        drop(its_context);
        its_step.wait();
        its_step.wait();
    });
    step.wait();
    drop(other);
    assert_eq!(Controls::find().unwrap().counter("live_contexts"), 0);
    step.wait();
    worker.join().unwrap();

    // The exit must not hide that a context was given up.
    let other = new_context(0);
    let (gpu, _held) =
        (Context::of(&other).unwrap(), leasehold::cublas(&other.default_stream()).unwrap());
    let give_up = || {
        gpu.abandon();
        assert!(leasehold::prepare_exit(Duration::MAX));
    };
    assert_eq!(end_after(&other, give_up), 0);
}
