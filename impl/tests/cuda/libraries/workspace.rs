//! The workspace of a cuBLASLt lease.

use super::{address, free_mib, untracked};
use crate::harness::{cases, on_gpu};
use crate::support::controls::Controls;
use crate::support::driver::{MIB, new_context};
use crate::support::{on_threads, streams};
use leasehold::Error;
use leasehold::cuda::{Context, Cublaslt};
use leasehold::cudarc::driver::sys::{self, CUstreamCaptureMode};
use leasehold::cudarc::driver::{CudaGraph, CudaSlice, CudaStream, result};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

cases! {
    AnyDriver: is_aligned_and_sized_for_the_device, memory_is_kept_until_trim_or_close,
        outlives_a_trim, replays_after_trim, serves_a_lease_that_a_close_waits_for,
        many_streams_reserve_little_address_space, one_lease_may_hold_many;
    TestDriver: makes_no_call_once_abandoned, full_memory_is_an_error,
        a_trim_frees_those_of_contexts_that_are_gone;
}

pub fn capture(stream: &Arc<CudaStream>, work: impl FnOnce()) -> CudaGraph {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    work();
    stream.end_capture(sys::CUgraphInstantiate_flags(0)).expect("the capture was spoiled").unwrap()
}

/// Copies `from` to `to` by way of the last bytes of a workspace, and calls `between` halfway.
fn relay(from: &CudaSlice<u8>, to: &CudaSlice<u8>, between: impl FnOnce()) {
    let lease = leasehold::cublaslt(to.stream()).unwrap();
    let workspace = lease.workspace().unwrap();
    let (len, stream) = (to.len(), to.stream().cu_stream());
    let end = (workspace.as_ptr().addr() + workspace.size() - len) as u64;
    // SAFETY: all three ranges have `len` bytes, and are used on their own stream.
    unsafe {
        result::memcpy_dtod_async(end, address::<_, u8>(from) as u64, len, stream).unwrap();
        between();
        result::memcpy_dtod_async(address::<_, u8>(to) as u64, end, len, stream).unwrap();
    }
}

fn is_aligned_and_sized_for_the_device() {
    let (cuda, stream) = untracked();
    let mib = if cuda.compute_capability().unwrap().0 >= 9 { 32 } else { 4 };
    let lease = leasehold::cublaslt(&stream).unwrap();
    let [first, second] = [(); 2].map(|()| lease.workspace().unwrap());
    for workspace in [&first, &second] {
        assert_eq!((workspace.as_ptr().addr() % 256, workspace.size()), (0, mib << 20));
    }
    assert!(first.as_ptr().addr().abs_diff(second.as_ptr().addr()) >= first.size());
}

fn memory_is_kept_until_trim_or_close() {
    let (cuda, stream) = untracked();
    let gpu = Context::of(&cuda).unwrap();
    let once = || {
        drop(leasehold::cublaslt(&stream).unwrap().workspace().unwrap());
        stream.synchronize().unwrap();
    };
    // The driver's first pool and the library's first handle take memory of their own.
    once();
    gpu.trim();
    let (before, slack) = (free_mib(&cuda), if on_gpu() { 4 } else { 0 });
    let ends: [(&str, &dyn Fn()); 2] =
        [("trim", &|| assert_eq!(gpu.trim(), 2)), ("close", &|| gpu.close().unwrap())];
    for (name, end) in ends {
        once();
        let start = Instant::now();
        (0..100).for_each(|_| once());
        let (each, kept) = (start.elapsed() / 100, before - free_mib(&cuda));
        end();
        let left = before - free_mib(&cuda);
        println!("a workspace and a sync take {each:?}; {kept} MiB kept, {left} after {name}");
        assert!((kept - 32).abs() <= slack && left <= slack);
    }
    assert_eq!((gpu.stats_of::<Cublaslt>().destroyed, gpu.stats().destroyed), (3, 6));
}

fn outlives_a_trim() {
    let (cuda, stream) = untracked();
    let [from, to] = [[5_u8; 64], [0; 64]].map(|host| stream.clone_htod(&host).unwrap());
    relay(&from, &to, || assert_eq!(Context::of(&cuda).unwrap().trim(), 1));
    assert_eq!(stream.clone_dtoh(&to).unwrap(), [5; 64]);
}

fn replays_after_trim() {
    let (cuda, stream) = untracked();
    let [mut from, to] = [(); 2].map(|()| stream.alloc_zeros::<u8>(64).unwrap());
    let graph = capture(&stream, || relay(&from, &to, || ()));
    for (byte, trimmed) in [(1, 2), (2, 0)] {
        stream.memcpy_htod(&[byte; 64], &mut from).unwrap();
        graph.launch().unwrap();
        assert_eq!(stream.clone_dtoh(&to).unwrap(), [byte; 64]);
        assert_eq!(Context::of(&cuda).unwrap().trim(), trimmed);
    }
}

fn serves_a_lease_that_a_close_waits_for() {
    let (cuda, stream) = untracked();
    let gpu = Context::of(&cuda).unwrap();
    let lease = leasehold::cublaslt(&stream).unwrap();
    let size = lease.workspace().unwrap().size();
    let leases = vec![("cuBLASLt", 1)];
    assert_eq!(gpu.close_timeout(Duration::ZERO), Err(Error::TimedOut { leases }));
    assert_eq!(lease.workspace().unwrap().size(), size);
    drop(lease);
    gpu.close().unwrap();
    assert_eq!((gpu.stats().created, gpu.stats().destroyed), (2, 2));
}

fn makes_no_call_once_abandoned() {
    let (cuda, stream) = untracked();
    let controls = Controls::find().unwrap();
    let lease = leasehold::cublaslt(&stream).unwrap();
    let workspace = lease.workspace().unwrap();
    Context::of(&cuda).unwrap().abandon();
    let calls = controls.counter("calls");
    assert_eq!(lease.workspace().unwrap_err(), Error::Closed);
    drop(workspace);
    drop(lease);
    assert_eq!(controls.counter("calls"), calls);
}

fn full_memory_is_an_error() {
    let (cuda, stream) = untracked();
    let lease = leasehold::cublaslt(&stream).unwrap();
    let mut hogs = Vec::new();
    while let free @ 1.. = free_mib(&cuda) as usize {
        // SAFETY: the memory is never read.
        hogs.push(unsafe { result::malloc_sync(free.min(1024) << 20) }.unwrap());
    }
    let error = lease.workspace().unwrap_err();
    assert!(matches!(error, Error::Vendor { status: 2, .. }), "{error}");
    // SAFETY: the allocation is unused.
    unsafe { result::free_sync(hogs[0]) }.unwrap();
    drop(lease.workspace().unwrap());
}

/// Fault: a memory pool outlives its context, and is noticed only when another context is opened.
fn a_trim_frees_those_of_contexts_that_are_gone() {
    const JOBS: usize = 8;
    let (cuda, _) = untracked();
    let (gpu, all_have_one) = (Context::of(&cuda).unwrap(), Barrier::new(JOBS));
    let before = free_mib(&cuda);
    let job = |_| {
        let stream = new_context(0).new_stream().unwrap();
        drop(leasehold::cublaslt(&stream).unwrap().workspace().unwrap());
        all_have_one.wait();
    };
    on_threads(JOBS, job, || ());
    assert_eq!(Controls::find().unwrap().counter("live_contexts"), 1);
    gpu.trim();
    assert_eq!(before - free_mib(&cuda), 0);
}

/// The GiB of address space that the process has, or on the test driver its memory pools.
fn address_space() -> usize {
    let bytes = Controls::find().map(|controls| controls.counter("pool_address_space") as usize);
    let kib = bytes.map(|bytes| bytes >> 10).unwrap_or_else(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
        size.trim_end_matches("kB").trim().parse().unwrap()
    });
    kib / MIB
}

/// Fault: each memory pool has no `maxSize`, and so reserves twice the device's memory.
fn many_streams_reserve_little_address_space() {
    let (cuda, first) = untracked();
    // A GPU reserves some for the first allocation in stream order, wherever that comes from.
    drop(first.alloc_zeros::<u8>(1).unwrap());
    let (streams, before) = (streams(&cuda, 16), address_space());
    for stream in &streams {
        drop(leasehold::cublaslt(stream).unwrap().workspace().unwrap());
    }
    let reserved = address_space().saturating_sub(before);
    println!("workspaces on 16 streams reserve {reserved} GiB of address space");
    assert!(reserved < 150);
}

/// Fault: a memory pool's `maxSize` refuses a workspace for which the device has room.
fn one_lease_may_hold_many() {
    let (_cuda, stream) = untracked();
    let lease = leasehold::cublaslt(&stream).unwrap();
    let workspaces: Vec<_> = (0..80).map(|_| lease.workspace().unwrap()).collect();
    let mut addresses: Vec<_> = workspaces.iter().map(|it| it.as_ptr().addr()).collect();
    addresses.sort_unstable();
    assert!(addresses.windows(2).all(|pair| pair[1] - pair[0] >= workspaces[0].size()));
}
