//! When a cuDNN handle is set aside, and when it comes back.

use super::{Cloned, DESTRUCTOR, await_user_objects, trim_all, under_each_policy};
use crate::capture::{Graph, capture};
use crate::harness::cases;
use crate::support::controls::Controls;
use crate::support::{POLICIES, fates, streams, untracked_device};
use leasehold::Policy;
use leasehold::cuda::{self, Context, Cudnn};
use leasehold::cudarc::driver::CudaStream;
use std::sync::Arc;
use std::time::Duration;

cases! {
    AnyDriver:
        serves_only_its_stream_during_the_capture,
        is_idle_but_spared_until_a_lease_ends_outside_a_capture,
        counts_towards_neither_keep_nor_a_cap,
        comes_back_when_its_graph_is_gone,
        comes_back_when_its_stream_is_gone;
    TestDriver:
        comes_back_when_its_capture_fails,
        the_end_of_an_older_graph_does_not_free_it,
        stays_aside_if_its_graph_cannot_be_watched;
}

/// The handle that `stream` gets without a wait.
#[track_caller]
fn handle_for(stream: &Arc<CudaStream>) -> usize {
    let request = cuda::request::<Cudnn>(stream).timeout(Duration::ZERO);
    request.lease().unwrap().handle().addr()
}

/// A graph during whose capture a lease has ended, and that lease's handle.
#[track_caller]
fn set_aside(stream: &Arc<CudaStream>) -> (Graph, usize) {
    let mut handle = 0;
    (capture(stream, || handle = handle_for(stream)).expect("a spoiled capture"), handle)
}

/// Fault: another stream gets the handle, by way of the pool or of the thread's last lease.
fn serves_only_its_stream_during_the_capture() {
    let cuda = untracked_device();
    for policy in POLICIES {
        let (gpu, own, others) =
            (Context::of(&cuda).unwrap(), cuda.new_stream().unwrap(), streams(&cuda, 40));
        gpu.configure::<Cudnn>(policy).unwrap();
        // This lease begins before the capture does.
        let lease = leasehold::cudnn(&own).unwrap();
        let graph = capture(&own, || {
            let handle = lease.handle().addr();
            drop(lease);
            for other in &others {
                assert_ne!(handle_for(other), handle, "{policy:?}");
                assert_eq!(handle_for(&own), handle, "{policy:?}");
            }
        });
        drop(graph.expect("a spoiled capture"));
        gpu.close().unwrap();
    }
}

/// Fault: a trim destroys the handle, or it stays aside for as long as its graph lives.
fn is_idle_but_spared_until_a_lease_ends_outside_a_capture() {
    under_each_policy::<Cudnn>(|cuda, gpu| {
        let [own, other] = &streams(cuda, 2)[..] else { unreachable!() };
        let (_graph, handle) = set_aside(own);
        assert_eq!((gpu.stats().idle, gpu.stats().leased, gpu.trim()), (1, 0, 0));
        assert_ne!(handle_for(other), handle);
        assert_eq!((gpu.stats().idle, gpu.trim()), (2, 1));
        assert_eq!(handle_for(own), handle);
        assert_eq!((gpu.trim(), fates(gpu.stats())), (1, (2, 2, 0)));
    });
}

/// Fault: handles that are set aside leave the other streams with fewer, or with none.
fn counts_towards_neither_keep_nor_a_cap() {
    let cuda = untracked_device();
    for policy in [Policy::pooled().keep(2), Policy::pooled().keep(2).cap(2)] {
        let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, 5));
        gpu.configure::<Cudnn>(policy).unwrap();
        let graphs: Vec<_> = streams[..3].iter().map(set_aside).collect();
        assert_ne!(handle_for(&streams[3]), handle_for(&streams[4]), "{policy:?}");
        assert_eq!((gpu.stats().created, gpu.stats().idle), (5, 5), "{policy:?}");
        drop(graphs);
        gpu.close().unwrap();
    }
}

/// Fault: a stream that never leases again keeps its handle for ever.
fn comes_back_when_its_graph_is_gone() {
    under_each_policy::<Cudnn>(|cuda, gpu| {
        let stream = cuda.new_stream().unwrap();
        let (graph, _) = set_aside(&stream);
        assert_eq!(gpu.trim(), 0);
        drop(graph);
        trim_all(cuda, gpu);
    });
}

/// Fault: graphs that were each captured on a stream of their own cost a handle each.
fn comes_back_when_its_stream_is_gone() {
    under_each_policy::<Cudnn>(|cuda, gpu| {
        let record = |_| Cloned::of(&set_aside(&cuda.new_stream().unwrap()).0);
        let _graphs: Vec<_> = (0..20).map(record).collect();
        assert_eq!((gpu.stats().created, gpu.trim()), (1, 1));
    });
}

/// Fault: with no graph to destroy, nothing ever frees the handle.
fn comes_back_when_its_capture_fails() {
    under_each_policy::<Cudnn>(|cuda, gpu| {
        let stream = cuda.new_stream().unwrap();
        let graph = capture(&stream, || {
            handle_for(&stream);
            stream.synchronize().unwrap_err();
        });
        assert!(graph.is_err());
        trim_all(cuda, gpu);
    });
}

/// Fault: the driver tells late of a graph's end, and so frees a handle that is in a newer capture.
fn the_end_of_an_older_graph_does_not_free_it() {
    let controls = Controls::find().unwrap();
    under_each_policy::<Cudnn>(|cuda, gpu| {
        let [own, other] = &streams(cuda, 2)[..] else { unreachable!() };
        await_user_objects(0);
        let (old, handle) = set_aside(own);
        controls.block(DESTRUCTOR, 1);
        drop(old);
        controls.await_blocked(DESTRUCTOR);
        let new = capture(own, || {
            assert_eq!(handle_for(own), handle);
            controls.release(DESTRUCTOR);
            await_user_objects(1);
            assert_eq!(gpu.trim(), 0);
            assert_ne!(handle_for(other), handle);
        });
        assert!(new.is_ok());
    });
}

/// Fault: a failure of the driver at the end of a lease leaves the handle free, or leaks a user object.
fn stays_aside_if_its_graph_cannot_be_watched() {
    for function in ["cuUserObjectCreate", "cuGraphRetainUserObject"] {
        under_each_policy::<Cudnn>(|cuda, gpu| {
            let [own, other] = &streams(cuda, 2)[..] else { unreachable!() };
            Controls::find().unwrap().fail(function, 1, 2);
            let graph = capture(own, || {
                let handle = handle_for(own);
                await_user_objects(0);
                assert_eq!(gpu.trim(), 0);
                assert_ne!(handle_for(other), handle);
            });
            assert!(graph.is_ok());
        });
    }
}
