//! What a user's library declares about how its handles may be shared.

use crate::harness::cases;
use crate::support::twin::BEFORE_CREATE;
use crate::support::{device, on_thread, streams, wait_until};
use leasehold::Result;
use leasehold::cuda::{Context, Library, Prepare};
use leasehold::cudarc::driver::CudaStream;
use leasehold::cudarc::driver::sys::CUstream;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

cases! {
    AnyDriver:
        a_handle_bears_the_declared_number_of_streams,
        a_slow_create_pauses_nobody,
        a_slow_create_that_is_declared_to_starve_pauses_leases;
}

/// A library whose handles are nothing.
enum Declared<const STREAMS: usize, const STARVES: bool> {}

// SAFETY: there is nothing in a handle.
unsafe impl<const STREAMS: usize, const STARVES: bool> Library for Declared<STREAMS, STARVES> {
    const NAME: &'static str = "declared";
    const STREAMS_PER_HANDLE: usize = STREAMS;
    const CREATE_STARVES: bool = STARVES;
    type Key = ();
    type Handle = ();

    unsafe fn create((): &()) -> Result<()> {
        BEFORE_CREATE.take().into_iter().for_each(|hook| hook());
        Ok(())
    }

    unsafe fn prepare((): &mut (), _: CUstream, _: Prepare) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy((): ()) -> Result<()> {
        Ok(())
    }
}

/// Fault: cuBLAS's two streams to a handle apply to every library.
fn a_handle_bears_the_declared_number_of_streams() {
    fn handles<const STREAMS: usize>(stream_count: usize) -> u64 {
        let (cuda, _) = device();
        let (gpu, streams) = (Context::of(&cuda).unwrap(), streams(&cuda, stream_count));
        streams.iter().for_each(|it| drop(gpu.lease::<Declared<STREAMS, false>>(it).unwrap()));
        gpu.stats_of::<Declared<STREAMS, false>>().created
    }
    assert_eq!([handles::<1>(12), handles::<3>(30)], [12, 10]);
}

/// A bit for each millisecond of a slow create. It leaves out the first two, while a thread starts.
const WHOLE_CREATE: u32 = (1 << 15) - (1 << 2);

/// Leases and trims a library whose create takes 15 ms, while another thread takes cuBLAS leases. Gives
/// a bit for each millisecond within which one of those began and ended. A busy host can clear any bit,
/// but sets none within a pause.
fn served_during_a_create<const STARVES: bool>(stream: &Arc<CudaStream>) -> u32 {
    let (gpu, served) = (Context::of(stream.context()).unwrap(), Rc::new(Cell::new(0)));
    drop(leasehold::cublas(stream).unwrap());
    let (result, other, start) = (served.clone(), stream.clone(), Instant::now());
    let millis = move || start.elapsed().as_millis();
    let lease_cublas = move || {
        let mut bits = 0;
        while let began @ ..15 = millis() {
            drop(leasehold::cublas(&other).unwrap());
            bits |= u32::from(millis() == began) << began;
        }
        bits
    };
    // If the create is late to begin, so are its pauses, and this round says nothing.
    let create = move || result.set(if millis() == 0 { on_thread(lease_cublas) } else { 0 });
    BEFORE_CREATE.set(Some(Box::new(create)));
    drop(gpu.lease::<Declared<2, STARVES>>(stream).unwrap());
    assert_eq!(gpu.trim_of::<Declared<2, STARVES>>(), 1);
    served.get() & WHOLE_CREATE
}

/// Fault: leases make way for every slow create, though only some libraries need that.
fn a_slow_create_pauses_nobody() {
    let ((_cuda, stream), served) = (device(), Cell::new(0));
    wait_until(|| {
        served.set(served.get() | served_during_a_create::<false>(&stream));
        served.get() == WHOLE_CREATE
    });
}

/// Fault: the declaration is ignored. This also shows that the case above can fail.
fn a_slow_create_that_is_declared_to_starve_pauses_leases() {
    let (_cuda, stream) = device();
    let served = (0..20).fold(0, |bits, _| bits | served_during_a_create::<true>(&stream));
    println!("the milliseconds in which leases were served, last first: {served:015b}");
    assert_ne!(served, WHOLE_CREATE);
}
