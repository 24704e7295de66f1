//! cuFFT plans, whose scratch memory a graph uses for as long as it lives.

use super::{Cloned, DESTRUCTOR, await_user_objects, trim_all, under_each_policy};
use crate::capture::{Graph, capture};
use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::fft::Cufft;
use crate::support::impulse::{Impulse, size};
use crate::support::{fates, on_thread, streams, untracked_device};
use leasehold::Policy;
use leasehold::cuda::{self, Config, Context};
use leasehold::cudarc::cufft::sys::cufftHandle;
use leasehold::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use leasehold::cudarc::driver::{CudaStream, result};
use std::sync::Arc;
use std::time::Duration;

cases! {
    AnyDriver:
        a_graph_replays_while_its_key_is_leased_elsewhere,
        a_graph_replays_after_a_trim,
        a_plan_is_spared_until_the_last_instance_is_gone;
    TestDriver:
        a_plan_serves_only_its_own_capture,
        a_lease_may_outlast_the_capture_in_which_it_began,
        a_capture_may_lie_within_a_lease,
        a_plan_is_reused_once_the_driver_tells_that_its_graph_is_gone,
        a_plan_comes_back_when_its_capture_fails,
        a_plan_stays_aside_if_its_graph_cannot_be_watched,
        an_eviction_spares_a_captured_plan,
        the_end_of_its_thread_spares_a_captured_plan,
        a_graph_may_be_destroyed_after_the_close;
}

/// The plan that `stream` gets without a wait.
#[track_caller]
fn plan_for(stream: &Arc<CudaStream>) -> cufftHandle {
    *cuda::request::<Cufft>(stream).key(&size()).timeout(Duration::ZERO).lease().unwrap().handle()
}

/// Captures a transform. It runs once before, so that no plan is made or first used in the capture.
#[track_caller]
fn captured(impulse: &mut Impulse, stream: &Arc<CudaStream>) -> Graph {
    impulse.queue::<true>(stream);
    impulse.check();
    capture(stream, || impulse.queue::<true>(stream)).expect("a spoiled capture")
}

#[track_caller]
fn replay(graph: &Graph, impulse: &mut Impulse) {
    graph.0.launch().unwrap();
    impulse.check();
}

/// Fault: the replay and the other lease use one work area at once.
fn a_graph_replays_while_its_key_is_leased_elsewhere() {
    under_each_policy::<Cufft>(|cuda, _| {
        let [replayed, other] = &mut Impulse::several(cuda, 2)[..] else { unreachable!() };
        let graph = captured(replayed, &cuda.new_stream().unwrap());
        // More streams than the pool keeps plans for.
        for stream in &streams(cuda, 10) {
            other.queue_and::<true>(stream, || graph.0.launch().unwrap());
            replayed.check();
            other.check();
        }
    });
}

/// Fault: a trim frees the work area and the tables that the graph uses.
fn a_graph_replays_after_a_trim() {
    under_each_policy::<Cufft>(|cuda, gpu| {
        let [replayed, other] = &mut Impulse::several(cuda, 2)[..] else { unreachable!() };
        let stream = cuda.new_stream().unwrap();
        let graph = captured(replayed, &stream);
        assert_eq!((gpu.stats().idle, gpu.stats().leased, gpu.trim()), (1, 0, 0));
        replay(&graph, replayed);
        other.queue::<true>(&stream);
        other.check();
        assert_eq!((gpu.stats().idle, gpu.trim()), (2, 1));
        replay(&graph, replayed);
    });
}

/// Fault: the plan is freed with the captured graph or its stream, or never.
fn a_plan_is_spared_until_the_last_instance_is_gone() {
    under_each_policy::<Cufft>(|cuda, gpu| {
        let impulse = &mut Impulse::several(cuda, 1)[0];
        let clone = Cloned::of(&captured(impulse, &cuda.new_stream().unwrap()));
        assert_eq!(gpu.trim(), 0);
        // SAFETY: the clone is alive.
        let instance =
            unsafe { result::graph::instantiate(clone.0, CUgraphInstantiate_flags(0)) }.unwrap();
        drop(clone);
        assert_eq!(gpu.trim(), 0);
        let stream = cuda.new_stream().unwrap();
        // SAFETY: the instance, its arrays and the stream are alive.
        unsafe { result::graph::launch(instance, stream.cu_stream()) }.unwrap();
        impulse.check();
        // SAFETY: nothing else destroys it.
        unsafe { result::graph::exec_destroy(instance) }.unwrap();
        trim_all(cuda, gpu);
    });
}

/// Fault: each lease in a capture costs a plan, or two graphs that may run at once share one.
fn a_plan_serves_only_its_own_capture() {
    under_each_policy::<Cufft>(|cuda, gpu| {
        let [own, other] = &streams(cuda, 2)[..] else { unreachable!() };
        let mut first = 0;
        let older = capture(own, || {
            first = plan_for(own);
            assert_ne!(plan_for(other), first);
            assert_eq!([plan_for(own), on_thread(|| plan_for(own))], [first; 2]);
        });
        assert_eq!(gpu.stats().created, 2);
        assert_ne!(plan_for(own), first);
        let newer = capture(own, || assert_ne!(plan_for(own), first));
        assert!(older.is_ok() && newer.is_ok());
    });
}

/// Fault: only the end of a lease looks for a capture, and a lease in a variable often ends after that.
fn a_lease_may_outlast_the_capture_in_which_it_began() {
    under_each_policy::<Cufft>(|cuda, gpu| {
        let (impulse, stream) = (&mut Impulse::several(cuda, 1)[0], cuda.new_stream().unwrap());
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        let mut graph = None;
        let end = || graph = stream.end_capture(CUgraphInstantiate_flags(0)).unwrap();
        impulse.queue_and::<true>(&stream, end);
        assert_eq!(gpu.trim(), 0);
        replay(&Graph(graph.unwrap()), impulse);
        trim_all(cuda, gpu);
    });
}

/// Fault: a program that captures again and again gains a plan each time.
fn a_plan_is_reused_once_the_driver_tells_that_its_graph_is_gone() {
    let controls = Controls::find().unwrap();
    under_each_policy::<Cufft>(|cuda, gpu| {
        let (impulse, stream) = (&mut Impulse::several(cuda, 1)[0], cuda.new_stream().unwrap());
        for _ in 0..20 {
            let graph = captured(impulse, &stream);
            replay(&graph, impulse);
            controls.block(DESTRUCTOR, 1);
            drop(graph);
            controls.await_blocked(DESTRUCTOR);
            assert_eq!(gpu.trim(), 0);
            controls.release(DESTRUCTOR);
            await_user_objects(0);
        }
        assert_eq!((gpu.stats().created, gpu.trim()), (1, 1));
    });
}

/// Fault: with no graph to destroy, nothing ever frees the plan.
fn a_plan_comes_back_when_its_capture_fails() {
    under_each_policy::<Cufft>(|cuda, gpu| {
        let stream = cuda.new_stream().unwrap();
        for spoils_in_the_lease in [false, true] {
            let graph = capture(&stream, || {
                let lease = cuda::request::<Cufft>(&stream).key(&size()).lease().unwrap();
                let _kept = spoils_in_the_lease.then_some(lease);
                stream.synchronize().unwrap_err();
            });
            assert!(graph.is_err());
            trim_all(cuda, gpu);
        }
    });
}

/// Fault: a failure of the driver at the end of a lease leaves the plan free, or leaks a user object.
fn a_plan_stays_aside_if_its_graph_cannot_be_watched() {
    for function in ["cuUserObjectCreate", "cuGraphRetainUserObject"] {
        under_each_policy::<Cufft>(|cuda, gpu| {
            let impulse = &mut Impulse::several(cuda, 1)[0];
            Controls::find().unwrap().fail(function, 1, 2);
            let graph = captured(impulse, &cuda.new_stream().unwrap());
            await_user_objects(0);
            assert_eq!(gpu.trim(), 0);
            replay(&graph, impulse);
        });
    }
}

/// Fault: `max_keys` destroys the plan when other keys are leased.
fn an_eviction_spares_a_captured_plan() {
    let cuda = untracked_device();
    let (gpu, stream) = (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap());
    gpu.configure_with(Config::<Cufft>::new().max_keys(1)).unwrap();
    let impulse = &mut Impulse::several(&cuda, 1)[0];
    let graph = captured(impulse, &stream);
    for other_size in size() + 1..size() + 4 {
        drop(gpu.lease_keyed::<Cufft>(&other_size, &stream).unwrap());
    }
    assert_eq!(fates(gpu.stats()), (4, 2, 0));
    replay(&graph, impulse);
}

/// Fault: under `per_thread`, the plan is destroyed with the thread that captured it.
fn the_end_of_its_thread_spares_a_captured_plan() {
    let cuda = untracked_device();
    let (gpu, stream) = (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap());
    gpu.configure::<Cufft>(Policy::per_thread()).unwrap();
    let impulse = &mut Impulse::several(&cuda, 1)[0];
    let graph = on_thread(|| captured(impulse, &stream));
    assert_eq!(fates(gpu.stats()), (1, 0, 0));
    replay(&graph, impulse);
    drop(graph);
    trim_all(&cuda, &gpu);
}

/// Fault: a close waits for the graph or leaks its plan, or the late news of its end does harm.
fn a_graph_may_be_destroyed_after_the_close() {
    let (controls, cuda) = (Controls::find().unwrap(), untracked_device());
    let (impulse, stream) = (&mut Impulse::several(&cuda, 1)[0], cuda.new_stream().unwrap());
    let old = captured(impulse, &stream);
    Context::of(&cuda).unwrap().close().unwrap();
    assert_eq!(controls.counter("live_handles"), 0);
    let new = captured(impulse, &stream);
    drop(old);
    await_user_objects(1);
    assert_eq!(Context::of(&cuda).unwrap().trim(), 0);
    replay(&new, impulse);
}

/// Fault: neither end of the lease sees the capture, so a trim frees what the graph uses.
fn a_capture_may_lie_within_a_lease() {
    under_each_policy::<Cufft>(|cuda, gpu| {
        let stream = cuda.new_stream().unwrap();
        let uses: [fn(&cuda::Lease<Cufft>); 2] =
            [|it| it.call(|_| ()).unwrap(), |it| _ = it.handle()];
        for uses_plan in uses {
            let plan = gpu.lease_keyed::<Cufft>(&size(), &stream).unwrap();
            let graph = capture(&stream, || uses_plan(&plan)).expect("a spoiled capture");
            drop(plan);
            assert_eq!((gpu.stats().idle, gpu.trim()), (1, 0));
            drop(graph);
            trim_all(cuda, gpu);
        }
    });
}
