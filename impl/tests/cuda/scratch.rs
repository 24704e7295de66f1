//! Handles that own scratch memory. The test driver aborts if two streams use one plan with nothing
//! to order them; a GPU gives wrong results.

use crate::capture::capture;
use crate::harness::{cases, child, finish, on_gpu};
use crate::support::controls::Controls;
use crate::support::driver::new_context;
use crate::support::fft::Cufft;
use crate::support::impulse::{Impulse, size};
use crate::support::{fates, on_thread, streams, untracked_device};
use leasehold::cuda::{self, Config, Context};
use leasehold::cudarc::driver::CudaContext;
use leasehold::{Error, Policy};
use std::sync::Arc;

cases! {
    AnyDriver:
        one_plan_serves_busy_streams,
        without_the_declaration_the_same_work_goes_wrong,
        any_number_of_streams_share_eight_plans,
        one_plan_serves_the_per_thread_streams_of_several_threads,
        a_plan_moves_in_and_out_of_a_capture;
    TestDriver:
        a_lease_may_outlast_its_borrowed_stream,
        a_lease_may_outlast_the_context_of_its_built_in_stream,
        a_lease_may_end_while_the_legacy_stream_is_barred,
        no_failure_of_an_event_loses_a_plan_or_the_order;
    Parent: unordered;
}

fn one_plan<const ORDERED: bool>() -> (Arc<CudaContext>, Context) {
    let cuda = untracked_device();
    let gpu = Context::of(&cuda).unwrap();
    gpu.configure_with(Config::<Cufft<ORDERED>>::new().policy(Policy::shared())).unwrap();
    (cuda, gpu)
}

/// Queues a transform on each of 48 streams with no wait, and counts the wrong results.
fn wrong_results<const ORDERED: bool>() -> usize {
    let (cuda, gpu) = one_plan::<ORDERED>();
    let (impulses, streams) = (Impulse::several(&cuda, 48), streams(&cuda, 48));
    impulses.iter().zip(&streams).for_each(|(impulse, stream)| impulse.queue::<ORDERED>(stream));
    drop(streams);
    gpu.close().unwrap();
    assert_eq!(fates(gpu.stats()), (1, 1, 0));
    let wrong = impulses.iter().filter(|impulse| !impulse.is_right()).count();
    println!("{wrong} of 48 transforms were wrong");
    wrong
}

/// Fault: a plan moves to a new stream while its last transform still uses the work area.
fn one_plan_serves_busy_streams() {
    assert_eq!(wrong_results::<true>(), 0);
}

fn unordered() {
    assert_eq!(wrong_results::<false>(), 0);
}

/// Shows that the case above can fail.
fn without_the_declaration_the_same_work_goes_wrong() {
    let (status, output) = finish(child("scratch::unordered"));
    let sign = if on_gpu() { "of 48 transforms were wrong" } else { "in use on two streams" };
    let line = output.lines().find(|line| line.contains(sign));
    println!("{}", line.expect(&output));
    assert!(!status.success());
}

/// Fault: plans are added to keep two streams to each, although a plan orders its streams' work.
fn any_number_of_streams_share_eight_plans() {
    let cuda = untracked_device();
    let (impulses, streams) = (Impulse::several(&cuda, 64), streams(&cuda, 64));
    impulses.iter().zip(&streams).for_each(|(impulse, stream)| impulse.queue::<true>(stream));
    assert_eq!(Context::of(&cuda).unwrap().stats().created, 8);
    assert!(impulses.iter().all(Impulse::is_right));
}

/// Fault: all per-thread streams have one raw value, and so look like one stream.
fn one_plan_serves_the_per_thread_streams_of_several_threads() {
    let (cuda, _gpu) = one_plan::<true>();
    let impulses = Impulse::several(&cuda, 8);
    for impulse in &impulses {
        on_thread(|| {
            let stream = cuda.per_thread_stream();
            impulse.queue::<true>(&stream);
            // On a GPU, a thread that ends with cuFFT work on this stream hangs in the driver.
            // So only the test driver can show that the work was ordered.
            if on_gpu() {
                stream.synchronize().unwrap();
            }
        });
    }
    assert!(impulses.iter().all(Impulse::is_right));
}

/// Fault: the wait spoils the capture, or the record draws the next stream into it.
fn a_plan_moves_in_and_out_of_a_capture() {
    let (cuda, _gpu) = one_plan::<true>();
    let (impulses, streams) = (Impulse::several(&cuda, 4), streams(&cuda, 3));
    impulses[0].queue::<true>(&streams[0]);
    let graph = capture(&streams[1], || {
        impulses[1].queue::<true>(&streams[1]);
        on_thread(|| impulses[2].queue::<true>(&streams[2]));
    });
    graph.as_ref().expect("a spoiled capture").0.launch().unwrap();
    impulses[3].queue::<true>(&streams[0]);
    assert!(impulses.iter().all(Impulse::is_right));
}

/// Fault: the event is recorded on a stream that has been destroyed.
fn a_lease_may_outlast_its_borrowed_stream() {
    let (controls, (cuda, _gpu)) = (Controls::find().unwrap(), one_plan::<true>());
    let stream = cuda.new_stream().unwrap();
    let _lease = cuda::request::<Cufft>(&stream).key(&size()).lease().unwrap();
    drop(stream);
    assert_eq!(controls.counter("live_streams"), 1);
}

/// Fault: the end of the lease asks the driver about a context that has been destroyed.
fn a_lease_may_outlast_the_context_of_its_built_in_stream() {
    let live_contexts = || Controls::find().unwrap().counter("live_contexts");
    let stream = new_context(0).default_stream();
    let before = live_contexts();
    {
        let _lease = cuda::request::<Cufft>(&stream).key(&size()).lease().unwrap();
        drop(stream);
        assert_eq!(live_contexts(), before);
    }
    assert_eq!(live_contexts(), before - 1);
}

/// Fault: a capture on a blocking stream begins during a lease on the legacy stream, whose work then
/// goes unordered.
fn a_lease_may_end_while_the_legacy_stream_is_barred() {
    const CAPTURE_IMPLICIT: i32 = 906;
    let (controls, (cuda, _gpu)) = (Controls::find().unwrap(), one_plan::<true>());
    let (impulses, other) = (Impulse::several(&cuda, 2), cuda.new_stream().unwrap());
    let bar = || controls.fail("cuStreamGetCaptureInfo_v2", 1, CAPTURE_IMPLICIT);
    impulses[0].queue_and::<true>(&cuda.default_stream(), bar);
    assert_eq!(controls.counter("cuEventRecordWithFlags"), 0);
    impulses[1].queue::<true>(&other);
    assert!(impulses.iter().all(Impulse::is_right));
}

/// Fault: a plan leaks, or is lent with nothing to order it.
fn no_failure_of_an_event_loses_a_plan_or_the_order() {
    let (controls, (cuda, gpu)) = (Controls::find().unwrap(), one_plan::<true>());
    let (impulses, streams) = (Impulse::several(&cuda, 2), streams(&cuda, 2));
    for (function, plans) in [("cuEventCreate", 0), ("cuStreamWaitEvent", 1)] {
        controls.fail(function, 1, 999);
        let refused = gpu.lease_keyed::<Cufft>(&size(), &streams[0]).err();
        assert!(matches!(refused, Some(Error::Vendor { status: 999, .. })), "{refused:?}");
        assert_eq!((controls.counter("live_handles"), gpu.stats().leased), (plans, 0));
    }
    controls.fail("cuEventRecordWithFlags", 1, 999);
    impulses.iter().zip(&streams).for_each(|(impulse, stream)| impulse.queue::<true>(stream));
    assert!(impulses.iter().all(Impulse::is_right));
    gpu.close().unwrap();
    assert_eq!((controls.counter("live_handles"), controls.counter("cuEventDestroy")), (0, 1));
}
