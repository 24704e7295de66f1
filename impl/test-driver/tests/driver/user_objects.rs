//! What a capture tells about itself, and the user objects that its graph holds.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL as GLOBAL;

use crate::support::*;

static DESTROYED: AtomicUsize = AtomicUsize::new(0);

extern "C" fn note(data: usize) {
    DESTROYED.fetch_add(data, SeqCst);
}

/// The status, the id and the graph.
fn info(stream: &CudaStream) -> (u32, u64, usize) {
    let (mut status, mut id, mut graph) = (9, 0, 0);
    let result = call!("cuStreamGetCaptureInfo_v2", stream.cu_stream() => _, &mut status => &mut u32,
        &mut id => &mut u64, &mut graph => &mut usize, 0 => usize, 0 => usize; i32);
    assert_eq!(result, 0);
    (status, id, graph)
}

fn create(destructor: extern "C" fn(usize)) -> usize {
    let mut object = 0;
    let status = call!("cuUserObjectCreate", &mut object => &mut usize, 7 => usize,
        destructor => extern "C" fn(usize), 1 => u32, 1 => u32; i32);
    assert_eq!(status, 0);
    object
}

fn move_to(graph: usize, object: usize) -> i32 {
    call!("cuGraphRetainUserObject", graph => usize, object => usize, 1 => u32, 1 => u32; i32)
}

fn release(object: usize) -> i32 {
    call!("cuUserObjectRelease", object => usize, 1 => u32; i32)
}

fn await_destructors() -> usize {
    while counter(c"live_user_objects") > 0 {
        std::thread::yield_now();
    }
    DESTROYED.load(SeqCst)
}

#[test]
fn an_object_lasts_as_long_as_the_graph_its_clone_and_its_instance() {
    passes(|| {
        let stream = stream();
        assert_eq!(info(&stream), (0, 0, 0));
        stream.begin_capture(GLOBAL).unwrap();
        let ((status, id, graph), object) = (info(&stream), create(note));
        assert_eq!((status, move_to(graph, object), release(object)), (1, 0, 1));
        let [mut ended, mut clone, mut instance] = [0; 3];
        call!("cuStreamEndCapture", stream.cu_stream() => _, &mut ended => &mut usize; i32);
        assert_eq!(ended, graph);
        call!("cuGraphClone", &mut clone => &mut usize, graph => usize; i32);
        assert_eq!(call!("cuGraphDestroy", graph => usize; i32), 0);
        call!("cuGraphInstantiateWithFlags", &mut instance => &mut usize, clone => usize, 0 => u64; i32);
        assert_eq!(call!("cuGraphDestroy", clone => usize; i32), 0);
        assert_eq!((counter(c"live_user_objects"), DESTROYED.load(SeqCst)), (1, 0));

        block(c"user_object_destructor", || call!("cuGraphExecDestroy", instance => usize; i32));
        assert_eq!(DESTROYED.load(SeqCst), 0);
        call!("test_driver_release", c"user_object_destructor".as_ptr() => _; ());
        assert_eq!(await_destructors(), 7);
        stream.begin_capture(GLOBAL).unwrap();
        assert_ne!(info(&stream).1, id);
    });
}

#[test]
fn a_failed_capture_gives_up_its_objects() {
    passes(|| {
        let stream = stream();
        stream.begin_capture(GLOBAL).unwrap();
        let (graph, late) = (info(&stream).2, create(note));
        assert_eq!(move_to(graph, create(note)), 0);
        assert!(stream.synchronize().is_err());
        assert_eq!((info(&stream), move_to(graph, late), release(late)), ((2, 0, 0), 1, 0));
        let status =
            call!("cuStreamEndCapture", stream.cu_stream() => _, &mut 0 => &mut usize; i32);
        assert_eq!((status, await_destructors()), (901, 14));
    });
}

#[test]
fn a_destructor_may_not_call_cuda() {
    extern "C" fn synchronize(_: usize) {
        call!("cuCtxSynchronize"; i32);
    }
    aborts("destructor of a user object", || {
        let _stream = stream();
        release(create(synchronize));
        await_destructors();
    });
}
